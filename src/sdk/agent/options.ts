import { RetakeError } from "../../base/errors.ts";
import type { Compactor } from "./compaction.ts";
import type { AgentHook, Question } from "./hooks.ts";
import type { AgentMessage, LanguageModel } from "./language-model.ts";
import type { Observer } from "./observers.ts";
import type { Recovery } from "./recovery.ts";
import { type AgentTool, describeTool, type ToolSet } from "./tools.ts";

const CONVERGENCE_ACTIONS = ["warn", "stop", "ask_user", "compact", "switch_phase"] as const;

export type ConvergenceAction = (typeof CONVERGENCE_ACTIONS)[number];

interface General {
  /** Its id in typed events. */
  name: string;
  maxTurns: number;
  stream: boolean;
  /** Lets tools that are `concurrencySafe` run side by side, `maxConcurrency` at a time. */
  parallel: boolean;
  maxConcurrency: number;
  /** In tokens. 0 turns compaction off. */
  contextWindow: number;
  /** The percentage of the window above which the history is compacted. */
  compactThreshold: number;
  /** Without it, the history is compacted only from 95 percent of the window. */
  autoCompact: boolean;
  /** Whether the breaker and the detectors start afresh with each run. */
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
  /** The wait where the provider names none. */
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
  /** Successes, after which it is trusted again. */
  recoverAfter: number;
  /** Failures that make a fallback unusable. */
  strikes: number;
}

export interface LoopLimits {
  /** How many past calls are looked at. */
  window: number;
  /** Calls with the same tool, key and result, after which `loop_detected` fires. */
  warnAt: number;
  /** Such calls, after which the run ends. 0 never ends it. */
  stopAt: number;
}

export interface ConvergenceLimits {
  /** How many final replies in a row must be alike. */
  replies: number;
  /** The share of their words that alike replies have in common. */
  similarity: number;
  /** `stop` and `ask_user` fail the run. The others only notify. */
  action: ConvergenceAction;
}

const GENERAL: General = {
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

const GROUPS = {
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

const PARTS = [
  "model",
  "fallbacks",
  "system",
  "history",
  "settings",
  "tools",
  "hooks",
  "observers",
  "ask",
  "recovery",
  "compactor",
];

/** At 0 these would make the loop spin or do nothing. */
const POSITIVE = ["maxConcurrency", "firstEventMs", "idleMs", "totalMs"];

export interface AgentOptions<Schemas = Record<string, unknown>> extends Partial<General> {
  model: LanguageModel;
  /** Tried in order when a model has failed for good. */
  fallbacks?: readonly LanguageModel[];
  system?: string;
  /** An earlier conversation to carry on. */
  history?: readonly AgentMessage[];
  /** Passed to the provider with each call: `temperature`, `maxOutputTokens`, `providerOptions`, … */
  settings?: Readonly<Record<string, unknown>>;
  tools?: ToolSet<Schemas>;
  hooks?: readonly AgentHook[];
  observers?: readonly Observer[];
  /** Answers a hook's `ask`. Only `true` approves. */
  ask?(question: Question): boolean | PromiseLike<boolean>;
  recovery?: Recovery;
  compactor?: Compactor;
  retries?: Partial<Retries>;
  timeouts?: Partial<Timeouts>;
  breaker?: Partial<BreakerLimits>;
  loops?: Partial<LoopLimits>;
  convergence?: Partial<ConvergenceLimits>;
}

export type Config = ReturnType<typeof resolveOptions>;

export function resolveOptions<Schemas>(options: AgentOptions<Schemas>) {
  for (const model of [options?.model, ...(options?.fallbacks ?? [])]) checkModel(model);
  const tools = new Map(Object.entries<AgentTool>(options.tools ?? {}));
  const config = {
    ...options,
    ...withDefaults(GENERAL, options, "", [...PARTS, ...Object.keys(GROUPS)]),
    retries: withDefaults(GROUPS.retries, options.retries, "retries."),
    timeouts: withDefaults(GROUPS.timeouts, options.timeouts, "timeouts."),
    breaker: withDefaults(GROUPS.breaker, options.breaker, "breaker."),
    loops: withDefaults(GROUPS.loops, options.loops, "loops."),
    convergence: withDefaults(GROUPS.convergence, options.convergence, "convergence."),
    hooks: options.hooks ?? [],
    observers: options.observers ?? [],
    tools,
    toolDefinitions: [...tools].map(([name, tool]) => describeTool(name, tool)),
  };
  if (!CONVERGENCE_ACTIONS.includes(config.convergence.action)) {
    throw new RetakeError(
      "bad_usage",
      `\`convergence.action\` must be one of ${CONVERGENCE_ACTIONS.join(", ")}`,
    );
  }
  return config;
}

export function checkModel(model: LanguageModel | undefined): void {
  if (["v2", "v3", "v4"].includes(model?.specificationVersion ?? "")) return;
  throw new RetakeError("bad_usage", "a model must be an AI SDK language model, of version 2, 3 or 4", {
    hint: 'Pass a provider\'s model object, such as openai("gpt-4o-mini"), rather than its name.',
  });
}

/** Unknown names are refused, since a mistyped limit would otherwise limit nothing. */
function withDefaults<Values extends object>(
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
