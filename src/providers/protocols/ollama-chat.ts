import type { Message } from "../../tape/messages.ts";
import {
  appendPart,
  fieldsOf,
  fillCallIds,
  inlineMedia,
  listOf,
  settingsOf,
  stringOf,
  usageOf,
} from "../fields.ts";
import { framed, jsonResponse, piecesOf } from "../frames.ts";
import { eachMemoised } from "../memo.ts";
import { setSystemMessage } from "../system-prompt.ts";
import type { Answer, Call, Codec, Fields, FramedResponse, WireReply } from "../types.ts";
import { readChatMessage, readChatTools } from "./openai-chat.ts";

/** Ollama's own chat API. Its messages are close to OpenAI's, and its stream is JSON lines. */
export const ollamaChat: Codec = {
  path: /\/api\/chat$/,
  // Many web apps have an `/api/chat` of their own, which names no model.
  accepts: ({ body }) => typeof body.model === "string" && Array.isArray(body.messages),
  readRequest: (body) => ({
    messages: readMessages(body.messages),
    tools: readChatTools(body.tools),
    settings: settingsOf(body, "messages", "tools"),
  }),
  readDocument: (document, reply) => readStream([document], reply),
  readStream,
  frame,
  errorBody: (_status, error) => ({ error }),
  setSystem: setSystemMessage,
};

const readMessages = eachMemoised(readMessage);

function readMessage(message: Fields): Message {
  const { role, parts } = readChatMessage(message);
  return { role, parts: parts.concat(listOf(message.images).map((image) => inlineMedia(image, "image/*"))) };
}

function readStream(lines: Fields[], reply: WireReply): void {
  for (const line of lines) {
    reply.model = stringOf(line.model) || reply.model;
    for (const part of readMessage({ ...fieldsOf(line.message), role: "assistant" }).parts) {
      // Generated ids are numbered within one line of the stream. Clear them, to number them across the reply.
      if (part.type === "tool_call" && part.id.startsWith(`${part.name}#`)) part.id = "";
      appendPart(reply.parts, part);
    }
    reply.complete = line.done === true;
    if (!reply.complete) continue;
    reply.finishReason = line.done_reason === "length" ? "length" : "stop";
    if (typeof (line.prompt_eval_count ?? line.eval_count) === "number") {
      reply.usage = usageOf({ inputTokens: line.prompt_eval_count, outputTokens: line.eval_count });
    }
  }
  fillCallIds(reply.parts);
}

function frame(answer: Answer, { body }: Call): FramedResponse {
  const line = (message: Fields, rest: Fields = { done: false }) => ({
    model: answer.model,
    created_at: new Date(answer.createdSeconds * 1000).toISOString(),
    message: { role: "assistant", content: "", ...message },
    ...rest,
  });
  const calls = answer.toolCalls.map(({ id, name, args }) => ({ id, function: { name, arguments: args } }));
  const callFields = calls.length > 0 ? { tool_calls: calls } : {};
  const ending = {
    done: true,
    done_reason: "stop",
    prompt_eval_count: answer.usage.inputTokens,
    eval_count: answer.usage.outputTokens,
  };
  if (body.stream === false) {
    const thinking = answer.reasoning || undefined;
    return jsonResponse(line({ content: answer.text, thinking, ...callFields }, ending));
  }
  const lines = [
    ...piecesOf(answer.reasoning).map((thinking) => line({ thinking })),
    ...piecesOf(answer.text).map((content) => line({ content })),
    ...(calls.length > 0 ? [line(callFields)] : []),
    line({}, ending),
  ];
  return framed(
    "application/x-ndjson",
    lines.map((each) => `${JSON.stringify(each)}\n`),
  );
}
