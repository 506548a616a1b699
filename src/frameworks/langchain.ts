// LangChain and LangGraph. Tested on `@langchain/core` 1.5, `@langchain/langgraph` 1.7 and `langchain` 1.6.
import { Adapter, REASON } from "./adapter.ts";
import { errors, langchainValues, revive } from "./langchain-values.ts";
import { type Patch, prototypeOf, type Scope, wrapMethod } from "./patching/patch.ts";

interface Tool {
  name: string;
  call(...args: unknown[]): Promise<unknown>;
  _call(input: unknown, runManager: unknown, config?: { toolCall?: { id?: string } }): unknown;
}

interface ToolNode {
  tools: Tool[];
  wrapToolCall?: unknown;
  runTool(call: { name: string }, ...rest: unknown[]): unknown;
}

const sdk = new Adapter("langchain");
const gatedPrototypes: object[] = [];

function isGated(tool: object): boolean {
  return gatedPrototypes.some((prototype) => Object.prototype.isPrototypeOf.call(prototype, tool));
}

/** Gates `_call`, the tool's own work, so that validation and callbacks around it still run on replay. */
function gateWork(tool: Tool): void {
  wrapMethod(tool, "_call", (work) => {
    return async function (this: Tool, args, runManager, config) {
      const call = { name: this.name, args, callId: config?.toolCall?.id, errors };
      try {
        return await sdk.restoringTool(call, () => work.call(this, args, runManager, config), revive);
      } catch (error) {
        // This one carries a `Command` for the graph above.
        throw error instanceof Error && error.name === "ParentCommand" ? revive(error) : error;
      }
    };
  });
}

function gateTools(scope: Scope): void {
  const prototype = prototypeOf<Tool>(scope, "StructuredTool");
  wrapMethod(prototype, "call", (call) => {
    return async function (this: Tool, ...args) {
      if (typeof this._call === "function") gateWork(this);
      try {
        return await call.apply(this, args);
      } catch (error) {
        const isInvalid = error instanceof Error && error.constructor.name === "ToolInputParsingException";
        if (isInvalid) sdk.account([this.name], REASON.invalid);
        throw error;
      }
    };
  });
  gatedPrototypes.push(prototype);
  sdk.ready();
}

function accountForUnknownTools(scope: Scope): void {
  wrapMethod(prototypeOf<ToolNode>(scope, "ToolNode"), "runTool", (runTool) => {
    return function (this: ToolNode, call, ...rest) {
      // Middleware may supply a tool that the node does not list.
      const isUnknown = !this.wrapToolCall && !this.tools.some((tool) => tool.name === call.name);
      if (isUnknown) sdk.account([call.name], REASON.unknown);
      return runTool.call(this, call, ...rest);
    };
  });
}

/** A graph that stops for an approval, at its step limit or on an error may leave calls unanswered. */
function accountForStoppedGraphs(scope: Scope): void {
  interface Loop {
    status: string;
    nodes: Record<string, { bound?: Partial<ToolNode> }>;
    finishAndHandleError(error?: unknown): unknown;
  }
  wrapMethod(prototypeOf<Loop>(scope, "PregelLoop"), "finishAndHandleError", (finish) => {
    return function (this: Loop, error) {
      if (error !== undefined || this.status !== "done") {
        const nodes = Object.values(this.nodes).filter((node) => node.bound?.runTool);
        const tools = nodes.flatMap((node) => node.bound?.tools ?? []).filter(isGated);
        const names = tools.map((tool) => tool.name);
        sdk.account(names, "the graph stopped early");
      }
      return finish.call(this, error);
    };
  });
}

/** `withStructuredOutput` may ask for its object as a call to a tool that does not exist. */
function accountForOutputParsers(scope: Scope): void {
  type Parser = { parseResult(...args: unknown[]): unknown; parsePartialResult(...args: unknown[]): unknown };
  type Create = (schema: unknown, name: string, ...rest: unknown[]) => Parser;
  scope.replace<Create>("createFunctionCallingParser", (create) => (schema, name, ...rest) => {
    const parser = create(schema, name, ...rest);
    for (const method of ["parseResult", "parsePartialResult"] as const) {
      if (typeof parser[method] !== "function") continue;
      wrapMethod(parser, method, (parse) => (...args) => {
        sdk.account([name], REASON.output);
        return parse.apply(parser, args);
      });
    }
    return parser;
  });
}

function accountForOutputTools(scope: Scope): void {
  type Strategy = { name: string; parse(args: unknown): unknown };
  wrapMethod(prototypeOf<Strategy>(scope, "ToolStrategy"), "parse", (parse) => {
    return function (this: Strategy, args) {
      sdk.account([this.name], REASON.output);
      return parse.call(this, args);
    };
  });
}

export const langchain: Patch[] = [
  ...langchainValues,
  {
    packages: ["@langchain/core"],
    file: /^dist\/tools\/index\.c?js$/,
    shape: [/this\._call\(parsed,\s*runManager,\s*config\)/],
    names: ["StructuredTool"],
    apply: gateTools,
  },
  {
    packages: ["@langchain/langgraph", "langchain"],
    file: /^dist\/(prebuilt\/tool_node|agents\/nodes\/ToolNode)\.c?js$/,
    shape: [/async runTool\(call,/],
    names: ["ToolNode"],
    apply: accountForUnknownTools,
  },
  {
    packages: ["@langchain/langgraph"],
    file: /^dist\/pregel\/loop\.c?js$/,
    shape: [/async finishAndHandleError\(error\)/],
    names: ["PregelLoop"],
    apply: accountForStoppedGraphs,
  },
  {
    packages: ["@langchain/core"],
    file: /^dist\/language_models\/structured_output\.c?js$/,
    shape: [/function createFunctionCallingParser\(schema,\s*keyName\b/],
    names: ["createFunctionCallingParser"],
    apply: accountForOutputParsers,
  },
  {
    packages: ["langchain"],
    file: /^dist\/agents\/responses\.c?js$/,
    shape: [/\bparse\(toolArgs\)/],
    names: ["ToolStrategy"],
    apply: accountForOutputTools,
  },
];
