import { responseHeader, storedResponse } from "../../analysis/step-record.ts";
import { isRecord, type Json, tryParseJson, withoutFields } from "../../base/json.ts";
import {
  type FramedResponse,
  frameError,
  frameReply,
  mayBeModelCall,
  type Protocol,
  protocolOf,
  providerOfHost,
  type ScriptedReply,
} from "../../providers/index.ts";
import { callKey, toolMentionsIn } from "../../providers/tool-shapes.ts";
import { maskSecrets } from "../../redaction/binary.ts";
import {
  isRoutingHeader,
  matchedPart,
  storedRequestHeaders,
  storedUrl,
} from "../../redaction/credentials.ts";
import { comparablePlaceholders } from "../../redaction/placeholders.ts";
import { StreamScrubber, streamKindOf } from "../../redaction/stream-scrubber.ts";
import { diffText } from "../../tape/delta.ts";
import { type HeaderList, type HttpStart, headerOf } from "../../tape/events.ts";
import type { Tape } from "../../tape/tape.ts";
import type { Call, Delivery, HttpCall } from "../boundary.ts";
import {
  bodyMeaning,
  boundaryOf,
  FORM_BOUNDARY,
  fixingBoundary,
  plainBody,
  urlEncodedFields,
} from "./http-body.ts";
import { codingsOf, decodesToMoreThan } from "./http-coding.ts";
import type { Answer, StartFields, StepKind, StoredCall } from "./step-kind.ts";

/** A longer body is stored as a stream, so that it is never in memory whole. */
const MAX_WHOLE_BODY_BYTES = 4 * 1024 * 1024;
/** A model request can be decoded only whole, and may hold images. Providers accept less than this. */
const MAX_MODEL_REQUEST_BYTES = 128 * 1024 * 1024;
/** No SDK retries this status. A retry of an injected failure would go live. */
const FINAL_ERROR_STATUS = 400;
const MEDIA_TYPE = /^(image|audio|video|font)\//i;

export const http: StepKind<HttpCall, HttpStart> = {
  isSafeToRetry: true,
  isConnection: true,

  store(call, { n, scrubber, bodies, patched }) {
    // Headers and URL come first, since the credentials in them are then removed from the body.
    const headers = storedRequestHeaders(withFixedBoundary(call.headers), scrubber);
    const url = storedUrl(call.url, scrubber);
    const start: StartFields<HttpStart> = { kind: "http", method: call.method, url, headers };
    if (call.streamed) start.streamed = true;

    const body = plainBody(call);
    if (typeof body !== "string") {
      if (body) start.body = { base64: maskSecrets(Buffer.from(body), scrubber).toString("base64") };
      return { start };
    }
    const { body: stored, text } = bodies.encode(n, body);
    start.body = stored;
    if (patched) {
      const delta = diffText(text, scrubber.scrub(patched.body));
      start.sent = { url: storedUrl(patched.url, scrubber), body: { base: n, delta } };
    }
    return { start, text };
  },

  restore(start, { tape, text: restoreText }) {
    const { method, url, headers = [], streamed, sent } = start;
    const text = tape.requestText(start.n);
    const body = text === undefined ? binaryBody(start) : restoreText(text);
    return {
      call: { kind: "http", method, url, headers, body, streamed },
      patched: sent && { url: sent.url, body: restoreText(tape.sentText(start) ?? "") },
    };
  },

  describe: ({ method, url }) => `${method} ${matchedPart(url)}`,
  key: ({ method, url }) => `${method} ${addressKey(url)}`,
  content: contentOf,
  meaning({ start, text: storedText }, ignoreFields) {
    // Format 1 stored a compressed body as it was sent.
    const body = storedText ?? plainBody({ ...start, headers: start.headers ?? [], body: binaryBody(start) });
    const text = typeof body === "string" ? body : (body?.toString("latin1") ?? "");
    return withoutFields(bodyMeaning(comparablePlaceholders(text)), ignoreFields);
  },
  conflict: (recorded, actual, tape) =>
    otherProvider(recorded.url, actual.url) ?? otherModel(recorded, actual, tape),

  inject(call, answer) {
    const { status, headers, chunks } = frameAnswer(call, answer);
    return [
      { type: "response", status, statusText: "", headers: [...headers, ["x-should-retry", "false"]] },
      ...chunks.map((bytes): Delivery => ({ type: "data", bytes })),
      { type: "end", outcome: "ok" },
    ];
  },
  outgoingTexts(call) {
    return [plainBody(call)?.toString() ?? "", call.url, ...call.headers.flat()];
  },

  callsModel: ({ method, url }) => mayBeModelCall(method, url),
  toolRequests(step, tape, isOneWay) {
    const { start, response } = step;
    if (!response || MEDIA_TYPE.test(responseHeader(step, "content-type") ?? "")) return [];
    const { asked, answered } = toolMentionsIn(storedResponse(tape, step), { isOneWay });
    const isFresh = mayBeModelCall(start.method, start.url);
    // A server that stores a conversation echoes the calls that the program gives it.
    const request = isFresh || asked.length === 0 ? "" : (tape.requestText(start.n) ?? "");
    const sent = new Set(toolMentionsIn(Buffer.from(request)).asked.map(callKey));
    return [{ event: response, asked: asked.filter((call) => !sent.has(callKey(call))), answered, isFresh }];
  },

  upload: {
    isStreamed: ({ streamed }) => streamed === true,
    limit: wholeBodyLimit,
    withBody: (call, body) => ({ ...call, body: body.length > 0 ? body : undefined, streamed: undefined }),
    encoder({ headers }, scrubber) {
      const encoder = new StreamScrubber(scrubber, streamKindOf(headerOf(headers, "content-type")));
      const boundary = boundaryOf(headers);
      return boundary ? fixingBoundary(boundary, encoder) : encoder;
    },
  },
};

