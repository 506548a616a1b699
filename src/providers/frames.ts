import type { Json } from "../base/json.ts";
import type { Usage } from "../tape/messages.ts";
import type { Fields, FramedResponse } from "./types.ts";

/** Building blocks for writing responses. */

const PIECES = 3;

export function framed(contentType: string, chunks: (string | Uint8Array)[], status = 200): FramedResponse {
  return {
    status,
    headers: [["content-type", contentType]],
    chunks: chunks.map((chunk) => (typeof chunk === "string" ? new TextEncoder().encode(chunk) : chunk)),
  };
}

export function jsonResponse(document: unknown, status = 200): FramedResponse {
  return framed("application/json", [JSON.stringify(document)], status);
}

export function dataEvent(event: unknown): string {
  return `data: ${JSON.stringify(event)}\n\n`;
}

export function namedEvent(event: Fields): string {
  return `event: ${event.type}\n${dataEvent(event)}`;
}

/** Splits text into a few stream deltas, never inside a character. */
export function piecesOf(text: string): string[] {
  const characters = Array.from(text);
  const size = Math.ceil(characters.length / PIECES);
  const pieces: string[] = [];
  for (let at = 0; at < characters.length; at += size) pieces.push(characters.slice(at, at + size).join(""));
  return pieces;
}

/** A string is used as it is, so that a reply can hold arguments that are not valid JSON. */
export function argumentsText(args: Json): string {
  return typeof args === "string" ? args : JSON.stringify(args);
}

/** The input that was neither read from a cache nor written to one. */
export function freshInputTokens(usage: Usage): number {
  return Math.max(0, usage.inputTokens - usage.cacheReadTokens - usage.cacheWriteTokens);
}

export function openAiErrorBody(status: number, message: string): Fields {
  const type = status >= 500 ? "server_error" : "invalid_request_error";
  return { error: { message, type: status === 429 ? "rate_limit_error" : type, param: null, code: null } };
}
