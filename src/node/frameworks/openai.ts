// `runTools` and agent sessions of the `openai` package. Tested on 6.49 and 7.79.
import { canonicalJson, isRecord, tryParseJson } from "../../base/json.ts";
import { overriding, type Patch, type PatchedModule, prototypeOf, wrapOnce } from "../patching/patch.ts";
import { Adapter, REASON } from "./adapter.ts";

type Callback = (input: unknown, ...rest: unknown[]) => unknown;

interface Tool {
  function?: { name?: string; function?: Callback; parse?: unknown };
  /** Set by `zodFunction` and its like. */
  $callback?: Callback;
}

interface Call {
  id: string;
  function?: { name: string; arguments: string };
}

interface Message {
  tool_calls?: Call[];
  tool_call_id?: string;
}

interface Runner {
  on(event: "message", listener: (message: Message) => void): void;
  _runTools(client: unknown, params: { tools: Tool[] }, ...rest: unknown[]): Promise<unknown>;
}

const sdk = new Adapter("openai");

/** The runner does not tell a tool which call it is answering, so call ids are taken from its messages. */
class OpenCalls {
  #calls: Call[] = [];

  constructor(runner: Runner) {
    runner.on("message", (message) => {
      if (message.tool_calls) this.#calls.push(...message.tool_calls);
      if (message.tool_call_id) this.close((call) => call.id === message.tool_call_id);
    });
  }

  take(name: string, args: unknown): string | undefined {
    const named = this.#calls.filter((call) => call.function?.name === name);
    const wanted = named.length > 1 ? comparable(args) : undefined;
    const taken = named.find((call) => comparable(parsed(call.function?.arguments)) === wanted) ?? named[0];
    this.#calls = this.#calls.filter((call) => call !== taken);
    return taken?.id;
  }

  /** Notes the calls that reached no tool: the runner answered them itself, or stopped first. */
  close(isOver: (call: Call) => boolean): void {
    const names = this.#calls.filter(isOver).flatMap((call) => call.function?.name ?? []);
    this.#calls = this.#calls.filter((call) => !isOver(call));
    sdk.account(names, REASON.notRun);
  }
}

function parsed(input: unknown): unknown {
  return typeof input === "string" ? (tryParseJson(input) ?? input) : input;
}

/** A tool's parser may return what JSON cannot hold. Such calls are told apart by their order alone. */
function comparable(args: unknown): string {
  try {
    return canonicalJson(args);
  } catch {
    return "";
  }
}

function captured(tool: Tool, calls: OpenCalls): Tool {
  const definition = tool.function;
  const callback = tool.$callback ?? definition?.function;
  if (!definition || !callback) return tool;
  const name = definition.name || callback.name;
  const getsText = !tool.$callback && !definition.parse;

  const capturedCallback: Callback = (input, ...rest) => {
    const args = getsText ? parsed(input) : input;
    const call = { name, args, callId: calls.take(name, args) };
    return sdk.tool(call, () => callback.call(definition, input, ...rest));
  };
  if (tool.$callback) return overriding(tool, { $callback: capturedCallback });
  return overriding(tool, { function: overriding(definition, { name, function: capturedCallback }) });
}

/** `toolFailure()` keeps its message under a symbol, which a tape does not store. The tape uses `STORED_FAILURE`. */
const FAILURE = Symbol.for("openai.beta.agents.toolFailure");
const STORED_FAILURE = "openaiToolFailure";
const HANDLERS = "_AgentToolDispatcher_handlers";

function capturedHandler(call: { name: string; call_id: string }, handler: Callback): Callback {
  async function captured(args: unknown, ...rest: unknown[]): Promise<unknown> {
    const result = await sdk.tool({ name: call.name, args, callId: call.call_id }, async () => {
      const output = await handler(args, ...rest);
      return isRecord(output) && FAILURE in output ? { [STORED_FAILURE]: output[FAILURE] } : output;
    });
    return isRecord(result) && STORED_FAILURE in result ? { [FAILURE]: result[STORED_FAILURE] } : result;
  }
  // The SDK reads symbols on a handler to decide which arguments it gets.
  for (const mark of Object.getOwnPropertySymbols(handler))
    Reflect.set(captured, mark, Reflect.get(handler, mark));
  return captured;
}

/** The agent of a session runs at OpenAI, which sends the calls for its `toolHandlers` down an event stream. */
function captureSessionTools(module: PatchedModule): void {
  type Dispatcher = {
    prepare(call: { name: string; call_id: string } | undefined, ...rest: unknown[]): unknown;
  };
  const handlersOf = module.read<WeakMap<Dispatcher, Map<string, Callback>>>(HANDLERS);
  wrapOnce(prototypeOf<Dispatcher>(module, "AgentToolDispatcher"), "prepare", (prepare) => {
    return function (this: Dispatcher, call, ...rest) {
      const handlers = handlersOf.get(this);
      const handler = call && handlers?.get(call.name);
      if (!call || !handlers || typeof handler !== "function") return prepare.call(this, call, ...rest);
      handlers.set(call.name, capturedHandler(call, handler));
      try {
        return prepare.call(this, call, ...rest);
      } finally {
        handlers.set(call.name, handler);
      }
    };
  });
}

export const openai: Patch[] = [
  {
    packages: ["openai"],
    file: /^lib\/AbstractChatCompletionRunner\.m?js$/,
    shape: [/async _runTools\(client,\s*params,/, /\bfn\.function\(/],
    names: ["AbstractChatCompletionRunner"],
    apply(module) {
      wrapOnce(prototypeOf<Runner>(module, "AbstractChatCompletionRunner"), "_runTools", (runTools) => {
        return async function (this: Runner, client, params, ...rest) {
          const calls = new OpenCalls(this);
          const tools = params.tools.map((tool) => captured(tool, calls));
          try {
            return await runTools.call(this, client, { ...params, tools }, ...rest);
          } finally {
            calls.close(() => true);
          }
        };
      });
      sdk.ready();
    },
  },
  {
    packages: ["openai"],
    file: /^lib\/beta\/agents\/tool-dispatcher\.m?js$/,
    shape: [/\bprepare\(call,/],
    names: ["AgentToolDispatcher", HANDLERS],
    apply: captureSessionTools,
  },
];
