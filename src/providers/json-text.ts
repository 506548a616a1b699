import { tryParseJson } from "../base/json.ts";

/** JSON handled as text: for documents that are cut short, and for edits that must keep every other byte. */

/** An object's members, each value still as its JSON text. */
export type RawObject = Map<string, string>;

/** The text of each whole element or member in an array or object. One that is cut short is left out. */
export function rawChildren(text: string): string[] {
  const children: string[] = [];
  let depth = 0;
  let start = 0;
  const take = (end: number) => {
    const child = text.slice(start, end).trim();
    if (child !== "") children.push(child);
    start = end;
  };
  for (let at = 0; at < text.length; at++) {
    const character = text[at];
    if (character === '"') {
      at = closingQuote(text, at);
    } else if (character === "{" || character === "[") {
      if (++depth === 1) start = at + 1;
    } else if (character === "}" || character === "]") {
      if (--depth === 1) take(at + 1);
      if (depth > 0) continue;
      take(at);
      break;
    } else if (character === "," && depth === 1) {
      take(at);
      start++;
    }
  }
  return children;
}

function closingQuote(text: string, opening: number): number {
  for (let at = text.indexOf('"', opening + 1); at >= 0; at = text.indexOf('"', at + 1)) {
    let backslashes = 0;
    while (text[at - 1 - backslashes] === "\\") backslashes++;
    if (backslashes % 2 === 0) return at;
  }
  return text.length;
}

/** `text` must be a valid JSON object. */
export function parseRawObject(text: string): RawObject {
  const members: RawObject = new Map();
  for (const member of rawChildren(text)) {
    const keyEnd = closingQuote(member, 0) + 1;
    const value = member.slice(member.indexOf(":", keyEnd) + 1);
    members.set(String(tryParseJson(member.slice(0, keyEnd))), value.trim());
  }
  return members;
}

export function rawObjectText(members: RawObject): string {
  return `{${Array.from(members, ([key, value]) => `${JSON.stringify(key)}:${value}`).join(",")}}`;
}

/** Takes the system and developer messages off the front of a list, and gives the role of the first. */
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
