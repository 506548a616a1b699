import { isRecord } from "../../base/json.ts";
import type { FinishReason, Part } from "../../tape/messages.ts";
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
import { argumentsText, framed, freshInputTokens, jsonResponse, namedEvent, piecesOf } from "../frames.ts";
import { eachMemoised, instructionsReader, listMemoised, messageOf } from "../memo.ts";
import { asContent, resultPart } from "../tool-results.ts";
import type { Answer, Call, Codec, Fields, FramedResponse, WireReply, WireRequest } from "../types.ts";
import { anthropicUsage, withBilling } from "../usage.ts";

/** Anthropic Messages, also as Vertex AI (`:rawPredict`) and Bedrock (`/invoke`) serve it. */
export const anthropicMessages: Codec = {
  path: either(/\/messages$|\/models\/(?!count-tokens:)[^/]+:(?:streamR|r)awPredict$/, INVOKE_PATH),
  accepts({ path, body }) {
    const namesModel = path.endsWith("/messages") && typeof body.model === "string";
    return Array.isArray(body.messages) && (namesModel || "anthropic_version" in body);
  },
  modelInPath: either(/(?<=\/models\/)[^/]+(?=:\w+Predict$)/, INVOKE_MODEL),
  readRequest,
  readDocument(message, reply) {
    readMessageFields(message, reply);
    reply.parts = anthropicParts(message.content);
    readUsage(fieldsOf(message.usage), reply);
  },
  readStream,
  frame,
  errorBody(status, message) {
    const type = ERROR_TYPES.get(status) ?? (status >= 500 ? "api_error" : "invalid_request_error");
    return { type: "error", error: { type, message } };
  },
  setSystem: (body, text) => body.set("system", JSON.stringify(text)),
};

const FINISH_REASONS = new Map<unknown, FinishReason>([
  ["tool_use", "tool_calls"],
  ["max_tokens", "length"],
  ["model_context_window_exceeded", "length"],
  ["refusal", "content_filter"],
  ["server_timeout", "error"],
  ["schema_enforcement_failed", "error"],
]);

const ERROR_TYPES = new Map([
  [401, "authentication_error"],
  [403, "permission_error"],
  [404, "not_found_error"],
  [413, "request_too_large"],
  [429, "rate_limit_error"],
  [529, "overloaded_error"],
]);

const readSystem = instructionsReader(anthropicParts);
const readMessages = eachMemoised(({ role, content }) => messageOf(role, anthropicParts(content)));
const readTools = listMemoised((tool) => [
  toolDefinition(tool.name ?? tool.type, tool.description, tool.input_schema),
]);

function readRequest(body: Fields): Omit<WireRequest, "model"> {
  const system = readSystem(body.system);
  const request = {
    messages: system.concat(readMessages(body.messages)),
    tools: readTools(body.tools),
    settings: settingsOf(body, "system", "messages", "tools"),
  };
  if (!isRecord(body.thread)) return request;
  const after = stringOf(body.thread.previous_message_id);
  return { ...request, link: { instructions: system.length, inherits: true, ...(after && { after }) } };
}

export function anthropicParts(content: unknown): Part[] {
  return typeof content === "string" ? textParts(content) : recordsOf(content).flatMap(blockParts);
}

function blockParts(block: Fields): Part[] {
  switch (block.type) {
    case "text":
      return textParts(block.text);
    case "thinking":
      return reasoningParts(block.thinking, Boolean(block.signature));
    case "redacted_thinking":
      return reasoningParts("", true);
    case "tool_use":
      return [
        {
          type: "tool_call",
          id: stringOf(block.id),
          name: stringOf(block.name),
          args: jsonOf(block.input ?? {}),
        },
      ];
    case "tool_result": {
      const failure = block.is_error === true && { isError: true as const };
      const part = { id: stringOf(block.tool_use_id), result: resultOf(block.content), ...failure };
      return [
        resultPart(block, part, ({ result, isError }) => ({ content: asContent(result), is_error: isError })),
      ];
    }
    case "image":
    case "document": {
      const source = fieldsOf(block.source);
      if (source.type === "base64") return [inlineMedia(source.data, source.media_type)];
      const reference = source.url ?? source.file_id;
      return [reference ? linkedMedia(reference) : otherPart(block.type, block)];
    }
    default:
      return [otherPart(block.type, block)];
  }
}

function readMessageFields(message: Fields, reply: WireReply): void {
  reply.id = stringOf(message.id) || reply.id;
  reply.model = stringOf(message.model) || reply.model;
  if (message.stop_reason) reply.finishReason = FINISH_REASONS.get(message.stop_reason) ?? "stop";
}

