import { isRecord } from "../../base/json.ts";
import { stringOf } from "../../providers/fields.ts";
import type { Fields } from "../../providers/types.ts";
import type { Input } from "../input/input.ts";
import type { JsonSpan } from "../input/json-span.ts";
import { timeOf } from "../values.ts";

export const ENVELOPES = new Set<unknown>(["session_meta", "response_item", "event_msg", "turn_context"]);
const UUID_V7 = /^([0-9a-f]{8})-([0-9a-f]{4})-7/i;

export interface Line {
  type: string;
  payload: Fields;
  at: number | undefined;
}

/** Until late 2025 there was no envelope: a header line, then bare items. */
export function readLine(span: JsonSpan): Line {
  const line = span.object("a rollout line");
  const at = timeOf(line.timestamp);
  if (isRecord(line.payload)) return { type: stringOf(line.type), payload: line.payload, at };
  if (ENVELOPES.has(line.type)) throw span.error(`a ${line.type} line needs a "payload" object`);
  if (typeof line.type === "string") return { type: "response_item", payload: line, at };
  if (line.record_type === undefined && line.id === undefined)
    throw span.error('a rollout line needs a "type"');
  return { type: line.id === undefined ? "state" : "session_meta", payload: line, at };
}

/** A version 7 UUID starts with the time when it was made, in milliseconds. */
export function uuidTime(id: unknown): number | undefined {
  const digits = UUID_V7.exec(stringOf(id))?.slice(1).join("");
  return digits === undefined ? undefined : Number.parseInt(digits, 16);
}

export function openingLine(input: Input): Line | undefined {
  const first = input.items().next().value;
  return first && readLine(first);
}
