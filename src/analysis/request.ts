import { type Json, tryParseJson } from "../base/json.ts";
import { requestIn, responseIn, type StoredContent } from "../tape/request-events.ts";
import type { InputView, RunSummary } from "./types.ts";

/** Views of the request that a server's run took, and of its response. */

export function requestSummary(
  input: InputView | undefined,
  output: InputView | undefined,
): RunSummary["request"] {
  const request = input && requestIn(input);
  if (!request) return null;
  const [path = ""] = request.url.split("?", 1);
  return { method: request.method, path, status: (output && responseIn(output))?.status ?? null };
}

/** Such as `POST /api/chat 200`. */
export function requestTitle({ method, path, status }: NonNullable<RunSummary["request"]>): string {
  return `${method} ${path} ${status ?? ""}`.trimEnd();
}

/** A body as it is compared: JSON by its meaning, and anything else as it is stored. */
export function bodyValue({ text, base64 }: StoredContent = {}): Json {
  return text === undefined ? (base64 ?? "") : (tryParseJson(text) ?? text);
}
