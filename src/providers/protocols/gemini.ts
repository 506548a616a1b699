import { isRecord } from "../../base/json.ts";
import type { FinishReason, Part, Usage } from "../../tape/messages.ts";
import {
  appendPart,
  fieldsOf,
  fillCallIds,
  inlineMedia,
  jsonOf,
  linkedMedia,
  listOf,
  otherPart,
  reasoningParts,
  recordsOf,
  settingsOf,
  stringOf,
  textParts,
  toolDefinition,
} from "../fields.ts";
import { dataEvent, framed, jsonResponse, piecesOf } from "../frames.ts";
import { eachMemoised, instructionsReader, listMemoised, messageOf } from "../memo.ts";
import { asObject, resultPart } from "../tool-results.ts";
import type { Answer, Call, Codec, Fields, FramedResponse, WireReply } from "../types.ts";
import { geminiUsage, withBilling } from "../usage.ts";

/** Gemini, on Google AI and Vertex AI. Requests may spell keys in snake case, and a list as its one element. */
export const gemini: Codec = {
  path: /:(?:streamG|g)enerateContent$/,
  accepts: ({ body }) => "contents" in body,
  modelInPath: /(?<=\/(?:models|tunedModels|endpoints)\/)[^/]+(?=:\w+Content$)/,
  choices: "candidates",
  readRequest(body) {
    const system = readSystem(body.systemInstruction ?? body.system_instruction);
    return {
      messages: system.concat(readContents(asList(body.contents))),
      tools: readGeminiTools(asList(body.tools)),
      settings: settingsOf(body, "systemInstruction", "system_instruction", "contents", "tools"),
    };
  },
  readDocument: (document, reply) => readStream([document], reply),
  readStream,
  frame,
  errorBody(code, message) {
    const status = ERROR_STATUSES.get(code) ?? (code >= 500 ? "INTERNAL" : "INVALID_ARGUMENT");
    return { error: { code, message, status } };
  },
  setSystem(body, text) {
    body.delete("system_instruction");
    body.set("systemInstruction", JSON.stringify({ parts: [{ text }] }));
  },
};

/** The signature that Google accepts on a call that no model made. */
const UNSIGNED = "skip_thought_signature_validator";

const ERROR_STATUSES = new Map([
  [401, "UNAUTHENTICATED"],
  [403, "PERMISSION_DENIED"],
  [404, "NOT_FOUND"],
  [429, "RESOURCE_EXHAUSTED"],
  [503, "UNAVAILABLE"],
  [504, "DEADLINE_EXCEEDED"],
]);

const readSystem = instructionsReader((content) => geminiParts(fieldsOf(content).parts));
const readContents = eachMemoised(({ role, parts }) => messageOf(role, geminiParts(parts)));

export const readGeminiTools = listMemoised((tool) =>
  Object.entries(tool).flatMap(([kind, value]) => {
    if (kind !== "functionDeclarations" && kind !== "function_declarations") return [{ name: kind }];
    return recordsOf(asList(value)).map(({ name, description, ...schemas }) => {
      const parameters = schemas.parameters ?? schemas.parametersJsonSchema ?? schemas.parameters_json_schema;
      return toolDefinition(name, description, parameters);
    });
  }),
);

function asList(value: unknown): unknown {
  return isRecord(value) ? [value] : value;
}

export function geminiParts(parts: unknown): Part[] {
  return fillCallIds(recordsOf(asList(parts)).flatMap(readPart));
}

function readPart(part: Fields): Part[] {
  const { thought, thoughtSignature, thought_signature, ...content } = part;
  const signature = thoughtSignature ?? thought_signature;
  const signed = Boolean(signature) && signature !== UNSIGNED;
  if (thought === true && typeof part.text === "string") return reasoningParts(part.text, signed);
  return reasoningParts("", signed).concat(readContent(content));
}

function readContent(part: Fields): Part[] {
  const call = part.functionCall ?? part.function_call;
  if (isRecord(call)) {
    return [
      { type: "tool_call", id: stringOf(call.id), name: stringOf(call.name), args: jsonOf(call.args ?? {}) },
    ];
  }
  const result = part.functionResponse ?? part.function_response;
  if (isRecord(result)) {
    const { id, name, response } = result;
    const read = { id: stringOf(id), name: stringOf(name), result: jsonOf(response) };
    return [resultPart(result, read, (given) => ({ response: asObject(given) }))];
  }
  const media = part.inlineData ?? part.inline_data ?? part.fileData ?? part.file_data;
  if (isRecord(media)) {
    const mediaType = media.mimeType ?? media.mime_type;
    const uri = media.fileUri ?? media.file_uri;
    return [uri ? linkedMedia(uri, mediaType) : inlineMedia(media.data, mediaType)];
  }
  if (typeof part.text === "string") return textParts(part.text);
  const label = Object.keys(part)[0];
  return label === undefined ? [] : [otherPart(label, part[label])];
}

