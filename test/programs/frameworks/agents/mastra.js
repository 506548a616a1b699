import { load } from "../load.js";
import { tools } from "../tools.js";

const { openai } = await load("@ai-sdk/openai");
const { Agent } = await load("@mastra/core/agent");
const { createTool } = await load("@mastra/core/tools");
const { noopLogger } = await load("@mastra/core/logger");

export async function converse({ system, prompt, onText }) {
  const entries = tools.map(({ name, description, parameters, execute }) => [
    name,
    createTool({ id: name, description, inputSchema: parameters, execute }),
  ]);
  const model = openai.chat("gpt-4o");
  const agent = new Agent({
    id: "shop",
    name: "Shop",
    instructions: system,
    model,
    maxRetries: 2,
    tools: Object.fromEntries(entries),
  });
  agent.__setLogger(noopLogger);
  const result = await agent.stream(prompt, { maxSteps: 30 });
  for await (const text of result.textStream) onText(text);
}
