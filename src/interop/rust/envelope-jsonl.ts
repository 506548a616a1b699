import { fieldsOf, isInteger, readEvent } from "../../sdk/events/envelope-fields.ts";
import { type ExactObject, exactFields, parseExact, quote } from "../../sdk/events/exact-json.ts";
import type { Envelope } from "../../tape/envelope.ts";

/** One envelope a line, as the Rust crate `atomr-agents` serialises them. */

const KEYS = ["timestamp_ms", "correlation_id", "run_id", "parent_run_id", "tags", "event"];

/** Throws for whatever the crate would refuse, and for a time more than 285,000 years away. */
export function readEnvelopeLine(line: string): Envelope {
  const fields = exactFields(parseExact(line), KEYS, "an envelope");
  const time = fields.get("timestamp_ms");
  if (typeof time !== "bigint" || !Number.isSafeInteger(Number(time))) {
    throw new SyntaxError("`timestamp_ms` must be a whole number of epoch milliseconds");
  }
  const tags = fields.has("tags") ? fields.get("tags") : [];
  if (!Array.isArray(tags) || !tags.every((tag) => typeof tag === "string")) {
    throw new SyntaxError("`tags` must be an array of strings");
  }
  const event = exactFields(fields.get("event"), ["kind"], "`event`");
  const names = fieldsOf(event.get("kind")).map(([name]) => name);
  exactFields(event, names, "`event`");
  return {
    timestamp_ms: Number(time),
    correlation_id: optionalText(fields, "correlation_id") ?? null,
    run_id: optionalText(fields, "run_id"),
    parent_run_id: optionalText(fields, "parent_run_id"),
    tags: tags.length > 0 ? tags : undefined,
    event: readEvent(event.get("kind"), (name) => event.get(name)),
  };
}

function optionalText(fields: ExactObject, key: string): string | undefined {
  const value = fields.get(key) ?? undefined;
  if (value === undefined || typeof value === "string") return value;
  throw new SyntaxError(`\`${key}\` must be a string or null`);
}

/** The line, with its newline. Throws for an envelope that the crate would refuse. */
export function writeEnvelopeLine(envelope: Envelope): string {
  const { timestamp_ms, correlation_id = null, run_id, parent_run_id, tags } = envelope;
  const values: Record<string, unknown> = { ...envelope.event };
  const eventFields = fieldsOf(values.kind).map(([name, type]) => {
    const value = values[name];
    const isDigits = isInteger(type) && /^\d+$/.test(String(value));
    return `,"${name}":${isDigits ? value : write(value)}`;
  });
  const head = { timestamp_ms, correlation_id, run_id, parent_run_id, tags: tags?.length ? tags : undefined };
  const headFields = Object.entries(head).map(([name, value]) =>
    value === undefined ? "" : `"${name}":${write(value)},`,
  );
  const line = `{${headFields.join("")}"event":{"kind":${write(values.kind)}${eventFields.join("")}}}`;
  // Validates the line, because `Tape` does not check the content of envelopes.
  readEnvelopeLine(line);
  return `${line}\n`;
}

function write(value: unknown): string {
  if (Array.isArray(value)) return `[${value.map(write).join(",")}]`;
  return typeof value === "string" ? quote(value) : JSON.stringify(value ?? null);
}
