import { create, type DescMessage, type MessageInitShape, toBinary } from "@bufbuild/protobuf";
import { BinaryReader, WireType } from "@bufbuild/protobuf/wire";
import type { Json } from "../../base/json.ts";
import { decodeMessage } from "./decode-message.ts";
import * as otlp from "./generated/otlp_pb.ts";
import {
  type Attributes,
  checkDepth,
  integerOf,
  type LogRecord,
  logRecordOf,
  millisecondsOf,
  nanosecondsOf,
  parentId,
  type Source,
  type Span,
  STATUS_ERROR,
} from "./span.ts";

/** Converts between spans and the messages of `otlp.proto`. Each reader throws if its bytes are damaged. */

/** The bytes of one span, which are a view of the request that holds them. */
export interface EncodedSpan {
  bytes: Uint8Array;
  source: Source;
}

/** A count of rejected spans or a status code, with the server's explanation. */
interface NumberedMessage {
  number: number;
  message: string;
}

/** Splits an `ExportTraceServiceRequest` into its spans, or a logs request into its records, without decoding them. */
export function* encodedSpans(request: Uint8Array): Generator<EncodedSpan> {
  const { resourceSpans } = decodeMessage(otlp.ExportTraceServiceRequestSchema, request);
  for (const group of resourceSpans) {
    const resource = readAttributes(group.resource?.attributes ?? []);
    for (const { scope, spans } of group.scopeSpans.concat(group.instrumentationLibrarySpans)) {
      const source = { resource, scope: scope?.name ?? "" };
      for (const bytes of spans) yield { bytes, source };
    }
  }
}

/** The size of the top-level field that `head` opens, so that a large file can be read one field at a time. */
export function fieldSize(head: Uint8Array): number {
  const reader = new BinaryReader(head);
  const [number, type] = reader.tag();
  if (type === WireType.LengthDelimited) return reader.uint32() + reader.pos;
  reader.skip(type, number);
  return reader.pos;
}

export function spanFromProtobuf({ bytes, source }: EncodedSpan): Span {
  const span = decodeMessage(otlp.SpanSchema, bytes);
  return {
    traceId: textOf(span.traceId, "hex"),
    spanId: textOf(span.spanId, "hex"),
    parentSpanId: parentId(textOf(span.parentSpanId, "hex")),
    name: span.name,
    kind: span.kind,
    start: millisecondsOf(span.startTimeUnixNano),
    end: millisecondsOf(span.endTimeUnixNano),
    attributes: readAttributes(span.attributes),
    events: span.events.map(({ name, timeUnixNano, attributes }) => ({
      name,
      time: millisecondsOf(timeUnixNano),
      attributes: readAttributes(attributes),
    })),
    failure: span.status?.code === STATUS_ERROR ? span.status.message : undefined,
    dropped:
      span.droppedEventsCount > 0 || [span, ...span.events].some((each) => each.droppedAttributesCount > 0),
    source,
  };
}

export function logRecordFromProtobuf({ bytes, source }: EncodedSpan): LogRecord {
  const record = decodeMessage(otlp.LogRecordSchema, bytes);
  return logRecordOf({
    traceId: textOf(record.traceId, "hex"),
    spanId: textOf(record.spanId, "hex"),
    name: record.eventName,
    time: millisecondsOf(record.timeUnixNano || record.observedTimeUnixNano),
    attributes: readAttributes(record.attributes),
    body: record.body ? readValue(record.body, 0) : null,
    dropped: record.droppedAttributesCount > 0,
    source,
  });
}

/** A file does not say which signal it holds. A log record starts with one of its times, and a span never does. */
export function isLogRecord({ bytes }: EncodedSpan): boolean {
  if (bytes.length === 0) return false;
  const [number, type] = new BinaryReader(bytes).tag();
  const { timeUnixNano, observedTimeUnixNano } = otlp.LogRecordSchema.field;
  return type === WireType.Bit64 && [timeUnixNano.number, observedTimeUnixNano.number].includes(number);
}

function readAttributes(list: otlp.KeyValue[], depth = 0): Attributes {
  const attributes: Attributes = new Map();
  for (const { key, value } of list) attributes.set(key, value ? readValue(value, depth) : null);
  return attributes;
}

