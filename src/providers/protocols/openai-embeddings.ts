import { tryParseJson } from "../../base/json.ts";
import type { Message } from "../../tape/messages.ts";
import { countOf, fieldsOf, listOf, otherPart, settingsOf, stringOf, textParts, usageOf } from "../fields.ts";
import { jsonResponse, openAiErrorBody } from "../frames.ts";
import type { Answer, Call, Codec, FramedResponse } from "../types.ts";

const DEFAULT_DIMENSIONS = 8;

/** Each input is a user message. The vectors are not decoded, and stay only in the recorded body. */
export const openAiEmbeddings: Codec = {
  path: /\/embeddings$/,
  accepts: ({ body }) => typeof body.input === "string" || Array.isArray(body.input),
  modelInPath: /(?<=\/deployments\/)[^/]+/,
  readRequest: (body) => ({
    messages: inputsOf(body.input).map(readInput),
    tools: [],
    settings: settingsOf(body, "input"),
  }),
  readDocument(document, reply) {
    reply.model = stringOf(document.model) || null;
    const { prompt_tokens, total_tokens } = fieldsOf(document.usage);
    const inputTokens = prompt_tokens ?? total_tokens;
    if (typeof inputTokens === "number") reply.usage = usageOf({ inputTokens });
  },
  readStream() {},
  frame,
  errorBody: openAiErrorBody,
};

/** A list of numbers is one input, already split into tokens. */
function inputsOf(input: unknown): unknown[] {
  return Array.isArray(input) && typeof input[0] !== "number" ? input : [input];
}

function readInput(input: unknown): Message {
  return { role: "user", parts: typeof input === "string" ? textParts(input) : [otherPart("tokens", input)] };
}

/** Answers every input with the reply's text parsed as a JSON vector, or else with a unit vector. */
function frame({ model, text, usage }: Answer, { body }: Call): FramedResponse {
  const given = listOf(tryParseJson(text)).filter((value) => typeof value === "number");
  const length = countOf(body.dimensions) || DEFAULT_DIMENSIONS;
  const vector = given.length > 0 ? given : Array.from({ length }, (_, index) => (index === 0 ? 1 : 0));
  const packed = Buffer.from(Float32Array.from(vector).buffer).toString("base64");
  const embedding = body.encoding_format === "base64" ? packed : vector;
  return jsonResponse({
    object: "list",
    model,
    data: inputsOf(body.input).map((_, index) => ({ object: "embedding", index, embedding })),
    usage: { prompt_tokens: usage.inputTokens, total_tokens: usage.inputTokens },
  });
}
