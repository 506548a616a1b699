import { isRecord } from "../../base/json.ts";
import type { FinishReason, Part } from "../../tape/messages.ts";
import { AWS_EVENT_STREAM, awsFrame } from "../aws-event-stream.ts";
import { either, INVOKE_MODEL, INVOKE_PATH } from "../bedrock-invoke.ts";
import {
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
} from "../fields.ts";
import { argumentsText, framed, freshInputTokens, jsonResponse, piecesOf } from "../frames.ts";
import { eachMemoised, instructionsReader, listMemoised, messageOf } from "../memo.ts";
import { resultPart, type ToolResult } from "../tool-results.ts";
import type { Answer, Call, Codec, Fields, FramedResponse, WireReply } from "../types.ts";
import { converseUsage, withBilling } from "../usage.ts";

/** Amazon Bedrock's Converse and ConverseStream, and Nova's own protocol. A block is an object whose one key is its type. */
export const bedrockConverse: Codec = {
  path: either(/\/model\/.+\/converse(?:-stream)?$/, INVOKE_PATH),
  accepts({ path, body }) {
    // A stored prompt is called with its variables alone.
    if (!INVOKE_PATH.test(path)) return Array.isArray(body.messages) || isRecord(body.promptVariables);
    const [block] = recordsOf(recordsOf(body.messages)[0]?.content);
    return block !== undefined && !("type" in block);
  },
  modelInPath: either(/(?<=\/model\/).+(?=\/converse)/, INVOKE_MODEL),
  readRequest(body) {
    const { tools, ...toolConfig } = fieldsOf(body.toolConfig);
    return {
      messages: readSystem(body.system).concat(readMessages(body.messages)),
      tools: readTools(tools),
      settings: { ...settingsOf(body, "system", "messages", "toolConfig"), ...settingsOf(toolConfig) },
    };
  },
  readDocument(document, reply) {
    reply.parts = converseParts(fieldsOf(fieldsOf(document.output).message).content);
    reply.finishReason = finishReasonOf(document.stopReason);
    readMetadata(document, reply);
  },
  readStream,
  frame,
  errorBody: (_status, message) => ({ message }),
  setSystem: (body, text) => body.set("system", JSON.stringify([{ text }])),
};

const FINISH_REASONS = new Map<unknown, FinishReason>([
  ["tool_use", "tool_calls"],
  ["max_tokens", "length"],
  ["model_context_window_exceeded", "length"],
  ["guardrail_intervened", "content_filter"],
  ["content_filtered", "content_filter"],
  ["malformed_model_output", "error"],
  ["malformed_tool_use", "error"],
]);

const readSystem = instructionsReader(converseParts);
const readMessages = eachMemoised(({ role, content }) => messageOf(role, converseParts(content)));
const readTools = listMemoised((tool) => {
  const { name, description, inputSchema } = fieldsOf(tool.toolSpec ?? tool.systemTool);
  return name ? [toolDefinition(name, description, fieldsOf(inputSchema).json)] : [];
});

export function converseParts(content: unknown): Part[] {
  return recordsOf(content).flatMap(blockParts);
}

function blockParts(block: Fields): Part[] {
  const [type, value] = Object.entries(block)[0] ?? [];
  const fields = fieldsOf(value);
  switch (type) {
    case undefined:
    case "cachePoint":
      return [];
    case "text":
      return textParts(value);
    case "citationsContent":
      return recordsOf(fields.content).flatMap(({ text }) => textParts(text));
    case "reasoningContent": {
      const { text, signature } = fieldsOf(fields.reasoningText);
      return reasoningParts(text, Boolean(signature || fields.redactedContent));
    }
    case "toolUse": {
      if (fields.type === "server_tool_use") return [otherPart(fields.type, value)];
      const args = jsonOf(fields.input ?? {});
      return [{ type: "tool_call", id: stringOf(fields.toolUseId), name: stringOf(fields.name), args }];
    }
    case "toolResult": {
      const result = jsonOf(soleJson(fields.content) ?? resultOf(fields.content));
      const failure = fields.status === "error" && { isError: true as const };
      return [resultPart(fields, { id: stringOf(fields.toolUseId), result, ...failure }, writeResult)];
    }
    case "image":
    case "video":
    case "audio":
    case "document": {
      const { bytes, s3Location } = fieldsOf(fields.source);
      const mediaType = `${type === "document" ? "application" : type}/${stringOf(fields.format)}`;
      if (bytes) return [inlineMedia(bytes, mediaType)];
      return [s3Location ? linkedMedia(fieldsOf(s3Location).uri, mediaType) : otherPart(type, value)];
    }
    default:
      return [otherPart(type, value)];
  }
}