/** Whether a body that is given at once must still be stored as a stream. */
export function isLongBody(
  request: Pick<HttpCall, "method" | "url" | "headers">,
  body: string | Uint8Array,
): boolean {
  const isLong = body.length > MAX_WHOLE_BODY_BYTES && body.length > wholeBodyLimit(request);
  const codings = isLong || typeof body === "string" ? [] : codingsOf(request.headers, body);
  return codings.length > 0
    ? decodesToMoreThan(wholeBodyLimit(request), body as Uint8Array, codings)
    : isLong;
}

function wholeBodyLimit({ method, url }: Pick<HttpCall, "method" | "url">): number {
  return mayBeModelCall(method, url) ? MAX_MODEL_REQUEST_BYTES : MAX_WHOLE_BODY_BYTES;
}

/** The path and query of a stored URL, with parameters sorted by name. */
export function addressKey(url: string): string {
  const [path, query] = matchedPart(url).split(/\?(.*)/s);
  if (query === undefined) return path ?? "";
  const parameters = new URLSearchParams(urlEncodedFields(query));
  parameters.sort();
  return `${path}?${parameters}`;
}

/** Hosts differ only where both belong to known providers. A gateway or a local server may replace either. */
export function otherProvider(recordedUrl: string, actualUrl: string): [string, string] | undefined {
  if (recordedUrl === actualUrl) return undefined;
  const [recorded, actual] = [providerOfHost(recordedUrl), providerOfHost(actualUrl)];
  return recorded && actual && recorded !== actual
    ? [`provider ${recorded}`, `provider ${actual}`]
    : undefined;
}

export interface ModelCall {
  protocol: Protocol;
  url: string;
  headers: HeaderList;
  text: string;
  body: unknown;
}

export function asModelCall(call: Call): ModelCall | undefined {
  if (!("url" in call) || !mayBeModelCall(call.method, call.url)) return undefined;
  const text = plainBody(call);
  if (typeof text !== "string") return undefined;
  const body = tryParseJson(text);
  const protocol = protocolOf(call.method, call.url, body);
  return protocol ? { protocol, url: call.url, headers: call.headers, text, body } : undefined;
}

/** `undefined` unless `result` is a string or `{ text, toolCalls }`. */
export function asScriptedReply(result: Json): ScriptedReply | undefined {
  if (typeof result === "string") return { text: result };
  if (!isRecord(result)) return undefined;
  const { text = "", toolCalls = [], ...unknown } = result;
  if (typeof text !== "string" || !Array.isArray(toolCalls) || Object.keys(unknown).length > 0) {
    return undefined;
  }
  const isCall = (call: Json) => isRecord(call) && typeof call.name === "string";
  return toolCalls.every(isCall) ? ({ text, toolCalls } as ScriptedReply) : undefined;
}

function frameAnswer(call: HttpCall, answer: Answer): FramedResponse {
  const model = asModelCall(call);
  if ("fail" in answer) return frameError(model?.protocol ?? "openai-chat", FINAL_ERROR_STATUS, answer.fail);
  const reply = asScriptedReply(answer.result);
  if (model && reply) return frameReply(model.protocol, model, reply);
  const chunks = [Buffer.from(JSON.stringify(answer.result))];
  return { status: 200, headers: [["content-type", "application/json"]], chunks };
}

function contentOf({ start: { body }, text }: StoredCall<HttpStart>): string {
  return text ?? (body && "base64" in body ? body.base64 : "");
}

function binaryBody({ body }: StartFields<HttpStart>): Buffer | undefined {
  return body && "base64" in body ? Buffer.from(body.base64, "base64") : undefined;
}

function withFixedBoundary(headers: HeaderList): HeaderList {
  const boundary = boundaryOf(headers);
  if (!boundary) return headers;
  return headers.map(([name, value]) => [
    name,
    name === "content-type" ? value.replace(/(boundary="?)[^";]+/i, `$1${FORM_BOUNDARY}`) : value,
  ]);
}

function otherModel(
  recorded: StartFields<HttpStart>,
  actual: StartFields<HttpStart>,
  tape: Tape,
): [string, string] | undefined {
  for (const [name] of [...(recorded.headers ?? []), ...(actual.headers ?? [])]) {
    if (!isRoutingHeader(name)) continue;
    const [before, now] = [headerOf(recorded.headers, name), headerOf(actual.headers, name)];
    // Format 1 kept few of these headers. Providers differ only where both are known, as with hosts.
    const isUnknown =
      (!before && tape.header.version === 1) || (name.endsWith("provider") && !(before && now));
    if (before !== now && !isUnknown)
      return [before ? `${name}: ${before}` : "", now ? `${name}: ${now}` : ""];
  }
  return undefined;
}
