// Strands Agents. Tested on `@strands-agents/sdk` 1.19.
import { isDeepStrictEqual } from "node:util";
import { isRecord } from "../../base/json.ts";
import { collectClasses, type Patch, type PatchedModule, prototypeOf, wrapOnce } from "../patching/patch.ts";
import { Adapter, definedFields, FailedResult, mapYields, REASON } from "./adapter.ts";

interface ToolUse {
  toolUseId: string;
  name: string;
  input: unknown;
}

interface Agent {
  appState: {
    getAll(): Record<string, unknown>;
    set(key: string, value: unknown): void;
    delete(key: string): void;
  };
}

interface Context {
  toolUse: ToolUse;
  agent: Agent;
  interrupt(params: unknown): unknown;
}

interface Update {
  data?: unknown;
}

interface ResultBlock {
  status: "success" | "error";
  content: { toJSON?(): Record<string, unknown> }[];
  error?: Error;
}

interface Tool {
  stream(context: Context): AsyncGenerator<Update, ResultBlock>;
}

/** What a tool did: it returned a block, or it paused the agent with `context.interrupt(params)`. */
type Outcome = { block: ResultBlock } | { params: unknown; pause: unknown };

/** The stored form of a call that did more than return content. Other calls store only their content. */
interface Details {
  content?: unknown[];
  status?: "error";
  error?: Error;
  interrupt?: unknown;
  /** The keys of `appState` that the call changed. A deleted key is `undefined`. */
  appState?: Record<string, unknown>;
}

const DETAILS = "strands:result";
const CONTENT_KEYS = ["text", "json", "image", "video", "document"];

const sdk = new Adapter("strands");
const packages = ["@strands-agents/sdk"];

const classes = {} as {
  FunctionTool: new (config: { name: string; callback(): unknown }) => Tool;
  ToolStreamEvent: new (update: Update) => Update;
  ToolResultBlock: (new (fields: object) => ResultBlock) & { fromJSON(data: object): ResultBlock };
};

/** The tools with which an agent edits its own conversation. They only change memory. */
const contextTools = new WeakSet<Tool>();
/** By agent: the tool name of each call that its model asked for and that has not reached a tool, by call id. */
const openCalls = new WeakMap<Agent, Map<string, string>>();

function capture(tool: Tool): void {
  // An agent used as a tool may keep its conversation between calls, so replay enters it again.
  const runsOnReplay = contextTools.has(tool) || tool.constructor.name === "AgentAsTool";
  wrapOnce(tool, "stream", (stream) => (context) => {
    return streamAsStep(context, runsOnReplay, (watched) => stream.call(tool, watched));
  });
}

async function* streamAsStep(context: Context, runsOnReplay: boolean, stream: Tool["stream"]) {
  const { toolUse, agent } = context;
  let stateBefore: Record<string, unknown> = {};

  async function* execute(): AsyncGenerator<Update, Outcome> {
    stateBefore = agent.appState.getAll();
    let params: unknown;
    function interrupt(given: unknown): unknown {
      params = given;
      return context.interrupt(given);
    }
    try {
      return { block: yield* stream({ ...context, interrupt }) };
    } catch (error) {
      if (params && isInterrupt(error)) return { params, pause: error };
      throw error;
    }
  }

  const call = { name: toolUse.name, args: toolUse.input, callId: toolUse.toolUseId };
  const outcome = yield* sdk.streamingTool(
    runsOnReplay ? { ...call, replay: "run" } : call,
    execute,
    {
      store: (outcome) => storeOutcome(outcome, changesBetween(stateBefore, agent.appState.getAll())),
      restore: (stored) => restoreOutcome(stored, context),
    },
    { store: storeUpdate, restore: (data) => new classes.ToolStreamEvent({ data }) },
  );
  if ("pause" in outcome) throw outcome.pause;
  return outcome.block;
}

function isInterrupt(error: unknown): boolean {
  return error instanceof Error && error.name === "InterruptError";
}

