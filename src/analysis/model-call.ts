import { isRecord, type JsonObject, tryParseJson } from "../base/json.ts";
import { usageOf } from "../providers/fields.ts";
import {
  decodeReply,
  decodeRequest,
  mayBeModelCall,
  type Protocol,
  protocolOf,
  type WireReply,
  type WireRequest,
} from "../providers/index.ts";
import { withSavedBilling } from "../providers/usage.ts";
import type { HttpStart, ModelStart, StepStart } from "../tape/events.ts";
import type { Message, ToolDefinition } from "../tape/messages.ts";
import type { Tape } from "../tape/tape.ts";
import { pollsOf } from "./polls.ts";
import { addToRecord, openRecord, responseHeader, type StepRecord, storedResponse } from "./step-record.ts";
import { readStreamedBody } from "./traffic.ts";

/** Decodes recorded and imported model calls into one shape. */

/** A streamed request that is longer than this is shown as a plain HTTP step. */
const MAX_DECODED_BYTES = 32_000_000;

export interface DecodedRequest {
  /** `null` for an imported call. */
  protocol: Protocol | null;
  request: WireRequest;
  isEmbedding: boolean;
}

export function mayHoldModelCall(start: StepStart): start is HttpStart | ModelStart {
  return start.kind === "model" || (start.kind === "http" && mayBeModelCall(start.method, sentUrl(start)));
}

export function sentUrl(start: HttpStart): string {
  return start.sent?.url ?? start.url;
}

/** `undefined` where the step turns out not to be a model call. */
export function decodeStart(start: HttpStart | ModelStart, body: unknown): DecodedRequest | undefined {
  if (start.kind === "model") {
    return { protocol: null, request: importedRequest(start, body), isEmbedding: start.embedding === true };
  }
  const protocol = protocolOf(start.method, sentUrl(start), body);
  if (!protocol) return undefined;
  // The tape holds the headers from before a fork's patch, so they are not used for a patched request.
  const request = decodeRequest(protocol, sentUrl(start), body, start.sent ? [] : start.headers);
  return { protocol, request, isEmbedding: protocol === "openai-embeddings" };
}

/** One step's request, without reading the steps before it. */
export function readRequest(tape: Tape, start: StepStart): DecodedRequest | undefined {
  if (!mayHoldModelCall(start)) return undefined;
  const text = hasStreamedBody(start) ? streamedText(tape, start.n) : tape.sentText(start);
  return decodeStart(start, tryParseJson(text ?? ""));
}

/** True if the body that was really sent is in `step.send` events. */
export function hasStreamedBody(start: StepStart): boolean {
  return start.kind === "http" && start.streamed === true && !start.sent;
}

/** `undefined` if the body is binary, or too long to decode as a model call. */
export function streamedText(tape: Tape, n: number): string | undefined {
  const body = readStreamedBody(tape, n, MAX_DECODED_BYTES);
  return "text" in body && !body.omittedBytes ? body.text : undefined;
}

/** The reply to a background call is taken from the first later request that fetched it whole. */
export function readReply(tape: Tape, record: StepRecord, protocol: Protocol | null): WireReply {
  if (protocol) {
    const own = decodeResponse(tape, record, protocol);
    return (own.isPending && own.id && polledReply(tape, own.id, protocol)) || own;
  }
  const reply = record.end?.reply;
  return {
    ...(reply?.error && { error: reply.error }),
    id: reply?.id ?? null,
    model: reply?.model ?? null,
    parts: reply?.parts ?? [],
    finishReason: reply?.finishReason ?? null,
    usage: reply?.usage ? withSavedBilling(usageOf(reply.usage), reply.usage.billing) : null,
    complete: true,
    streamed: false,
  };
}

function decodeResponse(tape: Tape, record: StepRecord, protocol: Protocol): WireReply {
  const { status, headers } = record.response ?? {};
  const contentType = responseHeader(record, "content-type");
  return decodeReply(protocol, { status, contentType, headers, body: storedResponse(tape, record) });
}

function polledReply(tape: Tape, id: string, protocol: Protocol): WireReply | undefined {
  for (const start of pollsOf(tape, id)) {
    const record = openRecord(start);
    for (const event of tape.eventsOfStep(start.n)) addToRecord(tape, record, event);
    const reply = decodeResponse(tape, record, protocol);
    if (reply.id === id && reply.complete && !reply.isPending) return reply;
  }
  return undefined;
}

/** An id for an imported call's reply, so that `continues` can be handled like a provider's link to a reply. */
export function importedReplyId(n: number): string {
  return `step ${n}`;
}

/** An embedding request is a model call, but is not part of a conversation. */
export function isConversational({ isEmbedding }: Pick<DecodedRequest, "isEmbedding">): boolean {
  return !isEmbedding;
}

/** A reply as the assistant message that later requests include. An empty reply gives no message. */
export function replyMessages(reply: WireReply | undefined): Message[] {
  return reply && reply.parts.length > 0 ? [{ role: "assistant", parts: reply.parts }] : [];
}

function importedRequest({ continues }: ModelStart, body: unknown): WireRequest {
  const { model, messages, tools, settings } = isRecord(body) ? body : ({} as Record<string, unknown>);
  const after = continues === undefined ? {} : { after: importedReplyId(continues) };
  return {
    model: typeof model === "string" ? model : null,
    messages: Array.isArray(messages) ? messages.filter(isMessage) : [],
    tools: Array.isArray(tools) ? tools.filter(isToolDefinition) : [],
    settings: isRecord(settings) ? (settings as JsonObject) : {},
    link: { ...after, instructions: 0, inherits: true },
  };
}

export function isMessage(value: unknown): value is Message {
  return (
    isRecord(value) &&
    typeof value.role === "string" &&
    Array.isArray(value.parts) &&
    value.parts.every(isPart)
  );
}

function isPart(value: unknown): boolean {
  if (!isRecord(value)) return false;
  return (value.type !== "text" && value.type !== "reasoning") || typeof value.text === "string";
}

function isToolDefinition(value: unknown): value is ToolDefinition {
  return isRecord(value) && typeof value.name === "string";
}
