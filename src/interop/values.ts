import { canonicalJson, isRecord, type JsonObject } from "../base/json.ts";
import { countOf, fieldsOf, usageOf } from "../providers/fields.ts";
import type { Fields } from "../providers/types.ts";
import { withMissing } from "../providers/usage.ts";
import { type Message, textOf, type Usage } from "../tape/messages.ts";
import type { JsonSpan } from "./input/json-span.ts";

/** Helpers that several importers share. */

export const UUID = /^[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}$/i;

const DECIMAL = /^\d+(?:\.\d+)?$/;
const TITLE_LENGTH = 60;
const ISO_WITHOUT_ZONE = /^\d{4}-\d\d-\d\d[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?$/;
/** As seconds this is the year 5138, and as milliseconds 1973. */
const SECONDS_BELOW = 1e11;

/** Epoch milliseconds, from ISO text or a Unix time. Text without a zone is UTC, so that every machine agrees. */
export function timeOf(stated: unknown): number | undefined {
  const value = asNumber(stated);
  if (typeof value === "number" && value > 0) return value < SECONDS_BELOW ? value * 1000 : value;
  if (typeof value !== "string" || !/^\d{4}-/.test(value)) return undefined;
  const time = Date.parse(ISO_WITHOUT_ZONE.test(value) ? `${value}Z` : value);
  return Number.isNaN(time) ? undefined : time;
}

/** An object of counts, with any that were saved as text, as 64-bit numbers often are, made numbers again. */
export function countsIn(value: unknown): Fields {
  const entries = Object.entries(fieldsOf(value)).map(([name, count]) => [
    name,
    isRecord(count) ? countsIn(count) : asNumber(count),
  ]);
  return Object.fromEntries(entries);
}

function asNumber(value: unknown): unknown {
  return typeof value === "string" && DECIMAL.test(value) ? Number(value) : value;
}

/** Like `timeOf`, for a record that is refused if it states a time in another form. */
export function timeIn(record: JsonSpan, stated: unknown): number | undefined {
  const time = timeOf(stated);
  if (time !== undefined || typeof stated !== "string" || stated === "") return time;
  throw record.error(
    `the time ${JSON.stringify(stated.slice(0, 40))} is not in ISO 8601 form, as 2026-01-31T09:00:00Z is`,
  );
}

/** The usage in a log that writes zeros where it knows none. An input or output count that it leaves out is unknown. */
export function loggedUsage(counts: Parameters<typeof usageOf>[0]): Usage | null {
  const usage = usageOf(counts);
  if (usage.inputTokens + usage.outputTokens === 0) return null;
  return withMissing(usage, counts.inputTokens, counts.outputTokens);
}

/** A count with the parts that its log keeps apart from it. Unknown if the count is. */
export function withParts(count: unknown, ...parts: unknown[]): number | undefined {
  return typeof count === "number"
    ? parts.reduce<number>((sum, part) => sum + countOf(part), count)
    : undefined;
}

/** A price of 0 is read as unknown, because agents write 0 when they do not know the price. */
export function priceOf(value: unknown): number | undefined {
  return countOf(asNumber(value)) || undefined;
}

/** The fields that have a value, for a run's `meta`. */
export function metaOf(fields: Record<string, unknown>): JsonObject {
  const stated = Object.entries(fields).filter(([, value]) => value !== undefined && value !== null);
  return Object.fromEntries(stated) as JsonObject;
}

/** A run identity made of several values. */
export function identityOf(...values: unknown[]): string {
  return canonicalJson(values);
}

/**
 * A run's name from the user's message. Messages that start with a tag or a known heading were added by the agent,
 * and are skipped.
 */
export function titleOf({ role, parts }: Message): string | undefined {
  const whole = role === "user" ? textOf(parts) : "";
  // Cursor puts the user's own words in this tag, after the context that it adds.
  const text = (whole.split("<user_query>")[1]?.split("</user_query>")[0] ?? whole).trimStart();
  if (text === "" || /^(?:<|# AGENTS\.md|Caveat: )/.test(text)) return undefined;
  // Whole words only: the start of a key would no longer be recognised and redacted.
  const start = text.slice(0, TITLE_LENGTH + 1).split("\n")[0] ?? "";
  const title = start.length > TITLE_LENGTH ? start.replace(/[\w-]*.$/su, "") : start;
  return title.trim() || undefined;
}
