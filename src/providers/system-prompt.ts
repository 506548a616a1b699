import { tryParseJson } from "../base/json.ts";
import { type RawObject, rawChildren } from "../base/json-text.ts";

/** Removes the leading system and developer messages from a JSON list. `role` is that of the first one removed. */
export function withoutLeadingSystem(list = "[]"): { role: string | undefined; rest: string[] } {
  const rest = list.startsWith("[") ? rawChildren(list) : [];
  let first: string | undefined;
  while (rest[0] !== undefined) {
    const role = (tryParseJson(rest[0]) as { role?: unknown } | null)?.role;
    if (role !== "system" && role !== "developer") break;
    first ??= role;
    rest.shift();
  }
  return { role: first, rest };
}

/** For protocols whose system prompt is the first of their messages. */
export function setSystemMessage(body: RawObject, content: string, list = "messages"): void {
  const { role = "system", rest } = withoutLeadingSystem(body.get(list));
  body.set(list, `[${[JSON.stringify({ role, content }), ...rest].join(",")}]`);
}
