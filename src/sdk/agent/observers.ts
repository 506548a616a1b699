import { callSafely } from "../../base/warn.ts";
import type { Usage } from "../../tape/messages.ts";
import type { EndReason } from "./errors.ts";
import type { ConvergenceAction } from "./limits.ts";
import type { RecoveryAction } from "./recovery.ts";

interface Tokens {
  /** 0 where the provider reported none. */
  inputTokens: number;
  outputTokens: number;
}

interface EventFields {
  run_start: { sessionId: string };
  run_end: { success: boolean; error?: string; reason: EndReason; totalTurns: number; durationMs: number };
  turn_start: { turn: number; query: string };
  /** A tool turn ends twice, with the same tokens: count those of the `model` phase only. */
  turn_end: Tokens & {
    turn: number;
    phase: "model" | "tools";
    success: boolean;
    error?: string;
    durationMs: number;
  };
  text_delta: { turn: number; delta: string };
  thinking_delta: { turn: number; delta: string };
  /** Discard the turn's deltas so far: the next attempt starts again. */
  retry: { turn: number; model: string; attempt: number; waitMs: number; error: string };
  stream_success: Tokens & { turn: number; model: string };
  stream_failure: { turn: number; model: string; error: string };
  response: { turn: number; text: string; usage?: Usage };
  tool_call_received: { turn: number; tool: string; callId: string; input: unknown };
  tool_pre: { turn: number; tool: string; toolCallId: string };
  tool_post: {
    turn: number;
    tool: string;
    toolCallId: string;
    resultHash?: string;
    isError: boolean;
    durationMs: number;
    displayHint?: string;
  };
  tool_recovery: {
    turn: number;
    tool: string;
    toolCallId: string;
    action: RecoveryAction;
    rootCause: string;
  };
  compaction: { tokensBefore: number; tokensAfter: number; tokensSaved: number };
  fallback: { from: string; to: string };
  model_switched: { from: string; to: string };
  loop_detected: { pattern: string; repetitions: number };
  convergence_detected: { action: ConvergenceAction };
}

type EventType = keyof EventFields;

export type AgentEvent = { [Type in EventType]: { type: Type } & EventFields[Type] }[EventType];

type PascalCase<Name> = Name extends `${infer Head}_${infer Rest}`
  ? `${Capitalize<Head>}${PascalCase<Rest>}`
  : Capitalize<Name & string>;

/** Has `onRunStart` for `run_start`, and so on. Observers are not awaited and cannot affect the run. */
export type Observer = {
  name?: string;
  reset?(): unknown;
  /** Gets every event, after the callback for its type. */
  onEvent?(event: AgentEvent): unknown;
} & { [Event in AgentEvent as `on${PascalCase<Event["type"]>}`]?: (event: Event) => unknown };

export function notifyObservers(observers: readonly Observer[], event: AgentEvent): void {
  const callback = `on_${event.type}`.replace(/_(.)/g, (_match, letter: string) => letter.toUpperCase());
  for (const observer of observers) {
    for (const name of [callback, "onEvent"]) call(observer, name, event);
  }
}

export function resetObservers(observers: readonly Observer[]): void {
  for (const observer of observers) call(observer, "reset");
}

function call(observer: Observer, name: string, event?: AgentEvent): void {
  const callback = observer[name as keyof Observer];
  if (typeof callback !== "function") return;
  const topic = `${name} of the observer "${observer.name ?? "unnamed"}" failed`;
  // Each observer gets a copy, so that it cannot change a tool's input or what the next observer sees.
  callSafely(topic, () => Reflect.apply(callback, observer, event ? [structuredClone(event)] : []));
}
