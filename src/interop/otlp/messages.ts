import { isRecord, type Json } from "../../base/json.ts";
import {
  fieldsOf,
  fillCallIds,
  inlineMedia,
  jsonOf,
  linkedMedia,
  listOf,
  otherPart,
  reasoningParts,
  recordsOf,
  resultOf,
  stringOf,
  textParts,
  toolDefinition,
} from "../../providers/fields.ts";
import { messageOf } from "../../providers/memo.ts";
import { anthropicParts } from "../../providers/protocols/anthropic-messages.ts";
import { converseParts } from "../../providers/protocols/bedrock-converse.ts";
import { geminiParts, readGeminiTools } from "../../providers/protocols/gemini.ts";
import type { Fields } from "../../providers/types.ts";
import type { Message, Part, ToolDefinition } from "../../tape/messages.ts";
import { structured } from "./attributes.ts";

/**
 * Messages as traces hold them. Instrumentations often pass on whatever the framework or provider gave them,
 * whatever the attribute is meant to hold, so the shape of each value decides how it is read.
 */

const ROLES = new Map<unknown, string>([
  ["ai", "assistant"],
  ["human", "user"],
  ["function", "tool"],
]);

/** A list of messages, one message, or plain text. `role` is for those that name none. */
export function readMessages(value: unknown, role: Message["role"]): Message[] {
  // LangChain nests a batch of conversations.
  const items = Array.isArray(value) ? value.flat() : [value ?? []].flat();
  return items.map((item) => readAnyMessage(item, role));
}

export function readAnyMessage(item: unknown, fallbackRole: Message["role"]): Message {
  if (!isRecord(item)) return { role: fallbackRole, parts: readParts(item) };
  const message = fieldsOf([item.message, item.kwargs, item].find(isRecord));
  const stated = message.role ?? message.type;
  const role = ROLES.get(stated) ?? stated;
  const content = message.parts ?? message.contents ?? message.content;
  const calls = message.tool_calls ?? message.toolCalls ?? fieldsOf(message.additional_kwargs).tool_calls;
  const isBarePart = content === undefined && calls === undefined && message.role === undefined;
  if (isBarePart || ["text", "reasoning"].includes(stringOf(message.type))) {
    const parts = readPart(message);
    const [first] = parts;
    if (first?.type === "tool_result") return { role: "tool", parts };
    return {
      role: first?.type === "tool_call" || first?.type === "reasoning" ? "assistant" : fallbackRole,
      parts,
    };
  }

  const parts = readParts(content);
  if (role === "tool") {
    const hasResults = message.parts !== undefined || parts.some(({ type }) => type === "tool_result");
    if (hasResults) return { role, parts };
    return { role, parts: [resultPart(message.tool_call_id ?? message.id, message.name, resultOf(content))] };
  }
  const callParts = recordsOf(structured(calls) ?? [legacyCallOf(message)]).map(callPart);
  // Some instrumentations list a call both in the content and beside it.
  const all = parts.some(({ type }) => type === "tool_call") ? parts : parts.concat(callParts);
  const known = ["system", "developer", "user", "assistant", "model"].includes(stringOf(role));
  return messageOf(
    known ? role : fallbackRole,
    fillCallIds(reasoningParts(message.reasoning_content).concat(all)),
  );
}

/** OpenAI's `function_call`, which OpenInference spreads over two fields. */
function legacyCallOf(message: Fields): unknown {
  const { function_call, function_call_name: name, function_call_arguments_json: args } = message;
  return function_call ?? (name && { name, args });
}

export function readParts(content: unknown): Part[] {
  if (content === undefined || content === null) return [];
  if (typeof content === "string") {
    const blocks = structured(content);
    return isBlockList(blocks) ? readParts(blocks) : textParts(content);
  }
  return [content].flat().flatMap((block) => {
    if (isRecord(block)) return readPart(fieldsOf(block.message_content ?? block));
    return textParts(typeof block === "string" ? block : JSON.stringify(block));
  });
}

/**
 * Flattened attributes hold content blocks as JSON text. This distinguishes those from a message whose text is
 * JSON.
 */
function isBlockList(value: unknown): boolean {
  if (!Array.isArray(value) || value.length === 0) return false;
  return value.map(fieldsOf).every((block) => {
    if (block.type === undefined) {
      return Object.keys(block).length === 1 && ["text", "toolUse", "toolResult"].some((key) => key in block);
    }
    return /^(?:(?:input_|output_)?text|image(?:_url)?|tool_(?:use|result)|thinking)$/.test(
      stringOf(block.type),
    );
  });
}

