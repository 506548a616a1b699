/** Finds positions in JSON text without parsing it: for text that is cut short, and edits that keep other bytes. */

const SPACE = /[ \t\r\n]*/y;
const SCALAR = /[\w.+-]*/y;
const STRUCTURE = /["[\]{}]/g;

/** An object's members, each value still as its JSON text. */
export type RawObject = Map<string, string>;

export function looksLikeJson(text: string): boolean {
  return /^\s*[[{]/.test(text.slice(0, 64));
}

export function isEscaped(text: string, at: number): boolean {
  let backslashes = 0;
  while (text[at - 1 - backslashes] === "\\") backslashes++;
  return backslashes % 2 === 1;
}

/** The last unescaped quote before `at`, or -1. */
export function quoteBefore(text: string, at: number): number {
  let quote = at > 0 ? text.lastIndexOf('"', at - 1) : -1;
  while (quote > 0 && isEscaped(text, quote)) quote = text.lastIndexOf('"', quote - 1);
  return quote;
}

/** The first unescaped quote from `at` on, or -1. */
export function quoteFrom(text: string, at: number): number {
  let quote = text.indexOf('"', at);
  while (quote >= 0 && isEscaped(text, quote)) quote = text.indexOf('"', quote + 1);
  return quote;
}

/** The end of a match of the sticky `pattern` that starts at `at`, or `undefined` if there is none. */
export function matchEnd(pattern: RegExp, text: string, at: number): number | undefined {
  pattern.lastIndex = at;
  return pattern.test(text) ? pattern.lastIndex : undefined;
}

/** The first position from `at` on that is not white space. */
export function spaceEnd(text: string, at: number): number {
  return text.charCodeAt(at) > 0x20 ? at : (matchEnd(SPACE, text, at) ?? at);
}

/** The end of the number or keyword that starts at `at`, valid or not. */
export function scalarEnd(text: string, at: number): number {
  return matchEnd(SCALAR, text, at) ?? at;
}

/** The end of the value that starts at `start`, or `undefined` if it is missing or cut short. It is not validated. */
export function valueEnd(text: string, start: number): number | undefined {
  if (!'"[{'.includes(text[start] ?? " ")) {
    const end = scalarEnd(text, start);
    return end > start ? end : undefined;
  }
  let depth = 0;
  STRUCTURE.lastIndex = start;
  while (STRUCTURE.test(text)) {
    const found = text[STRUCTURE.lastIndex - 1];
    if (found === '"') {
      const closing = quoteFrom(text, STRUCTURE.lastIndex);
      if (closing < 0) return undefined;
      STRUCTURE.lastIndex = closing + 1;
    } else {
      depth += found === "[" || found === "{" ? 1 : -1;
    }
    if (depth === 0) return STRUCTURE.lastIndex;
  }
  return undefined;
}

/** Whether the brackets outside of strings nest more than `limit` deep. The text is not validated. */
export function isNestedBeyond(text: string, limit: number): boolean {
  // Fast path: the text has too few brackets.
  if (text.length <= limit || countUpTo(text, "[", limit) + countUpTo(text, "{", limit) < limit) return false;
  let depth = 0;
  STRUCTURE.lastIndex = 0;
  while (depth <= limit && STRUCTURE.test(text)) {
    const found = text[STRUCTURE.lastIndex - 1];
    if (found === '"') STRUCTURE.lastIndex = quoteFrom(text, STRUCTURE.lastIndex) + 1 || text.length;
    else depth += found === "[" || found === "{" ? 1 : -1;
  }
  return depth > limit;
}

/** Whether more than `limit` commas and opening brackets lie outside of strings: about one for each value. */
export function hasValuesBeyond(text: string, limit: number): boolean {
  if (text.length <= limit) return false;
  let count = 0;
  for (let at = 0; at < text.length && count <= limit; ) {
    const character = text[at++];
    if (character === '"') at = quoteFrom(text, at) + 1 || text.length;
    else if (character === "," || character === "[" || character === "{") count++;
  }
  return count > limit;
}

function countUpTo(text: string, character: string, limit: number): number {
  let count = 0;
  for (let at = text.indexOf(character); at >= 0 && count < limit; at = text.indexOf(character, at + 1))
    count++;
  return count;
}

/** The text of each item of an array, or of an object's keys and values in turn. One that is cut short is left out. */
export function rawChildren(text: string): string[] {
  const children: string[] = [];
  let separator = spaceEnd(text, 0);
  if (text[separator] !== "[" && text[separator] !== "{") return children;
  do {
    const start = spaceEnd(text, separator + 1);
    const end = valueEnd(text, start);
    if (end === undefined) break;
    children.push(text.slice(start, end));
    separator = spaceEnd(text, end);
  } while (text[separator] === "," || text[separator] === ":");
  return children;
}

/** `text` must be a valid JSON object. */
export function parseRawObject(text: string): RawObject {
  const members: RawObject = new Map();
  const children = rawChildren(text);
  for (let at = 0; at < children.length; at += 2) {
    const [key = "", value = "null"] = children.slice(at, at + 2);
    members.set(String(JSON.parse(key)), value);
  }
  return members;
}

export function rawObjectText(members: RawObject): string {
  return `{${Array.from(members, ([key, value]) => `${JSON.stringify(key)}:${value}`).join(",")}}`;
}
