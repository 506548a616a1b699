import { canonicalJson, type Json } from "../../../src/base/json.ts";
import type { ForkJobOptions } from "../../../src/server/api-types.ts";

export type Live = NonNullable<ForkJobOptions["live"]>;
export type Treatment = "live" | "result" | "fail";

/** The fork dialog's fields, as typed. */
export interface ForkDraft {
  treatment: Treatment;
  /** A tool's result as JSON, or the text of a model's reply. */
  result: string;
  toolCalls: string;
  failure: string;
  system: string;
  model: string;
  name: string;
  runTools: boolean;
  live: Live;
}

/** Only what was changed from `original` is sent. Throws where a field that must hold JSON does not. */
export function forkRequest(
  step: { n: number; kind: string; nextStep: number | null },
  draft: ForkDraft,
  original: ForkDraft,
): ForkJobOptions {
  const model = draft.model.trim();
  const result = draft.treatment === "result" ? resultOf(step.kind, draft) : undefined;
  // A result that is left as it was comes from the tape like the steps before it, and so is not marked as edited.
  const isKept =
    result !== undefined && canonicalJson(result) === canonicalJson(resultOf(step.kind, original));
  const at = isKept ? step.nextStep : step.n;
  if (at === null)
    throw new Error("This step is unchanged and none follows it, so the fork would be a replay.");
  return {
    at,
    result: isKept ? undefined : result,
    fail: draft.treatment === "fail" ? draft.failure : undefined,
    system: draft.system === original.system ? undefined : draft.system,
    model: model === "" || model === original.model ? undefined : model,
    name: draft.name.trim() || undefined,
    runTools: draft.runTools,
    live: draft.live,
  };
}

function resultOf(kind: string, { result, toolCalls }: ForkDraft): Json {
  if (kind !== "model") return parse(result, "The result is not JSON. Put text between double quotes.");
  return { text: result, toolCalls: parse(toolCalls.trim() || "[]", "The tool calls are not JSON.") };
}

function parse(text: string, problem: string): Json {
  try {
    return JSON.parse(text);
  } catch (error) {
    throw new Error(`${problem}\n${(error as Error).message}`);
  }
}
