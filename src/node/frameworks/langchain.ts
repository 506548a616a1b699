// LangChain and LangGraph. Tested on `@langchain/core` 1.5, `@langchain/langgraph` 1.7 and `langchain` 1.6.
import { isRecord } from "../../base/json.ts";
import { quoted } from "../patching/landmarks.ts";
import { type Patch, type PatchedModule, prototypeOf, wrapOnce } from "../patching/patch.ts";
import { Adapter, REASON, type ToolCall } from "./adapter.ts";
import { errors, langchainValues, revive, storeResult } from "./langchain-values.ts";
import { type ToolConfig, withGraphEffects } from "./langgraph-effects.ts";

interface Tool {
  name: string;
  responseFormat?: string;
  call(...args: unknown[]): Promise<unknown>;
  _call(input: unknown, runManager: unknown, config?: ToolConfig): unknown;
}

type Handler = (request: { toolCall: { name: string }; tool?: Tool }) => unknown;

interface ToolNode {
  tools: Tool[];
  wrapToolCall?(request: unknown, handler: Handler): unknown;
  runTool(call: { name: string }, ...rest: unknown[]): unknown;
}

const sdk = new Adapter("langchain");
/** The message of a `ToolInputParsingException`, whose class a minifier renames. */
const INVALID_INPUT = /^Received tool input did not match expected schema/;
const capturedPrototypes: object[] = [];

function isCaptured(tool: object): boolean {
  return capturedPrototypes.some((prototype) => Object.prototype.isPrototypeOf.call(prototype, tool));
}

/** A tool with an artifact must return a pair, so a bare value from a fork or a policy is made into one. */
function revivePair(value: unknown): unknown {
  const isPair = Array.isArray(value) && value.length === 2;
  const isStream = isRecord(value) && Symbol.asyncIterator in value;
  return revive(isPair || isStream ? value : [value, undefined]);
}

async function runAsStep(call: ToolCall, work: () => unknown, restore = revive): Promise<unknown> {
  try {
    return await sdk.convertedTool({ ...call, errors }, work, { store: storeResult, restore });
  } catch (error) {
    // A `ParentCommand` error carries a `Command` for the parent graph.
    throw error instanceof Error && error.name === "ParentCommand" ? revive(error) : error;
  }
}

/** Captures `_call`, the tool's own work, so that validation and callbacks around it still run on replay. */
function captureWork(tool: Tool): void {
  wrapOnce(tool, "_call", (work) => {
    return function (this: Tool, args, runManager, config) {
      const call = { name: this.name, args, callId: config?.toolCall?.id };
      const restore = this.responseFormat === "content_and_artifact" ? revivePair : revive;
      return withGraphEffects(this.name, config, (toRun) =>
        runAsStep(call, () => work.call(this, args, runManager, toRun()), restore),
      );
    };
  });
}

function captureTools(module: PatchedModule): void {
  const prototype = prototypeOf<Tool>(module, "StructuredTool");
  wrapOnce(prototype, "call", (call) => {
    return async function (this: Tool, ...args) {
      if (typeof this._call === "function") captureWork(this);
      try {
        return await call.apply(this, args);
      } catch (error) {
        const isInvalid = error instanceof Error && INVALID_INPUT.test(error.message);
        if (isInvalid) sdk.account([this.name], REASON.invalid);
        throw error;
      }
    };
  });
  capturedPrototypes.push(prototype);
  sdk.ready();
}

/** A tool from `runnable.asTool()` is not a `StructuredTool` and has no `_call`, so `invoke` is captured. */
function captureRunnableTools(module: PatchedModule): void {
  type RunnableTool = { name: string; invoke(input: unknown, config: unknown): Promise<unknown> };
  const prototype = prototypeOf<RunnableTool>(module, "RunnableToolLike");
  wrapOnce(prototype, "invoke", (invoke) => {
    return function (this: RunnableTool, input, config) {
      const asked = isRecord(input) && input.type === "tool_call" ? input : { args: input };
      const call = { name: this.name, args: asked.args, callId: asked.id as string | undefined };
      return runAsStep(call, () => invoke.call(this, input, config));
    };
  });
  capturedPrototypes.push(prototype);
}

function accountForUnknownTools(module: PatchedModule): void {
  function noteIfUnknown({ tools }: ToolNode, name: string): void {
    if (!tools.some((tool) => tool.name === name)) sdk.account([name], REASON.unknown);
  }

  /** Middleware may supply a tool that the node does not list, so a call is checked after the middleware. */
  function watchMiddleware(node: ToolNode): void {
    wrapOnce(node, "wrapToolCall", (middleware) => (request, handler) => {
      return middleware.call(node, request, (handedOn) => {
        if (!handedOn.tool) noteIfUnknown(node, handedOn.toolCall.name);
        return handler(handedOn);
      });
    });
  }

  wrapOnce(prototypeOf<ToolNode>(module, "ToolNode"), "runTool", (runTool) => {
    return function (this: ToolNode, call, ...rest) {
      if (this.wrapToolCall) watchMiddleware(this);
      else noteIfUnknown(this, call.name);
      return runTool.call(this, call, ...rest);
    };
  });
}

