import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import {
  BeforeToolCallEvent,
  ExecuteToolStage,
  ImageBlock,
  InterruptResponseContent,
  McpClient,
  TextBlock,
  Tool,
  ToolResultBlock,
  tool,
} from "@strands-agents/sdk";
import { stop } from "@strands-agents/sdk/experimental/vended-tools/stop";
import { OpenAIModel } from "@strands-agents/sdk/models/openai";
import { tool as wrap } from "retake";
import { createAgent } from "../agents/strands.js";
import { lookup, parameters } from "../tools.js";
import { prompt, runScenarios } from "./scenarios.js";

const named = (name, callback) => tool({ name, description: "Finds", inputSchema: parameters, callback });
const withLookup = (callback = lookup) => createAgent({ tools: [named("lookup", callback)] });

async function ask(agent, input = prompt) {
  for await (const { type, event, result } of agent.stream(input)) {
    if (type === "toolStreamUpdateEvent") console.log(event.type, event.data.type ?? event.data);
    if (type === "toolResultEvent") console.log(JSON.stringify(result), result.error?.message);
    if (type === "agentResultEvent") return result;
  }
}

await runScenarios({
  mistakes: () => ask(withLookup()),
  json: () => ask(withLookup(async (args) => ({ text: await lookup(args), count: 2 }))),

  generator: () =>
    ask(
      withLookup(async function* (args) {
        yield `Looking, ${Math.random()}`;
        return { found: await lookup(args) };
      }),
    ),

  image: () =>
    ask(
      withLookup(async (args) => [
        new TextBlock(await lookup(args)),
        new ImageBlock({ format: "png", source: { bytes: crypto.getRandomValues(new Uint8Array(9)) } }),
      ]),
    ),

  failure() {
    class Lookup extends Tool {
      name = "lookup";
      description = "Finds";
      toolSpec = { name: this.name, description: this.description, inputSchema: { type: "object" } };
      #find = lookup;
      async *stream({ toolUse: { toolUseId, input } }) {
        yield* [];
        return new ToolResultBlock({
          toolUseId,
          status: "error",
          content: [new TextBlock(await this.#find(input))],
        });
      }
    }
    return ask(createAgent({ tools: [new Lookup()] }));
  },

  async state() {
    const agent = withLookup(async (args, { agent }) => {
      agent.appState.set("basket", [await lookup(args)]);
      agent.appState.delete("empty");
      return "Added";
    });
    agent.appState.set("empty", true);
    await ask(agent);
    console.log(agent.appState.getAll());
  },

  async interrupt() {
    const agent = withLookup(
      (args, { interrupt }) => interrupt({ name: "ask", reason: args.item }) && lookup(args),
    );
    const [{ id, reason }] = (await ask(agent)).interrupts;
    console.log(reason);
    await ask(agent, [new InterruptResponseContent({ interruptId: id, response: "yes" })]);
  },

  refusal() {
    const agent = withLookup();
    agent.addHook(BeforeToolCallEvent, (event) => {
      event.cancel = "Not today";
    });
    return ask(agent);
  },

  async pending() {
    const agent = withLookup();
    agent.addHook(BeforeToolCallEvent, (event) => event.interrupt({ name: "ask" }));
    console.log((await ask(agent)).stopReason);
  },

  answeredByMiddleware() {
    const agent = withLookup();
    agent.addMiddleware(ExecuteToolStage, async function* ({ toolUse: { toolUseId, input } }) {
      yield* [];
      const content = [new TextBlock(await lookup(input))];
      return { result: new ToolResultBlock({ toolUseId, status: "success", content }) };
    });
    return ask(agent);
  },

  failedInMiddleware() {
    const agent = withLookup();
    agent.addMiddleware(ExecuteToolStage, async function* ({ toolUse }) {
      yield* [];
      await lookup(toolUse.input);
      throw new Error("Could not cache the result");
    });
    return ask(agent).catch((error) => console.log(error.message));
  },

  parallelOnChat() {
    const model = new OpenAIModel({ api: "chat", modelId: "gpt-4o-mini" });
    return ask(createAgent({ model, tools: [named("search", lookup), named("lookup", lookup)] }));
  },

  async structuredOutput() {
    console.log((await ask(createAgent({ structuredOutputSchema: parameters }))).structuredOutput);
  },

  async truncation() {
    const said = (role, text) => ({ role, content: [{ text }] });
    const messages = [1, 2, 3].flatMap(() => [said("user", prompt), said("assistant", "Go on")]);
    const agent = createAgent({ messages, contextManager: "agentic" });
    await ask(agent);
    console.log(agent.messages.length);
  },

  stop() {
    wrap("stop", () => {}, { replay: "run" });
    return ask(createAgent({ tools: [stop] }));
  },

  async direct() {
    const { content } = await withLookup().tool.lookup.invoke({ item: "tea" });
    console.log(content);
  },

  agentInTool() {
    const stock = createAgent({ name: "stock", tools: [named("lookup", lookup)] });
    return ask(createAgent({ tools: [stock.asTool({ name: "delegate" })] }));
  },

  async mcp() {
    const transport = new StdioClientTransport({ command: process.execPath, args: ["mcp-server.js"] });
    const client = new McpClient({ transport });
    await ask(createAgent({ tools: [client] }));
    await client.disconnect();
  },
});
