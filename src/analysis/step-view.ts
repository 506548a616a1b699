import type { WireReply } from "../providers/index.ts";
import { costOf, type UserPrices } from "../providers/prices.ts";
import type { CallStart, HttpStart, RunEnd } from "../tape/events.ts";
import { netChanges } from "../tape/files.ts";
import { reasoningOf, textOf, toolCallsOf } from "../tape/messages.ts";
import type { Tape } from "../tape/tape.ts";
import { describeError } from "../tape/values.ts";
import { type DecodedRequest, sentUrl } from "./model-call.ts";
import { spendOf } from "./spend.ts";
import { responseHeader, type StepRecord } from "./step-record.ts";
import type { CallStep, ErrorView, HttpStep, ModelStep, StepStatus, Verdict } from "./types.ts";
import type { ViewRecord } from "./view-record.ts";

/** What a step's view depends on beyond its own events. */
export interface RunFacts {
  createdAt: string;
  prices: UserPrices | undefined;
  runEnd: RunEnd | undefined;
}

/** The run's end, for a reader that has not scanned that far. */
export function readRunEnd(tape: Tape): RunEnd | undefined {
  const last = tape.lastEvent();
  return last?.type === "run.end" ? last : undefined;
}

/** The view of a step that is not a model call. */
export function plainStep(record: ViewRecord, verdicts: Verdict[], facts: RunFacts): CallStep | HttpStep {
  const { start } = record;
  if (start.kind === "model") throw new Error(`Step ${start.n} is a model call without a request`);
  const view =
    start.kind === "http" ? httpStep(record, start, facts) : callStep(record, start, verdicts, facts);
  return Object.assign(view, spendOf(record, startTime(record, facts), facts.prices));
}

function startTime({ start }: StepRecord, { createdAt }: RunFacts): Date {
  return new Date(Date.parse(createdAt) + start.t);
}

function callStep(record: ViewRecord, start: CallStart, verdicts: Verdict[], facts: RunFacts): CallStep {
  const { end, yielded, response } = record;
  const traffic = record.traffic.view();
  const written = record.output.view();
  const files = netChanges(record.files);
  return {
    ...heading(record),
    kind: start.kind,
    status: callStatus(record, facts),
    name: start.name,
    args: start.args,
    ...(end?.result !== undefined && { result: end.result }),
    ...(yielded && { yielded }),
    ...(response && { httpStatus: response.status }),
    ...(traffic && { traffic }),
    ...(written && { written }),
    ...(files.length > 0 && { files }),
    ...failure(thrownIn(record), refusalIn(record)),
    ...(start.callId !== undefined && { callId: start.callId }),
    ...(start.via !== undefined && { via: start.via }),
    ...(verdicts.length > 0 && { verdicts }),
    ...timing(record),
  };
}

function httpStep(record: ViewRecord, start: HttpStart, facts: RunFacts): HttpStep {
  const { response, sentBytes, receivedBytes } = record;
  const isWhole = receivedBytes >= Number(responseHeader(record, "content-length"));
  const status = exchangeStatus(record, isWhole, facts);
  return {
    ...heading(record),
    kind: "http",
    status,
    method: start.method,
    url: sentUrl(start),
    httpStatus: response?.status ?? null,
    ...(start.streamed && { requestBytes: sentBytes }),
    responseBytes: receivedBytes,
    ...failure(status === "ok" ? undefined : thrownIn(record), refusalIn(record)),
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
  const priced = {
    model,
    usage: reply.usage,
    url,
    provider,
    at: startTime(record, facts),
    statedUsd: end?.costUsd,
  };
  const status = reply.error ? "error" : exchangeStatus(record, protocol !== null && reply.complete, facts);
  const reasoning = reasoningOf(reply.parts);
  const otherChoices = reply.otherChoices?.map(({ parts, finishReason }) => ({
    text: textOf(parts),
    toolCalls: toolCallsOf(parts),
    finishReason,
  }));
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
    ...costOf(priced, facts.prices),
    ...failure(reply.error, status === "ok" ? undefined : thrownIn(record)),
    ...(otherChoices && { otherChoices }),
    streamed: reply.streamed,
    firstChunkMs: firstChunkMs(record),
    ...(start.kind === "http" && start.sent && { patched: true }),
    ...timing(record),
  };
}

function callStatus(record: StepRecord, facts: RunFacts): StepStatus {
  const { end, response } = record;
  if (refusalIn(record)) return "error";
  if (end) return end.outcome === "cancelled" ? "ok" : end.outcome;
  // A program may exit without closing a connection that it opened.
  return response && hasExited(facts) ? "ok" : "open";
}

/** `isWhole`: the entire response arrived, whatever the program did next. */
function exchangeStatus(record: StepRecord, isWhole: boolean, facts: RunFacts): StepStatus {
  const { response, end } = record;
  if (refusalIn(record)) return "error";
  const isUnread = response !== undefined && record.firstChunkAt === undefined;
  switch (end?.outcome) {
    case undefined:
      // If the program exited by itself, a response with no end was left unread, and was not cut off.
      return hasExited(facts) && (isWhole || isUnread) ? "ok" : "open";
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

function hasExited({ runEnd }: RunFacts): boolean {
  return runEnd !== undefined && runEnd.status !== "interrupted";
}

function refusalIn({ response }: StepRecord): ErrorView | undefined {
  if (!response || response.status < 400) return undefined;
  return { name: `HTTP ${response.status}`, message: response.statusText ?? "" };
}

function heading({ start }: StepRecord) {
  return { n: start.n, parent: start.parent ?? null };
}

function timing({ start, end }: StepRecord) {
  const inferred = "name" in start ? start.inferred : undefined;
  const startMs = inferred ? Math.max(0, elapsed(inferred.ranMs, start.t)) : start.t;
  return {
    startMs,
    durationMs: end ? elapsed(startMs, end.t) : null,
    ...(inferred && { inferred: true as const }),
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
