// Imports its SDK as most programs do, for compilers and bundlers to work on.
import { openai } from "@ai-sdk/openai";
import { generateText, stepCountIs, tool } from "ai";
import { lookup, parameters } from "./tools.js";

async function main(prompt: string): Promise<void> {
  const tools = { lookup: tool({ inputSchema: parameters, execute: lookup }) };
  console.log(
    (await generateText({ model: openai.chat("gpt-4o"), tools, prompt, stopWhen: stepCountIs(3) })).text,
  );
}

main("Hello");