/** A graph that stops for an approval, at its step limit or on an error may leave calls unanswered. */
function accountForStoppedGraphs(module: PatchedModule): void {
  interface Loop {
    status: string;
    nodes: Record<string, { bound?: Partial<ToolNode> }>;
    finishAndHandleError(error?: unknown): unknown;
  }
  wrapOnce(prototypeOf<Loop>(module, "PregelLoop"), "finishAndHandleError", (finish) => {
    return function (this: Loop, error) {
      if (error !== undefined || this.status !== "done") {
        const nodes = Object.values(this.nodes).filter((node) => node.bound?.runTool);
        const tools = nodes.flatMap((node) => node.bound?.tools ?? []).filter(isCaptured);
        const names = tools.map((tool) => tool.name);
        sdk.account(names, "the graph stopped early");
      }
      return finish.call(this, error);
    };
  });
}

/** `withStructuredOutput` may ask for its object as a call to a tool that does not exist. */
function accountForOutputParsers(module: PatchedModule): void {
  type Parser = { parseResult(...args: unknown[]): unknown; parsePartialResult(...args: unknown[]): unknown };
  type Create = (schema: unknown, name: string, ...rest: unknown[]) => Parser;
  module.replace<Create>("createFunctionCallingParser", (create) => (schema, name, ...rest) => {
    const parser = create(schema, name, ...rest);
    for (const method of ["parseResult", "parsePartialResult"] as const) {
      if (typeof parser[method] !== "function") continue;
      wrapOnce(parser, method, (parse) => (...args) => {
        sdk.account([name], REASON.output);
        return parse.apply(parser, args);
      });
    }
    return parser;
  });
}

function accountForOutputTools(module: PatchedModule): void {
  type Strategy = { name: string; parse(args: unknown): unknown };
  wrapOnce(prototypeOf<Strategy>(module, "ToolStrategy"), "parse", (parse) => {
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
    inBundle: {
      marker: "handleToolStart",
      classes: { StructuredTool: { method: "call", has: /handleToolStart\([\s\S]*this\._call\(/ } },
    },
    isRequired: true,
    apply: captureTools,
  },
  {
    packages: ["@langchain/core"],
    file: /^dist\/runnables\/base\.c?js$/,
    shape: [/\bRunnableToolLike\b/],
    names: ["RunnableToolLike"],
    inBundle: {
      marker: "RunnableToolLike",
      classes: { RunnableToolLike: { method: "lc_name", has: quoted("RunnableToolLike") } },
    },
    apply: captureRunnableTools,
  },
  {
    packages: ["@langchain/langgraph", "langchain"],
    file: /^dist\/(prebuilt\/tool_node|agents\/nodes\/ToolNode)\.c?js$/,
    shape: [/async runTool\(call,/],
    names: ["ToolNode"],
    inBundle: {
      marker: "async runTool(",
      classes: {
        ToolNode: { method: "runTool", has: /this\.tools\.find\(.*this\.(handleToolErrors|wrapToolCall)\b/s },
      },
    },
    apply: accountForUnknownTools,
  },
  {
    packages: ["@langchain/langgraph"],
    file: /^dist\/pregel\/loop\.c?js$/,
    shape: [/async finishAndHandleError\(error\)/],
    names: ["PregelLoop"],
    inBundle: {
      marker: "finishAndHandleError",
      classes: { PregelLoop: { method: "finishAndHandleError", has: /this\._suppressInterrupt\(/ } },
    },
    apply: accountForStoppedGraphs,
  },
  {
    packages: ["@langchain/core"],
    file: /^dist\/language_models\/structured_output\.c?js$/,
    shape: [/function createFunctionCallingParser\(schema,\s*keyName\b/],
    names: ["createFunctionCallingParser"],
    inBundle: {
      marker: "serializableSchema",
      functions: {
        createFunctionCallingParser: {
          parameters: /\([\w$]+, ?[\w$]+, ?[\w$]+\)/,
          has: /^[^{]*\{\s*\w+ [\w$]+ ?= ?[\w$]+ ?\?\?[\s\S]*keyName(: ?[\w$]+)?,\s*zodSchema:[\s\S]*serializableSchema:/,
        },
      },
    },
    apply: accountForOutputParsers,
  },
  {
    packages: ["langchain"],
    file: /^dist\/agents\/responses\.c?js$/,
    shape: [/\bparse\(toolArgs\)/],
    names: ["ToolStrategy"],
    inBundle: {
      marker: "fromSchema",
      classes: { ToolStrategy: { method: "parse", has: /\(this\.schema\)\.validate\([\s\S]*\(this\.name,/ } },
    },
    apply: accountForOutputTools,
  },
];
