import { openai } from "@ai-sdk/openai";
import { Agent } from "@mastra/core/agent";
import { Mastra } from "@mastra/core/mastra";
import { InMemoryStore } from "@mastra/core/storage";
import { createTool } from "@mastra/core/tools";
import { createStep, createWorkflow } from "@mastra/core/workflows";
import { z } from "zod";
import { lookup, parameters } from "../tools.js";
import { prompt, runScenarios } from "./scenarios.js";

const withTool = (options) => ({
  tools: {
    lookup: createTool({
      id: "find",
      description: "Finds",
      inputSchema: parameters,
      execute: lookup,
      ...options,
    }),
  },
});

function agent(id, options) {
  const agent = new Agent({
    id,
    name: id,
    description: id,
    instructions: "Help.",
    model: openai.chat("gpt-4o"),
    ...options,
  });
  return new Mastra({ agents: { agent }, storage: new InMemoryStore(), logger: false }).getAgent("agent");
}

/** Reads a run to its end or its pause, and gives its id. */
async function print(started) {
  const stream = await started;
  for await (const { type, payload } of stream.fullStream) {
    if (type === "text-delta") console.log(payload.text);
    if (type === "tool-call-approval" || type === "tool-call-suspended")
      console.log(type, payload.suspendPayload);
  }
  return { runId: stream.runId };
}

const scenarios = {
  mistakes: () => print(agent("shop", withTool()).stream(prompt)),

  async refusal() {
    const shop = agent("shop", withTool({ requireApproval: true }));
    await print(shop.declineToolCall(await print(shop.stream(prompt))));
  },

  async suspend() {
    const execute = (args, { agent }) =>
      agent.resumeData ? lookup(args) : agent.suspend({ about: args.item });
    const shop = agent("shop", withTool({ execute }));
    await print(shop.resumeStream({ allowed: true }, await print(shop.stream(prompt))));
  },

  async workflow() {
    const schemas = { inputSchema: parameters, outputSchema: z.string() };
    const step = createStep(withTool(schemas).tools.lookup);
    const run = await createWorkflow({ id: "order", ...schemas })
      .then(step)
      .commit()
      .createRun();
    console.log((await run.start({ inputData: { item: "tea" } })).result);
  },

  agentInTool: () => print(agent("desk", { agents: { stock: agent("stock", withTool()) } }).stream(prompt)),
};

await runScenarios(scenarios);