function readValue({ value: held }: otlp.AnyValue, depth: number): Json {
  checkDepth(depth);
  switch (held.case) {
    case "intValue":
      return integerOf(held.value);
    case "doubleValue":
      return Number.isFinite(held.value) ? held.value : null;
    case "bytesValue":
      return textOf(held.value, "base64");
    case "arrayValue":
      return held.value.values.map((item) => readValue(item, depth + 1));
    case "kvlistValue":
      return Object.fromEntries(readAttributes(held.value.values, depth + 1));
    default:
      return held.value ?? null;
  }
}

function textOf(bytes: Uint8Array, encoding: "hex" | "base64"): string {
  return Buffer.from(bytes).toString(encoding);
}

/** A whole `ExportTraceServiceRequest`. Several of them, one after another, are also one. */
export function requestToProtobuf(spans: readonly Span[], { resource, scope }: Source): Uint8Array {
  const scopeSpans = [{ scope: { name: scope }, spans: spans.map(spanToProtobuf) }];
  return encode(otlp.ExportTraceServiceRequestSchema, {
    resourceSpans: [{ resource: { attributes: writeAttributes(resource) }, scopeSpans }],
  });
}

function spanToProtobuf(span: Span): Uint8Array {
  return encode(otlp.SpanSchema, {
    traceId: Buffer.from(span.traceId, "hex"),
    spanId: Buffer.from(span.spanId, "hex"),
    parentSpanId: Buffer.from(span.parentSpanId, "hex"),
    name: span.name,
    kind: span.kind,
    startTimeUnixNano: nanosecondsOf(span.start),
    endTimeUnixNano: nanosecondsOf(span.end),
    attributes: writeAttributes(span.attributes),
    events: span.events.map(({ name, time, attributes }) => ({
      name,
      timeUnixNano: nanosecondsOf(time),
      attributes: writeAttributes(attributes),
    })),
    status: span.failure === undefined ? undefined : { code: STATUS_ERROR, message: span.failure },
  });
}

function writeAttributes(entries: Iterable<[string, Json]>): otlp.KeyValue[] {
  return Array.from(entries, ([key, value]) =>
    create(otlp.KeyValueSchema, { key, value: writeValue(value) }),
  );
}

function writeValue(value: Json): MessageInitShape<typeof otlp.AnyValueSchema> {
  if (value === null) return {};
  if (typeof value === "string") return { value: { case: "stringValue", value } };
  if (typeof value === "boolean") return { value: { case: "boolValue", value } };
  if (Array.isArray(value))
    return { value: { case: "arrayValue", value: { values: value.map(writeValue) } } };
  if (typeof value === "object") {
    return { value: { case: "kvlistValue", value: { values: writeAttributes(Object.entries(value)) } } };
  }
  if (Number.isSafeInteger(value)) return { value: { case: "intValue", value: BigInt(value) } };
  return { value: { case: "doubleValue", value } };
}

export function statusToProtobuf(code: number, message: string): Uint8Array {
  return encode(otlp.RpcStatusSchema, { code, message });
}

export function statusFromProtobuf(bytes: Uint8Array): NumberedMessage {
  const { code, message } = decodeMessage(otlp.RpcStatusSchema, bytes);
  return { number: code, message };
}

export function partialSuccessToProtobuf(rejected: number, errorMessage: string): Uint8Array {
  const partialSuccess = { rejectedSpans: BigInt(rejected), errorMessage };
  return encode(otlp.ExportTraceServiceResponseSchema, { partialSuccess });
}

export function partialSuccessFromProtobuf(bytes: Uint8Array): NumberedMessage {
  const { partialSuccess } = decodeMessage(otlp.ExportTraceServiceResponseSchema, bytes);
  return { number: Number(partialSuccess?.rejectedSpans ?? 0), message: partialSuccess?.errorMessage ?? "" };
}

function encode<Schema extends DescMessage>(schema: Schema, fields: MessageInitShape<Schema>): Uint8Array {
  return toBinary(schema, create(schema, fields));
}
