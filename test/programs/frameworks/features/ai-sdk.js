import { anthropic } from "@ai-sdk/anthropic";
import { tool as retakeTool } from "retake";
import { load } from "../load.js";
import { lookup, parameters, trace } from "../tools.js";
import { prompt, runScenarios } from "./scenarios.js";

const { createUIMessageStream } = await load("ai");
const { generateObject, generateText, stepCountIs, streamText, tool, toolSearch } = await load("ai");
const { openai } = await load("@ai-sdk/openai");

const settings = { model: openai.chat("gpt-4o"), stopWhen: stepCountIs(5) };
const withTool = (options) => ({
  ...settings,
  tools: { lookup: tool({ inputSchema: parameters, ...options }) },
});
const ask = async (options) => (await generateText({ ...withTool(options), prompt })).text;

const scenarios = {
  mistakes: async () => console.log(await ask({ execute: lookup })),

  async generator() {
    async function* execute(args) {
      yield `Looking, ${Math.random()}`;
      yield await lookup(args);
    }
    for await (const part of streamText({ ...withTool({ execute }), prompt }).fullStream) {
      if (part.type === "tool-result") console.log(part.preliminary ?? false, part.output);
    }
  },

  async writer() {
    const stream = createUIMessageStream({
      execute({ writer }) {
        async function execute(args) {
          writer.write({ type: "data-status", data: Math.random() });
          const found = await lookup(args);
          writer.write({ type: "data-found", data: found, transient: true });
          return found;
        }
        writer.merge(streamText({ ...withTool({ execute }), prompt }).toUIMessageStream());
      },
    });
    for await (const { type, data } of stream) console.log(type, data);
  },

  async wrapped() {
    const memory = [];
    const execute = retakeTool("remember", ({ item }) => memory.push(item), { replay: "run" });
    await generateText({
      ...settings,
      tools: { remember: tool({ inputSchema: parameters, execute }) },
      prompt,
    });
    console.log(memory);
  },

  async toolSearch() {
    const { tools } = withTool({ execute: lookup, deferLoading: true });
    console.log(
      (await generateText({ ...settings, tools: { ...tools, search: toolSearch() }, prompt })).text,
    );
  },

  async refusal() {
    await approving(false);
  },

  async approval() {
    await approving(true);
  },

  async agentInTool() {
    const delegate = tool({ inputSchema: parameters, execute: () => ask({ execute: lookup }) });
    console.log((await generateText({ ...settings, tools: { delegate }, prompt })).text);
  },

  async ownLoop() {
    const { toolCalls } = await generateText({ ...withTool({}), prompt });
    for (const { input } of toolCalls) trace(`by hand ${input.item}`);
  },

  async jsonTool() {
    const model = anthropic("claude-3-haiku-20240307");
    const providerOptions = { anthropic: { structuredOutputMode: "jsonTool" } };
    console.log((await generateObject({ model, providerOptions, schema: parameters, prompt })).object);
  },
};

async function approving(approved) {
  const options = withTool({ execute: lookup, needsApproval: true });
  const messages = [{ role: "user", content: prompt }];
  const asked = await generateText({ ...options, messages });
  const { approvalId } = asked.content.find((part) => part.type === "tool-approval-request");
  const answer = { role: "tool", content: [{ type: "tool-approval-response", approvalId, approved }] };
  messages.push(...asked.response.messages, answer);
  console.log((await generateText({ ...options, messages })).text);
}

await runScenarios(scenarios);
