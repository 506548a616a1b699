import { type Json, tryParseJson } from "../../base/json.ts";
import { type Attributes, MAX_VALUE_DEPTH } from "./span.ts";

/** Attribute readers. Each takes the alternative names of one attribute, the preferred one first. */

const INDEX = /^\d+$/;

export function valueAt(attributes: Attributes, names: readonly string[]): Json | undefined {
  for (const name of names) {
    const value = attributes.get(name);
    if (value !== undefined && value !== null && value !== "") return value;
  }
  return undefined;
}

export function textAt(attributes: Attributes, names: readonly string[]): string | undefined {
  const value = valueAt(attributes, names);
  return typeof value === "string" ? value : undefined;
}

/** Some senders write numbers as text. */
export function numberAt(attributes: Attributes, names: readonly string[]): number | undefined {
  for (const name of names) {
    const value = attributes.get(name);
    const number = typeof value === "string" && value !== "" ? Number(value) : value;
    if (typeof number === "number" && number >= 0 && Number.isFinite(number)) return number;
  }
  return undefined;
}

/** Parses a string that holds a JSON object or array. Any other value is returned unchanged. */
export function structured<Value>(value: Value): Value | Json {
  return typeof value === "string" && /^\s*[[{]/.test(value) ? parsed(value) : value;
}

/** Like `structured`, for dialects that write every value as JSON, strings and numbers too. */
export function parsed<Value>(value: Value): Value | Json {
  const json = typeof value === "string" ? tryParseJson(value) : undefined;
  return json === undefined || isDeeperThan(json, MAX_VALUE_DEPTH) ? value : json;
}

function isDeeperThan(value: Json, limit: number): boolean {
  if (typeof value !== "object" || value === null) return false;
  return limit === 0 || Object.values(value).some((child) => isDeeperThan(child, limit - 1));
}

type Branch = Map<string, Branch | { leaf: Json }>;

/** Rebuilds what was flattened into keys such as `prefix.0.tool_calls.1.name`. */
export function unflattened(attributes: Attributes, prefix: string): Json | undefined {
  const root: Branch = new Map();
  for (const [key, value] of attributes) {
    if (!key.startsWith(prefix)) continue;
    const steps = key.slice(prefix.length).split(".", MAX_VALUE_DEPTH);
    const last = steps.pop() ?? "";
    let branch = root;
    for (const step of steps) {
      const known = branch.get(step);
      const child: Branch = known instanceof Map ? known : new Map();
      branch.set(step, child);
      branch = child;
    }
    branch.set(last, { leaf: value });
  }
  return root.size > 0 ? branchValue(root) : undefined;
}

function branchValue(branch: Branch): Json {
  const entries = Array.from(branch, ([key, child]): [string, Json] => [
    key,
    child instanceof Map ? branchValue(child) : child.leaf,
  ]);
  const items = entries.filter(([key]) => INDEX.test(key));
  if (items.length === 0) return Object.fromEntries(entries);
  return items.sort(([a], [b]) => Number(a) - Number(b)).map(([, value]) => value);
}
