import { runToolCall } from "@earendil-works/pi-agent-core";
import { tool } from "retake";
import { createAgent, piTool, text } from "../agents/pi.js";
import { lookup, parameters } from "../tools.js";
import { prompt, runScenarios } from "./scenarios.js";

const named = (name, execute) => piTool({ name, parameters }, execute);
const plain = named("lookup", async (_id, args) => text(await lookup(args)));

async function ask(tools, options) {
  const agent = createAgent({ system: "You run a shop.", tools, ...options });
  agent.subscribe(({ type, partialResult, result, isError }) => {
    if (type === "tool_execution_update") console.log(JSON.stringify(partialResult));
    if (type === "tool_execution_end") console.log(JSON.stringify(result), isError);
  });
  await agent.prompt(prompt);
}

await runScenarios({
  mistakes: () => ask([plain]),
  refusal: () => ask([plain], { beforeToolCall: async () => ({ block: true, reason: "Not today" }) }),

  progress() {
    async function execute(_id, args, _signal, onUpdate) {
      onUpdate(text(`Looking, ${Math.random()}`));
      const found = await lookup(args);
      onUpdate({ content: [], details: { shelves: Math.random() } });
      return { ...text(found), details: { at: Math.random() }, terminate: true };
    }
    return ask([named("lookup", execute)]);
  },

  failure() {
    const fails = async (_id, args) => ({ ...text(await lookup(args)), details: { code: 7 }, isError: true });
    return ask([named("lookup", fails)]);
  },

  wrapped() {
    const remembered = [];
    const remember = tool("remember", ({ item }) => remembered.push(item), { replay: "run" });
    const remembers = named("remember", async (_id, args) => text(String(remember(args))));
    return ask([remembers]).then(() => console.log(remembered));
  },

  nestedCall() {
    async function delegate(id, args) {
      const call = { type: "toolCall", id: `${id}/1`, name: "find", arguments: args };
      return (await runToolCall(call, { context: { messages: [] }, tools: [{ ...plain, name: "find" }] }))
        .result;
    }
    return ask([named("lookup", delegate)]);
  },
});
