// The numeric and boolean options of an agent, with their defaults.
import { RetakeError } from "../../base/errors.ts";

export const CONVERGENCE_ACTIONS = ["warn", "stop", "ask_user", "compact", "switch_phase"] as const;

export type ConvergenceAction = (typeof CONVERGENCE_ACTIONS)[number];

export interface General {
  /** The agent's id in typed events. */
  name: string;
  maxTurns: number;
  stream: boolean;
  /** Lets tools that are `concurrencySafe` run in parallel, `maxConcurrency` at a time. */
  parallel: boolean;
  maxConcurrency: number;
  /** In tokens. 0 turns compaction off. */
  contextWindow: number;
  /** The percentage of the window above which the history is compacted. */
  compactThreshold: number;
  /** If false, the history is compacted only from 95 percent of the window. */
  autoCompact: boolean;
  /** Whether the breaker and the detectors are reset before each run. */
  resetEachRun: boolean;
}

export interface Retries {
  /** Retries after a network error, a 5xx or a broken stream. The delay doubles from `delayMs`. */
  transient: number;
  delayMs: number;
  maxDelayMs: number;
  /** Whether a last try is made without streaming. */
  withoutStreaming: boolean;
  /** Retries after a rate limit before that last try, unless `escalateAfter` is lower. */
  rateLimit: number;
  /** Retries after a rate limit before the call fails, and a fallback takes over. */
  escalateAfter: number;
  /** The wait if the provider sends no `retry-after`. */
  rateLimitDelayMs: number;
  maxRateLimitDelayMs: number;
}

export interface Timeouts {
  firstEventMs: number;
  /** Between the events of a stream. */
  idleMs: number;
  /** For a call with its retries. */
  totalMs: number;
}

export interface BreakerLimits {
  /** Failures in a row, after which turns start on a fallback. */
  tripAfter: number;
  /** How long until the primary model is tried again. */
  cooldownMs: number;
  /** Successes in a row, after which the breaker closes. */
  recoverAfter: number;
  /** Failures that make a fallback unusable. */
  strikes: number;
}

export interface LoopLimits {
  /** How many past calls are looked at. */
  window: number;
  /** Calls with the same tool, key and result, after which `loop_detected` fires. */
  warnAt: number;
  /** The number of such calls that ends the run. 0 turns this off. */
  stopAt: number;
}

export interface ConvergenceLimits {
  /** How many final replies in a row must be alike. */
  replies: number;
  /** The share of their words that two replies must have in common to count as alike. */
  similarity: number;
  /** `stop` and `ask_user` fail the run. The others only notify. */
  action: ConvergenceAction;
}

export const GENERAL: General = {
  name: "agent",
  maxTurns: 200,
  stream: true,
  parallel: false,
  maxConcurrency: 8,
  contextWindow: 200_000,
  compactThreshold: 80,
  autoCompact: true,
  resetEachRun: false,
};

export const GROUPS = {
  retries: {
    transient: 3,
    delayMs: 100,
    maxDelayMs: 10_000,
    withoutStreaming: true,
    rateLimit: 5,
    escalateAfter: 3,
    rateLimitDelayMs: 5000,
    maxRateLimitDelayMs: 60_000,
  },
  timeouts: { firstEventMs: 120_000, idleMs: 180_000, totalMs: 300_000 },
  breaker: { tripAfter: 3, cooldownMs: 60_000, recoverAfter: 2, strikes: 2 },
  loops: { window: 100, warnAt: 3, stopAt: 10 },
  convergence: { replies: 3, similarity: 0.95, action: "warn" as ConvergenceAction },
};

/** At 0 these would make the loop spin or do nothing. */
const POSITIVE = ["maxConcurrency", "firstEventMs", "idleMs", "totalMs"];

/** Unknown names are refused, since a mistyped limit would otherwise limit nothing. */
export function withDefaults<Values extends object>(
  defaults: Values,
  given: Partial<Values> | undefined,
  prefix: string,
  others: readonly string[] = [],
): Values {
  const known = [...Object.keys(defaults), ...others];
  const values = { ...defaults } as Record<string, unknown>;
  for (const [key, value] of Object.entries(given ?? {})) {
    if (value === undefined || others.includes(key)) continue;
    const option = `\`${prefix}${key}\``;
    if (!known.includes(key)) {
      throw new RetakeError("bad_usage", `there is no option ${option}`, {
        hint: `Try ${known.join(", ")}.`,
      });
    }
    const type = typeof values[key];
    if (typeof value !== type) throw new RetakeError("bad_usage", `${option} must be a ${type}`);
    const least = POSITIVE.includes(key) ? 1 : 0;
    if (typeof value === "number" && !(value >= least)) {
      throw new RetakeError("bad_usage", `${option} must be ${least} or more`);
    }
    values[key] = value;
  }
  return values as Values;
}
