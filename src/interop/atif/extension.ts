import type { Json, JsonObject } from "../../base/json.ts";
import type { FinishReason } from "../../tape/messages.ts";
import type { CarriedEvent } from "../step-events.ts";

/**
 * What our exports keep under `extra.retake` because ATIF has no field for it. Other readers ignore it; ours
 * uses it to give back the same steps in the same order.
 */
export interface StepExtra {
  n: number;
  /** The step's kind. Absent for a model call and a tool call. */
  kind?: string | undefined;
  events?: CarriedEvent[] | undefined;
  /** Absent where it is `ok`. */
  status?: "error" | "aborted" | "open" | "unknown" | undefined;
  error?: { name: string; message: string } | undefined;
  /** Epoch milliseconds. */
  started_at?: number | undefined;
  ended_at?: number | undefined;
  provider?: string | undefined;
  protocol?: string | undefined;
  /** The model that was asked for, where another name came back. */
  asked_model?: string | undefined;
  settings?: JsonObject | undefined;
  is_embedding?: true | undefined;
  finish_reason?: FinishReason | undefined;
  http_status?: number | undefined;
  /** The arguments, if they are not an object as ATIF requires. */
  args?: Json | undefined;
  /** What the tool was given, where that differs from what the model asked for. */
  ran_with?: Json | undefined;
  /** The step's own result, if it differs from the `content` that was sent to the model. */
  returned?: { result?: Json | undefined; yielded?: Json[] | undefined } | undefined;
  /** Another run counts the step. */
  is_reused?: true | undefined;
  /** Nothing captured the call, so its step was made from the model calls around it. */
  is_inferred?: true | undefined;
  /** The step was recorded without a call id. */
  lacks_id?: true | undefined;
  /** The call was not in the model's reply. */
  is_unasked?: true | undefined;
  /** The result's `content` is the JSON text of a value, not a string. */
  is_json?: true | undefined;
}
