import type { Call } from "../hooks/types.ts";

export interface Reflection {
  recoverable: boolean;
  rootCause: string;
  severity?: "low" | "medium" | "high" | "critical";
  /** Changes to the call for its retry. The name of a tool that does not exist is ignored. */
  correction?: { name?: string; args?: unknown };
}

/** All but `retry` hand the error to the model. */
export type RecoveryAction = "retry" | "skip" | "ask_user" | "fail";

export interface RecoveryPlan {
  action: RecoveryAction;
  delayMs?: number;
}

export interface Recovery {
  /** Assesses a failed call. `retries` counts those already made. */
  reflect(failure: { call: Call; error: unknown; retries: number }): Reflection | PromiseLike<Reflection>;
  strategy?(reflection: Reflection, retries: number): RecoveryPlan | PromiseLike<RecoveryPlan>;
}

/** The limit on retries of one call, whatever the strategy returns. */
export const MAX_TOOL_RETRIES = 5;

export function defaultStrategy(
  { recoverable, severity, correction }: Reflection,
  retries: number,
): RecoveryPlan {
  if (!recoverable || retries >= 3) return { action: "fail" };
  if (correction && (severity === "high" || severity === "critical")) return { action: "ask_user" };
  return { action: "retry", delayMs: Math.min(100 * 2 ** retries, 30_000) };
}
