import { isRecord } from "../../base/json.ts";
import type { FinishReason, Part, Usage } from "../../tape/messages.ts";
import {
  appendPart,
  argumentsOf,
  fieldsOf,
  inlineMedia,
  jsonOf,
  linkedMedia,
  otherPart,
  reasoningParts,
  recordsOf,
  resultOf,
  settingsOf,
  stringOf,
  textParts,
  toolDefinition,
  usageOf,
} from "../fields.ts";
import {
  argumentsText,
  dataEvent,
  framed,
  freshInputTokens,
  jsonResponse,
  openAiErrorBody,
  piecesOf,
} from "../frames.ts";
import { eachMemoised, listMemoised, messageOf } from "../memo.ts";
import { withProviderMetadata, withProviderUsage } from "../sdk-usage.ts";
import { setSystemMessage } from "../system-prompt.ts";
import { resultPart, type ToolResult } from "../tool-results.ts";
import type { Answer, Call, Codec, Fields, FramedResponse, WireReply } from "../types.ts";

/**
 * Vercel's AI Gateway, where the AI SDK sends a model that is given as a string. Its bodies use the SDK's own
 * types.
 */
export const aiGateway: Codec = {
  path: /\/language-model$/,
  accepts: ({ body }) => Array.isArray(body.prompt),
  modelHeader: "ai-language-model-id",
  readRequest: (body) => ({
    messages: readMessages(body.prompt),
    tools: readTools(body.tools),
    settings: settingsOf(body, "prompt", "tools", "headers"),
  }),
  readDocument(document, reply) {
    readMetadata(fieldsOf(document.response), reply);
    readEnding(document, reply);
    reply.parts = contentParts(document.content);
  },
  readStream,
  frame,
  errorBody: openAiErrorBody,
  setSystem: (body, text) => setSystemMessage(body, text, "prompt"),
};

const FINISH_REASONS = new Map<unknown, FinishReason>([
  ["length", "length"],
  ["tool-calls", "tool_calls"],
  ["content-filter", "content_filter"],
  ["error", "error"],
]);

/** The events that hold a whole part of the reply. */
const WHOLE_PARTS = new Set<unknown>(["tool-call", "tool-result", "file", "source"]);

const readMessages = eachMemoised(({ role, content }) =>
  messageOf(role, role === "tool" ? recordsOf(content).map(readResult) : contentParts(content)),
);
const readTools = listMemoised((tool) => [toolDefinition(tool.name, tool.description, tool.inputSchema)]);

function contentParts(content: unknown): Part[] {
  return typeof content === "string" ? textParts(content) : recordsOf(content).flatMap(blockParts);
}

function blockParts(block: Fields): Part[] {
  switch (block.type) {
    case "text":
      return textParts(block.text);
    case "reasoning":
      return reasoningParts(block.text, isSigned(block));
    case "file":
      return [filePart(block)];
    case "tool-call": {
      if (block.providerExecuted === true) return [otherPart(block.type, block)];
      const args = argumentsOf(block.input);
      return [{ type: "tool_call", id: stringOf(block.toolCallId), name: stringOf(block.toolName), args }];
    }
    default:
      return [otherPart(block.type, block)];
  }
}

/** Each provider keeps its signature under its own name. */
function isSigned({ providerMetadata, providerOptions }: Fields): boolean {
  return recordsOf(Object.values(fieldsOf(providerMetadata ?? providerOptions))).some(
    (own) => own.signature || own.redactedData || own.reasoningEncryptedContent || own.thoughtSignature,
  );
}

/** Before version 7 of the SDK, `data` is the URL or the base64 itself. */
function filePart(block: Fields): Part {
  const place = isRecord(block.data) ? (block.data.url ?? block.data.data) : block.data;
  if (typeof place !== "string") return otherPart(block.type, block);
  return /^\w+:/.test(place) ? linkedMedia(place, block.mediaType) : inlineMedia(place, block.mediaType);
}

function readResult(block: Fields): Part {
  if (block.type !== "tool-result") return otherPart(block.type, block);
  const output = fieldsOf(block.output);
  const result = output.type === "content" ? resultOf(output.value) : jsonOf(output.value ?? output.reason);
  const failure = /^error|denied$/.test(stringOf(output.type)) && { isError: true as const };
  const call = { id: stringOf(block.toolCallId), name: stringOf(block.toolName) };
  return resultPart(block, { ...call, result, ...failure }, writeResult);
}

