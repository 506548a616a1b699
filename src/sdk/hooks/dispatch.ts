import { messageOf, RetakeError } from "../../base/errors.ts";
import { activeRun, runForCall } from "../host.ts";
import { repeatableId } from "../repeatable.ts";
import { guardCall, UnknownTool, VIA_DISPATCH } from "./guard.ts";
import { drained } from "./iterators.ts";
import type { DispatchTrace } from "./trace.ts";
import type { Call, CallResult, Hook } from "./types.ts";

export interface DispatchOptions {
  tools: Readonly<Record<string, (args: never) => unknown>>;
  /** A missing `id` is generated. */
  calls: readonly { id?: string; name: string; args?: unknown }[];
  hooks?: readonly Hook[];
  trace?: DispatchTrace;
}

/**
 * Runs the calls one at a time, each through the hooks. The first failure or `terminate` abandons the
 * rest, and the error thrown carries the results so far as `results`.
 *
 * @throws {RetakeError} `bad_usage` if `tools` is missing, or a call has no name.
 * @throws What a tool or hook threw, or an error named `DispatchTerminated` or `UnknownTool`.
 * @example
 * import { dispatch } from "retake/hooks";
 *
 * const [result] = await dispatch({
 *   tools: { refund: ({ amount }: { amount: number }) => `Refunded ${amount}` },
 *   calls: [{ name: "refund", args: { amount: 500 } }],
 *   hooks: [{ before: () => ({ action: "skip", output: "Needs a manager" }) }],
 * });
 * console.log(result?.output); // Needs a manager
 */
export async function dispatch({ tools, calls, hooks = [], trace }: DispatchOptions): Promise<CallResult[]> {
  if (!tools || !Array.isArray(calls) || !calls.every((call) => typeof call?.name === "string")) {
    throw new RetakeError("bad_usage", "dispatch needs `tools`, and `calls` that each have a name", {
      hint: 'Call it as dispatch({ tools: { refund }, calls: [{ name: "refund", args }] }).',
    });
  }

  function execute(call: Call): Promise<unknown> {
    const tool = Object.hasOwn(tools, call.name) ? tools[call.name] : undefined;
    if (!tool) throw new UnknownTool(call.name);
    return runAsStep(call, () => tool(call.args as never));
  }

  const results: CallResult[] = [];
  for (const [invocationIndex, { id, name, args }] of calls.entries()) {
    const call = { id: id ?? repeatableId("call"), name, args };
    try {
      const output = await guardCall(
        hooks,
        call,
        () => execute(call),
        (event) => trace?.append({ ...event, invocationIndex }),
      );
      results.push({ call, output });
    } catch (error) {
      accountFor(calls.slice(invocationIndex), "dispatch", messageOf(error));
      throw withResults(error, results);
    }
  }
  return results;
}

/** Runs a tool as a step of the active run, if there is one. An iterator is read within that step. */
export async function runAsStep({ id, name, args }: Call, tool: () => unknown): Promise<unknown> {
  const run = runForCall(name);
  const step = { kind: "tool", name, args, callId: id, via: VIA_DISPATCH } as const;
  return run ? run.call(step, () => drained(tool)) : drained(tool);
}

/** Notes on the tape that these calls did not run, so that replay does not take them for uncaptured tools. */
export function accountFor(calls: readonly { name: string }[], via: string, reason: string): void {
  if (calls.length === 0) return;
  activeRun()?.annotate({ type: "accounted", tools: calls.map((call) => call.name), via, reason });
}

function withResults(error: unknown, results: CallResult[]): unknown {
  const property = { value: results, writable: true, configurable: true };
  if (typeof error === "object" && error !== null && Reflect.defineProperty(error, "results", property)) {
    return error;
  }
  // A thrown string or a frozen error cannot take a property, so it is wrapped.
  return Object.defineProperty(new Error(messageOf(error), { cause: error }), "results", property);
}
