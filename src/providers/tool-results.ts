import { isRecord, type Json } from "../base/json.ts";
import { parseRawObject, rawChildren, rawObjectText } from "../base/json-text.ts";
import type { Message, Part } from "../tape/messages.ts";
import { fieldsOf, stringOf } from "./fields.ts";
import type { Fields } from "./types.ts";

/** Puts other tool results into a request. Each codec says where it read a result, and how one is written there. */

export type ResultPart = Extract<Part, { type: "tool_result" }>;
export type ToolResult = Pick<ResultPart, "result" | "isError">;

interface Source {
  item: Fields;
  write(result: ToolResult, item: Fields): Fields;
}

const CONTENT_BLOCK = /text|image|file|document|search_result|tool_reference/;
const sources = new WeakMap<Part, Source>();

/** Notes that `part` was read from `item`. `write` gives the fields of `item` that hold another result. */
export function resultPart(item: Fields, part: Omit<ResultPart, "type">, write: Source["write"]): ResultPart {
  const whole: ResultPart = { type: "tool_result", ...part };
  sources.set(whole, { item, write });
  return whole;
}

/** A result for a field that takes text or content blocks. Any other value becomes JSON text. */
export function asContent(result: Json): Json {
  const isBlock = (block: Json) => CONTENT_BLOCK.test(stringOf(fieldsOf(block).type));
  const areBlocks = Array.isArray(result) && result.length > 0 && result.every(isBlock);
  return areBlocks || typeof result === "string" ? result : JSON.stringify(result);
}

/** A result for a field that takes only an object. */
export function asObject({ result, isError }: ToolResult): Json {
  if (isError) return { error: result };
  return isRecord(result) ? result : { output: result };
}

export function resultsIn(messages: readonly Message[]): ResultPart[] {
  return messages.flatMap(({ parts }) => parts.filter((part) => part.type === "tool_result"));
}

/** `body` is the parsed `text`, and the parts were decoded from it. The text of every other value stays as it was. */
export function withResults(text: string, body: unknown, results: Map<ResultPart, ToolResult>): string {
  const items = new Map<unknown, Fields>();
  for (const [part, result] of results) {
    const source = sources.get(part);
    if (source) items.set(source.item, { ...source.item, ...source.write(result, source.item) });
  }
  return withItems(text, body, items);
}

function withItems(text: string, value: unknown, items: Map<unknown, Fields>): string {
  if (items.has(value)) return JSON.stringify(items.get(value));
  if (!holdsAny(value, items)) return text;
  if (Array.isArray(value))
    return `[${rawChildren(text).map((child, index) => withItems(child, value[index], items))}]`;
  const members = parseRawObject(text);
  for (const [key, child] of members) members.set(key, withItems(child, fieldsOf(value)[key], items));
  return rawObjectText(members);
}

function holdsAny(value: unknown, items: Map<unknown, Fields>): boolean {
  if (typeof value !== "object" || value === null) return false;
  return items.has(value) || Object.values(value).some((child) => holdsAny(child, items));
}
