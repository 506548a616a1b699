import { isRecord } from "../../base/json.ts";
import type { FinishReason, Message, Part } from "../../tape/messages.ts";
import {
  appendPart,
  argumentsOf,
  errorOf,
  fieldsOf,
  inlineMedia,
  linkedMedia,
  listOf,
  otherPart,
  reasoningParts,
  recordsOf,
  resultOf,
  settingsOf,
  stringOf,
  textParts,
  toolDefinition,
} from "../fields.ts";
import { argumentsText, dataEvent, framed, jsonResponse, piecesOf } from "../frames.ts";
import { eachMemoised, instructionsReader, joinTurns, listMemoised, memoised, messageOf } from "../memo.ts";
import { asContent, resultPart, type ToolResult } from "../tool-results.ts";
import type { Answer, Call, Codec, Fields, FramedResponse, WireReply, WireRequest } from "../types.ts";
import { interactionUsage, withBilling } from "../usage.ts";
import { gemini } from "./gemini.ts";

/** Gemini's Interactions API. A conversation is a list of steps, several of which make one assistant message. */
export const geminiInteractions: Codec = {
  path: /\/v1\w*\/(?:projects\/[^/]+\/locations\/[^/]+\/)?interactions$/,
  accepts: ({ body }) => typeof (body.model ?? body.agent) === "string",
  readRequest,
  readDocument: readInteraction,
  readStream,
  frame,
  errorBody: gemini.errorBody,
  setSystem: (body, text) => body.set("system_instruction", JSON.stringify(text)),
};

const FINISH_REASONS = new Map<unknown, FinishReason>([
  ["completed", "stop"],
  ["requires_action", "stop"],
  ["incomplete", "length"],
  ["budget_exceeded", "length"],
  ["requires_continuation", "length"],
  ["failed", "error"],
]);

const CONTENT_TYPES = new Set<unknown>(["text", "image", "audio", "video", "document"]);

const readInstructions = instructionsReader(contentParts);
const readSteps = eachMemoised(readStep);
const readContent = memoised((content): Message[] => [{ role: "user", parts: contentParts(content) }]);
const readTools = listMemoised((tool) => [
  toolDefinition(tool.name ?? tool.type, tool.description, tool.parameters),
]);

/** False where `input` is the content of one user turn. */
export function isStepList(input: unknown): boolean {
  return Array.isArray(input) && !CONTENT_TYPES.has(fieldsOf(input[0]).type);
}

function readRequest(body: Fields): Omit<WireRequest, "model"> {
  const { input = [] } = body;
  const instructions = readInstructions(body.system_instruction);
  const after = stringOf(body.previous_interaction_id);
  return {
    messages: instructions.concat(isStepList(input) ? joinTurns(readSteps(input)) : readContent(input)),
    tools: readTools(body.tools),
    settings: settingsOf(body, "system_instruction", "input", "tools"),
    link: { instructions: instructions.length, ...(after && { after }) },
  };
}

function readStep(step: Fields): Message {
  if (step.type === "user_input") return messageOf("user", contentParts(step.content));
  if (step.type !== "function_result") return { role: "assistant", parts: stepParts(step) };
  const name = stringOf(step.name);
  const result = { id: stringOf(step.call_id), ...(name && { name }), result: resultOf(step.result) };
  const failure = step.is_error === true && { isError: true as const };
  return { role: "tool", parts: [resultPart(step, { ...result, ...failure }, writeResult)] };
}

function writeResult({ result, isError }: ToolResult): Fields {
  return { result: isRecord(result) ? result : asContent(result), is_error: isError };
}

/** Only a `function_call` is for the client to run. Google runs every other tool. */
function stepParts(step: Fields): Part[] {
  switch (step.type) {
    case "model_output":
      return contentParts(step.content);
    case "thought":
      return reasoningParts(
        recordsOf(step.summary)
          .map(({ text }) => stringOf(text))
          .join(""),
        Boolean(step.signature),
      );
    case "function_call":
      return [
        {
          type: "tool_call",
          id: stringOf(step.id),
          name: stringOf(step.name),
          args: argumentsOf(step.arguments),
        },
      ];
    default:
      return [otherPart(step.type, step)];
  }
}

function contentParts(content: unknown): Part[] {
  const parts = textParts(content);
  for (const block of recordsOf([content].flat())) {
    for (const part of blockParts(block)) appendPart(parts, part);
  }
  return parts;
}

function blockParts(block: Fields): Part[] {
  if (block.type === "text") return textParts(block.text);
  if (block.uri) return [linkedMedia(block.uri, block.mime_type)];
  return [block.data ? inlineMedia(block.data, block.mime_type) : otherPart(block.type, block)];
}

