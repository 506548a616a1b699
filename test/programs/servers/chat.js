// The work of one chat request. History and settings are behind HTTP, so that no database server is needed.
import { readFileSync } from "node:fs";
import { createOpenAI } from "@ai-sdk/openai";
import { jsonSchema, stepCountIs, streamText, tool } from "ai";

const { STORE_URL } = process.env;
const model = createOpenAI().chat("gpt-4o-mini");
const get = async (path) => (await fetch(STORE_URL + path)).json();

const { shop } = await get("/startup");
let settings;
export const loadSettings = () => (settings ??= get("/settings"));
export const listChats = () => get("/chats");

const lookup = tool({
  inputSchema: jsonSchema({ type: "object", properties: { order: { type: "string" } } }),
  execute: async ({ order }) => {
    console.error(`effect: lookup ${order}`);
    return { order, status: "shipped" };
  },
});

/** Returns the answer as a stream of text. The history is saved a moment after it has ended. */
export async function chat({ id, text }, abortSignal) {
  const { tone } = await loadSettings();
  const messages = [...(await get(`/history?chat=${id}`)), { role: "user", content: text }];
  const save = (content) => {
    const body = JSON.stringify({ at: Date.now(), messages: [...messages, { role: "assistant", content }] });
    return fetch(`${STORE_URL}/history?chat=${id}`, { method: "PUT", body });
  };
  return streamText({
    model,
    system: `${readFileSync("prompt.txt", "utf8")} You work for ${shop}. Be ${tone}.`,
    messages,
    tools: { lookup },
    stopWhen: stepCountIs(3),
    maxRetries: 0,
    abortSignal,
    onError() {},
    onAbort: () => save("(cut off)"),
    onFinish: ({ text }) => void setTimeout(() => save(text), 20),
  }).textStream;
}
