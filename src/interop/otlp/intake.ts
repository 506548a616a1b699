import { asBuffer } from "../../base/bytes.ts";
import { messageOf, RetakeError } from "../../base/errors.ts";
import { isRecord } from "../../base/json.ts";
import type { Fields } from "../../providers/types.ts";
import { SCOPE_KEYS, sourceFromJson } from "./json.ts";
import { encodedSpans, partialSuccessToProtobuf, statusToProtobuf } from "./protobuf.ts";
import { conventionalSpan } from "./senders/index.ts";
import { LOGS, type Signal, TRACES } from "./signals.ts";
import { CONTENT_TYPES, type Encoding, type LogRecord, rejectionReason, type Span } from "./span.ts";

/**
 * What a server needs for `POST /v1/traces`. Three pure functions turn a request into a run: `decodeTraces` here,
 * `readSpan` for each span, and `traceRun` for the records of one trace. For `POST /v1/logs`, `decodeLogs` and a
 * `LogReader` give the spans.
 */

export interface DecodedTraces {
  spans: Span[];
  /** How many spans were left out for their ids, and why the first was. */
  rejected: number;
  reason: string | undefined;
}

/** The `google.rpc.Code` that goes with an HTTP status. */
const RPC_CODES = new Map([
  [401, 16],
  [403, 7],
  [404, 5],
  [413, 8],
  [429, 8],
  [500, 13],
  [503, 14],
]);
const INVALID_ARGUMENT = 3;

/** `undefined` for a type that OTLP does not use. */
export function encodingOf(contentType: string | null | undefined): Encoding | undefined {
  const type = contentType?.split(";")[0]?.trim().toLowerCase();
  if (type === CONTENT_TYPES.json) return "json";
  return type === CONTENT_TYPES.protobuf || type === "application/protobuf" ? "protobuf" : undefined;
}

/** Reads one decompressed `ExportTraceServiceRequest`, or throws a `RetakeError`. */
export function decodeTraces(body: Uint8Array, encoding: Encoding): DecodedTraces {
  const decoded: DecodedTraces = { spans: [], rejected: 0, reason: undefined };
  // One at a time, so that rejected spans take no memory.
  for (const span of itemsOf(TRACES, body, encoding)) {
    const reason = rejectionReason(span);
    const kept = reason === undefined ? conventionalSpan(span) : undefined;
    if (kept) decoded.spans.push(kept);
    if (reason !== undefined) decoded.rejected++;
    decoded.reason ??= reason;
  }
  return decoded;
}

/** The records of one decompressed `ExportLogsServiceRequest`. Reading them may throw a `RetakeError`. */
export function decodeLogs(body: Uint8Array, encoding: Encoding): Iterable<LogRecord> {
  return itemsOf(LOGS, body, encoding);
}

/** The body of a 200 response. */
export function encodeResponse(
  { rejected, reason = "" }: Omit<DecodedTraces, "spans">,
  encoding: Encoding,
): Uint8Array {
  if (encoding === "protobuf")
    return rejected > 0 ? partialSuccessToProtobuf(rejected, reason) : new Uint8Array();
  const partialSuccess = rejected > 0 ? { rejectedSpans: String(rejected), errorMessage: reason } : undefined;
  return Buffer.from(JSON.stringify({ partialSuccess }));
}

/** The body of an error response: a `google.rpc.Status`. */
export function encodeStatus(httpStatus: number, message: string, encoding: Encoding): Uint8Array {
  const code = RPC_CODES.get(httpStatus) ?? INVALID_ARGUMENT;
  return encoding === "json"
    ? Buffer.from(JSON.stringify({ code, message }))
    : statusToProtobuf(code, message);
}

function* itemsOf<Item>(signal: Signal<Item>, body: Uint8Array, encoding: Encoding): Generator<Item> {
  const bytes = asBuffer(body);
  try {
    if (encoding === "json") yield* jsonItems(signal, bytes.toString().trim());
    else for (const encoded of encodedSpans(bytes)) yield signal.fromProtobuf(encoded);
  } catch (cause) {
    const problem = `The body is not an OTLP ${signal.name} request in ${encoding}: ${messageOf(cause)}`;
    const hint = "Check that Content-Type and Content-Encoding describe the body.";
    throw new RetakeError("bad_input", problem, { hint, cause });
  }
}

function* jsonItems<Item>({ keys, fromJson }: Signal<Item>, text: string): Generator<Item> {
  const request: unknown = JSON.parse(text || "{}");
  if (!isRecord(request)) throw new Error("it is not a JSON object");
  for (const ofResource of objectsAt(request, keys.resources)) {
    for (const ofScope of objectsAt(ofResource, keys.scopes)) {
      const scope = SCOPE_KEYS.map((key) => ofScope[key]).find(isRecord);
      const source = sourceFromJson(ofResource.resource, scope);
      for (const item of objectsAt(ofScope, keys.items)) yield fromJson(item, source);
    }
  }
}

function objectsAt(holder: Fields, keys: string[]): Fields[] {
  return keys.flatMap((key) => {
    const list = holder[key] ?? [];
    if (!Array.isArray(list) || !list.every(isRecord)) throw new Error(`"${key}" is not an array of objects`);
    return list;
  });
}
