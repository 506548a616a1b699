import { hashArgsText } from "../events/args-hash.ts";
import { emit, hasSubscribers, publish } from "../events/bus.ts";
import { U32_MAX } from "../events/envelope-fields.ts";
import { agentTurn } from "../events/step-events.ts";
import type { Budget } from "../hooks/budget.ts";
import type { Reply, RequestedCall } from "./reply.ts";
import type { Run } from "./state.ts";

/** The loop's typed events. Those that an export can derive from steps are kept off the tape. */

export function publishToolCalls({ session, turn, origin }: Run, calls: readonly RequestedCall[]): void {
  if (!hasSubscribers()) return;
  for (const { name, argsText } of calls) {
    const call = { tool_name: name, arguments_hash: hashArgsText(argsText) };
    publish({ kind: "tool_call_streamed", agent_id: session.config.name, ...call, iteration: turn }, origin);
  }
}

export function publishToolInvoked(
  { origin }: Run,
  { name, argsText }: RequestedCall,
  { status, durationMs }: { status: string; durationMs: number },
): void {
  if (!hasSubscribers()) return;
  const call = { tool_id: name, args_hash: hashArgsText(argsText) };
  publish({ kind: "tool_invoked", ...call, elapsed_ms: durationMs, ok: status === "ok" }, origin);
}

export function publishTurn(
  { session, origin }: Run,
  { usage, finishReason }: Pick<Reply, "usage" | "finishReason">,
  elapsedMs: number,
): void {
  if (hasSubscribers()) publish(agentTurn(session.config.name, usage, finishReason, elapsedMs), origin);
}

export function strategyResolved({ session, origin }: Run, strategy: string, elapsedMs = 0): void {
  const agent_id = session.config.name;
  emit({ kind: "strategy_resolved", strategy, agent_id, elapsed_ms: elapsedMs, tokens_used: 0 }, origin);
}

export function harnessIteration(run: Run, outcome: string): void {
  const { name, hooks } = run.session.config;
  const budgets = hooks.map((hook) => (hook as Partial<Budget>).remaining?.tokens ?? Infinity);
  const iteration = { harness_id: name, iteration: run.turn + 1, outcome };
  emit(
    { kind: "harness_iteration", ...iteration, budget_remaining_tokens: Math.min(U32_MAX, ...budgets) },
    run.origin,
  );
}
