import { isRecord, type Json, type JsonObject } from "../base/json.ts";
import { fieldNameOf, tagOf } from "../tape/values.ts";
import { maskSecrets } from "./binary.ts";
import { storedCommand } from "./command-line.ts";
import type { Scrubber } from "./scrubber.ts";

/** Fields that readers parse or follow, and that hold nothing of a program's data. */
const STRUCTURE = new Set(
  `type format kind id run hash createdAt timestamp method status change source what action coding entry site
  timeZone host node encoded names jwts publicKeys role traceId spanId parentSpanId`.split(/\s+/),
);
/** Fields that hold a program's own values, in which any name may hold anything. */
const VALUES = new Set(["args", "result", "error", "value", "values", "meta", "metadata"]);
const TAGS_WITHOUT_TEXT = new Set<unknown>(["date", "number", "bigint", "withheld"]);

/** Whether a field of `holder` is a run's session or user. */
export function isIdLabel(holder: { type?: unknown }, field: string): boolean {
  return holder.type === "labels" && (field === "session" || field === "user");
}

/**
 * A line of a tape, or other stored JSON, with every string scrubbed again. `scrubber` must be one for stored text.
 * Text that is split over several events needs `TapeScrub`.
 */
export function scrubEvent(event: JsonObject, scrubber: Scrubber): JsonObject {
  function scrub(value: Json, field: string | undefined, isValue: boolean): Json {
    if (typeof value === "string") return scrubber.scrub(value, field);
    if (Array.isArray(value))
      return value.map((item, index) => scrub(item, fieldNameOf(value, index, field), isValue));
    if (!isRecord(value) || TAGS_WITHOUT_TEXT.has(tagOf(value))) return value;
    const entries = Object.entries(value).map(([key, item]): [string, Json] => {
      if (isValue ? key === "$retake" : STRUCTURE.has(key)) return [key, item];
      if (typeof item === "string" && isIdLabel(value, key)) return [key, scrubber.scrubLabel(item)];
      if (!isValue && key === "base64" && typeof item === "string")
        return [key, maskSecrets(Buffer.from(item, "base64"), scrubber).toString("base64")];
      const isData = isValue && tagOf(value) === undefined;
      return [
        isData ? scrubber.scrub(key) : key,
        scrub(item, fieldNameOf(value, key), isValue || VALUES.has(key)),
      ];
    });
    return Object.fromEntries(entries);
  }

  const { command, outcome } = event;
  const scrubbed = scrub(event, undefined, false) as JsonObject;
  if (Array.isArray(command)) scrubbed.command = storedCommand(command.map(String), scrubber);
  if (event.type === "step.end" && outcome !== undefined) scrubbed.outcome = outcome;
  return scrubbed;
}
