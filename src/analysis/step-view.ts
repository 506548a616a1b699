import type { WireReply } from "../providers/index.ts";
import { costOf, type UserPrices } from "../providers/prices.ts";
import type { CallStart, HttpStart, RunEnd } from "../tape/events.ts";
import { reasoningOf, textOf, toolCallsOf } from "../tape/messages.ts";
import { describeError } from "../tape/values.ts";
import { type DecodedRequest, sentUrl } from "./model-call.ts";
import { responseHeader, type StepRecord } from "./step-record.ts";
import type { CallStep, ErrorView, HttpStep, ModelStep, StepStatus, Verdict } from "./types.ts";

/** What a step's view depends on beyond its own events. */
export interface RunFacts {
  createdAt: string;
  prices: UserPrices | undefined;
  runEnd: RunEnd | undefined;
}

export function callStep(record: StepRecord, start: CallStart, verdicts: Verdict[]): CallStep {
  const { end, yielded } = record;
  const outcome = end?.outcome ?? "open";
  return {
    ...heading(record),
    kind: start.kind,
    status: outcome === "cancelled" ? "ok" : outcome,
    name: start.name,
    args: start.args,
    ...(end?.result !== undefined && { result: end.result }),
    ...(yielded && { yielded }),
    ...failure(thrownIn(record)),
    ...(start.callId !== undefined && { callId: start.callId }),
    ...(start.via !== undefined && { via: start.via }),
    ...(verdicts.length > 0 && { verdicts }),
    ...timing(record),
  };
}

export function httpStep(record: StepRecord, start: HttpStart, facts: RunFacts): HttpStep {
  const { response, responseBytes } = record;
  const isWhole = responseBytes >= Number(responseHeader(record, "content-length"));
  const status = exchangeStatus(record, isWhole, facts);
  const refusal = response && { name: `HTTP ${response.status}`, message: response.statusText ?? "" };
  return {
    ...heading(record),
    kind: "http",
    status,
    method: start.method,
    url: sentUrl(start),
    httpStatus: response?.status ?? null,
    responseBytes,
    ...failure(status === "ok" ? undefined : thrownIn(record), status === "error" ? refusal : undefined),
    firstChunkMs: firstChunkMs(record),
    ...timing(record),
  };
}

export function modelStep(
  record: StepRecord,
  { protocol, request }: DecodedRequest,
  reply: WireReply,
  facts: RunFacts,
): ModelStep {
  const { start, end } = record;
  const model = reply.model ?? request.model;
  const url = start.kind === "http" ? sentUrl(start) : undefined;
  const provider = start.kind === "model" ? start.provider : undefined;
  const at = new Date(Date.parse(facts.createdAt) + start.t);
  const priced = { model, usage: reply.usage, url, provider, at, billing: reply.billing };
  const status = reply.error ? "error" : exchangeStatus(record, protocol !== null && reply.complete, facts);
  const reasoning = reasoningOf(reply.parts);
  return {
    ...heading(record),
    kind: "model",
    status,
    protocol: start.kind === "model" ? (start.protocol ?? null) : protocol,
    ...(provider !== undefined && { provider }),
    ...(url !== undefined && { url }),
    model,
    httpStatus: record.response?.status ?? null,
    text: textOf(reply.parts),
    ...(reasoning !== "" && { reasoning }),
    toolCalls: toolCallsOf(reply.parts),
    finishReason: reply.finishReason,
    usage: reply.usage,
    costUsd: end?.costUsd ?? costOf(priced, facts.prices),
    ...failure(reply.error, status === "ok" ? undefined : thrownIn(record)),
    streamed: reply.streamed,
    firstChunkMs: firstChunkMs(record),
    ...(start.kind === "http" && start.sent && { patched: true }),
    ...timing(record),
  };
}

/** `isWhole`: everything that the response had to say arrived, whatever the program did next. */
function exchangeStatus(record: StepRecord, isWhole: boolean, { runEnd }: RunFacts): StepStatus {
  const { response, end } = record;
  if (response && response.status >= 400) return "error";
  const isUnread = response !== undefined && record.firstChunkAt === undefined;
  switch (end?.outcome) {
    case undefined:
      // Where the program ended by itself, a response that has no end was left unread rather than cut off.
      return runEnd && runEnd.status !== "interrupted" && (isWhole || isUnread) ? "ok" : "open";
    case "cancelled":
      return isWhole || isUnread ? "ok" : "aborted";
    case "aborted":
      return isWhole && !isUnread ? "ok" : "aborted";
    case "error":
      return "error";
    default:
      return "ok";
  }
}

function heading({ start }: StepRecord) {
  return { n: start.n, parent: start.parent ?? null };
}

function timing({ start, end }: StepRecord) {
  return {
    startMs: start.t,
    durationMs: end ? elapsed(start.t, end.t) : null,
    ...(start.reused && { reused: true as const }),
    ...(end?.injected && { injected: true as const }),
  };
}

function firstChunkMs({ start, firstChunkAt }: StepRecord): number | null {
  return firstChunkAt === undefined ? null : elapsed(start.t, firstChunkAt);
}

function elapsed(from: number, to: number): number {
  return Math.round((to - from) * 1000) / 1000;
}

function thrownIn({ end }: StepRecord): ErrorView | undefined {
  const hasFailed = end?.error !== undefined || end?.outcome === "error";
  return hasFailed ? describeError(end?.error) : undefined;
}

function failure(...candidates: (ErrorView | undefined)[]): { error?: ErrorView } {
  const error = candidates.find((candidate) => candidate !== undefined);
  return error ? { error } : {};
}
