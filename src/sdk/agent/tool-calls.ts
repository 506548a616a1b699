import { messageOf } from "../../base/errors.ts";
import { accountFor } from "../hooks/dispatch.ts";
import { AgentError, throwIfCancelled } from "./errors.ts";
import { notify } from "./events.ts";
import type { ToolResultPart } from "./language-model.ts";
import { defaultStrategy, MAX_TOOL_RETRIES } from "./recovery.ts";
import type { RequestedCall } from "./reply.ts";
import type { AgentRun } from "./state.ts";
import { pause, stopwatch, unlessCancelled } from "./time.ts";
import { type Attempted, attemptTool, errorOutput } from "./tool-attempt.ts";
import type { AgentTool } from "./tools.ts";
import { type Footprint, planWaves, runWave } from "./waves.ts";

/** Runs a turn's calls, and returns their results in the order requested. */
export async function runToolCalls(
  run: AgentRun,
  calls: readonly RequestedCall[],
): Promise<ToolResultPart[]> {
  const { session, signal, turn } = run;
  const { parallel, maxConcurrency, tools } = session.config;
  for (const call of calls) notify(run, { type: "tool_requested", call, turn });
  for (const { id, name, args } of calls) {
    notify(run, { type: "tool_call_received", turn, tool: name, callId: id, input: args });
  }

  const results = new Map<RequestedCall, Attempted>();
  try {
    const alone = { safe: false };
    const waves = planWaves(calls, (call) => (parallel ? footprint(tools.get(call.name), call) : alone));
    for (const wave of waves) {
      await runWave(wave, maxConcurrency, async (call) => {
        throwIfCancelled(signal);
        results.set(call, await callWithRecovery(run, call));
      });
    }
    throwIfCancelled(signal);
  } catch (error) {
    const abandoned = calls.filter((call) => !results.has(call));
    accountFor(abandoned, "agent", messageOf(error));
    throw error;
  } finally {
    for (const call of calls) {
      const result = results.get(call);
      if (!result || result.status === "blocked") continue;
      notify(run, { type: "tool_settled", call, ok: result.status === "ok", durationMs: result.durationMs });
    }
  }
  return calls.map((call) => {
    const { output } = results.get(call) as Attempted;
    return { type: "tool-result", toolCallId: call.id, toolName: call.name, output };
  });
}

function footprint(tool: AgentTool | undefined, { args }: RequestedCall): Footprint {
  if (!tool) return { safe: true };
  try {
    const { concurrencySafe = false } = tool;
    const safe = typeof concurrencySafe === "function" ? concurrencySafe(args as never) : concurrencySafe;
    return { safe, key: tool.resourceKey?.(args as never) };
  } catch {
    // The arguments are not validated yet, so these callbacks may throw. Such a call runs alone.
    return { safe: false };
  }
}

async function callWithRecovery(run: AgentRun, requested: RequestedCall): Promise<Attempted> {
  const { session, signal, turn } = run;
  const { tools, recovery } = session.config;
  let call = requested;
  let tool = tools.get(call.name);
  if (!tool) {
    const message = `tool '${call.name}' is not available`;
    accountFor([call], "agent", message);
    return { status: "blocked", output: errorOutput(message), durationMs: 0 };
  }

  for (let retries = 0; ; retries++) {
    const attempted = await attemptTool(run, tool, call);
    if (attempted.status !== "failed" || !recovery) return attempted;

    const { id, name, args } = call;
    const elapsed = stopwatch("recovery");
    const failure = { call: { id, name, args }, error: attempted.error, retries };
    const reflection = await unlessCancelled(signal, () => recovery.reflect(failure));
    const plan = () => recovery.strategy?.(reflection, retries) ?? defaultStrategy(reflection, retries);
    const { action, delayMs = 0 } = await unlessCancelled(signal, plan);
    const { rootCause, correction } = reflection;
    const detail = { elapsedMs: elapsed() };
    notify(run, { type: "tool_recovery", turn, tool: name, toolCallId: id, action, rootCause, detail });
    if (action !== "retry") return attempted;
    if (retries >= MAX_TOOL_RETRIES) {
      const message = `\`${name}\` still failed after ${retries} retries: ${messageOf(attempted.error)}`;
      throw new AgentError("tool_recovery_exhausted", message, { cause: attempted.error });
    }

    await pause("recovery", delayMs, signal);
    const other = tools.get(correction?.name ?? name);
    if (!correction || !other) continue;
    tool = other;
    call = { ...call, name: correction.name ?? name };
    if (correction.args !== undefined) call = { ...call, args: correction.args, malformed: false };
  }
}
