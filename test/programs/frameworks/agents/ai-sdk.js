import { load } from "../load.js";
import { tools } from "../tools.js";

const { stepCountIs, streamText, tool } = await load("ai");
const { openai } = await load("@ai-sdk/openai");

export async function converse({ system, prompt, onText }) {
  const entries = tools.map(({ name, description, parameters, execute }) => [
    name,
    tool({ description, inputSchema: parameters, execute }),
  ]);
  const model = openai.chat("gpt-4o");
  const result = streamText({
    model,
    system,
    prompt,
    tools: Object.fromEntries(entries),
    stopWhen: stepCountIs(30),
  });
  for await (const text of result.textStream) onText(text);
}