function writeResult({ result, isError }: ToolResult): Fields {
  const type = typeof result === "string" ? "text" : "json";
  return { output: { type: isError ? `error-${type}` : type, value: result } };
}

function readMetadata({ id, modelId }: Fields, reply: WireReply): void {
  reply.id = stringOf(id) || reply.id;
  reply.model = stringOf(modelId) || reply.model;
}

function readEnding({ finishReason, usage, providerMetadata }: Fields, reply: WireReply): void {
  const reason = fieldsOf(finishReason).unified ?? finishReason;
  if (reason) reply.finishReason = FINISH_REASONS.get(reason) ?? "stop";
  const counts = fieldsOf(usage);
  reply.usage = withProviderMetadata(withProviderUsage(readUsage(counts), counts.raw), providerMetadata);
  const { routing } = fieldsOf(fieldsOf(providerMetadata).gateway);
  reply.model ??= stringOf(fieldsOf(routing).canonicalSlug) || null;
}

function readUsage(counts: Fields): Usage | null {
  const input = fieldsOf(counts.inputTokens);
  const output = fieldsOf(counts.outputTokens);
  if (typeof (input.total ?? output.total) === "number") {
    return usageOf({
      inputTokens: input.total,
      outputTokens: output.total,
      cacheReadTokens: input.cacheRead,
      cacheWriteTokens: input.cacheWrite,
      reasoningTokens: output.reasoning,
    });
  }
  // Version 5 has flat counts, and passes on a provider's input that leaves out what was cached.
  if (typeof counts.inputTokens !== "number") return null;
  const usage = usageOf({ ...counts, cacheReadTokens: counts.cachedInputTokens });
  if (usage.cacheReadTokens > usage.inputTokens) usage.inputTokens += usage.cacheReadTokens;
  return usage;
}

function readStream(events: Fields[], reply: WireReply): void {
  for (const event of events) {
    for (const part of eventParts(event)) appendPart(reply.parts, part);
    if (event.type === "response-metadata") readMetadata(event, reply);
    if (event.type === "finish") {
      readEnding(event, reply);
      reply.complete = true;
    }
  }
}

function eventParts(event: Fields): Part[] {
  if (event.type === "text-delta") return textParts(event.delta);
  if (stringOf(event.type).startsWith("reasoning-")) return reasoningParts(event.delta, isSigned(event));
  return WHOLE_PARTS.has(event.type) ? blockParts(event) : [];
}

function frame(answer: Answer, { path, body }: Call): FramedResponse {
  const spoken = [
    { type: "reasoning", text: answer.reasoning },
    { type: "text", text: answer.text },
  ].filter(({ text }) => text !== "");
  const calls = answer.toolCalls.map(({ id, name, args }) => ({
    type: "tool-call",
    toolCallId: id,
    toolName: name,
    input: argumentsText(args),
  }));
  const ending = writeEnding(answer, path);
  // The SDK asks for a stream in a header, and sets this option only when it does.
  if (!("includeRawChunks" in body)) return jsonResponse({ content: [...spoken, ...calls], ...ending });

  const events = [
    ...spoken.flatMap(({ type, text }) => [
      { type: `${type}-start`, id: type },
      ...piecesOf(text).map((delta) => ({ type: `${type}-delta`, id: type, delta })),
      { type: `${type}-end`, id: type },
    ]),
    ...calls,
    { type: "finish", ...ending },
  ];
  return framed("text/event-stream", events.map(dataEvent));
}

function writeEnding({ toolCalls, usage }: Answer, path: string): Fields {
  const reason = toolCalls.length > 0 ? "tool-calls" : "stop";
  const { inputTokens, outputTokens, cacheReadTokens, cacheWriteTokens, reasoningTokens } = usage;
  const isVersion5 = path.endsWith("/v1/ai/language-model");
  if (isVersion5) {
    const counts = { inputTokens, outputTokens, reasoningTokens, cachedInputTokens: cacheReadTokens };
    return { finishReason: reason, usage: { ...counts, totalTokens: inputTokens + outputTokens } };
  }
  return {
    finishReason: { unified: reason, raw: reason },
    usage: {
      inputTokens: {
        total: inputTokens,
        noCache: freshInputTokens(usage),
        cacheRead: cacheReadTokens,
        cacheWrite: cacheWriteTokens,
      },
      outputTokens: { total: outputTokens, text: outputTokens - reasoningTokens, reasoning: reasoningTokens },
    },
  };
}
