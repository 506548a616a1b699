import { Anthropic } from "@anthropic-ai/sdk";
import { betaZodTool } from "@anthropic-ai/sdk/helpers/beta/zod";
import { ToolError } from "@anthropic-ai/sdk/lib/tools/ToolError";
import { lookup, parameters } from "../tools.js";
import { prompt, runScenarios } from "./scenarios.js";

async function run(args) {
  throw new ToolError([{ type: "text", text: await lookup(args) }]);
}

async function ask() {
  const reply = await new Anthropic().beta.messages.toolRunner({
    model: "claude-sonnet-4-6",
    max_tokens: 1000,
    messages: [{ role: "user", content: prompt }],
    tools: [betaZodTool({ name: "lookup", description: "Finds", inputSchema: parameters, run })],
  });
  console.log(reply.content[0].text);
}

await runScenarios({ toolError: ask, mistakes: ask });
