import { Document } from "@langchain/core/documents";
import { AIMessage, ToolMessage } from "@langchain/core/messages";
import { RunnableLambda } from "@langchain/core/runnables";
import { StructuredTool, tool } from "@langchain/core/tools";
import { Command, interrupt, MemorySaver, MessagesAnnotation, START, StateGraph } from "@langchain/langgraph";
import { createReactAgent } from "@langchain/langgraph/prebuilt";
import { ChatOpenAI } from "@langchain/openai";
import { createAgent, humanInTheLoopMiddleware, toolRetryMiddleware, toolStrategy } from "langchain";
import { lookup, parameters } from "../tools.js";
import { prompt, runScenarios } from "./scenarios.js";

const model = new ChatOpenAI({ model: "gpt-4o" });
const input = () => ({ messages: [{ role: "user", content: prompt }] });
const thread = { configurable: { thread_id: "one" } };
const named = (name, execute) => tool(execute, { name, description: "Finds", schema: parameters });
const graph = (tools, options) =>
  createReactAgent({ llm: model, tools, checkpointer: new MemorySaver(), ...options });

function print({ messages }) {
  for (const message of messages) console.log(message.constructor.name, message.id, message.text);
}

const scenarios = {
  mistakes: async () => print(await graph([named("lookup", lookup)]).invoke(input(), thread)),

  async middleware() {
    const middleware = [toolRetryMiddleware({ maxRetries: 0 })];
    print(await createAgent({ model, tools: [named("lookup", lookup)], middleware }).invoke(input()));
  },

  async runnable() {
    const runnable = RunnableLambda.from(lookup).asTool({ name: "lookup", schema: parameters });
    print(await graph([runnable]).invoke(input(), thread));
  },

  async documents() {
    const retrieve = async (args) => ["Found", [new Document({ pageContent: await lookup(args) })]];
    const options = { name: "lookup", schema: parameters, responseFormat: "content_and_artifact" };
    const { messages } = await graph([tool(retrieve, options)]).invoke(input(), thread);
    console.log(messages[2].artifact[0] instanceof Document);
  },

  async subclass() {
    class Lookup extends StructuredTool {
      name = "lookup";
      description = "Finds";
      schema = parameters;
      #find = lookup;
      _call(args) {
        return this.#find(args);
      }
    }
    print(await graph([new Lookup()]).invoke(input(), thread));
  },

  async command() {
    const execute = async (args, { toolCall }) => {
      const message = new ToolMessage({ content: await lookup(args), tool_call_id: toolCall.id });
      return new Command({ update: { messages: [message] } });
    };
    print(await graph([named("lookup", execute)]).invoke(input(), thread));
  },

  async message() {
    const execute = async (args, { toolCall }) =>
      new ToolMessage({ tool_call_id: toolCall.id, content: await lookup(args), metadata: undefined });
    const { messages } = await graph([named("lookup", execute)]).invoke(input(), thread);
    console.log(JSON.stringify(messages[2]));
  },

  async failure() {
    const execute = async (args, { toolCall }) =>
      new ToolMessage({ content: await lookup(args), status: "error", tool_call_id: toolCall.id });
    const { messages } = await graph([named("lookup", execute)]).invoke(input(), thread);
    console.log(JSON.stringify(messages[2]));
  },

  async parentCommand() {
    const handOver = async (args) => {
      const update = { messages: [new AIMessage(await lookup(args))] };
      return new Command({ graph: Command.PARENT, goto: "till", update });
    };
    const outer = new StateGraph(MessagesAnnotation)
      .addNode("desk", createReactAgent({ llm: model, tools: [named("lookup", handOver)] }), {
        ends: ["till"],
      })
      .addNode("till", () => ({ messages: [new AIMessage("Paid")] }))
      .addEdge(START, "desk");
    print(await outer.compile().invoke(input()));
  },

  async generator() {
    async function* execute(args) {
      yield `Looking, ${Math.random()}`;
      return await lookup(args);
    }
    const callbacks = [{ awaitHandlers: true, handleToolEvent: (event) => console.log(event) }];
    print(await graph([named("lookup", execute)]).invoke(input(), { ...thread, callbacks }));
  },

  async interrupt() {
    const agent = graph([named("lookup", (args) => interrupt(`May I find ${args.item}?`) && lookup(args))]);
    console.log((await agent.invoke(input(), thread)).__interrupt__[0].value);
    print(await agent.invoke(new Command({ resume: "yes" }), thread));
  },

  async pending() {
    print(await graph([named("lookup", lookup)], { interruptBefore: ["tools"] }).invoke(input(), thread));
  },

  async refusal() {
    const middleware = [humanInTheLoopMiddleware({ interruptOn: { lookup: true } })];
    const agent = createAgent({
      model,
      tools: [named("lookup", lookup)],
      middleware,
      checkpointer: new MemorySaver(),
    });
    await agent.invoke(input(), thread);
    print(
      await agent.invoke(new Command({ resume: { decisions: [{ type: "reject", message: "No" }] } }), thread),
    );
  },

  async agentInTool() {
    const stock = createReactAgent({ llm: model, tools: [named("lookup", lookup)] });
    const delegate = named("delegate", async () => (await stock.invoke(input())).messages.at(-1).text);
    print(await graph([delegate]).invoke(input(), thread));
  },

  async outputParser() {
    console.log(
      await model
        .withStructuredOutput(parameters, { name: "order", method: "functionCalling" })
        .invoke(prompt),
    );
  },

  async outputTool() {
    const responseFormat = toolStrategy(parameters.meta({ title: "order" }));
    console.log((await createAgent({ model, responseFormat }).invoke(input())).structuredResponse);
  },
};

await runScenarios(scenarios);
