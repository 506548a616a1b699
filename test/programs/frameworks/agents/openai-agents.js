import { load } from "../load.js";
import { tools } from "../tools.js";

const { Agent, run, tool } = await load("@openai/agents");

export async function converse({ system, prompt, onText }) {
  const agent = new Agent({ name: "Shop", model: "gpt-4o", instructions: system, tools: tools.map(tool) });
  const result = await run(agent, prompt, { stream: true, maxTurns: 30 });
  for await (const text of result.toTextStream()) onText(text);
  await result.completed;
}
