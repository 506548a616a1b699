import { messageOf, RetakeError } from "../../base/errors.ts";
import { isRecord } from "../../base/json.ts";
import { shared } from "../../base/shared.ts";
import { callSafely } from "../../base/warn.ts";
import type { HookVerdict } from "../../tape/events.ts";
import { encodeValue } from "../../tape/values.ts";
import { activeRun, host } from "../host.ts";
import { isPlainIterator, watchIterator } from "./iterators.ts";
import { type Procedure, perform } from "./maybe-async.ts";
import type { InvocationEvent } from "./trace.ts";
import { type Call, type Hook, hookName, type Outcome, type Settled, type Verdict } from "./types.ts";

/** Thrown when a hook answers `terminate`. */
export class DispatchTerminated extends Error {
  override readonly name = "DispatchTerminated";
  readonly hook: string;
  readonly reason: string;

  constructor(hook: string, reason: string) {
    super(`tool dispatch terminated: ${reason}`);
    this.hook = hook;
    this.reason = reason;
  }
}

/** Thrown when the hooks allow a call to a tool that does not exist. */
export class UnknownTool extends Error {
  override readonly name = "UnknownTool";

  constructor(tool: string) {
    super(`tool \`${tool}\` not found in registry`);
  }
}

/** The `via` of a dispatched call. It lets a `tool()` wrapper inside that call be seen as the same step. */
export const VIA_DISPATCH = "dispatch";

// Replay requires every `via` on the tape to be registered. The preload loads this file, but not dispatch.ts.
host.adapters.add(VIA_DISPATCH);

type FinalVerdict = Exclude<Verdict, { action: "ask" }>;

const started = shared("started-calls", () => new WeakSet<Call>());

/** Whether the hooks allowed the call and its tool started. */
export function hasStarted(call: Call): boolean {
  return started.has(call);
}

/**
 * Takes one call through the hooks. Returns what `execute` returns, or a skip's output; throws on
 * `terminate` or any failure. Synchronous as long as the hooks and the tool are. An iterator is passed
 * through, and the hooks are settled when it ends.
 *
 * Whatever happens there is exactly one outcome, and each hook whose `before` returned gets `after` or
 * `cleanup`.
 */
export function guardCall(
  hooks: readonly Hook[],
  call: Call,
  execute: () => unknown,
  trace: (event: InvocationEvent) => void = () => {},
): unknown {
  const run = activeRun();

  /** Every event goes through here. The verdicts on the tape are derived from the same events as the trace. */
  function report(event: InvocationEvent): void {
    if (event.type === "hook_before") annotate(event.hookIndex, event.decision);
    if (event.type === "hook_before_error")
      annotate(event.hookIndex, { action: "error", reason: event.message });
    trace(event);
  }

  function annotate(hookIndex: number, verdict: Pick<HookVerdict, "action" | "reason">): void {
    const hook = hooks[hookIndex];
    if (!run || !hook?.before) return;
    const stored = { id: call.id, name: call.name, args: encodeValue(call.args) };
    run.annotate({ type: "hook", hook: hookName(hook, hookIndex), call: stored, ...verdict });
  }

  function* invoke(): Procedure<unknown> {
    const verdict = yield* askHooks();
    if (verdict.action === "skip") {
      yield* settle(verdict.output, { status: "skipped", ...reasonOf(verdict) });
      return verdict.output;
    }

    let output: unknown;
    try {
      started.add(call);
      output = yield execute();
    } catch (error) {
      yield* toolFailed(error);
      throw error;
    }
    const completed = (result: unknown) => settle(result, { status: "completed" });
    if (isPlainIterator(output)) return watchIterator(output, { done: completed, failed: toolFailed });
    yield* completed(output);
    return output;
  }

  function* askHooks(): Procedure<FinalVerdict> {
    for (const [hookIndex, hook] of hooks.entries()) {
      const name = hookName(hook, hookIndex);
      let answer: unknown;
      let verdict: FinalVerdict;
      try {
        answer = yield hook.before?.(call);
        verdict = readVerdict(answer, name);
      } catch (error) {
        const message = messageOf(error);
        report({ type: "hook_before_error", hookIndex, message });
        // A hook that returned an invalid answer may hold a reservation, so it is cleaned up too.
        const end = answer === undefined ? hookIndex : hookIndex + 1;
        yield* abandon(error, { status: "failed", message }, 0, end);
        throw error;
      }

      const decision = { action: verdict.action, ...reasonOf(verdict) };
      report({ type: "hook_before", hookIndex, decision });
      if (verdict.action === "skip") return verdict;
      if (verdict.action === "terminate") {
        const error = new DispatchTerminated(name, verdict.reason);
        yield* abandon(error, { status: "terminated", reason: verdict.reason });
        throw error;
      }
    }
    return { action: "continue" };
  }

  function* settle(output: unknown, outcome: Settled): Procedure<void> {
    for (const [hookIndex, hook] of hooks.entries()) {
      try {
        yield hook.after?.({ call, output }, { ...outcome });
      } catch (error) {
        yield* abandon(error, { status: "failed", message: messageOf(error) }, hookIndex);
        throw error;
      }
      report({ type: "hook_after", hookIndex });
    }
    report({ type: "invocation_outcome", outcome });
  }

  function toolFailed(error: unknown): Procedure<void> {
    const prefix = error instanceof UnknownTool ? "" : "tool invocation failed: ";
    return abandon(error, { status: "failed", message: prefix + messageOf(error) });
  }

  /** Cleans up the hooks from `start` up to `end`. A cleanup that fails is logged, and the rest still run. */
  function* abandon(error: unknown, outcome: Outcome, start = 0, end = hooks.length): Procedure<void> {
    for (const [offset, hook] of hooks.slice(start, end).entries()) {
      const hookIndex = start + offset;
      function* cleanUp(): Procedure<void> {
        yield hook.cleanup?.(call, error);
        report({ type: "hook_cleanup", hookIndex });
      }
      yield callSafely(`the cleanup of "${hookName(hook, hookIndex)}" failed`, () => perform(cleanUp()));
    }
    report({ type: "invocation_outcome", outcome });
  }

  return perform(invoke());
}

function reasonOf(verdict: FinalVerdict): { reason?: string } {
  return "reason" in verdict && verdict.reason != null ? { reason: String(verdict.reason) } : {};
}

/** An answer that is not understood fails the call: a mistyped `skip` must not let the tool run. */
function readVerdict(answer: unknown, hook: string): FinalVerdict {
  if (answer === undefined || answer === null) return { action: "continue" };
  const fields = isRecord(answer) ? answer : {};
  switch (fields.action) {
    case "continue":
    case "skip":
      return answer as FinalVerdict;
    case "terminate":
      return { action: "terminate", reason: String(fields.reason ?? `stopped by ${hook}`) };
    case "ask": {
      const reason = `needs approval, and there is nobody to ask: ${String(fields.message)}`;
      return { action: "skip", output: reason, reason };
    }
    default:
      throw new RetakeError("bad_input", `"${hook}" answered ${JSON.stringify(encodeValue(answer))}`, {
        hint: 'Return nothing, or { action } with "continue", "skip", "terminate" or "ask".',
      });
  }
}
