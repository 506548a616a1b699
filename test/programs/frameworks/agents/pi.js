import { Agent } from "@earendil-works/pi-agent-core";
import { createModels } from "@earendil-works/pi-ai";
import { anthropicProvider } from "@earendil-works/pi-ai/providers/anthropic";
import { z } from "zod";
import { tools } from "../tools.js";

const models = createModels();
models.setProvider(anthropicProvider());
const model = { ...models.getModels("anthropic")[0], baseUrl: process.env.ANTHROPIC_BASE_URL };

export const text = (text) => ({ content: [{ type: "text", text }] });

export function piTool({ name, description = name, parameters }, execute) {
  return { name, label: name, description, parameters: z.toJSONSchema(parameters), execute };
}

export function createAgent({ system, tools, ...options }) {
  const streamFn = (model, context, given) =>
    models.streamSimple(model, context, { ...given, maxRetries: 2 });
  return new Agent({ initialState: { systemPrompt: system, model, tools }, streamFn, ...options });
}

export async function converse({ system, prompt, onText }) {
  const piTools = tools.map((tool) => piTool(tool, async (_id, args) => text(await tool.execute(args))));
  const agent = createAgent({ system, tools: piTools });
  agent.subscribe(({ assistantMessageEvent: event }) => {
    if (event?.type === "text_delta") onText(event.delta);
  });
  await agent.prompt(prompt);
}
