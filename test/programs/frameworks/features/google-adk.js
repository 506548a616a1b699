import {
  AgentTool,
  BaseTool,
  EXIT_LOOP,
  FunctionTool,
  InMemoryRunner,
  LlmAgent,
  LOAD_ARTIFACTS,
  LoopAgent,
  MCPToolset,
  setLogger,
  Workflow,
} from "@google/adk";
import { lookup, parameters } from "../tools.js";
import { prompt, runScenarios } from "./scenarios.js";

setLogger(null);

const named = (name, execute, options) =>
  new FunctionTool({ name, description: "Finds", parameters, execute, ...options });
const agentWith = (tools, options) =>
  new LlmAgent({ name: "shop", model: "gemini-2.5-flash", tools, ...options });

/** Sends the prompt, and returns a function that sends more in the same session. */
async function ask(agent, runConfig) {
  const runner = new InMemoryRunner({ agent });
  const session = await runner.sessionService.createSession({ appName: runner.appName, userId: "customer" });
  async function send(part) {
    const newMessage = { role: "user", parts: [part] };
    const parts = [];
    const request = { userId: "customer", sessionId: session.id, newMessage, runConfig };
    for await (const event of runner.runAsync(request)) {
      const said = event.content?.parts?.map(
        ({ text, functionResponse }) => text ?? functionResponse?.response,
      );
      console.log(
        event.author,
        JSON.stringify([said, event.actions.stateDelta, event.actions.artifactDelta]),
      );
      parts.push(...(event.content?.parts ?? []));
    }
    return parts;
  }
  return { send, parts: await send({ text: prompt }) };
}

async function askAndConfirm(tool, confirmed) {
  const { send, parts } = await ask(agentWith([tool]));
  const { id, name } = parts.findLast((part) => part.functionCall).functionCall;
  await send({ functionResponse: { id, name, response: { confirmed } } });
}

await runScenarios({
  mistakes: () => ask(agentWith([named("lookup", lookup)])).catch((error) => console.log(error.message)),
  approval: () => askAndConfirm(named("lookup", lookup, { requireConfirmation: true }), true),
  refusal: () => askAndConfirm(named("lookup", lookup, { requireConfirmation: true }), false),
  handoffByName: () =>
    ask(agentWith([], { subAgents: [agentWith([named("lookup", lookup)], { name: "stock" })] })),
  exitLoop: () => ask(new LoopAgent({ name: "loop", subAgents: [agentWith([EXIT_LOOP])], maxIterations: 3 })),
  modelResponse: () => ask(agentWith([named("lookup", lookup)], { outputSchema: parameters })),

  async ownConfirmation() {
    const execute = async (args, context) => context.requestConfirmation({ hint: await lookup(args) });
    const { parts } = await ask(agentWith([named("lookup", execute)]));
    console.log(parts.at(-1).functionCall.args.toolConfirmation.hint);
  },

  state() {
    const execute = async (args, { state }) => state.set("basket", await lookup(args));
    return ask(agentWith([named("lookup", execute)], { instruction: "The basket holds {basket?}" }));
  },

  failure() {
    async function execute(args, { state }) {
      state.set("tried", await lookup(args));
      throw new RangeError("Out of stock");
    }
    return ask(agentWith([named("lookup", execute)]));
  },

  artifact() {
    const execute = async (args, context) => context.saveArtifact("receipt", { text: await lookup(args) });
    return ask(agentWith([named("lookup", execute), LOAD_ARTIFACTS]));
  },

  workflow() {
    const order = () => ({ item: "tea" });
    const edges = [["START", order, named("find", lookup)]];
    return ask(new Workflow({ name: "shop", edges }));
  },

  subclass() {
    class Lookup extends BaseTool {
      #find = lookup;
      _getDeclaration = () => ({ name: this.name, description: this.description });
      runAsync({ args }) {
        return this.#find(args);
      }
    }
    return ask(agentWith([new Lookup({ name: "lookup", description: "Finds" })]));
  },

  answeredByMiddleware() {
    const beforeToolCallback = async ({ args }) => ({ found: await lookup(args) });
    return ask(agentWith([named("lookup", lookup)], { beforeToolCallback }));
  },

  async runByProgram() {
    const { parts } = await ask(agentWith([]), { pauseOnToolCalls: true });
    await lookup(parts.at(-1).functionCall.args);
  },

  agentInTool() {
    const agent = agentWith([named("lookup", lookup)], { name: "delegate" });
    return ask(agentWith([new AgentTool({ agent })]));
  },

  mcp() {
    const serverParams = { command: process.execPath, args: ["mcp-server.js"] };
    return ask(agentWith([new MCPToolset({ type: "StdioConnectionParams", serverParams })]));
  },
});
