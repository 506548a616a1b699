import { createHash } from "node:crypto";
import { messageOf } from "../../base/errors.ts";
import { canonicalJson } from "../../base/json.ts";
import { ownSteps } from "../events/step-events.ts";
import { accountFor, throughGate } from "../hooks/dispatch.ts";
import { guardCall } from "../hooks/guard.ts";
import type { Hook, Settled } from "../hooks/types.ts";
import { AgentError, isTermination, replayStop, throwIfCancelled } from "./errors.ts";
import { type AgentCall, dispatchHooks } from "./hooks.ts";
import { outputText, type ToolOutput } from "./language-model.ts";
import { notify } from "./observers.ts";
import type { RequestedCall } from "./reply.ts";
import type { Run } from "./state.ts";
import { stopwatch, unlessCancelled } from "./time.ts";
import { type AgentTool, checkArgs } from "./tools.ts";

export interface Attempted {
  status: "ok" | "blocked" | "failed";
  output: ToolOutput;
  durationMs: number;
  /** What the tool threw. */
  error?: unknown;
}

/** One try at a call: hooks, loop detection and the tool. Throws only what must end the run. */
export async function attemptTool(run: Run, tool: AgentTool, requested: RequestedCall): Promise<Attempted> {
  const { session, signal, turn } = run;
  const { id, name } = requested;
  const { args, problem } = requested.malformed
    ? { args: requested.args, problem: "the arguments are not valid JSON" }
    : await checkArgs(tool, requested.args);
  const call: AgentCall = { id, name, args, sessionId: session.id, turn };
  const which = { turn, tool: name, toolCallId: id };
  let attempted: Attempted | undefined;
  let durationMs = 0;
  let resultHash: string | undefined;

  async function execute(): Promise<unknown> {
    throwIfCancelled(signal);
    refuseLoops(run);
    // Read first, since the tool may change its arguments.
    const key = (problem === undefined && tool.loopKey?.(args as never)) || canonicalJson(requested.args);
    const elapsed = stopwatch("tool");
    let value: unknown;
    try {
      value = await unlessCancelled(signal, runTool).finally(() => {
        durationMs = elapsed();
      });
      attempted = { status: "ok", output: toOutput(value), durationMs };
    } catch (error) {
      throwIfCancelled(signal);
      if (isTermination(error) || replayStop(error)) throw error;
      attempted = { status: "failed", output: errorOutput(messageOf(error)), durationMs, error };
    }
    resultHash = createHash("sha256").update(outputText(attempted.output)).digest("hex").slice(0, 16);
    session.loops.record({ tool: name, key, resultHash });
    if (attempted.status === "failed") throw attempted.error;
    return value;
  }

  async function runTool(): Promise<unknown> {
    if (problem !== undefined) {
      accountFor([call], "agent", problem);
      throw new Error(problem);
    }
    const context = { toolCallId: id, turn, abortSignal: signal };
    return ownSteps({ kind: "tool", name }, () =>
      throughGate(call, () => tool.execute(args as never, context)),
    );
  }

  function reportEnd(): void {
    const isError = attempted?.status !== "ok";
    const extras = {
      ...(resultHash && { resultHash }),
      ...(tool.displayHint && { displayHint: tool.displayHint }),
    };
    notify(session, { type: "tool_post", ...which, isError, durationMs, ...extras });
  }

  // As the first hook it is settled exactly once, however the attempt ends, and before the user's hooks.
  const reporter: Hook = {
    after({ output }, outcome) {
      attempted ??= { status: "blocked", output: standIn(output, outcome), durationMs };
      reportEnd();
    },
    cleanup: reportEnd,
  };

  notify(session, { type: "tool_pre", ...which });
  try {
    await guardCall([reporter, ...dispatchHooks(run)], call, execute);
  } catch (error) {
    if (attempted?.status !== "failed") throw error;
  }
  return attempted as Attempted;
}

function refuseLoops({ session }: Run): void {
  const repetition = session.loops.check();
  if (!repetition) return;
  notify(session, { type: "loop_detected", ...repetition });
  if (!session.loops.mustStop(repetition)) return;
  session.loops.reset();
  const { pattern, repetitions } = repetition;
  throw new AgentError("loop_detected", `${pattern} gave the same result ${repetitions} times`);
}

export function errorOutput(message: string): ToolOutput {
  return { type: "error-text", value: message };
}

/** A copy, so that what the tool later does to its value leaves the history alone. */
function toOutput(value: unknown): ToolOutput {
  if (typeof value === "string") return { type: "text", value };
  const json = JSON.stringify(value, (_key, item) => (typeof item === "bigint" ? String(item) : item));
  return { type: "json", value: JSON.parse(json ?? "null") };
}

function standIn(output: unknown, outcome: Settled): ToolOutput {
  const reason = outcome.status === "skipped" ? outcome.reason : undefined;
  if (output === undefined || output === reason) return errorOutput(reason ?? "the call was not allowed");
  return toOutput(output);
}
