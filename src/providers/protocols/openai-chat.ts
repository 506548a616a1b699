import { isRecord } from "../../base/json.ts";
import type { FinishReason, Message, Part, ToolDefinition, Usage } from "../../tape/messages.ts";
import { either, INVOKE_MODEL, INVOKE_PATH } from "../bedrock-invoke.ts";
import {
  appendPart,
  argumentsOf,
  fieldsOf,
  fillCallIds,
  inlineMedia,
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
import { argumentsText, dataEvent, framed, jsonResponse, openAiErrorBody, piecesOf } from "../frames.ts";
import { eachMemoised, listMemoised, messageOf } from "../memo.ts";
import { setSystemMessage } from "../system-prompt.ts";
import { asContent, resultPart } from "../tool-results.ts";
import type { Answer, Call, Codec, Fields, FramedResponse, WireReply } from "../types.ts";
import { chatUsage, knownCounts, withBilling } from "../usage.ts";

/** OpenAI Chat Completions, and the many services that copy it with small differences. */
export const openAiChat: Codec = {
  path: either(/\/chat\/completions$/, INVOKE_PATH),
  accepts: ({ body }) => Array.isArray(body.messages),
  modelInPath: either(/(?<=\/deployments\/)[^/]+/, INVOKE_MODEL),
  choices: "choices",
  readRequest: (body) => ({
    messages: readMessages(body.messages),
    tools: readChatTools(body.tools ?? body.functions),
    settings: settingsOf(body, "messages", "tools", "functions"),
  }),
  readDocument(document, reply) {
    const choice = readEnvelope(document, reply);
    reply.parts = assistantParts(fieldsOf(choice.message));
  },
  readStream,
  frame,
  errorBody: openAiErrorBody,
  setSystem: setSystemMessage,
};

const FINISH_REASONS = new Map<unknown, FinishReason>([
  ["length", "length"],
  ["model_length", "length"],
  ["tool_calls", "tool_calls"],
  ["function_call", "tool_calls"],
  ["content_filter", "content_filter"],
  ["error", "error"],
  ["insufficient_system_resource", "error"],
]);

const readMessages = eachMemoised(readChatMessage);

export const readChatTools = listMemoised((tool): ToolDefinition[] => {
  const { name, description, parameters } = fieldsOf(tool.function ?? tool.custom ?? tool);
  return [toolDefinition(name ?? tool.type, description, parameters)];
});

export function readChatMessage(message: Fields): Message {
  if (message.role === "assistant") return { role: "assistant", parts: assistantParts(message) };
  if (message.role !== "tool" && message.role !== "function") {
    return messageOf(message.role, contentParts(message.content));
  }
  const name = stringOf(message.name ?? message.tool_name);
  const id = stringOf(message.tool_call_id);
  const read = { id, ...(name && { name }), result: resultOf(message.content) };
  const part = resultPart(message, read, ({ result }) => ({ content: asContent(result) }));
  return { role: "tool", parts: fillCallIds([part]) };
}

function assistantParts(message: Fields): Part[] {
  const parts = spokenParts(message);
  const { data: audio } = fieldsOf(message.audio);
  if (audio) parts.push(inlineMedia(audio, "audio/*"));
  if (stringOf(message.refusal) !== "") parts.push(otherPart("refusal", message.refusal));
  return fillCallIds(parts.concat(callsIn(message).map(callPart)));
}

/** What a message, or a delta of one, holds apart from its calls. */
function spokenParts(message: Fields): Part[] {
  const details = recordsOf(message.reasoning_details ?? message.thinking_blocks);
  const signed = details.some((detail) => detail.signature || detail.data);
  const reasoning =
    stringOf(message.reasoning_content) ||
    stringOf(message.reasoning ?? message.thinking) ||
    details.map((detail) => stringOf(detail.text ?? detail.summary ?? detail.thinking)).join("");
  return reasoningParts(reasoning, signed).concat(
    contentParts(message.content),
    contentParts(message.images),
    textParts(fieldsOf(message.audio).transcript),
  );
}

function contentParts(content: unknown): Part[] {
  if (!Array.isArray(content)) return textParts(content);
  return content.flatMap((block) => (isRecord(block) ? blockParts(block) : textParts(block)));
}

function blockParts(block: Fields): Part[] {
  switch (block.type) {
    case "text":
      return textParts(block.text);
    case "thinking":
      return reasoningParts(resultOf(block.thinking));
    case "image_url":
    case "video_url":
    case "document_url":
      return [linkedMedia(fieldsOf(block[block.type]).url ?? block[block.type])];
    case "input_audio": {
      const { data, format } = fieldsOf(block.input_audio);
      return [inlineMedia(data, `audio/${stringOf(format)}`)];
    }
    case "file": {
      const file = fieldsOf(block.file);
      return [linkedMedia(file.file_data ?? file.file_id)];
    }
    default:
      return [otherPart(block.type, block)];
  }
}

interface CallDraft {
  index: unknown;
  id: string;
  name: string;
  args: unknown;
  /** A custom tool takes free text, not JSON. */
  custom: boolean;
}

function callsIn(message: Fields): CallDraft[] {
  const calls = recordsOf(message.tool_calls);
  if (calls.length === 0 && isRecord(message.function_call)) calls.push({ function: message.function_call });
  return calls.map((call) => {
    const custom = isRecord(call.custom);
    const target = fieldsOf(custom ? call.custom : call.function);
    const args = custom ? target.input : target.arguments;
    return {
      index: call.index ?? undefined,
      id: stringOf(call.id),
      name: stringOf(target.name),
      args,
      custom,
    };
  });
}

function callPart({ id, name, args, custom }: CallDraft): Part {
  return { type: "tool_call", id, name, args: custom ? stringOf(args) : argumentsOf(args) };
}

/** Reads the fields that documents and chunks share, and returns the first choice. */
function readEnvelope(chunk: Fields, reply: WireReply): Fields {
  reply.id = stringOf(chunk.id) || reply.id;
  reply.model = stringOf(chunk.model) || reply.model;
  const choice = fieldsOf(recordsOf(chunk.choices).find(({ index }) => !index));
  const usage = chatUsage(fieldsOf(chunk.usage ?? fieldsOf(chunk.x_groq).usage ?? choice.usage));
  // OpenAI's search models charge for a search with every call.
  const units = /-search-(?:preview|api)/.test(stringOf(chunk.model)) ? { web_searches: 1 } : undefined;
  reply.usage = withBilling(usage ?? reply.usage, { serviceTier: chunk.service_tier, units });
  if (choice.finish_reason) reply.finishReason = FINISH_REASONS.get(choice.finish_reason) ?? "stop";
  return choice;
}

function readStream(chunks: Fields[], reply: WireReply): void {
  const calls: CallDraft[] = [];
  let refusal = "";
  for (const chunk of chunks) {
    const delta = fieldsOf(readEnvelope(chunk, reply).delta);
    for (const part of spokenParts(delta)) appendPart(reply.parts, part);
    for (const piece of callsIn(delta)) addCallPiece(calls, piece);
    refusal += stringOf(delta.refusal);
  }
  if (refusal !== "") reply.parts.push(otherPart("refusal", refusal));
  reply.parts = fillCallIds(reply.parts.concat(calls.map(callPart)));
  // Not every compatible server sends `[DONE]`.
  reply.complete = reply.finishReason !== null && reply.usage !== null;
}

/** Some servers leave out `index`, some give every call index 0, and some repeat the id and name. */
function addCallPiece(calls: CallDraft[], piece: CallDraft): void {
  const call = calls.findLast(({ index }) => piece.index === undefined || index === piece.index);
  if (call === undefined || startsAnotherCall(call, piece)) {
    calls.push(piece);
    return;
  }
  call.id ||= piece.id;
  if (piece.name !== call.name) call.name += piece.name;
  call.args = isRecord(piece.args) ? piece.args : stringOf(call.args) + stringOf(piece.args);
}

function startsAnotherCall(call: CallDraft, piece: CallDraft): boolean {
  if (piece.name === "") return false;
  if (piece.id !== "" && call.id !== "" && piece.id !== call.id) return true;
  // Under one id, or none, a name that follows finished arguments can only belong to the next call.
  return Boolean(call.args && piece.args) && typeof argumentsOf(call.args) !== "string";
}

function frame(answer: Answer, { body }: Call): FramedResponse {
  const { text, reasoning } = answer;
  const head = { id: `chatcmpl-${answer.id}`, created: answer.createdSeconds, model: answer.model };
  const calls = answer.toolCalls.map(({ id, name, args }) => ({
    id,
    type: "function",
    function: { name, arguments: argumentsText(args) },
  }));
  const legacyCall = body.functions && !body.tools ? calls[0]?.function : undefined;
  const callField = legacyCall ? "function_call" : "tool_calls";
  const ending = { index: 0, logprobs: null, finish_reason: calls.length > 0 ? callField : "stop" };
  const usage = writeChatUsage(answer.usage);

  if (body.stream !== true) {
    const message = {
      role: "assistant",
      content: text === "" && calls.length > 0 ? null : text,
      refusal: null,
      ...(reasoning && { reasoning_content: reasoning }),
      ...(calls.length > 0 && { [callField]: legacyCall ?? calls }),
    };
    return jsonResponse({ ...head, object: "chat.completion", choices: [{ ...ending, message }], usage });
  }

  const callDeltas = calls.flatMap((call, index) => [
    { tool_calls: [{ index, ...call, function: { ...call.function, arguments: "" } }] },
    ...piecesOf(call.function.arguments).map((piece) => ({
      tool_calls: [{ index, function: { arguments: piece } }],
    })),
  ]);
  const deltas = [
    { role: "assistant", content: "" },
    ...piecesOf(reasoning).map((piece) => ({ reasoning_content: piece })),
    ...piecesOf(text).map((content) => ({ content })),
    ...(legacyCall ? [{ function_call: legacyCall }] : callDeltas),
  ];
  const chunks: Fields[] = deltas.map((delta) => ({ choices: [{ ...ending, delta, finish_reason: null }] }));
  chunks.push({ choices: [{ ...ending, delta: {} }] });
  if (fieldsOf(body.stream_options).include_usage) chunks.push({ choices: [], usage });
  const events = chunks.map((chunk) => dataEvent({ ...head, object: "chat.completion.chunk", ...chunk }));
  return framed("text/event-stream", [...events, "data: [DONE]\n\n"]);
}

export function writeChatUsage(usage: Usage): Fields {
  const { inputTokens, outputTokens } = knownCounts(usage);
  return {
    prompt_tokens: inputTokens,
    completion_tokens: outputTokens,
    total_tokens: usage.billing?.missing ? undefined : usage.inputTokens + usage.outputTokens,
    prompt_tokens_details: {
      cached_tokens: usage.cacheReadTokens,
      cache_write_tokens: usage.cacheWriteTokens,
    },
    completion_tokens_details: { reasoning_tokens: usage.reasoningTokens },
  };
}
