import { isRecord, type Json, type JsonObject } from "../../base/json.ts";
import { fieldsOf, listOf, recordsOf, stringOf } from "../../providers/fields.ts";
import type { Fields } from "../../providers/types.ts";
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
  SPAN_KIND,
  type Span,
  STATUS_ERROR,
} from "./span.ts";

/**
 * OTLP's JSON encoding. The reader also accepts protobuf's general JSON mapping (base64 ids, enum names, snake
 * case) and Grafana Tempo's `batches`, which real files use.
 */

export const SCOPE_KEYS = ["scope", "instrumentationLibrary", "instrumentation_library"];

const HEX = /^[0-9a-f]*$/i;

export function sourceFromJson(resource: unknown, scope: unknown): Source {
  return {
    resource: readAttributes(fieldsOf(resource).attributes, 0),
    scope: stringOf(fieldsOf(scope).name),
  };
}

export function spanFromJson(json: Fields, source: Source): Span {
  const status = fieldsOf(json.status);
  const failed = status.code === STATUS_ERROR || status.code === "STATUS_CODE_ERROR";
  const events = recordsOf(json.events);
  const kind = json.kind === "SPAN_KIND_CLIENT" ? SPAN_KIND.client : json.kind;
  return {
    traceId: hexId(json.traceId ?? json.trace_id),
    spanId: hexId(json.spanId ?? json.span_id),
    parentSpanId: parentId(hexId(json.parentSpanId ?? json.parent_span_id)),
    name: stringOf(json.name),
    kind: typeof kind === "number" ? kind : SPAN_KIND.unspecified,
    start: millisecondsOf(json.startTimeUnixNano ?? json.start_time_unix_nano),
    end: millisecondsOf(json.endTimeUnixNano ?? json.end_time_unix_nano),
    attributes: readAttributes(json.attributes, 0),
    events: events.map((event) => ({
      name: stringOf(event.name),
      time: millisecondsOf(event.timeUnixNano ?? event.time_unix_nano),
      attributes: readAttributes(event.attributes, 0),
    })),
    failure: failed ? stringOf(status.message) : undefined,
    dropped: reportsDropped(json) || events.some(reportsDropped),
    source,
  };
}

export function logRecordFromJson(json: Fields, source: Source): LogRecord {
  const observed = json.observedTimeUnixNano ?? json.observed_time_unix_nano;
  return logRecordOf({
    traceId: hexId(json.traceId ?? json.trace_id),
    spanId: hexId(json.spanId ?? json.span_id),
    name: stringOf(json.eventName ?? json.event_name),
    time: millisecondsOf(json.timeUnixNano ?? json.time_unix_nano) || millisecondsOf(observed),
    attributes: readAttributes(json.attributes, 0),
    body: readValue(json.body, 0),
    dropped: reportsDropped(json),
    source,
  });
}

function reportsDropped(json: Fields): boolean {
  const attributes = json.droppedAttributesCount ?? json.dropped_attributes_count;
  const events = json.droppedEventsCount ?? json.dropped_events_count;
  return [attributes, events].some((count) => typeof count !== "object" && Number(count) > 0);
}

/** Both sizes of id end in padding when written as base64, so they are never taken for hex. */
function hexId(id: unknown): string {
  const text = stringOf(id);
  if (HEX.test(text)) return text.toLowerCase();
  return text.endsWith("=") ? Buffer.from(text, "base64").toString("hex") : "";
}

function readAttributes(list: unknown, depth: number): Attributes {
  // MLflow's own files have a plain object here.
  const attributes: Attributes = new Map(isRecord(list) ? Object.entries(list as JsonObject) : []);
  for (const { key, value } of recordsOf(list)) attributes.set(stringOf(key), readValue(value, depth));
  return attributes;
}

function readValue(json: unknown, depth: number): Json {
  checkDepth(depth);
  const value = fieldsOf(json);
  const text = value.stringValue ?? value.string_value ?? value.bytesValue ?? value.bytes_value;
  if (typeof text === "string") return text;
  const integer = value.intValue ?? value.int_value;
  if (typeof integer === "string" || typeof integer === "number") return integerOf(integer);
  const double = value.doubleValue ?? value.double_value;
  if (typeof double === "string" || typeof double === "number") {
    return Number.isFinite(Number(double)) ? Number(double) : null;
  }
  const flag = value.boolValue ?? value.bool_value;
  if (typeof flag === "boolean") return flag;
  const array = value.arrayValue ?? value.array_value;
  if (array) return listOf(fieldsOf(array).values).map((item) => readValue(item, depth + 1));
  const map = value.kvlistValue ?? value.kvlist_value;
  return map ? Object.fromEntries(readAttributes(fieldsOf(map).values, depth + 1)) : null;
}

/** A whole `ExportTraceServiceRequest`, a span at a time. */
export function* requestToJson(spans: Iterable<Span>, { resource, scope }: Source): Generator<string> {
  yield `{"resourceSpans":[{"resource":${JSON.stringify({ attributes: writeAttributes(resource) })},`;
  yield `"scopeSpans":[{"scope":${JSON.stringify({ name: scope })},"spans":[`;
  let separator = "";
  for (const span of spans) {
    yield separator + JSON.stringify(writeSpan(span));
    separator = ",";
  }
  yield "]}]}]}\n";
}

function writeSpan(span: Span): JsonObject {
  return {
    traceId: span.traceId,
    spanId: span.spanId,
    ...(span.parentSpanId && { parentSpanId: span.parentSpanId }),
    name: span.name,
    kind: span.kind,
    startTimeUnixNano: String(nanosecondsOf(span.start)),
    endTimeUnixNano: String(nanosecondsOf(span.end)),
    attributes: writeAttributes(span.attributes),
    events: span.events.map(({ name, time, attributes }) => ({
      timeUnixNano: String(nanosecondsOf(time)),
      name,
      attributes: writeAttributes(attributes),
    })),
    status: span.failure === undefined ? {} : { code: STATUS_ERROR, message: span.failure },
  };
}

function writeAttributes(entries: Iterable<[string, Json]>): Json {
  return Array.from(entries, ([key, value]) => ({ key, value: writeValue(value) }));
}

function writeValue(value: Json): JsonObject {
  if (typeof value === "string") return { stringValue: value };
  if (typeof value === "boolean") return { boolValue: value };
  if (typeof value === "number") {
    return Number.isSafeInteger(value) ? { intValue: String(value) } : { doubleValue: value };
  }
  if (Array.isArray(value)) return { arrayValue: { values: value.map(writeValue) } };
  return value === null ? {} : { kvlistValue: { values: writeAttributes(Object.entries(value)) } };
}
