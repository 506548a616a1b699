// The parts of the AI SDK's provider interface that the loop uses. Versions 2, 3 and 4 all fit.
import type { Json } from "../../base/json.ts";

export interface LanguageModel {
  readonly specificationVersion: "v2" | "v3" | "v4";
  readonly provider: string;
  readonly modelId: string;
  doGenerate(options: never): PromiseLike<unknown>;
  doStream(options: never): PromiseLike<{ stream: unknown }>;
}

/** Provider state, such as a signature on reasoning, which has to be sent back unchanged. */
export type ProviderData = Record<string, Record<string, unknown>>;

export type AssistantPart = { providerOptions?: ProviderData } & (
  | { type: "text" | "reasoning"; text: string }
  | { type: "tool-call"; toolCallId: string; toolName: string; input: unknown }
  | { type: "custom"; kind: string }
);

/** A file part is passed on as it is, in the form that the model's version of the interface takes. */
export type UserPart = { type: "text"; text: string } | { type: "file"; data: unknown; mediaType: string };

export type ToolOutput = { type: "text" | "error-text"; value: string } | { type: "json"; value: Json };

export interface ToolResultPart {
  type: "tool-result";
  toolCallId: string;
  toolName: string;
  output: ToolOutput;
}

export type AgentMessage =
  | { role: "user"; content: UserPart[] }
  | { role: "assistant"; content: AssistantPart[] }
  | { role: "tool"; content: ToolResultPart[] };

export interface FunctionTool {
  type: "function";
  name: string;
  description?: string;
  inputSchema: unknown;
}

export interface ModelRequest {
  prompt: (AgentMessage | { role: "system"; content: string })[];
  tools?: FunctionTool[];
  [setting: string]: unknown;
}

export type Content = { providerMetadata?: ProviderData } & (
  | { type: "text" | "reasoning"; text: string }
  | { type: "tool-call"; toolCallId: string; toolName: string; input: string; providerExecuted?: boolean }
  | { type: "custom"; kind: string }
);

/** Version 2 has flat counts and a plain finish reason; later ones have objects. */
export interface Finish {
  finishReason?: string | { unified: string; raw?: string };
  usage?: {
    inputTokens?: number | { total?: number; cacheRead?: number; cacheWrite?: number };
    outputTokens?: number | { total?: number; reasoning?: number };
    reasoningTokens?: number;
    cachedInputTokens?: number;
    raw?: unknown;
  };
  providerMetadata?: ProviderData;
}

export type Generated = Finish & { content: Content[] };

export type StreamPart =
  | {
      type: `${"text" | "reasoning"}-${"start" | "delta" | "end"}`;
      id: string;
      delta?: string;
      providerMetadata?: ProviderData;
    }
  | Extract<Content, { type: "tool-call" | "custom" }>
  | ({ type: "finish" } & Finish)
  | { type: "error"; error: unknown };

export function outputText(output: ToolOutput): string {
  return output.type === "json" ? JSON.stringify(output.value) : output.value;
}
