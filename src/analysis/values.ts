import { createHash } from "node:crypto";
import { canonicalJson, identicalPrefix, isRecord } from "../base/json.ts";
import type { Message, Part } from "../tape/messages.ts";
import { tagOf } from "../tape/values.ts";

/** Helpers that compare, shorten and print the JSON values in views. */

const PREVIEW_LENGTH = 200;

export function sameJson(a: unknown, b: unknown): boolean {
  if (a === b) return true;
  if (Array.isArray(a)) {
    return Array.isArray(b) && a.length === b.length && a.every((item, index) => sameJson(item, b[index]));
  }
  if (!isRecord(a) || !isRecord(b)) return false;
  let fields = 0;
  for (const key in a) {
    if (!sameJson(a[key], b[key])) return false;
    fields++;
  }
  return fields === Object.keys(b).length;
}

/** A short hash that is equal for equal values, whatever the order of their keys. */
export function digestOf(value: unknown): string {
  return createHash("sha256").update(canonicalJson(value)).digest().toString("base64", 0, 15);
}

/** `digestOf`, cached by object identity. For objects that recur, such as the messages of a history. */
export function lastingDigestOf(value: object): string {
  const digest = digests.get(value) ?? digestOf(value);
  digests.set(value, digest);
  return digest;
}

const digests = new WeakMap<object, string>();

/** A string as itself, anything else as JSON. */
export function asText(value: unknown): string {
  if (typeof value === "string") return value;
  return value === undefined || tagOf(value as never) === "undefined" ? "" : JSON.stringify(value);
}

/** The start of a text, on one line. */
export function preview(text: string, length = PREVIEW_LENGTH): string {
  const line = text
    .trimStart()
    .slice(0, length * 2)
    .replace(/\s+/g, " ");
  const isCut = line.length > length || text.trim().length > length * 2;
  const start = line.slice(0, length).replace(/[\ud800-\udbff]$/, "");
  // Copied, because a slice would keep the whole text in memory.
  return Buffer.from(isCut ? `${start}…` : start.trimEnd()).toString();
}

export function partText(part: Part): string {
  switch (part.type) {
    case "text":
    case "reasoning":
      return part.text;
    case "tool_call":
      return `${part.name}(${asText(part.args)})`;
    case "tool_result":
      return asText(part.result);
    case "media":
      return `[${part.mediaType ?? "media"}]`;
    default:
      return `[${part.label}]`;
  }
}

export function messageText({ parts }: Message): string {
  return parts.map(partText).join("\n");
}

/** The value with `map` applied to each string in it. What does not change keeps its identity. */
export function mapStrings<Value>(value: Value, map: (text: string) => string): Value {
  if (typeof value === "string") return map(value) as Value;
  if (typeof value !== "object" || value === null) return value;
  if (Array.isArray(value)) {
    const items = value.map((item) => mapStrings(item, map));
    return identicalPrefix(items, value) === value.length ? value : (items as Value);
  }
  // Fast path: most objects do not change, so copying starts only at the first field that does.
  let fields: [string, unknown][] | undefined;
  let index = 0;
  for (const key in value) {
    const name = map(key);
    const field = mapStrings(value[key], map);
    if (name !== key || field !== value[key]) fields ??= Object.entries(value).slice(0, index);
    fields?.push([name, field]);
    index++;
  }
  return fields ? (Object.fromEntries(fields) as Value) : value;
}
