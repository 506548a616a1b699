import { createHash } from "node:crypto";
import { messageOf } from "../../base/errors.ts";
import { canonicalJson } from "../../base/json.ts";
import { ownSteps } from "../events/step-events.ts";
import { accountFor, runAsStep } from "../hooks/dispatch.ts";
import { guardCall } from "../hooks/guard.ts";
import type { Hook, Settled } from "../hooks/types.ts";
import { dispatchHooks } from "./call-hooks.ts";
import { AgentError, isTermination, replayStop, throwIfCancelled } from "./errors.ts";
import { notify } from "./events.ts";
import type { AgentCall } from "./hooks.ts";
import { outputText, type ToolOutput } from "./language-model.ts";
import type { RequestedCall } from "./reply.ts";
import type { AgentRun } from "./state.ts";
import { stopwatch, unlessCancelled } from "./time.ts";
import { type AgentTool, checkArgs } from "./tools.ts";

export interface Attempted {
  status: "ok" | "blocked" | "failed";
  output: ToolOutput;
  durationMs: number;
  /** What the tool threw. */
  error?: unknown;
}

/** One attempt at a call: hooks, loop detection and the tool. Throws only errors that end the run. */
export async function attemptTool(
  run: AgentRun,
  tool: AgentTool,
  requested: RequestedCall,
): Promise<Attempted> {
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
    // The key is computed first, since the tool may change its arguments.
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
      runAsStep(call, () => tool.execute(args as never, context)),
    );
  }

  function reportEnd(): void {
    const isError = attempted?.status !== "ok";
    const extras = {
      ...(resultHash && { resultHash }),
      ...(tool.displayHint && { displayHint: tool.displayHint }),
    };
    notify(run, { type: "tool_post", ...which, isError, durationMs, ...extras });
  }

  // As the first hook, this is called exactly once however the attempt ends, and before the user's hooks.
  const reporter: Hook = {
    after({ output }, outcome) {
      attempted ??= { status: "blocked", output: skippedOutput(output, outcome), durationMs };
      reportEnd();
    },
    cleanup: reportEnd,
  };

  notify(run, { type: "tool_pre", ...which });
  try {
    await guardCall([reporter, ...dispatchHooks(run)], call, execute);
  } catch (error) {
    if (attempted?.status !== "failed") throw error;
  }
  return attempted as Attempted;
}

function refuseLoops(run: AgentRun): void {
  const { session } = run;
  const repetition = session.loops.check();
  if (!repetition) return;
  notify(run, { type: "loop_detected", ...repetition });
  if (!session.loops.mustStop(repetition)) return;
  session.loops.reset();
  const { pattern, repetitions } = repetition;
  throw new AgentError("loop_detected", `${pattern} gave the same result ${repetitions} times`);
}

export function errorOutput(message: string): ToolOutput {
  return { type: "error-text", value: message };
}

/** Copies the value, so that the tool cannot change the history by changing it later. */
function toOutput(value: unknown): ToolOutput {
  if (typeof value === "string") return { type: "text", value };
  const json = JSON.stringify(value, (_key, item) => (typeof item === "bigint" ? String(item) : item));
  return { type: "json", value: JSON.parse(json ?? "null") };
}

function skippedOutput(output: unknown, outcome: Settled): ToolOutput {
  const reason = outcome.status === "skipped" ? outcome.reason : undefined;
  if (output === undefined || output === reason) return errorOutput(reason ?? "the call was not allowed");
  return toOutput(output);
}