/** Code execution is billed by the container's hour, which no response states. It is free beside the web tools. */
function readUsage(counts: Fields, reply: WireReply): void {
  const tools = reply.parts.flatMap((part) =>
    part.type === "other" && part.label === "server_tool_use" ? stringOf(fieldsOf(part.value).name) : [],
  );
  const isFree = tools.some((name) => name.startsWith("web_"));
  const code_executions = isFree ? 0 : tools.filter((name) => name.endsWith("code_execution")).length;
  reply.usage = withBilling(anthropicUsage(counts), { units: { code_executions } });
}

/** The fields of a block that arrive in pieces, under the same name in its deltas. */
const STREAMED_FIELDS = ["text", "thinking", "signature", "partial_json", "content"];

function readStream(events: Fields[], reply: WireReply): void {
  const blocks = new Map<unknown, Fields>();
  let counts: Fields = {};
  for (const event of events) {
    const delta = fieldsOf(event.delta);
    if (event.type === "message_start") {
      const message = fieldsOf(event.message);
      readMessageFields(message, reply);
      counts = fieldsOf(message.usage);
      // A call made from the provider's code execution arrives whole, here.
      for (const block of recordsOf(message.content)) blocks.set(block, block);
    } else if (event.type === "content_block_start") {
      blocks.set(event.index, { ...fieldsOf(event.content_block) });
    } else if (event.type === "content_block_delta") {
      const block = blocks.get(event.index) ?? {};
      for (const name of STREAMED_FIELDS) {
        if (typeof delta[name] === "string") block[name] = stringOf(block[name]) + delta[name];
      }
    } else if (event.type === "message_delta") {
      readMessageFields(delta, reply);
      // Counts are running totals: later ones replace earlier ones.
      const stated = Object.entries(fieldsOf(event.usage)).filter(([, count]) => count !== null);
      counts = { ...counts, ...Object.fromEntries(stated) };
    } else if (event.type === "message_stop") {
      reply.complete = true;
    }
  }
  reply.parts = [...blocks.values()].flatMap(({ partial_json: json, ...block }) =>
    blockParts(json ? { ...block, input: argumentsOf(json) } : block),
  );
  readUsage(counts, reply);
}

function frame(answer: Answer, { body }: Call): FramedResponse {
  const { text, reasoning, toolCalls } = answer;
  const content: Fields[] = [];
  if (reasoning) content.push({ type: "thinking", thinking: reasoning, signature: answer.id });
  if (text || toolCalls.length === 0) content.push({ type: "text", text });
  for (const { id, name, args } of toolCalls) content.push({ type: "tool_use", id, name, input: args });
  const usage = {
    input_tokens: freshInputTokens(answer.usage),
    cache_read_input_tokens: answer.usage.cacheReadTokens,
    cache_creation_input_tokens: answer.usage.cacheWriteTokens,
    output_tokens: answer.usage.outputTokens,
    output_tokens_details: { thinking_tokens: answer.usage.reasoningTokens },
  };
  const ending = { stop_reason: toolCalls.length > 0 ? "tool_use" : "end_turn", stop_sequence: null };
  const head = { id: `msg_${answer.id}`, type: "message", role: "assistant", model: answer.model };
  if (body.stream !== true) return jsonResponse({ ...head, content, ...ending, usage });

  const opening = {
    content: [],
    stop_reason: null,
    stop_sequence: null,
    usage: { ...usage, output_tokens: 1 },
  };
  const events: Fields[] = [
    { type: "message_start", message: { ...head, ...opening } },
    ...content.flatMap(blockEvents),
    { type: "message_delta", delta: ending, usage },
    { type: "message_stop" },
  ];
  return framed("text/event-stream", events.map(namedEvent));
}

function blockEvents(block: Fields, index: number): Fields[] {
  const { empty, deltas } = splitBlock(block);
  return [
    { type: "content_block_start", index, content_block: { ...block, ...empty } },
    ...deltas.map((delta) => ({ type: "content_block_delta", index, delta })),
    { type: "content_block_stop", index },
  ];
}

function splitBlock(block: Fields): { empty: Fields; deltas: Fields[] } {
  if (block.type === "tool_use") {
    const pieces = piecesOf(argumentsText(jsonOf(block.input)));
    return {
      empty: { input: {} },
      deltas: pieces.map((json) => ({ type: "input_json_delta", partial_json: json })),
    };
  }
  if (block.type === "thinking") {
    const deltas = piecesOf(stringOf(block.thinking)).map((thinking) => ({
      type: "thinking_delta",
      thinking,
    }));
    const signature = { type: "signature_delta", signature: block.signature };
    return { empty: { thinking: "", signature: "" }, deltas: [...deltas, signature] };
  }
  return {
    empty: { text: "" },
    deltas: piecesOf(stringOf(block.text)).map((text) => ({ type: "text_delta", text })),
  };
}
