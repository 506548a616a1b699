import { isRecord } from "../../base/json.ts";
import type { FinishReason, Message, Part } from "../../tape/messages.ts";
import {
  appendPart,
  fieldsOf,
  reasoningParts,
  recordsOf,
  settingsOf,
  stringOf,
  textParts,
} from "../fields.ts";
import { argumentsText, framed, jsonResponse, namedEvent, piecesOf } from "../frames.ts";
import { eachMemoised } from "../memo.ts";
import { setSystemMessage } from "../system-prompt.ts";
import type { Answer, Call, Codec, Fields, FramedResponse, WireReply } from "../types.ts";
import { cohereUsage } from "../usage.ts";
import { readChatMessage, readChatTools } from "./openai-chat.ts";

/** Cohere's Chat API, version 2. Its messages are OpenAI's, with a plan before their tool calls. */
export const cohereChat: Codec = {
  path: /\/v2\/chat$/,
  accepts: ({ body }) => typeof body.model === "string" && Array.isArray(body.messages),
  readRequest: (body) => ({
    messages: readMessages(body.messages),
    tools: readChatTools(body.tools),
    settings: settingsOf(body, "messages", "tools"),
  }),
  readDocument(document, reply) {
    reply.id = stringOf(document.id) || null;
    reply.parts = assistantParts(fieldsOf(document.message));
    readEnding(document, reply);
  },
  readStream,
  frame,
  errorBody: (_status, message) => ({ message }),
  setSystem: setSystemMessage,
};

const readMessages = eachMemoised(readMessage);

function readMessage(message: Fields): Message {
  const { role, parts } = readChatMessage(message);
  return { role, parts: reasoningParts(message.tool_plan).concat(parts) };
}

function assistantParts(message: Fields): Part[] {
  return readMessage({ ...message, role: "assistant" }).parts;
}

export function cohereFinishReason(reason: unknown): FinishReason | null {
  if (!reason) return null;
  if (reason === "MAX_TOKENS" || reason === "ERROR_LIMIT") return "length";
  if (reason === "ERROR_TOXIC") return "content_filter";
  return reason === "ERROR" || reason === "TIMEOUT" ? "error" : "stop";
}

export function writeCohereUsage({ usage }: Answer): Fields {
  const counts = { input_tokens: usage.inputTokens, output_tokens: usage.outputTokens };
  return { billed_units: counts, tokens: counts };
}

function readEnding({ finish_reason, usage }: Fields, reply: WireReply): void {
  reply.finishReason = cohereFinishReason(finish_reason);
  reply.usage = cohereUsage(fieldsOf(usage));
}

function readStream(events: Fields[], reply: WireReply): void {
  const calls = new Map<unknown, { id: unknown; function: { name: unknown; arguments: string } }>();
  for (const event of events) {
    const delta = fieldsOf(event.delta);
    const { content, tool_plan, tool_calls: piece } = fieldsOf(delta.message);
    const { text, thinking } = fieldsOf(content);
    for (const part of reasoningParts(tool_plan ?? thinking).concat(textParts(text)))
      appendPart(reply.parts, part);
    if (isRecord(piece)) {
      const { name, arguments: args } = fieldsOf(piece.function);
      const call = calls.get(event.index) ?? { id: piece.id, function: { name, arguments: "" } };
      call.function.arguments += stringOf(args);
      calls.set(event.index, call);
    }
    if (event.type === "message-start") reply.id = stringOf(event.id) || null;
    if (event.type !== "message-end") continue;
    readEnding(delta, reply);
    if (delta.error) reply.error = { name: "Error", message: stringOf(delta.error) };
    reply.complete = true;
  }
  reply.parts.push(...assistantParts({ tool_calls: [...calls.values()] }));
}

function frame(answer: Answer, { body }: Call): FramedResponse {
  const content = [
    ...(answer.reasoning ? [{ type: "thinking", thinking: answer.reasoning }] : []),
    ...(answer.text ? [{ type: "text", text: answer.text }] : []),
  ];
  const calls = answer.toolCalls.map(({ id, name, args }) => ({
    id,
    type: "function",
    function: { name, arguments: argumentsText(args) },
  }));
  const ending = {
    finish_reason: calls.length > 0 ? "TOOL_CALL" : "COMPLETE",
    usage: writeCohereUsage(answer),
  };
  if (body.stream !== true) {
    const message = { role: "assistant", content, ...(calls.length > 0 && { tool_calls: calls }) };
    return jsonResponse({ id: answer.id, message, ...ending });
  }

  const event = (type: string, index: number, message: Fields) => ({ type, index, delta: { message } });
  const events = [
    { type: "message-start", id: answer.id, delta: { message: { role: "assistant" } } },
    ...recordsOf(content).flatMap((block, index) => {
      const type = stringOf(block.type);
      return [
        event("content-start", index, { content: { type, [type]: "" } }),
        ...piecesOf(stringOf(block[type])).map((piece) =>
          event("content-delta", index, { content: { [type]: piece } }),
        ),
        { type: "content-end", index },
      ];
    }),
    ...calls.flatMap(({ function: { name, arguments: args }, ...call }, index) => [
      event("tool-call-start", index, { tool_calls: { ...call, function: { name, arguments: "" } } }),
      event("tool-call-delta", index, { tool_calls: { function: { arguments: args } } }),
      { type: "tool-call-end", index },
    ]),
    { type: "message-end", delta: ending },
  ];
  return framed("text/event-stream", events.map(namedEvent));
}