function readPart(block: Fields): Part[] {
  switch (block.type) {
    case "text":
    case "input_text":
    case "output_text":
      return textParts(block.content ?? block.text);
    case "message":
      return readParts(block.content);
    case "reasoning":
    case "thinking": {
      const summary = recordsOf(block.summary).map(({ text }) => stringOf(text));
      const text = block.text ?? block.thinking ?? block.content ?? summary.join("\n\n");
      return reasoningParts(text, block.signed === true || Boolean(block.signature));
    }
    case "tool_call":
    case "tool-call":
    case "function_call":
    case "function":
      return [callPart(block)];
    case "tool_call_response": {
      const part = resultPart(block.id, block.name, jsonOf(block.response ?? block.result));
      return [block.is_error === true ? { ...part, isError: true } : part];
    }
    case "function_call_output":
      return [resultPart(block.call_id, undefined, resultOf(block.output))];
    case "tool-result":
      return [
        resultPart(
          block.toolCallId,
          block.toolName,
          jsonOf(fieldsOf(block.output).value ?? block.output ?? block.result),
        ),
      ];
    case "blob":
      return [inlineMedia(block.content, block.mime_type)];
    case "uri":
    case "file":
    case "image":
    case "image_url":
    case "input_image":
      return mediaParts(block);
    case "tool_use":
    case "tool_result":
    case "redacted_thinking":
    case "document":
      return anthropicParts([block]);
    case undefined:
      return untypedParts(block);
    default:
      return [otherPart(block.type, "value" in block ? block.value : block)];
  }
}

function mediaParts(block: Fields): Part[] {
  if (block.source) return anthropicParts([block]);
  const image = fieldsOf(block.image_url ?? block.image);
  const places = [
    block.uri,
    block.file_id,
    block.image_url,
    image.url,
    fieldsOf(image.image).url,
    block.image,
    block.data,
  ];
  const place = places.map(stringOf).find((each) => each !== "");
  if (place === undefined) return [otherPart(block.type, block)];
  const mediaType = block.mime_type ?? block.mediaType;
  const isInline = (place === block.data || place === block.image) && !/^\w+:/.test(place);
  return [isInline ? inlineMedia(place, mediaType) : linkedMedia(place, mediaType)];
}

function untypedParts(block: Fields): Part[] {
  const has = (...keys: string[]) => keys.some((key) => block[key] !== undefined && block[key] !== null);
  if (has("toolName", "tool.name")) return [callPart(block)];
  if (has("toolUse", "toolResult", "reasoningContent")) return converseParts([block]);
  const isGemini = has("text", "functionCall", "function_call", "functionResponse", "function_response");
  if (isGemini || has("inlineData", "inline_data", "fileData", "file_data")) return geminiParts([block]);
  // This is not a content block, but a structured answer or prompt.
  return textParts(JSON.stringify(block));
}

function callPart(wrapped: Fields): Part {
  const call = fieldsOf(wrapped.tool_call ?? wrapped);
  const target = fieldsOf(call.function ?? call);
  const args = target.arguments ?? target.args ?? target.input ?? call["tool.args"] ?? {};
  return {
    type: "tool_call",
    id: stringOf(call.call_id ?? call.toolCallId ?? call.id),
    name: stringOf(target.name ?? call.toolName ?? call["tool.name"]),
    args: jsonOf(call.is_text === true ? args : structured(args)),
  };
}

function resultPart(id: unknown, name: unknown, result: Json): Extract<Part, { type: "tool_result" }> {
  return { type: "tool_result", id: stringOf(id), ...(stringOf(name) && { name: stringOf(name) }), result };
}

export function readToolDefinitions(list: unknown): ToolDefinition[] {
  return listOf(list).flatMap((item) => {
    const outer = fieldsOf(structured(fieldsOf(fieldsOf(item).tool).json_schema ?? item));
    if (outer.functionDeclarations ?? outer.function_declarations) return readGeminiTools([outer]);
    const { name, description, parameters, inputSchema, input_schema } = fieldsOf(outer.function ?? outer);
    if (typeof name !== "string") return [];
    return [toolDefinition(name, description, structured(parameters ?? inputSchema ?? input_schema))];
  });
}

/** A part as the GenAI conventions write it. `signed`, `is_text` and `is_error` are additions, which they allow. */
export function writePart(part: Part): Json {
  switch (part.type) {
    case "text":
      return { type: "text", content: part.text };
    case "reasoning":
      return { type: "reasoning", content: part.text, ...(part.signed && { signed: true }) };
    case "tool_call": {
      // Without this flag, an importer would parse string arguments that look like JSON.
      const isText = typeof part.args === "string" && { is_text: true };
      return { type: "tool_call", id: part.id, name: part.name, arguments: part.args, ...isText };
    }
    case "tool_result": {
      const extras = { ...(part.name && { name: part.name }), ...(part.isError && { is_error: true }) };
      return { type: "tool_call_response", id: part.id, response: part.result, ...extras };
    }
    case "media": {
      const about = { modality: part.mediaType?.split("/")[0] ?? "image", mime_type: part.mediaType };
      const head = /^data:[^,]{0,200};base64,/.exec(part.url)?.[0];
      if (head === undefined) return { type: "uri", ...about, uri: part.url };
      return { type: "blob", ...about, content: part.url.slice(head.length) };
    }
    case "other":
      return { type: part.label, value: part.value };
  }
}
