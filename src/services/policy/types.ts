import type { ModelSpend } from "../../sdk/hooks/types.ts";
import type { Encoded, HookVerdict } from "../../tape/events.ts";

/** What a call's hooks came to. `hook` is the one that stopped it. */
export interface Ruling {
  action: HookVerdict["action"];
  hook: string | null;
  reason: string | null;
}

export const ALLOWED: Ruling = { action: "continue", hook: null, reason: null };

export interface PastCall {
  /** `null` for a call that never became a step, such as one that `dispatch` skipped. */
  step: number | null;
  /** The latest step that had started. */
  afterStep: number;
  id: string;
  name: string;
  args: Encoded;
  was: Ruling;
}

/** What a policy would have heard of a run, in order. `inside` lists the steps that enclose it. */
export type Moment = { at: number; inside: number[] } & (
  | { kind: "call"; index: number; call: PastCall }
  | { kind: "end"; index: number; result?: Encoded | undefined; error?: Encoded | undefined }
  | { kind: "spend"; spend: ModelSpend }
);