function readInteraction(interaction: Fields, reply: WireReply): void {
  const { status } = interaction;
  reply.id = stringOf(interaction.id) || null;
  reply.model = stringOf(interaction.model ?? interaction.agent) || null;
  reply.finishReason = FINISH_REASONS.get(status) ?? null;
  if (status === "failed") reply.error = errorOf(listOf(interaction.errors)[0], "failed");
  if (status === "queued" || status === "in_progress") reply.isPending = true;

  // An interaction that is fetched again starts with its input.
  const steps = recordsOf(interaction.steps);
  const lastInput = steps.findLastIndex(({ type }) => type === "user_input" || type === "function_result");
  reply.parts = steps.slice(lastInput + 1).flatMap(stepParts);
  const usage = reply.isPending ? null : interactionUsage(fieldsOf(interaction.usage));
  reply.usage = withBilling(usage, { serviceTier: interaction.service_tier });
}

function readStream(events: Fields[], reply: WireReply): void {
  const steps = new Map<unknown, Fields>();
  let interaction: Fields = {};
  for (const event of events) {
    if (event.event_type === "step.start") steps.set(event.index, { ...fieldsOf(event.step) });
    const step = steps.get(event.index);
    if (step && isRecord(event.delta)) addDelta(step, event.delta);
    const { status = interaction.status, usage = interaction.usage } = event;
    interaction = { ...interaction, status, usage, ...fieldsOf(event.interaction) };
    if (event.event_type === "interaction.completed") reply.complete = true;
  }
  readInteraction(
    recordsOf(interaction.steps).length > 0 ? interaction : { ...interaction, steps: [...steps.values()] },
    reply,
  );
}

function addDelta(step: Fields, { type, ...delta }: Fields): void {
  function append(field: string, value: unknown): void {
    const list = listOf(step[field]);
    list.push(value);
    step[field] = list;
  }
  if (type === "arguments_delta") step.arguments = stringOf(step.arguments) + stringOf(delta.arguments);
  else if (type === "thought_summary") append("summary", delta.content);
  else if (CONTENT_TYPES.has(type)) append("content", { type, ...delta });
  else Object.assign(step, delta);
}

function frame({ id, model, text, reasoning, toolCalls, usage }: Answer, { body }: Call): FramedResponse {
  const block = (piece: string) => ({ type: "text", text: piece });
  const steps: { whole: Fields; empty: Fields; deltas: Fields[] }[] = [];
  if (reasoning) {
    const deltas = [{ type: "thought_summary", content: block(reasoning) }];
    steps.push({ whole: { type: "thought", summary: [block(reasoning)] }, empty: { summary: [] }, deltas });
  }
  if (text || toolCalls.length === 0) {
    const whole = { type: "model_output", content: [block(text)] };
    steps.push({ whole, empty: { content: [] }, deltas: piecesOf(text).map(block) });
  }
  for (const { args, ...call } of toolCalls) {
    const deltas = piecesOf(argumentsText(args)).map((piece) => ({
      type: "arguments_delta",
      arguments: piece,
    }));
    steps.push({
      whole: { type: "function_call", ...call, arguments: args },
      empty: { arguments: {} },
      deltas,
    });
  }
  const head = { id: `v1_${id}`, object: "interaction", model };
  const ending = {
    status: toolCalls.length > 0 ? "requires_action" : "completed",
    usage: {
      total_input_tokens: usage.inputTokens,
      total_cached_tokens: usage.cacheReadTokens,
      total_output_tokens: Math.max(0, usage.outputTokens - usage.reasoningTokens),
      total_thought_tokens: usage.reasoningTokens,
      total_tokens: usage.inputTokens + usage.outputTokens,
    },
  };
  if (body.stream !== true)
    return jsonResponse({ ...head, ...ending, steps: steps.map(({ whole }) => whole) });

  const events = [
    { event_type: "interaction.created", interaction: { ...head, status: "in_progress" } },
    ...steps.flatMap(({ whole, empty, deltas }, index) => [
      { event_type: "step.start", index, step: { ...whole, ...empty } },
      ...deltas.map((delta) => ({ event_type: "step.delta", index, delta })),
      { event_type: "step.stop", index },
    ]),
    { event_type: "interaction.completed", interaction: { ...head, ...ending } },
  ];
  return framed(
    "text/event-stream",
    events.map((event) => `event: ${event.event_type}\n${dataEvent(event)}`),
  );
}
