import { AsyncLocalStorage } from "node:async_hooks";
import { shared } from "../../base/shared.ts";
import type { Usage } from "../../tape/messages.ts";
import { activeRun } from "../host.ts";
import { repeatableId } from "../repeatable.ts";
import { notifyHooks } from "./call-hooks.ts";
import { fitContext } from "./compaction.ts";
import { AgentError, asRunError, type EndReason, endReason, throwIfCancelled } from "./errors.ts";
import { notify } from "./events.ts";
import type { UserPart } from "./language-model.ts";
import type { AgentRun, AgentSession } from "./state.ts";
import { stopwatch } from "./time.ts";
import { takeTurn } from "./turn.ts";

export interface AgentResult {
  text: string;
  /** `cancelled` if the signal aborted too late to stop the answer. */
  reason: EndReason;
  totalTurns: number;
  /** The sum of what providers reported. */
  usage: Usage;
}

/** The id of the agent run that encloses the current code. A sub-agent's run becomes its child. */
const enclosingRun = shared("agent-run", () => new AsyncLocalStorage<string>());

/** Answers one input. However it ends, the `runEnd` hooks are called and then `run_end` is sent. */
export async function runLoop(
  session: AgentSession,
  input: UserPart[],
  signal: AbortSignal,
): Promise<AgentResult> {
  const id = repeatableId("run");
  const run: AgentRun = {
    session,
    signal,
    // A recorded run includes its sub-agents, so there the correlation id tells them apart.
    origin: { correlationId: id, ...(!activeRun() && { runId: id, parentRunId: enclosingRun.getStore() }) },
    usage: { inputTokens: 0, outputTokens: 0, cacheReadTokens: 0, cacheWriteTokens: 0, reasoningTokens: 0 },
    messages: [...session.history, { role: "user", content: input }],
    turn: 0,
    totalTurns: 0,
  };
  const elapsed = stopwatch("run");
  notify(run, { type: "run_start", sessionId: session.id });
  const model = session.breaker.primary.model.modelId;
  await notifyHooks(session, "runStart", { model, workingDirectory: process.cwd() });

  let text = "";
  let error: Error | undefined;
  try {
    text = await enclosingRun.run(id, takeTurns, run);
    session.history = run.messages;
  } catch (thrown) {
    error = asRunError(thrown);
  }
  if (session.loops.mustStop()) session.loops.reset();

  const { totalTurns, usage } = run;
  const reason = endReason(error, signal);
  const durationMs = elapsed();
  const totalTokens = usage.inputTokens + usage.outputTokens;
  notify(run, { type: "iteration_end", outcome: error ? `terminated:${reason}` : "done:answer" });
  await notifyHooks(session, "runEnd", {
    reason,
    totalTurns,
    totalTokens,
    durationSecs: Math.floor(durationMs / 1000),
  });
  const outcome = error ? { success: false, error: error.message } : { success: true };
  notify(run, { type: "run_end", ...outcome, reason, totalTurns, durationMs });
  if (error) throw error;
  return { text, reason, totalTurns, usage };
}

async function takeTurns(run: AgentRun): Promise<string> {
  const { maxTurns } = run.session.config;
  for (; ; run.turn++) {
    throwIfCancelled(run.signal);
    if (run.turn >= maxTurns) throw new AgentError("max_turns", `no answer after ${maxTurns} turns`);
    await fitContext(run);
    const reply = await takeTurn(run);
    if (reply.calls.length === 0) return reply.text;
    notify(run, { type: "iteration_end", outcome: "tools" });
  }
}