function soleJson(content: unknown): unknown {
  const blocks = recordsOf(content);
  return blocks.length === 1 ? blocks[0]?.json : undefined;
}

function writeResult({ result, isError }: ToolResult): Fields {
  const text = typeof result === "string" ? result : JSON.stringify(result);
  return { content: [isRecord(result) ? { json: result } : { text }], status: isError && "error" };
}

function finishReasonOf(stopReason: unknown): FinishReason | null {
  return stopReason ? (FINISH_REASONS.get(stopReason) ?? "stop") : null;
}

function readMetadata({ usage, serviceTier, performanceConfig, trace }: Fields, reply: WireReply): void {
  const { promptRouter, guardrail } = fieldsOf(trace);
  reply.model = stringOf(fieldsOf(promptRouter).invokedModelId) || null;
  reply.usage = withBilling(converseUsage(fieldsOf(usage)), {
    serviceTier: fieldsOf(serviceTier).type,
    speed: fieldsOf(performanceConfig).latency,
    units: { guardrail_checks: guardrail ? 1 : 0 },
  });
}

interface BlockDraft {
  start: Fields;
  text: string;
  reasoning: string;
  signed: boolean;
  input: string;
}

function readStream(events: Fields[], reply: WireReply): void {
  const blocks = new Map<unknown, BlockDraft>();
  for (const event of events) {
    const piece = event.contentBlockStart ?? event.contentBlockDelta;
    if (isRecord(piece)) {
      const empty = { start: fieldsOf(piece.start), text: "", reasoning: "", signed: false, input: "" };
      const block = blocks.get(piece.contentBlockIndex) ?? empty;
      blocks.set(piece.contentBlockIndex, block);
      const delta = fieldsOf(piece.delta);
      const reasoning = fieldsOf(delta.reasoningContent);
      block.text += stringOf(delta.text);
      block.reasoning += stringOf(reasoning.text);
      block.signed ||= Boolean(reasoning.signature || reasoning.redactedContent);
      block.input += stringOf(fieldsOf(delta.toolUse).input);
    } else if (isRecord(event.messageStop)) {
      reply.finishReason = finishReasonOf(event.messageStop.stopReason);
    } else if (isRecord(event.metadata)) {
      readMetadata(event.metadata, reply);
      reply.complete = true;
    }
  }
  reply.parts = [...blocks.values()].flatMap(({ start, text, reasoning, signed, input }) => [
    ...reasoningParts(reasoning, signed),
    ...textParts(text),
    ...blockParts(
      start.toolUse ? { toolUse: { ...fieldsOf(start.toolUse), input: argumentsOf(input) } } : start,
    ),
  ]);
}

function frame({ text, reasoning, toolCalls, usage }: Answer, { path }: Call): FramedResponse {
  const stopReason = toolCalls.length > 0 ? "tool_use" : "end_turn";
  const metadata = {
    usage: {
      inputTokens: freshInputTokens(usage),
      outputTokens: usage.outputTokens,
      totalTokens: usage.inputTokens + usage.outputTokens,
      cacheReadInputTokens: usage.cacheReadTokens,
      cacheWriteInputTokens: usage.cacheWriteTokens,
    },
    metrics: { latencyMs: 0 },
  };
  const blocks: { whole: Fields; start?: Fields; deltas: Fields[] }[] = [];
  if (reasoning) {
    const deltas = piecesOf(reasoning).map((piece) => ({ reasoningContent: { text: piece } }));
    blocks.push({ whole: { reasoningContent: { reasoningText: { text: reasoning } } }, deltas });
  }
  if (text) blocks.push({ whole: { text }, deltas: piecesOf(text).map((piece) => ({ text: piece })) });
  for (const { id: toolUseId, name, args } of toolCalls) {
    blocks.push({
      whole: { toolUse: { toolUseId, name, input: args } },
      start: { toolUse: { toolUseId, name } },
      deltas: piecesOf(argumentsText(args)).map((input) => ({ toolUse: { input } })),
    });
  }
  if (!path.endsWith("-stream")) {
    const message = { role: "assistant", content: blocks.map(({ whole }) => whole) };
    return jsonResponse({ output: { message }, stopReason, ...metadata });
  }
  return framed(AWS_EVENT_STREAM, [
    awsFrame("messageStart", { role: "assistant" }),
    ...blocks.flatMap(({ start, deltas }, contentBlockIndex) => [
      ...(start ? [awsFrame("contentBlockStart", { contentBlockIndex, start })] : []),
      ...deltas.map((delta) => awsFrame("contentBlockDelta", { contentBlockIndex, delta })),
      awsFrame("contentBlockStop", { contentBlockIndex }),
    ]),
    awsFrame("messageStop", { stopReason }),
    awsFrame("metadata", metadata),
  ]);
}
