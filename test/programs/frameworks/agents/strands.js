import { Agent, tool } from "@strands-agents/sdk";
import { AnthropicModel } from "@strands-agents/sdk/models/anthropic";
import { tools } from "../tools.js";

export function createAgent(options) {
  return new Agent({
    model: new AnthropicModel({ modelId: "claude-sonnet-4-5", maxTokens: 1000 }),
    printer: false,
    ...options,
  });
}

export async function converse({ system, prompt, onText }) {
  const agent = createAgent({
    systemPrompt: system,
    tools: tools.map(({ name, description, parameters, execute }) =>
      tool({ name, description, inputSchema: parameters, callback: execute }),
    ),
  });
  for await (const { event } of agent.stream(prompt)) {
    if (event?.delta?.type === "textDelta") onText(event.delta.text);
  }
}
