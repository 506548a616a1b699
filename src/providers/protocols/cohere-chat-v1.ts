import type { Message, Part } from "../../tape/messages.ts";
import { either, INVOKE_MODEL, INVOKE_PATH } from "../bedrock-invoke.ts";
import {
  appendPart,
  fieldsOf,
  fillCallIds,
  jsonOf,
  recordsOf,
  settingsOf,
  stringOf,
  textParts,
  toolDefinition,
} from "../fields.ts";
import { framed, jsonResponse, piecesOf } from "../frames.ts";
import { providerOfHost } from "../hosts.ts";
import { eachMemoised, instructionsReader, listMemoised, messageOf } from "../memo.ts";
import { asObject, resultPart, type ToolResult } from "../tool-results.ts";
import type { Answer, Call, Codec, Fields, FramedResponse, WireReply } from "../types.ts";
import { cohereUsage } from "../usage.ts";
import { cohereFinishReason, writeCohereUsage } from "./cohere-chat.ts";

/** Cohere's Chat API, version 1, also as Bedrock serves Command R. The newest turn stands beside the history. */
export const cohereChatV1: Codec = {
  path: either(/\/v1\/chat$/, INVOKE_PATH),
  accepts({ url, path, body }) {
    // Many web apps have a `/v1/chat` of their own that takes a message.
    const isCohere = providerOfHost(url) === "cohere" || /command|c4ai/.test(path + stringOf(body.model));
    return isCohere && typeof body.message === "string";
  },
  modelInPath: INVOKE_MODEL,
  readRequest(body) {
    const newest = [readTurn({ tool_results: body.tool_results }), readTurn({ message: body.message })];
    return {
      messages: readPreamble(body.preamble).concat(
        readHistory(body.chat_history),
        newest.filter(({ parts }) => parts.length > 0),
      ),
      tools: readTools(body.tools),
      settings: settingsOf(body, "preamble", "chat_history", "message", "tool_results", "tools"),
    };
  },
  readDocument,
  readStream(events, reply) {
    for (const { event_type, text, response, finish_reason } of events) {
      if (event_type === "text-generation") for (const part of textParts(text)) appendPart(reply.parts, part);
      if (event_type !== "stream-end") continue;
      readDocument({ finish_reason, ...fieldsOf(response) }, reply);
      reply.complete = true;
    }
  },
  frame,
  errorBody: (_status, message) => ({ message }),
  setSystem: (body, text) => body.set("preamble", JSON.stringify(text)),
};

const readPreamble = instructionsReader(textParts);
const readHistory = eachMemoised(readTurn);
const readTools = listMemoised((tool) => [
  toolDefinition(tool.name, tool.description, tool.parameter_definitions),
]);

function writeResult(given: ToolResult): Fields {
  return { outputs: Array.isArray(given.result) ? given.result : [asObject(given)] };
}

function readTurn({ role, message, tool_calls, tool_results }: Fields): Message {
  const calls = recordsOf(tool_calls).map(
    ({ name, parameters }): Part => ({
      type: "tool_call",
      id: "",
      name: stringOf(name),
      args: jsonOf(parameters ?? {}),
    }),
  );
  const results = recordsOf(tool_results).map((item) =>
    resultPart(
      item,
      { id: "", name: stringOf(fieldsOf(item.call).name), result: jsonOf(item.outputs) },
      writeResult,
    ),
  );
  const speaker = stringOf(role).toLowerCase().replace("chatbot", "assistant");
  return messageOf(speaker, fillCallIds([...textParts(message), ...calls, ...results]));
}

function readDocument(document: Fields, reply: WireReply): void {
  reply.id = stringOf(document.response_id) || null;
  reply.parts = readTurn({ message: document.text, tool_calls: document.tool_calls }).parts;
  reply.finishReason = cohereFinishReason(document.finish_reason);
  reply.usage = cohereUsage(fieldsOf(document.meta));
}

function frame(answer: Answer, { body }: Call): FramedResponse {
  const { id, text } = answer;
  const tool_calls = answer.toolCalls.map(({ name, args }) => ({ name, parameters: args }));
  const calls = tool_calls.length > 0 && { tool_calls };
  const response = {
    response_id: id,
    generation_id: id,
    text,
    ...calls,
    finish_reason: "COMPLETE",
    meta: writeCohereUsage(answer),
  };
  if (body.stream !== true) return jsonResponse(response);

  const events = [
    { event_type: "stream-start", is_finished: false, generation_id: id },
    ...piecesOf(text).map((piece) => ({ event_type: "text-generation", is_finished: false, text: piece })),
    ...(calls ? [{ event_type: "tool-calls-generation", is_finished: false, ...calls }] : []),
    { event_type: "stream-end", is_finished: true, finish_reason: "COMPLETE", response },
  ];
  return framed(
    "application/stream+json",
    events.map((event) => `${JSON.stringify(event)}\n`),
  );
}