function readStream(chunks: Fields[], reply: WireReply): void {
  const parts: Fields[] = [];
  const groundings: Fields[] = [];
  for (const chunk of chunks) {
    reply.id = stringOf(chunk.responseId) || reply.id;
    reply.model = stringOf(chunk.modelVersion) || reply.model;
    reply.usage = geminiUsage(fieldsOf(chunk.usageMetadata)) ?? reply.usage;
    const candidate = fieldsOf(recordsOf(chunk.candidates).find(({ index }) => !index));
    for (const part of recordsOf(fieldsOf(candidate.content).parts)) addPart(parts, part);
    if (isRecord(candidate.groundingMetadata)) groundings.push(candidate.groundingMetadata);
    if (candidate.finishReason) reply.finishReason = finishReasonOf(candidate.finishReason);
    if (fieldsOf(chunk.promptFeedback).blockReason) reply.finishReason = "content_filter";
  }
  for (const part of geminiParts(parts)) appendPart(reply.parts, part);
  if (reply.finishReason !== null) reply.complete = true;
  reply.usage = withBilling(reply.usage, { units: groundingUnits(groundings) });
}

/** A stream may repeat its queries, and each distinct one is billed once. */
function groundingUnits(groundings: Fields[]): Record<string, number> {
  const all = (field: string) => groundings.flatMap((grounding) => listOf(grounding[field]));
  const distinct = (field: string) => new Set(all(field).filter(Boolean)).size;
  return {
    web_searches: distinct("webSearchQueries") + distinct("imageSearchQueries"),
    retrieval_calls: distinct("retrievalQueries"),
    google_maps_calls: recordsOf(all("groundingChunks")).some(({ maps }) => maps) ? 1 : 0,
  };
}

/** Vertex AI can stream a call's arguments: nameless parts then add values to the call before them. */
function addPart(parts: Fields[], part: Fields): void {
  const piece = part.functionCall;
  if (!isRecord(piece) || piece.name) parts.push(part);
  const call = parts.at(-1)?.functionCall;
  if (!isRecord(piece) || !isRecord(call)) return;
  for (const { jsonPath, stringValue, numberValue, boolValue } of recordsOf(piece.partialArgs)) {
    const steps: string[] = stringOf(jsonPath).match(/\[\d{1,4}\]|[^$.[\]'"]+/g) ?? [];
    if (steps.includes("__proto__")) continue;
    let holder = call;
    let key = "args";
    for (const step of steps) {
      const isIndex = step.startsWith("[");
      const held = Object.hasOwn(holder, key) && typeof holder[key] === "object" && holder[key] !== null;
      if (!held || Array.isArray(holder[key]) !== isIndex) holder[key] = isIndex ? [] : {};
      holder = holder[key] as Fields;
      key = isIndex ? step.slice(1, -1) : step;
    }
    const isText = typeof stringValue === "string";
    holder[key] = isText ? stringOf(holder[key]) + stringValue : (numberValue ?? boolValue ?? null);
  }
}

/** Vertex AI's REST clients ask for enums as numbers. */
function finishReasonOf(reason: unknown): FinishReason {
  if (reason === "STOP" || reason === 1) return "stop";
  if (reason === "MAX_TOKENS" || reason === 2) return "length";
  const filtered = /SAFETY|RECITATION|BLOCKLIST|PROHIBITED|SPII|ARMOR/.test(stringOf(reason)) || reason === 3;
  return filtered ? "content_filter" : "error";
}

function frame(answer: Answer, { url, path }: Call): FramedResponse {
  const streamed = path.endsWith(":streamGenerateContent");
  const split = (text: string) => (streamed || text === "" ? piecesOf(text) : [text]);
  const spoken: Fields[] = [
    ...split(answer.reasoning).map((text) => ({ text, thought: true })),
    ...split(answer.text).map((text) => ({ text })),
  ];
  const calls = answer.toolCalls.map((functionCall) => ({ functionCall, thoughtSignature: UNSIGNED }));
  const chunk = (parts: Fields[], finishReason?: string) => ({
    candidates: [{ content: { role: "model", parts }, finishReason, index: 0 }],
    ...(finishReason && { usageMetadata: writeUsage(answer.usage) }),
    modelVersion: answer.model,
    responseId: answer.id,
  });
  if (!streamed) return jsonResponse(chunk([...spoken, ...calls], "STOP"));

  const lastParts = calls.length > 0 ? calls : [spoken.pop() ?? { text: "" }];
  const chunks = [...spoken.map((part) => chunk([part])), chunk(lastParts, "STOP")];
  if (/[?&]\$?alt=sse\b/.test(url)) return framed("text/event-stream", chunks.map(dataEvent));
  const elements = chunks.map((each, index) => `${index === 0 ? "[" : ",\r\n"}${JSON.stringify(each)}`);
  return framed("application/json", [...elements, "]"]);
}

function writeUsage(usage: Usage): Fields {
  return {
    promptTokenCount: usage.inputTokens,
    cachedContentTokenCount: usage.cacheReadTokens,
    candidatesTokenCount: Math.max(0, usage.outputTokens - usage.reasoningTokens),
    thoughtsTokenCount: usage.reasoningTokens,
    totalTokenCount: usage.inputTokens + usage.outputTokens,
  };
}
