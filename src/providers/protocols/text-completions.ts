import type { FinishReason } from "../../tape/messages.ts";
import { either, INVOKE_MODEL, INVOKE_PATH } from "../bedrock-invoke.ts";
import { appendPart, fieldsOf, recordsOf, settingsOf, stringOf, textParts, usageOf } from "../fields.ts";
import { dataEvent, framed, jsonResponse, openAiErrorBody, piecesOf } from "../frames.ts";
import type { Answer, Call, Codec, Fields, FramedResponse, WireReply } from "../types.ts";
import { chatUsage } from "../usage.ts";
import { writeChatUsage } from "./openai-chat.ts";

/**
 * A prompt goes in and text comes out: OpenAI's Completions, and on Bedrock's InvokeModel Llama, Mistral, DeepSeek,
 * Titan, Command and the first Claude models. They differ only in the names of their fields.
 */
export const textCompletions: Codec = {
  path: either(/(?<!\/chat)\/completions$/, INVOKE_PATH),
  accepts({ path, body }) {
    if (!INVOKE_PATH.test(path))
      return "prompt" in body && ("model" in body || path.includes("/deployments/"));
    // Models that make images and embeddings take a prompt too.
    return typeof (body.prompt ?? body.inputText) === "string" && !/stability|embed|image|luma/.test(path);
  },
  modelInPath: either(/(?<=\/deployments\/)[^/]+/, INVOKE_MODEL),
  choices: "choices",
  readRequest: (body) => ({
    messages: [body.prompt ?? body.inputText].flat().flatMap((prompt) => {
      const parts = textParts(prompt);
      return parts.length > 0 ? [{ role: "user" as const, parts }] : [];
    }),
    tools: [],
    settings: settingsOf(body, "prompt", "inputText"),
  }),
  readDocument(document, reply) {
    readChunk(document, reply);
    const inputTokens = document.prompt_token_count ?? document.inputTextTokenCount;
    const outputTokens = document.generation_token_count ?? recordsOf(document.results)[0]?.tokenCount;
    if (typeof inputTokens === "number") reply.usage ??= usageOf({ inputTokens, outputTokens });
  },
  readStream(chunks, reply) {
    for (const chunk of chunks) readChunk(chunk, reply);
    reply.complete = reply.finishReason !== null && reply.usage !== null;
  },
  frame,
  errorBody: openAiErrorBody,
};

function readChunk(chunk: Fields, reply: WireReply): void {
  const listed = recordsOf(chunk.choices ?? chunk.outputs ?? chunk.results ?? chunk.generations);
  const choice = listed.find(({ index }) => !index) ?? chunk;
  const text = choice.text ?? choice.generation ?? choice.outputText ?? choice.completion;
  for (const part of textParts(text ?? fieldsOf(choice.message ?? choice.delta).content))
    appendPart(reply.parts, part);
  reply.id = stringOf(chunk.id) || reply.id;
  reply.model = stringOf(chunk.model) || reply.model;
  reply.usage = chatUsage(fieldsOf(chunk.usage)) ?? reply.usage;
  const reason = stringOf(choice.finish_reason ?? choice.stop_reason ?? choice.completionReason);
  if (reason !== "") reply.finishReason = finishReasonOf(reason);
}

function finishReasonOf(reason: string): FinishReason {
  if (/length|max_tokens/i.test(reason)) return "length";
  return /filter/i.test(reason) ? "content_filter" : "stop";
}

type ChunkWriter = (text: string, isLast: boolean) => Fields;

/** By the maker in a Bedrock model's name. */
const BEDROCK_CHUNKS: [RegExp, ChunkWriter][] = [
  [/meta\./, (generation, isLast) => ({ generation, stop_reason: isLast ? "stop" : null })],
  [/mistral\./, (text, isLast) => ({ outputs: [{ text, stop_reason: isLast ? "stop" : null }] })],
  [/anthropic\./, (completion, isLast) => ({ completion, stop_reason: isLast ? "stop_sequence" : null })],
  [/cohere\./, (text, isLast) => ({ generations: [{ text, finish_reason: isLast ? "COMPLETE" : null }] })],
  [/amazon\./, (outputText, isLast) => ({ outputText, completionReason: isLast ? "FINISH" : null })],
];

function frame(
  { id, model, createdSeconds: created, text, usage }: Answer,
  { path, body }: Call,
): FramedResponse {
  const openAiChunk: ChunkWriter = (piece, isLast) => ({
    id: `cmpl-${id}`,
    object: "text_completion",
    created,
    model,
    choices: [{ index: 0, text: piece, logprobs: null, finish_reason: isLast ? "stop" : null }],
    ...(isLast && { usage: writeChatUsage(usage) }),
  });
  const onBedrock = INVOKE_PATH.test(path) ? BEDROCK_CHUNKS.find(([maker]) => maker.test(model)) : undefined;
  const chunk = onBedrock?.[1] ?? openAiChunk;
  if (body.stream !== true) {
    const whole = chunk(text, true);
    return jsonResponse("inputText" in body ? { results: [whole] } : whole);
  }
  const chunks = [...piecesOf(text).map((piece) => chunk(piece, false)), chunk("", true)];
  return framed("text/event-stream", [...chunks.map(dataEvent), "data: [DONE]\n\n"]);
}
