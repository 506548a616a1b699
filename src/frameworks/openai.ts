// `runTools` of the `openai` package. Tested on 6.49 and 7.79.
import { canonicalJson, tryParseJson } from "../events/json.ts";
import { Adapter, REASON } from "./adapter.ts";
import { overriding, type Patch, prototypeOf, wrapOnce } from "./patching/patch.ts";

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

/** The runner does not tell a tool which call it is answering, so the calls are followed from its messages. */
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

  /** Ends calls that reached no tool: the runner answered them itself, or stopped first. */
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

function gated(tool: Tool, calls: OpenCalls): Tool {
  const definition = tool.function;
  const callback = tool.$callback ?? definition?.function;
  if (!definition || !callback) return tool;
  const name = definition.name || callback.name;
  const getsText = !tool.$callback && !definition.parse;

  const gatedCallback: Callback = (input, ...rest) => {
    const args = getsText ? parsed(input) : input;
    const call = { name, args, callId: calls.take(name, args) };
    return sdk.tool(call, () => callback.call(definition, input, ...rest));
  };
  if (tool.$callback) return overriding(tool, { $callback: gatedCallback });
  return overriding(tool, { function: overriding(definition, { name, function: gatedCallback }) });
}

export const openai: Patch[] = [
  {
    packages: ["openai"],
    file: /^lib\/AbstractChatCompletionRunner\.m?js$/,
    shape: [/async _runTools\(client,\s*params,/, /\bfn\.function\(/],
    names: ["AbstractChatCompletionRunner"],
    apply(scope) {
      wrapOnce(prototypeOf<Runner>(scope, "AbstractChatCompletionRunner"), "_runTools", (runTools) => {
        return async function (this: Runner, client, params, ...rest) {
          const calls = new OpenCalls(this);
          const tools = params.tools.map((tool) => gated(tool, calls));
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
];
