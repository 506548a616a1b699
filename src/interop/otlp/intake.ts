import { messageOf, RetakeError } from "../../base/errors.ts";
import { isRecord } from "../../base/json.ts";
import type { Fields } from "../../providers/types.ts";
import { RESOURCE_SPANS_KEYS, SCOPE_KEYS, SCOPE_SPANS_KEYS, sourceFromJson, spanFromJson } from "./json.ts";
import { encodedSpans, partialSuccessToProtobuf, spanFromProtobuf, statusToProtobuf } from "./protobuf.ts";
import { CONTENT_TYPES, type Encoding, rejectionReason, type Span } from "./span.ts";

/**
 * What a server needs for `POST /v1/traces`. Three pure functions turn a request into a run: `decodeTraces` here,
 * `readSpan` for each span, and `traceRun` for the records of one trace.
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
  const bytes = Buffer.from(body.buffer, body.byteOffset, body.byteLength);
  const decoded: DecodedTraces = { spans: [], rejected: 0, reason: undefined };
  try {
    // One at a time, so that rejected spans take no memory.
    for (const span of encoding === "json" ? jsonSpans(bytes.toString().trim()) : protobufSpans(bytes)) {
      const reason = rejectionReason(span);
      if (reason === undefined) decoded.spans.push(span);
      else decoded.rejected++;
      decoded.reason ??= reason;
    }
  } catch (cause) {
    throw new RetakeError(
      "bad_input",
      `The body is not an OTLP trace request in ${encoding}: ${messageOf(cause)}`,
      {
        hint: "Check that Content-Type and Content-Encoding describe the body.",
        cause,
      },
    );
  }
  return decoded;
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

function* protobufSpans(bytes: Buffer): Generator<Span> {
  for (const encoded of encodedSpans(bytes)) yield spanFromProtobuf(encoded);
}

function* jsonSpans(text: string): Generator<Span> {
  const request: unknown = JSON.parse(text || "{}");
  if (!isRecord(request)) throw new Error("it is not a JSON object");
  for (const resourceSpans of objectsAt(request, RESOURCE_SPANS_KEYS)) {
    for (const scopeSpans of objectsAt(resourceSpans, SCOPE_SPANS_KEYS)) {
      const scope = SCOPE_KEYS.map((key) => scopeSpans[key]).find(isRecord);
      const source = sourceFromJson(resourceSpans.resource, scope);
      for (const span of objectsAt(scopeSpans, ["spans"])) yield spanFromJson(span, source);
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
