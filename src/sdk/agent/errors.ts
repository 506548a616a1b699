import { messageOf, RetakeError } from "../../base/errors.ts";

export type EndReason = "complete" | "cancelled" | "context_overflow" | "max_turns" | "error";

export type AgentErrorCode =
  | "cancelled"
  | "context_exceeded"
  | "max_turns"
  | "model_failed"
  | "rate_limit_escalation"
  | "fallback_exhausted"
  | "terminated"
  | "loop_detected"
  | "converged"
  | "tool_recovery_exhausted"
  /** A hook, a compactor, a reflector or `ask` threw. */
  | "callback_failed";

/**
 * The error that a failed `agent.run()` rejects with. `code` says why it failed.
 *
 * @example
 * import { openai } from "@ai-sdk/openai";
 * import { AgentError, createAgent } from "retake/agent";
 *
 * try {
 *   await createAgent({ model: openai("gpt-4o-mini") }).run("Hello", { signal: AbortSignal.abort() });
 * } catch (error) {
 *   if (error instanceof AgentError) console.log(error.code); // cancelled
 * }
 */
export class AgentError extends Error {
  override readonly name = "AgentError";
  readonly code: AgentErrorCode;

  constructor(code: AgentErrorCode, message: string, options?: ErrorOptions) {
    super(message, options);
    this.code = code;
  }
}

export function throwIfCancelled(signal: AbortSignal): void {
  if (signal.aborted) throw cancellation(signal);
}

export function cancellation(signal: AbortSignal): AgentError {
  return new AgentError("cancelled", "cancelled", { cause: signal.reason });
}

export function hasCode(error: unknown, code: AgentErrorCode): boolean {
  return error instanceof AgentError && error.code === code;
}

export function endReason(error: unknown, signal: AbortSignal): EndReason {
  if (signal.aborted) return "cancelled";
  if (error === undefined) return "complete";
  if (hasCode(error, "cancelled")) return "cancelled";
  if (hasCode(error, "context_exceeded")) return "context_overflow";
  return hasCode(error, "max_turns") ? "max_turns" : "error";
}

/** Checks the name, since a policy's hooks run in another copy of Retake, and replay rebuilds their errors. */
export function isTermination(error: unknown): boolean {
  return error instanceof Error && error.name === "DispatchTerminated";
}

/** Finds a replay's divergence or refusal in a chain of causes. Such an error must never be retried. */
export function replayStop(error: unknown): RetakeError | undefined {
  const seen = new Set<unknown>();
  for (let cause = error; cause instanceof Error && !seen.has(cause); cause = cause.cause) {
    if (cause instanceof RetakeError && (cause.code === "diverged" || cause.code === "refused")) return cause;
    seen.add(cause);
  }
  return undefined;
}

export function asRunError(error: unknown): Error {
  const stop = replayStop(error);
  if (stop) return stop;
  if (error instanceof AgentError) return error;
  const code = isTermination(error) ? "terminated" : "callback_failed";
  return new AgentError(code, messageOf(error), { cause: error });
}
