import type { Json } from "../../../src/base/json.ts";
import type { ForkJobOptions } from "../../../src/server/api-types.ts";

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
}

/** Only what was changed from `original` is sent. Throws where a field that must hold JSON does not. */
export function forkRequest(
  step: { n: number; kind: string },
  draft: ForkDraft,
  original: ForkDraft,
): ForkJobOptions {
  const model = draft.model.trim();
  return {
    at: step.n,
    result: draft.treatment === "result" ? resultOf(step.kind, draft) : undefined,
    fail: draft.treatment === "fail" ? draft.failure : undefined,
    system: draft.system === original.system ? undefined : draft.system,
    model: model === "" || model === original.model ? undefined : model,
    name: draft.name.trim() || undefined,
    runTools: draft.runTools,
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
