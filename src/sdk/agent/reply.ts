import { isRecord, tryParseJson } from "../../base/json.ts";
import { withProviderMetadata, withProviderUsage } from "../../providers/sdk-usage.ts";
import type { FinishReason, Usage } from "../../tape/messages.ts";
import type { AssistantPart, Content, Finish, Generated, StreamPart } from "./language-model.ts";

export interface RequestedCall {
  id: string;
  name: string;
  /** The parsed arguments, or their text if it is not JSON. */
  args: unknown;
  argsText: string;
  malformed: boolean;
}

export interface Reply {
  /** What goes into the history. */
  content: AssistantPart[];
  text: string;
  calls: RequestedCall[];
  finishReason: FinishReason | null;
  usage: Usage | undefined;
}

export interface StreamListener {
  /** Called for every event of the stream. */
  progress(): void;
  delta(kind: "text" | "reasoning", delta: string): void;
}

const FINISH_REASONS: Record<string, FinishReason> = {
  stop: "stop",
  length: "length",
  "tool-calls": "tool_calls",
  "content-filter": "content_filter",
  error: "error",
};

/** Reads a stream into the form of a reply that was not streamed. Throws if it fails or is cut off. */
export async function collectStream(
  reader: ReadableStreamDefaultReader<StreamPart>,
  listener: StreamListener,
): Promise<Generated> {
  const content: Content[] = [];
  const open = new Map<string, Extract<Content, { text: string }>>();
  let finish: Finish | undefined;

  for (let read = await reader.read(); !read.done; read = await reader.read()) {
    const part = read.value;
    listener.progress();
    if (part.type === "error") throw part.error;
    if (part.type === "finish") finish = part;
    else if (part.type === "tool-call" || part.type === "custom") content.push(part);
    else if (/^(text|reasoning)-(start|delta|end)$/.test(part.type)) {
      const type = part.type.startsWith("text") ? "text" : "reasoning";
      const key = `${type} ${part.id}`;
      const block = open.get(key) ?? { type, text: "" };
      if (!open.has(key)) content.push(block);
      open.set(key, block);
      if (part.providerMetadata) block.providerMetadata = part.providerMetadata;
      block.text += part.delta ?? "";
      if (part.delta) listener.delta(type, part.delta);
      // Redacted reasoning has no text, and shows as one empty delta.
      if (part.type === "reasoning-end" && block.text === "") listener.delta(type, "");
      if (part.type.endsWith("end")) open.delete(key);
    }
  }
  if (!finish || wasCutOff(finish)) throw new Error("the stream ended before the reply was complete");
  return { ...finish, content };
}

/** Providers add a finish part of their own to a stream that just stops. */
function wasCutOff(finish: Finish): boolean {
  const { finishReason = "unknown" } = finish;
  if (typeof finishReason === "string") {
    return finishReason === "error" || (finishReason === "unknown" && !usageOf(finish));
  }
  const { unified, raw } = finishReason;
  const unexplained = unified === "other" && raw === undefined && !usageOf(finish);
  return unified === "interrupted" || unified === "error" || unexplained;
}

export function toReply(generated: Generated): Reply {
  const content: AssistantPart[] = [];
  const calls: RequestedCall[] = [];
  for (const part of generated.content) {
    const state = part.providerMetadata && { providerOptions: part.providerMetadata };
    if (part.type === "tool-call" && !part.providerExecuted) {
      const { toolCallId, toolName } = part;
      const argsText = part.input.trim() || "{}";
      const input = tryParseJson(argsText);
      const malformed = input === undefined;
      calls.push({ id: toolCallId, name: toolName, args: malformed ? argsText : input, argsText, malformed });
      // The history gets a copy, since a tool may change its arguments. Some providers accept only an object.
      const historyInput = isRecord(input) ? JSON.parse(argsText) : {};
      content.push({ type: "tool-call", toolCallId, toolName, input: historyInput, ...state });
    } else if (part.type === "reasoning" || (part.type === "text" && part.text !== "")) {
      content.push({ type: part.type, text: part.text, ...state });
    } else if (part.type === "custom") {
      content.push({ type: "custom", kind: part.kind, ...state });
    }
  }
  const { finishReason } = generated;
  const reason = typeof finishReason === "object" ? finishReason.unified : finishReason;
  return {
    content,
    text: content.map((part) => (part.type === "text" ? part.text : "")).join(""),
    calls,
    finishReason: FINISH_REASONS[reason ?? ""] ?? null,
    usage: usageOf(generated),
  };
}

function usageOf({ usage = {}, providerMetadata }: Finish): Usage | undefined {
  const { inputTokens, outputTokens } = usage;
  const input = isCounts(inputTokens) ? inputTokens : flatInput(inputTokens, usage, providerMetadata);
  const output = isCounts(outputTokens)
    ? outputTokens
    : { total: outputTokens, reasoning: usage.reasoningTokens };
  if (input.total == null && output.total == null) return undefined;
  const counts = {
    inputTokens: input.total ?? 0,
    outputTokens: output.total ?? 0,
    cacheReadTokens: input.cacheRead ?? 0,
    cacheWriteTokens: input.cacheWrite ?? 0,
    reasoningTokens: output.reasoning ?? 0,
  };
  return withProviderMetadata(withProviderUsage(counts, usage.raw), providerMetadata) ?? undefined;
}

function isCounts(count: unknown): count is object {
  return typeof count === "object" && count !== null;
}

/** In version 2, Anthropic's input count leaves out the cache, which `Usage` includes. */
function flatInput(
  total: number | undefined,
  { cachedInputTokens: cacheRead = 0 }: NonNullable<Finish["usage"]>,
  metadata: Finish["providerMetadata"],
) {
  if (total === undefined || !metadata?.anthropic) return { total, cacheRead, cacheWrite: 0 };
  const cacheWrite = Number(metadata.anthropic.cacheCreationInputTokens ?? 0);
  return { total: total + cacheRead + cacheWrite, cacheRead, cacheWrite };
}
