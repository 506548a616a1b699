import type { Usage } from "../../tape/messages.ts";

export interface Call {
  id: string;
  name: string;
  args: unknown;
}

export interface CallResult {
  call: Call;
  output: unknown;
}

export type Verdict =
  | { action: "continue" }
  /** The tool does not run, and `output` is used as its result. */
  | { action: "skip"; output?: unknown; reason?: string }
  | { action: "terminate"; reason: string }
  /** Needs a person's approval. Without an `ask` callback, the call is skipped. */
  | { action: "ask"; message: string };

export type Settled = { status: "completed" } | { status: "skipped"; reason?: string };

export type Outcome =
  Settled | { status: "terminated"; reason: string } | { status: "failed"; message: string };

/** What one model call used. `costUsd` is `null` where the model has no known price. */
export interface ModelSpend {
  model: string | null;
  usage: Usage;
  costUsd: number | null;
}

// biome-ignore lint/suspicious/noConfusingVoidType: a callback without a return statement must fit
export type Answer<Value> = Value | void | PromiseLike<Value | void>;

/** Each callback may be async and may throw. One invocation passes the same `call` object to all of them. */
export interface Hook {
  /** Shown beside its verdicts. Defaults to its position, as in `hook 0`. */
  name?: string;
  /** Asked in list order until one answers other than `continue`. No answer means `continue`. */
  before?(call: Call): Answer<Verdict>;
  /** The call completed or was skipped. Called on every hook, even if its `before` was not. */
  after?(result: CallResult, outcome: Settled): unknown;
  /** The call was terminated or failed: release what `before` reserved. Its own error is only logged. */
  cleanup?(call: Call, error: unknown): unknown;
  /** A model call has ended, in the agent loop or under a policy. Synchronous; its error is only logged. */
  spend?(spend: ModelSpend): void;
  /**
   * Under a policy: a fork served from its tape a call that had run. No other callback is called for it.
   * Synchronous; its error is only logged.
   */
  served?(result: CallResult, outcome: { status: "completed" | "failed" }): void;
}

export function hookName(hook: { name?: string }, index: number): string {
  return hook.name || `hook ${index}`;
}
