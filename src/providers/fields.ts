import { isRecord, type Json, type JsonObject, tryParseJson } from "../base/json.ts";
import type { Part, TokenCounts, ToolDefinition } from "../tape/messages.ts";
import type { Fields, WireReply } from "./types.ts";

/** Readers for JSON of unknown shape. Each gives an empty value where the shape is wrong, and none throws. */

const NO_FIELDS: Fields = Object.freeze({});

export function fieldsOf(value: unknown): Fields {
  return isRecord(value) ? value : NO_FIELDS;
}

export function listOf(value: unknown): unknown[] {
  return Array.isArray(value) ? value : [];
}

export function recordsOf(value: unknown): Fields[] {
  return listOf(value).filter(isRecord);
}

export function stringOf(value: unknown): string {
  return typeof value === "string" ? value : "";
}

export function countOf(value: unknown): number {
  return typeof value === "number" && Number.isFinite(value) && value > 0 ? value : 0;
}

export function jsonOf(value: unknown): Json {
  return (value ?? null) as Json;
}

/** Tool arguments, which most protocols send as JSON text and some as a value. */
export function argumentsOf(value: unknown): Json {
  if (typeof value !== "string") return jsonOf(value ?? {});
  if (value.trim() === "") return {};
  const parsed = tryParseJson(value);
  return parsed === undefined ? value : parsed;
}

/** A tool's result: plain text where it is nothing but text blocks. */
export function resultOf(content: unknown): Json {
  if (!Array.isArray(content) || content.length === 0 || !content.every(isTextBlock)) return jsonOf(content);
  return content.map((block) => fieldsOf(block).text).join("\n");
}

/** Excludes other objects with a `text` field, such as search hits, whose other fields would be lost. */
function isTextBlock(value: unknown): boolean {
  const block = fieldsOf(value);
  return (
    typeof block.text === "string" &&
    (stringOf(block.type).endsWith("text") || Object.keys(block).length === 1)
  );
}

export function settingsOf(body: Fields, ...decoded: string[]): JsonObject {
  const rest = Object.entries(body).filter(([key]) => key !== "model" && !decoded.includes(key));
  return Object.fromEntries(rest) as JsonObject;
}

export function usageOf(counts: { [Name in keyof TokenCounts]?: unknown }): TokenCounts {
  return {
    inputTokens: countOf(counts.inputTokens),
    outputTokens: countOf(counts.outputTokens),
    cacheReadTokens: countOf(counts.cacheReadTokens),
    cacheWriteTokens: countOf(counts.cacheWriteTokens),
    reasoningTokens: countOf(counts.reasoningTokens),
  };
}

/** The blank reply that a codec fills in. */
export function emptyReply(): WireReply {
  return {
    id: null,
    model: null,
    parts: [],
    finishReason: null,
    usage: null,
    complete: true,
    streamed: false,
  };
}

export function toolDefinition(name: unknown, description: unknown, parameters: unknown): ToolDefinition {
  const tool: ToolDefinition = { name: stringOf(name) };
  if (typeof description === "string") tool.description = description;
  if (parameters !== undefined && parameters !== null) tool.parameters = jsonOf(parameters);
  return tool;
}

export function textParts(text: unknown): Part[] {
  return typeof text === "string" && text !== "" ? [{ type: "text", text }] : [];
}

export function reasoningParts(text: unknown, signed = false): Part[] {
  if (signed) return [{ type: "reasoning", text: stringOf(text), signed }];
  return typeof text === "string" && text !== "" ? [{ type: "reasoning", text }] : [];
}

export function otherPart(label: unknown, value: unknown): Part {
  return { type: "other", label: stringOf(label) || "unknown", value: jsonOf(value) };
}

export function linkedMedia(url: unknown, mediaType?: unknown): Part {
  const stated = stringOf(mediaType) || /^data:([^;,]{1,100})[;,]/.exec(stringOf(url))?.[1];
  return { type: "media", mediaType: stated ?? null, url: stringOf(url) };
}

export function inlineMedia(base64: unknown, mediaType: unknown): Part {
  const data = stringOf(base64);
  if (data.startsWith("data:")) return linkedMedia(data);
  const type = stringOf(mediaType);
  return { type: "media", mediaType: type || null, url: `data:${type};base64,${data}` };
}

/** Adds a part, joining streamed text or reasoning to the piece before it. */
export function appendPart(parts: Part[], part: Part): void {
  const last = parts.at(-1);
  if (last?.type === "text" && part.type === "text") {
    last.text += part.text;
  } else if (last?.type === "reasoning" && part.type === "reasoning") {
    last.text += part.text;
    if (part.signed) last.signed = true;
  } else {
    parts.push(part);
  }
}

/** Ids for protocols that send none: the second call to `search` in a message, and its result, are `search#2`. */
export function fillCallIds(parts: Part[]): Part[] {
  const seen = new Map<string, number>();
  for (const part of parts) {
    if ((part.type !== "tool_call" && part.type !== "tool_result") || part.id !== "") continue;
    const name = part.name ?? "";
    const occurrence = (seen.get(name) ?? 0) + 1;
    seen.set(name, occurrence);
    part.id = `${name}#${occurrence}`;
  }
  return parts;
}

/** The name and message in any provider's error object. */
export function errorOf(document: unknown, fallbackName = "Error"): { name: string; message: string } {
  const outer = fieldsOf(document);
  const error = isRecord(outer.error) ? outer.error : outer;
  const names = [error.status, error.type, error.code, error.__type].map(stringOf);
  const detail = recordsOf(error.detail)[0]?.msg ?? error.detail;
  const messages = [error.message, error.Message, outer.error, detail].map(stringOf);
  return {
    name: names.find((name) => name !== "" && name !== "error") ?? fallbackName,
    message: messages.find((message) => message !== "") ?? "",
  };
}
