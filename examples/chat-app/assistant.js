import { EventSourceParserStream } from "eventsource-parser/stream";
import { tool } from "retake";
import { ordersOf } from "./database.js";
import { startScriptedModel } from "./model.js";

const { OPENAI_API_KEY, OPENAI_BASE_URL = "https://api.openai.com/v1", MODEL = "gpt-4o-mini" } = process.env;
const baseUrl = OPENAI_API_KEY ? OPENAI_BASE_URL : await startScriptedModel();

const SYSTEM =
  "You are a shop's support assistant. Look up the customer's orders, and answer in one sentence.";
const TOOLS = [
  {
    type: "function",
    function: {
      name: "list_orders",
      description: "The customer's orders, with the status of each and when it arrives",
      parameters: { type: "object", properties: {} },
    },
  },
];
const MAX_TURNS = 4;

// An SDK's tools need no wrapper. This loop is written by hand, so `tool` tells Retake where the tool begins.
const listOrders = tool("list_orders", async ({ user }) => ordersOf(user));

/** Yields the reply to a conversation, a piece at a time. */
export async function* answer(user, conversation) {
  const messages = [{ role: "system", content: SYSTEM }, ...conversation];
  for (let turn = 0; turn < MAX_TURNS; turn++) {
    const calls = [];
    for await (const delta of complete(messages)) {
      if (delta.content) yield delta.content;
      // The tool takes no arguments, so only the piece that starts a call matters.
      for (const { id } of delta.tool_calls ?? [])
        if (id) calls.push({ id, type: "function", function: { name: "list_orders", arguments: "{}" } });
    }
    if (calls.length === 0) return;

    messages.push({ role: "assistant", tool_calls: calls });
    for (const { id } of calls)
      messages.push({ role: "tool", tool_call_id: id, content: JSON.stringify(await listOrders({ user })) });
  }
}

async function* complete(messages) {
  const response = await fetch(`${baseUrl}/chat/completions`, {
    method: "POST",
    headers: { "content-type": "application/json", authorization: `Bearer ${OPENAI_API_KEY ?? "none"}` },
    body: JSON.stringify({
      model: MODEL,
      messages,
      tools: TOOLS,
      stream: true,
      stream_options: { include_usage: true },
    }),
  });
  if (!response.ok) throw new Error(`The model answered ${response.status}: ${await response.text()}`);
  const events = response.body
    .pipeThrough(new TextDecoderStream())
    .pipeThrough(new EventSourceParserStream());
  for await (const { data } of events) if (data !== "[DONE]") yield JSON.parse(data).choices[0]?.delta ?? {};
}
