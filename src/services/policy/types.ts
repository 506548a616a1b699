import type { ModelSpend } from "../../sdk/hooks/types.ts";
import type { Encoded, HookVerdict } from "../../tape/events.ts";

/** The combined verdict of a call's hooks. `hook` names the one that stopped the call. */
export interface Ruling {
  action: HookVerdict["action"];
  hook: string | null;
  reason: string | null;
}

export const ALLOWED: Ruling = { action: "continue", hook: null, reason: null };

export interface RecordedCall {
  /** `null` for a call that never became a step, such as one that `dispatch` skipped. */
  step: number | null;
  /** The latest step that had started. */
  afterStep: number;
  id: string;
  name: string;
  args: Encoded;
  /** The ruling on the tape. */
  recorded: Ruling;
}

/** An event of a run that a policy's hooks are called for. `inside` lists the steps that enclose it. */
export type PolicyEvent = { at: number; inside: number[] } & (
  | { kind: "call"; index: number; call: RecordedCall }
  | { kind: "end"; index: number; result?: Encoded | undefined; error?: Encoded | undefined }
  | { kind: "spend"; spend: ModelSpend }
);

/** What the policy's thread offers. It answers one call, and then exits. */
export interface PolicyWorker {
  /**
   * Rulings are by the index of their call. A call nested in one that the policy stops gets none. A failure is
   * returned and not thrown, since an error loses its hint when it is copied between threads.
   */
  evaluate(
    file: string,
    events: PolicyEvent[],
  ): Promise<{ rulings: Map<number, Ruling> } | { problem: string; hint?: string | undefined }>;
}
