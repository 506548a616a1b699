import { hasValuesBeyond, isNestedBeyond } from "./json-text.ts";

export type Json = null | boolean | number | string | Json[] | JsonObject;
export type JsonObject = { [key: string]: Json };

export function isRecord(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

/** Deeper JSON would overflow the stack of code that walks it. A stored value can take up to about 1,500 levels. */
export const MAX_NESTING = 1600;
/** A parsed value can take twenty times the memory of its text, so more of them could exhaust the heap. */
const MAX_VALUES = 20_000_000;

/** Says which limit keeps the text from being parsed, if any does. */
export function jsonExcess(text: string): string | undefined {
  if (hasValuesBeyond(text, MAX_VALUES)) return `holds more than ${MAX_VALUES / 1e6} million values`;
  return isNestedBeyond(text, MAX_NESTING) ? `is nested more than ${MAX_NESTING} levels deep` : undefined;
}

/** The parsed value, or `undefined` where the text is not JSON or has a `jsonExcess`. */
export function tryParseJson(text: string): Json | undefined {
  if (jsonExcess(text)) return undefined;
  try {
    return JSON.parse(text) as Json;
  } catch {
    return undefined;
  }
}

/** JSON text with keys sorted at every level, so that equal values give equal text. */
export function canonicalJson(value: unknown, indent?: number): string {
  return JSON.stringify(value, sortKeys, indent) ?? "null";
}

function sortKeys(_key: string, value: unknown): unknown {
  if (!isRecord(value)) return value;
  return Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1)));
}

/** A copy of the value without the fields at these dotted paths. `*` matches every key or index at its level. */
export function withoutFields(value: Json, paths: readonly string[]): Json {
  return paths.map((path) => path.split(".")).reduce(withoutField, value);
}

/** The values that `withoutFields` would remove for this path. */
export function fieldsAt(value: Json, path: string): Json[] {
  const childrenAt = (parents: Json[], key: string) =>
    parents
      .flatMap((parent) => (typeof parent === "object" && parent !== null ? Object.entries(parent) : []))
      .filter(([name]) => key === "*" || key === name)
      .map(([, field]) => field);
  return path.split(".").reduce(childrenAt, [value]);
}

function withoutField(value: Json, [key, ...rest]: string[]): Json {
  if (typeof value !== "object" || value === null) return value;
  const kept = Object.entries(value).flatMap(([name, field]): [string, Json][] => {
    if (key !== "*" && key !== name) return [[name, field]];
    return rest.length === 0 ? [] : [[name, withoutField(field, rest)]];
  });
  return Array.isArray(value) ? kept.map(([, item]) => item) : Object.fromEntries(kept);
}

/**
 * The number of leading items that are identical in both lists. `Object.is` is used because it is faster here than
 * `===`.
 */
export function identicalPrefix(a: readonly unknown[], b: readonly unknown[]): number {
  const limit = Math.min(a.length, b.length);
  let length = 0;
  while (length < limit && Object.is(a[length], b[length])) length++;
  return length;
}
