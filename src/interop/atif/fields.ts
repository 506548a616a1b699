import { isRecord, type Json, type JsonObject, tryParseJson } from "../../base/json.ts";
import {
  argumentsOf,
  fieldsOf,
  jsonOf,
  linkedMedia,
  recordsOf,
  resultOf,
  stringOf,
  textParts,
  usageOf,
} from "../../providers/fields.ts";
import type { Fields } from "../../providers/types.ts";
import { withBilling, withMissing, withSavedBilling } from "../../providers/usage.ts";
import { FINISH_REASONS, type Part, type ToolCall, type Usage } from "../../tape/messages.ts";
import { readCarriedEvents } from "../step-events.ts";
import { countsIn, timeOf } from "../values.ts";
import type { StepExtra } from "./extension.ts";

/** Readers for the parts of an ATIF step. */

export function contentParts(content: unknown): Part[] {
  if (!Array.isArray(content)) return textParts(content);
  return recordsOf(content).flatMap(({ text, source }) =>
    isRecord(source) ? [linkedMedia(source.path, source.media_type)] : textParts(text),
  );
}

export function readUsage(metrics: unknown): Usage | null {
  const counts = countsIn(metrics);
  if (typeof (counts.prompt_tokens ?? counts.completion_tokens) !== "number") return null;
  const extra = fieldsOf(counts.extra);
  const usage = usageOf({
    inputTokens: counts.prompt_tokens,
    outputTokens: counts.completion_tokens,
    cacheReadTokens: counts.cached_tokens,
    cacheWriteTokens: extra.cache_creation_input_tokens ?? extra.cache_write_tokens,
    reasoningTokens: extra.reasoning_tokens ?? extra.reasoning_output_tokens,
  });
  // Harbor copies the rest of Claude Code's usage object into `extra`.
  const billed = withBilling(withMissing(usage, counts.prompt_tokens, counts.completion_tokens), {
    units: {
      cache_write_1h_tokens: fieldsOf(extra.cache_creation).ephemeral_1h_input_tokens,
      web_searches: fieldsOf(extra.server_tool_use).web_search_requests,
    },
    serviceTier: extra.service_tier,
    speed: extra.speed,
    region: extra.inference_geo,
  });
  return withSavedBilling(billed, fieldsOf(fieldsOf(metrics).extra).retake_billing);
}

export function readCall(call: Fields): ToolCall {
  const args = readExtra(call)?.args;
  return {
    id: stringOf(call.tool_call_id),
    name: stringOf(call.function_name),
    args: args === undefined ? argumentsOf(call.arguments) : args,
  };
}

export function readResult({ content }: Fields, extra?: StepExtra): Json | undefined {
  if (content === undefined || content === null) return undefined;
  return extra?.is_json ? tryParseJson(stringOf(content)) : resultOf(content);
}

export function resultsOf(step: Fields): Fields[] {
  return recordsOf(fieldsOf(step.observation).results);
}

/** For each tool call, the index of its result, or -1. A single result without a call id belongs to a single call. */
export function pairResults(calls: Fields[], results: Fields[]): number[] {
  if (calls.length === 1 && results.length === 1 && !results[0]?.source_call_id) return [0];
  const waiting = new Map<unknown, number[]>();
  for (const [index, { source_call_id: id }] of results.entries()) {
    if (!waiting.get(id)?.push(index)) waiting.set(id, [index]);
  }
  return calls.map(({ tool_call_id: id }) => waiting.get(id)?.shift() ?? -1);
}

function readReturned({ result, yielded }: JsonObject): StepExtra["returned"] {
  return { result, yielded: Array.isArray(yielded) ? yielded : undefined };
}

/** Reads Retake's additions to a step or a tool call. */
export function readExtra(holder: Fields): StepExtra | undefined {
  const extra = fieldsOf(fieldsOf(holder.extra).retake);
  if (typeof extra.n !== "number") return undefined;
  const { kind, status, error, http_status, returned } = extra;
  return {
    n: extra.n,
    kind: (kind !== "model" && stringOf(kind)) || undefined,
    events: readCarriedEvents(jsonOf(extra.events)),
    status: (["error", "aborted", "open", "unknown"] as const).find((known) => known === status),
    error: isRecord(error) ? { name: stringOf(error.name), message: stringOf(error.message) } : undefined,
    started_at: timeOf(extra.started_at),
    ended_at: timeOf(extra.ended_at),
    provider: stringOf(extra.provider) || undefined,
    protocol: stringOf(extra.protocol) || undefined,
    asked_model: stringOf(extra.asked_model) || undefined,
    settings: isRecord(extra.settings) ? (extra.settings as JsonObject) : undefined,
    is_embedding: extra.is_embedding === true || undefined,
    finish_reason: FINISH_REASONS.find((reason) => reason === extra.finish_reason),
    http_status: Number.isSafeInteger(http_status) ? Math.abs(Number(http_status)) : undefined,
    args: "args" in extra ? jsonOf(extra.args) : undefined,
    ran_with: "ran_with" in extra ? jsonOf(extra.ran_with) : undefined,
    returned: isRecord(returned) ? readReturned(returned as JsonObject) : undefined,
    is_reused: extra.is_reused === true || undefined,
    lacks_id: extra.lacks_id === true || undefined,
    is_unasked: extra.is_unasked === true || undefined,
    is_json: extra.is_json === true || undefined,
  };
}
