import { load } from "../load.js";
import { tools } from "../tools.js";

const { Anthropic } = await load("@anthropic-ai/sdk");
const { betaZodTool } = await load("@anthropic-ai/sdk/helpers/beta/zod");
const client = new Anthropic();

export async function converse({ system, prompt, onText }) {
  const runner = client.beta.messages.toolRunner({
    model: "claude-sonnet-4-6",
    max_tokens: 1000,
    stream: true,
    system,
    messages: [{ role: "user", content: prompt }],
    tools: tools.map(({ name, description, parameters, execute }) =>
      betaZodTool({ name, description, inputSchema: parameters, run: execute }),
    ),
  });
  for await (const stream of runner) await stream.on("text", (text) => onText(text)).done();
}