/** The events of a sub-agent refer to the whole agent, which their JSON form leaves out. */
function storeUpdate(update: Update): unknown {
  const data = update?.data;
  return isRecord(data) && "agent" in data && typeof data.toJSON === "function" ? data.toJSON() : data;
}

function changesBetween(before: Record<string, unknown>, after: Record<string, unknown>) {
  const keys = Object.keys({ ...before, ...after }).filter(
    (key) => !isDeepStrictEqual(before[key], after[key]),
  );
  return keys.length > 0 ? Object.fromEntries(keys.map((key) => [key, after[key]])) : undefined;
}

function storeOutcome(outcome: Outcome, appState: Details["appState"]): unknown {
  const detailed = (details: Details) => ({ [DETAILS]: definedFields({ ...details, appState }) });
  if ("pause" in outcome) return detailed({ interrupt: outcome.params });
  // A tool that returns no block is reported to the model by the SDK.
  if (!outcome.block) return detailed({});

  const { status, error } = outcome.block;
  const content = outcome.block.content.map((block): Record<string, unknown> => block.toJSON?.() ?? block);
  if (status === "error") {
    const text = content.map((block) => block.text ?? JSON.stringify(block)).join("\n");
    throw new FailedResult(error ?? text, detailed({ content, status, error }));
  }
  const [only, second] = content;
  if (!only || appState) return detailed({ content });
  if (second) return content;
  if (typeof only.text === "string") return only.text;
  // The SDK would take an object with one of these keys for a content block.
  const { json } = only;
  return isRecord(json) && !CONTENT_KEYS.some((key) => key in json) ? json : only;
}

async function restoreOutcome(stored: unknown, context: Context): Promise<Outcome> {
  if (!isRecord(stored) || !(DETAILS in stored)) return { block: await asResultBlock(stored, context) };
  const { content, status = "success", error, interrupt, appState } = stored[DETAILS] as Details;
  for (const [key, value] of Object.entries(appState ?? {})) {
    if (value === undefined) context.agent.appState.delete(key);
    else context.agent.appState.set(key, value);
  }
  // This call throws, and so pauses the agent as the tool did.
  if (interrupt) return { block: await asResultBlock(context.interrupt(interrupt), context) };
  if (!content) return { block: undefined as never };
  const toolResult = { toolUseId: context.toolUse.toolUseId, status, content };
  return {
    block: new classes.ToolResultBlock({ ...classes.ToolResultBlock.fromJSON({ toolResult }), error }),
  };
}

/** Converts a value as the SDK converts what a tool's callback returns. */
async function asResultBlock(value: unknown, context: Context): Promise<ResultBlock> {
  const tool = new classes.FunctionTool({ name: context.toolUse.name, callback: () => value });
  return (await tool.stream(context).next()).value as ResultBlock;
}

/** Captures a tool's `stream` only, so that hooks and middleware run again on replay. */
function captureRequestedCalls(module: PatchedModule): void {
  type Run = (
    options: { agent: Agent },
    tool: Tool | undefined,
    toolUse: ToolUse,
    ...rest: unknown[]
  ) => Steps;
  type Steps = AsyncGenerator<unknown, unknown>;
  const prototype = prototypeOf<{ _executeToolCore: Run; _executeToolWithMiddleware: Run }>(
    module,
    "ToolExecutor",
  );

  wrapOnce(prototype, "_executeToolCore", (execute) => {
    return function (this: unknown, options, tool, toolUse, ...rest) {
      if (!tool) sdk.account([toolUse.name], REASON.unknown);
      else if (tool.constructor.name === "StructuredOutputTool") sdk.account([toolUse.name], REASON.output);
      else capture(tool);
      return execute.call(this, options, tool, toolUse, ...rest);
    };
  });

  // Middleware may do the tool's work itself, even if it then throws. A call that reaches it is therefore closed
  // without a note, unless it pauses the agent.
  wrapOnce(prototype, "_executeToolWithMiddleware", (execute) => {
    return async function* (this: unknown, options, tool, toolUse, ...rest) {
      const { toolUseId, name } = toolUse;
      const open = openCalls.get(options.agent);
      // A hook may have renamed the call, in which case the tool that the model asked for does not run.
      const wasOpen = open?.get(toolUseId) === name && open.delete(toolUseId);
      try {
        return yield* execute.call(this, options, tool, toolUse, ...rest);
      } catch (error) {
        if (wasOpen && isInterrupt(error)) open.set(toolUseId, name);
        throw error;
      }
    };
  });
  sdk.ready();
}

