// The agent loop reports everything through `notify`. Notices on the tape, typed events and observer callbacks
// are all derived here from that one stream.
import type { JsonObject } from "../../base/json.ts";
import type { TypedEvent } from "../../tape/envelope.ts";
import { hashArgsText } from "../events/args-hash.ts";
import { emit, hasSubscribers, publish } from "../events/bus.ts";
import { U32_MAX } from "../events/envelope-fields.ts";
import { agentTurn } from "../events/step-events.ts";
import type { Budget } from "../hooks/budget.ts";
import { activeRun } from "../host.ts";
import { type AgentEvent, notifyObservers } from "./observers.ts";
import type { Reply, RequestedCall } from "./reply.ts";
import type { AgentRun, AgentSession } from "./state.ts";

/** What an agent_turn event needs to know of a whole turn. */
export type TurnTotals = Pick<Reply, "usage" | "finishReason"> & { elapsedMs: number };

/** By event type: what typed events need beyond the documented fields. Observers do not get it. */
interface Details {
  /** Set on the last `turn_end` of a turn. */
  turn_end: TurnTotals | undefined;
  tool_recovery: { elapsedMs: number };
}

type WithDetail<Event> = Event extends { type: infer Type extends keyof Details }
  ? Event & { detail: Details[Type] }
  : Event;

/** Events that observers have no callback for. */
type InternalEvent =
  | { type: "model_chosen"; strategy: string }
  | { type: "tool_requested"; call: RequestedCall; turn: number }
  | { type: "tool_settled"; call: RequestedCall; ok: boolean; durationMs: number }
  | { type: "context_reduced"; elapsedMs: number }
  | { type: "iteration_end"; outcome: string };

const INTERNAL: Record<InternalEvent["type"], true> = {
  model_chosen: true,
  tool_requested: true,
  tool_settled: true,
  context_reduced: true,
  iteration_end: true,
};

type LoopEvent = WithDetail<AgentEvent> | InternalEvent;

/** The events that explain a run and cannot be derived from its steps. */
const NOTICES = new Set<AgentEvent["type"]>([
  "retry",
  "fallback",
  "model_switched",
  "compaction",
  "loop_detected",
  "convergence_detected",
  "tool_recovery",
]);

/** `source` is a run, or only its session for an event outside any run, which has no typed event. */
export function notify(source: AgentRun | { session: AgentSession }, event: LoopEvent): void {
  const { name, observers } = source.session.config;
  const documented = withoutDetail(event);
  if (documented) {
    writeNotice(name, documented);
    notifyObservers(observers, documented);
  }
  if (!("origin" in source)) return;

  const decision = decisionEventOf(event, source);
  if (decision) emit(decision, source.origin);
  // An export derives these from the tape's steps, so they go only to subscribers.
  const step = hasSubscribers() ? stepEventOf(event, name) : undefined;
  if (step) publish(step, source.origin);
}

function isInternal(event: LoopEvent): event is InternalEvent {
  return Object.hasOwn(INTERNAL, event.type);
}

function withoutDetail(event: LoopEvent): AgentEvent | undefined {
  if (isInternal(event)) return undefined;
  if (!("detail" in event)) return event;
  const { detail: _, ...documented } = event;
  return documented;
}

function writeNotice(agent: string, event: AgentEvent): void {
  if (event.type === "run_end" && event.error !== undefined) {
    const { reason, error } = event;
    activeRun()?.annotate({ type: "notice", name: "agent_end", detail: { agent, reason, error } });
  } else if (NOTICES.has(event.type)) {
    const { type, ...detail } = event;
    activeRun()?.annotate({ type: "notice", name: type, detail: detail as JsonObject });
  }
}

/** The typed event for something that the loop decided. */
function decisionEventOf(event: LoopEvent, { session, turn }: AgentRun): TypedEvent | undefined {
  const { name, hooks } = session.config;
  function resolved(strategy: string, elapsed_ms: number): TypedEvent {
    return { kind: "strategy_resolved", strategy, agent_id: name, elapsed_ms, tokens_used: 0 };
  }

  switch (event.type) {
    case "model_chosen":
      return resolved(event.strategy, 0);
    case "tool_recovery":
      return resolved(`recovery:${event.action}`, event.detail.elapsedMs);
    case "context_reduced":
      return resolved("compaction", event.elapsedMs);
    case "iteration_end": {
      const budgets = hooks.map((hook) => (hook as Partial<Budget>).remaining?.tokens ?? Infinity);
      return {
        kind: "harness_iteration",
        harness_id: name,
        iteration: turn + 1,
        outcome: event.outcome,
        budget_remaining_tokens: Math.min(U32_MAX, ...budgets),
      };
    }
    default:
      return undefined;
  }
}

/** The typed event for a model call or a tool call. */
function stepEventOf(event: LoopEvent, agentId: string): TypedEvent | undefined {
  switch (event.type) {
    case "turn_end": {
      const totals = event.detail;
      return totals && agentTurn(agentId, totals.usage, totals.finishReason, totals.elapsedMs);
    }
    case "tool_requested":
      return {
        kind: "tool_call_streamed",
        agent_id: agentId,
        tool_name: event.call.name,
        arguments_hash: hashArgsText(event.call.argsText),
        iteration: event.turn,
      };
    case "tool_settled":
      return {
        kind: "tool_invoked",
        tool_id: event.call.name,
        args_hash: hashArgsText(event.call.argsText),
        elapsed_ms: event.durationMs,
        ok: event.ok,
      };
    default:
      return undefined;
  }
}
