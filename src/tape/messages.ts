import type { Json, JsonObject } from "../base/json.ts";

/** The one message model that every provider protocol and import format is read into. */
export interface Message {
  role: "system" | "user" | "assistant" | "tool";
  parts: Part[];
}

export type Part =
  | { type: "text"; text: string }
  /** `signed` marks reasoning that its provider verifies when it is sent back. */
  | { type: "reasoning"; text: string; signed?: true }
  | ({ type: "tool_call" } & ToolCall)
  | { type: "tool_result"; id: string; name?: string; result: Json; isError?: true }
  /** `url` is a data URL for inline content, and otherwise whatever reference the provider was given. */
  | { type: "media"; mediaType: string | null; url: string }
  /** Anything else, such as a tool that the provider ran itself, kept as it came. */
  | { type: "other"; label: string; value: Json };

export interface ToolCall {
  id: string;
  name: string;
  /** The parsed arguments, or their text where it is not JSON. */
  args: Json;
}

export interface ToolDefinition {
  name: string;
  description?: string;
  parameters?: Json;
}

/** Input includes cache reads and writes; output includes reasoning. */
export interface Usage {
  inputTokens: number;
  outputTokens: number;
  cacheReadTokens: number;
  cacheWriteTokens: number;
  reasoningTokens: number;
}

export const FINISH_REASONS = ["stop", "length", "tool_calls", "content_filter", "error"] as const;
export type FinishReason = (typeof FINISH_REASONS)[number];

export interface ModelRequest {
  model: string | null;
  /** System instructions come first, as `system` messages, wherever the protocol keeps them. */
  messages: Message[];
  tools: ToolDefinition[];
  /** Every other field of the request, such as the temperature. */
  settings: JsonObject;
}

export interface ModelReply {
  id: string | null;
  model: string | null;
  parts: Part[];
  finishReason: FinishReason | null;
  /** `null`, not zero, if the provider reported none. */
  usage: Usage | null;
  /** What the provider said went wrong, in an error response or inside a stream. */
  error?: { name: string; message: string };
}

export function textOf(parts: readonly Part[]): string {
  return parts.map((part) => (part.type === "text" ? part.text : "")).join("");
}

export function reasoningOf(parts: readonly Part[]): string {
  return parts.map((part) => (part.type === "reasoning" ? part.text : "")).join("");
}

/** The calls that the client has to run. */
export function toolCallsOf(parts: readonly Part[]): ToolCall[] {
  return parts.filter((part) => part.type === "tool_call").map(({ id, name, args }) => ({ id, name, args }));
}