/** The calls that a program makes by itself, as in `agent.tool.lookup.invoke(input)`. */
function captureDirectCalls(module: PatchedModule): void {
  type Caller = { _executeTool(tool: Tool, context: Context): unknown };
  wrapOnce(prototypeOf<Caller>(module, "ToolCaller"), "_executeTool", (execute) => {
    return function (this: Caller, tool, context) {
      capture(tool);
      return execute.call(this, tool, context);
    };
  });
}

/** Notes the calls that the SDK dropped, that a hook cancelled or interrupted, or that were open when the agent stopped. */
function accountForOpenCalls(module: PatchedModule): void {
  type ModelUpdate = { event?: { start?: { type: string; toolUseId: string; name: string } } };
  const prototype = prototypeOf<{
    _stream(...args: unknown[]): AsyncGenerator<unknown, unknown>;
    _streamFromModel(...args: unknown[]): AsyncGenerator<ModelUpdate, unknown>;
  }>(module, "Agent");

  // Calls are read from the stream, since the finished message may lack some: of the parallel calls in a Chat
  // Completions reply, Strands 1.19 keeps only the last.
  wrapOnce(prototype, "_streamFromModel", (stream) => {
    return function (this: Agent, ...args) {
      return mapYields(stream.apply(this, args), (update) => {
        const start = update.event?.start;
        if (start?.type === "toolUseStart") openCalls.get(this)?.set(start.toolUseId, start.name);
        return update;
      });
    };
  });

  wrapOnce(prototype, "_stream", (stream) => {
    return async function* (this: Agent, ...args) {
      const calls = new Map<string, string>();
      openCalls.set(this, calls);
      try {
        return yield* stream.apply(this, args);
      } finally {
        sdk.account([...calls.values()], REASON.notRun);
      }
    };
  });
}

export const strands: Patch[] = [
  collectClasses(
    {
      packages,
      file: /^dist\/src\/(tools\/(function-)?tool|types\/messages)\.js$/,
      names: ["FunctionTool", "ToolStreamEvent", "ToolResultBlock"],
    },
    (name, found) => Reflect.set(classes, name, found),
  ),
  collectClasses<Tool>(
    {
      packages,
      file: /^dist\/src\/context-manager\/modes\/agentic\/agentic-context\.js$/,
      names: ["summarizeContextTool", "truncateContextTool", "pinContextTool"],
    },
    (_, tool) => contextTools.add(tool),
  ),
  {
    packages,
    file: /^dist\/src\/tools\/executors\/executor\.js$/,
    shape: [
      /async \*_executeToolCore\(options,\s*effectiveTool,\s*toolUse,/,
      /async \*_executeToolWithMiddleware\(options,\s*tool,\s*toolUse,/,
      /effectiveTool\.stream\(toolContext\)/,
    ],
    names: ["ToolExecutor"],
    apply: captureRequestedCalls,
  },
  {
    packages,
    file: /^dist\/src\/agent\/tool-caller\.js$/,
    shape: [/async \*_executeTool\(tool,\s*toolContext\)/],
    names: ["ToolCaller"],
    isRequired: true,
    apply: captureDirectCalls,
  },
  {
    packages,
    file: /^dist\/src\/agent\/agent\.js$/,
    shape: [/async \*_stream\(/, /async \*_streamFromModel\(/],
    names: ["Agent"],
    apply: accountForOpenCalls,
  },
];
