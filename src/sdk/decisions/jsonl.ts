import type { DecisionMade } from "../../tape/events.ts";
import { exactFields, parseExact, quote, writeExact } from "../events/exact-json.ts";

/** One line of a decision log. `meta` is JSON text. */
export type DecisionRecord = Omit<DecisionMade, "type"> & { outcome: string | null };

const KEYS = ["id", "timestamp", "options", "chosen", "rationale", "outcome", "meta"];

/** 2^63 seconds, past which the Rust reader overflows. */
const TIMESTAMP_LIMIT = 2n ** 63n * 1_000_000_000n;

/** The line as the `agent-decision-log` crate writes it, with its newline. */
export function writeDecisionLine(record: DecisionRecord): string {
  const fields = [
    `"id":${quote(record.id)}`,
    `"timestamp":${quote(record.timestamp)}`,
    `"options":[${record.options.map(quote).join(",")}]`,
    `"chosen":${quote(record.chosen)}`,
    `"rationale":${quote(record.rationale)}`,
    ...(record.outcome === null ? [] : [`"outcome":${quote(record.outcome)}`]),
    `"meta":${record.meta}`,
  ];
  return `{${fields.join(",")}}\n`;
}

/** Throws a `SyntaxError` for whatever the crate would refuse. */
export function readDecisionLine(line: string): DecisionRecord {
  const fields = exactFields(parseExact(line), KEYS, "a decision");

  function refuse(key: string, expected: string): never {
    throw new SyntaxError(fields.has(key) ? `\`${key}\` must be ${expected}` : `\`${key}\` is missing`);
  }

  function text(key: string): string {
    const value = fields.get(key);
    return typeof value === "string" ? value : refuse(key, "a string");
  }

  const id = text("id");
  const digits = /^\+?0*(\d{1,28})$/.exec(text("timestamp"))?.[1];
  if (!digits || BigInt(digits) >= TIMESTAMP_LIMIT)
    refuse("timestamp", "epoch nanoseconds in decimal digits");
  const options = fields.get("options");
  if (!Array.isArray(options) || !options.every((option) => typeof option === "string")) {
    refuse("options", "an array of strings");
  }
  return {
    id,
    timestamp: digits,
    options,
    chosen: text("chosen"),
    rationale: text("rationale"),
    outcome: fields.get("outcome") == null ? null : text("outcome"),
    meta: writeExact(fields.get("meta") ?? null),
  };
}
