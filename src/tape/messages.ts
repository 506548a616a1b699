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
export interface TokenCounts {
  inputTokens: number;
  outputTokens: number;
  cacheReadTokens: number;
  cacheWriteTokens: number;
  reasoningTokens: number;
}

export interface Usage extends TokenCounts {
  billing?: Billing;
}

/** What decides a call's cost beyond its token counts. A field is absent where it has its ordinary value. */
export interface Billing {
  /**
   * Counts that may have a price of their own, named as in the price list. A name that ends in `_tokens`, such as
   * `cache_write_1h_tokens`, is part of a token count. Any other, such as `web_searches`, is charged on top.
   */
  units?: Record<string, number>;
  /** Such as `flex`, `priority` or `batch`. */
  serviceTier?: string;
  speed?: string;
  /** Where the caller required the model to run. */
  region?: string;
  /** Their tokens are part of the call's counts, and their units are not. */
  innerCalls?: InnerCall[];
  /** What the provider says that it charged. */
  statedUsd?: number;
  /** The cost that an import states was exported by Retake as a lower bound. */
  statedIsLowerBound?: true;
  /** The source left out this count. It reads as 0, and sums treat it as unknown. */
  missing?: "inputTokens" | "outputTokens";
}

/** Work inside a call that is priced by itself, such as an advisor's. `model` is `null` for the call's own. */
export interface InnerCall {
  model: string | null;
  usage: Usage;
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
