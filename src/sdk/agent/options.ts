import { RetakeError } from "../../base/errors.ts";
import type { AgentHook, Question } from "./hooks.ts";
import type { AgentMessage, LanguageModel } from "./language-model.ts";
import {
  type BreakerLimits,
  CONVERGENCE_ACTIONS,
  type ConvergenceLimits,
  GENERAL,
  type General,
  GROUPS,
  type LoopLimits,
  type Retries,
  type Timeouts,
  withDefaults,
} from "./limits.ts";
import type { Observer } from "./observers.ts";
import type { Recovery } from "./recovery.ts";
import { type AgentTool, describeTool, type ToolSet } from "./tools.ts";

export type Compactor = (request: {
  messages: AgentMessage[];
  instructions: string | undefined;
  /** The text that `beforeCompact` hooks asked to keep. */
  context: string[];
  signal: AbortSignal;
}) => AgentMessage[] | PromiseLike<AgentMessage[]>;

/** The options that have no default. */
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

export interface AgentOptions<Schemas = Record<string, unknown>> extends Partial<General> {
  model: LanguageModel;
  /** Tried in order when a model's retries have run out. */
  fallbacks?: readonly LanguageModel[];
  system?: string;
  /** An earlier conversation to continue. */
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
