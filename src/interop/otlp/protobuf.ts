import { BinaryReader, BinaryWriter, WireType } from "@bufbuild/protobuf/wire";
import type { Json } from "../../base/json.ts";
import {
  type Attributes,
  integerOf,
  MAX_VALUE_DEPTH,
  millisecondsOf,
  nanosecondsOf,
  parentId,
  type Source,
  type Span,
  type SpanEvent,
  STATUS_ERROR,
} from "./span.ts";

/** OTLP's binary encoding, by the field numbers of `trace.proto` and `common.proto`. Readers throw at damage. */

const { Varint, Bit64, LengthDelimited } = WireType;

/** A field's number with its wire type, as it is written. One of another type is an unknown field. */
const tag = (field: number, type: WireType = LengthDelimited) => (field << 3) | type;

const REQUEST = { resourceSpans: tag(1) };
const RESOURCE_SPANS = { resource: tag(1), scopeSpans: tag(2), instrumentationLibrarySpans: tag(1000) };
const RESOURCE = { attributes: tag(1) };
const SCOPE_SPANS = { scope: tag(1), spans: tag(2) };
const SCOPE = { name: tag(1) };
const SPAN = {
  traceId: tag(1),
  spanId: tag(2),
  parentSpanId: tag(4),
  name: tag(5),
  kind: tag(6, Varint),
  start: tag(7, Bit64),
  end: tag(8, Bit64),
  attributes: tag(9),
  droppedAttributes: tag(10, Varint),
  events: tag(11),
  droppedEvents: tag(12, Varint),
  status: tag(15),
};
const EVENT = { time: tag(1, Bit64), name: tag(2), attributes: tag(3), droppedAttributes: tag(4, Varint) };
const STATUS = { message: tag(2), code: tag(3, Varint) };
const KEY_VALUE = { key: tag(1), value: tag(2) };
const VALUE = {
  string: tag(1),
  bool: tag(2, Varint),
  int: tag(3, Varint),
  double: tag(4, Bit64),
  array: tag(5),
  map: tag(6),
  bytes: tag(7),
};
const LIST = { values: tag(1) };
const RESPONSE = { partialSuccess: tag(1) };
/** `ExportTracePartialSuccess` and `google.rpc.Status` both open with a number and a message. */
const NUMBERED_MESSAGE = { number: tag(1, Varint), message: tag(2) };

/** Walks nested messages in one buffer, without a slice or a reader for each. */
class Reader extends BinaryReader {
  readonly #bytes: Buffer;

  constructor(bytes: Buffer) {
    super(bytes);
    this.#bytes = bytes;
  }

  /** Where the length-delimited field at hand ends. */
  fieldEnd(): number {
    const end = this.uint32() + this.pos;
    if (end > this.len) throw new Error("a field is longer than the data that holds it");
    return end;
  }

  /** The next field's tag in a message that ends at `end`, or 0 after the last. */
  next(end: number): number {
    if (this.pos > end) throw new Error("a field is longer than the message that holds it");
    return this.pos === end ? 0 : tag(...this.tag());
  }

  ignore(field: number): void {
    this.skip(field & 7, field >>> 3);
  }

  text(encoding: "utf8" | "hex" | "base64" = "utf8"): string {
    const end = this.fieldEnd();
    const text = this.#bytes.toString(encoding, this.pos, end);
    this.pos = end;
    return text;
  }

  /** Calls `read` at each occurrence of one field, and passes over the others. */
  each(wanted: number, end: number, read: () => void): void {
    for (let field = this.next(end); field; field = this.next(end)) {
      if (field === wanted) read();
      else this.ignore(field);
    }
  }
}

/** Where one span's bytes are, so that it can be read now or later. */
export interface SpanPlace {
  start: number;
  end: number;
  source: Source;
}

export function findSpans(request: Buffer): SpanPlace[] {
  const reader = new Reader(request);
  const places: SpanPlace[] = [];
  reader.each(REQUEST.resourceSpans, reader.len, () => {
    const resource: Attributes = new Map();
    const end = reader.fieldEnd();
    for (let field = reader.next(end); field; field = reader.next(end)) {
      if (field === RESOURCE_SPANS.resource) {
        reader.each(RESOURCE.attributes, reader.fieldEnd(), () => readAttribute(reader, resource, 0));
      } else if (
        field === RESOURCE_SPANS.scopeSpans ||
        field === RESOURCE_SPANS.instrumentationLibrarySpans
      ) {
        findInScope(reader, { resource, scope: "" }, places);
      } else {
        reader.ignore(field);
      }
    }
  });
  return places;
}

function findInScope(reader: Reader, source: Source, places: SpanPlace[]): void {
  const end = reader.fieldEnd();
  for (let field = reader.next(end); field; field = reader.next(end)) {
    if (field === SCOPE_SPANS.scope) {
      reader.each(SCOPE.name, reader.fieldEnd(), () => {
        source.scope = reader.text();
      });
    } else if (field === SCOPE_SPANS.spans) {
      const spanEnd = reader.fieldEnd();
      places.push({ start: reader.pos, end: spanEnd, source });
      reader.pos = spanEnd;
    } else {
      reader.ignore(field);
    }
  }
}

/** The size of the top-level field that `head` opens, so that a large file can be read one field at a time. */
export function fieldSize(head: Buffer): number {
  const reader = new Reader(head);
  const field = reader.next(reader.len);
  if ((field & 7) === LengthDelimited) return reader.uint32() + reader.pos;
  reader.ignore(field);
  return reader.pos;
}

export function spanFromProtobuf(bytes: Buffer, source: Source): Span {
  const reader = new Reader(bytes);
  const span: Span = {
    traceId: "",
    spanId: "",
    parentSpanId: "",
    name: "",
    kind: 0,
    start: 0,
    end: 0,
    attributes: new Map(),
    events: [],
    failure: undefined,
    dropped: false,
    source,
  };
  for (let field = reader.next(reader.len); field; field = reader.next(reader.len)) {
    if (field === SPAN.attributes) readAttribute(reader, span.attributes, 0);
    else if (field === SPAN.traceId) span.traceId = reader.text("hex");
    else if (field === SPAN.spanId) span.spanId = reader.text("hex");
    else if (field === SPAN.parentSpanId) span.parentSpanId = parentId(reader.text("hex"));
    else if (field === SPAN.name) span.name = reader.text();
    else if (field === SPAN.kind) span.kind = reader.int32();
    else if (field === SPAN.start) span.start = millisecondsOf(reader.fixed64());
    else if (field === SPAN.end) span.end = millisecondsOf(reader.fixed64());
    else if (field === SPAN.events) readEvent(reader, span);
    else if (field === SPAN.status) span.failure = readFailure(reader);
    else if (field === SPAN.droppedAttributes || field === SPAN.droppedEvents) readDropped(reader, span);
    else reader.ignore(field);
  }
  return span;
}

function readDropped(reader: Reader, span: Span): void {
  if (reader.uint32() > 0) span.dropped = true;
}

function readEvent(reader: Reader, span: Span): void {
  const event: SpanEvent = { name: "", time: 0, attributes: new Map() };
  const end = reader.fieldEnd();
  for (let field = reader.next(end); field; field = reader.next(end)) {
    if (field === EVENT.name) event.name = reader.text();
    else if (field === EVENT.time) event.time = millisecondsOf(reader.fixed64());
    else if (field === EVENT.attributes) readAttribute(reader, event.attributes, 0);
    else if (field === EVENT.droppedAttributes) readDropped(reader, span);
    else reader.ignore(field);
  }
  span.events.push(event);
}

function readFailure(reader: Reader): string | undefined {
  const { number, message } = readNumberAndMessage(reader, reader.fieldEnd(), STATUS.code);
  return number === STATUS_ERROR ? message : undefined;
}

function readNumberAndMessage(reader: Reader, end: number, numberField: number) {
  const read = { number: 0, message: "" };
  for (let field = reader.next(end); field; field = reader.next(end)) {
    if (field === numberField) read.number = reader.int32();
    else if (field === NUMBERED_MESSAGE.message) read.message = reader.text();
    else reader.ignore(field);
  }
  return read;
}

function readAttribute(reader: Reader, attributes: Attributes, depth: number): void {
  let key = "";
  let value: Json = null;
  const end = reader.fieldEnd();
  for (let field = reader.next(end); field; field = reader.next(end)) {
    if (field === KEY_VALUE.key) key = reader.text();
    else if (field === KEY_VALUE.value) value = readValue(reader, depth);
    else reader.ignore(field);
  }
  attributes.set(key, value);
}

function readValue(reader: Reader, depth: number): Json {
  if (depth > MAX_VALUE_DEPTH) throw new Error(`a value is nested more than ${MAX_VALUE_DEPTH} deep`);
  let value: Json = null;
  const end = reader.fieldEnd();
  for (let field = reader.next(end); field; field = reader.next(end)) {
    if (field === VALUE.string) value = reader.text();
    else if (field === VALUE.int) value = integerOf(reader.int64());
    else if (field === VALUE.double) value = reader.double();
    else if (field === VALUE.bool) value = reader.bool();
    else if (field === VALUE.bytes) value = reader.text("base64");
    else if (field === VALUE.array) value = readArray(reader, depth + 1);
    else if (field === VALUE.map) value = readMap(reader, depth + 1);
    else reader.ignore(field);
  }
  return typeof value === "number" && !Number.isFinite(value) ? null : value;
}

function readArray(reader: Reader, depth: number): Json {
  const values: Json[] = [];
  reader.each(LIST.values, reader.fieldEnd(), () => values.push(readValue(reader, depth)));
  return values;
}

function readMap(reader: Reader, depth: number): Json {
  const entries: Attributes = new Map();
  reader.each(LIST.values, reader.fieldEnd(), () => readAttribute(reader, entries, depth));
  return Object.fromEntries(entries);
}

/** A whole `ExportTraceServiceRequest`. Several of them, one after another, are also one. */
export function requestToProtobuf(spans: readonly Span[], { resource, scope }: Source): Uint8Array {
  const writer = new BinaryWriter().uint32(REQUEST.resourceSpans).fork();
  writeAttributes(writer.uint32(RESOURCE_SPANS.resource).fork(), RESOURCE.attributes, resource).join();
  writer.uint32(RESOURCE_SPANS.scopeSpans).fork();
  writer.uint32(SCOPE_SPANS.scope).fork().uint32(SCOPE.name).string(scope).join();
  for (const span of spans) writeSpan(writer.uint32(SCOPE_SPANS.spans).fork(), span).join();
  return writer.join().join().finish();
}

function writeSpan(writer: BinaryWriter, span: Span): BinaryWriter {
  for (const id of ["traceId", "spanId", "parentSpanId"] as const) {
    if (span[id] !== "") writer.uint32(SPAN[id]).bytes(Buffer.from(span[id], "hex"));
  }
  writer.uint32(SPAN.name).string(span.name).uint32(SPAN.kind).int32(span.kind);
  writer.uint32(SPAN.start).fixed64(nanosecondsOf(span.start));
  writer.uint32(SPAN.end).fixed64(nanosecondsOf(span.end));
  writeAttributes(writer, SPAN.attributes, span.attributes);
  for (const { name, time, attributes } of span.events) {
    writer.uint32(SPAN.events).fork().uint32(EVENT.time).fixed64(nanosecondsOf(time));
    writeAttributes(writer.uint32(EVENT.name).string(name), EVENT.attributes, attributes).join();
  }
  if (span.failure === undefined) return writer;
  writer.uint32(SPAN.status).fork().uint32(STATUS.message).string(span.failure);
  return writer.uint32(STATUS.code).int32(STATUS_ERROR).join();
}

function writeAttributes(
  writer: BinaryWriter,
  field: number,
  entries: Iterable<[string, Json]>,
): BinaryWriter {
  for (const [key, value] of entries) {
    writer.uint32(field).fork().uint32(KEY_VALUE.key).string(key);
    writeValue(writer.uint32(KEY_VALUE.value), value).join();
  }
  return writer;
}

function writeValue(writer: BinaryWriter, value: Json): BinaryWriter {
  writer.fork();
  if (typeof value === "string") {
    writer.uint32(VALUE.string).string(value);
  } else if (typeof value === "boolean") {
    writer.uint32(VALUE.bool).bool(value);
  } else if (typeof value === "number") {
    if (Number.isSafeInteger(value)) writer.uint32(VALUE.int).int64(value);
    else writer.uint32(VALUE.double).double(value);
  } else if (Array.isArray(value)) {
    writer.uint32(VALUE.array).fork();
    for (const item of value) writeValue(writer.uint32(LIST.values), item);
    writer.join();
  } else if (value !== null) {
    writeAttributes(writer.uint32(VALUE.map).fork(), LIST.values, Object.entries(value)).join();
  }
  return writer.join();
}

export function statusToProtobuf(number: number, message: string): Uint8Array {
  const writer = new BinaryWriter().uint32(NUMBERED_MESSAGE.number).int32(number);
  return writer.uint32(NUMBERED_MESSAGE.message).string(message).finish();
}

export function partialSuccessToProtobuf(rejected: number, message: string): Uint8Array {
  return new BinaryWriter()
    .uint32(RESPONSE.partialSuccess)
    .bytes(statusToProtobuf(rejected, message))
    .finish();
}

export function statusFromProtobuf(bytes: Buffer): { number: number; message: string } {
  return readNumberAndMessage(new Reader(bytes), bytes.length, NUMBERED_MESSAGE.number);
}

export function partialSuccessFromProtobuf(bytes: Buffer): { number: number; message: string } {
  const reader = new Reader(bytes);
  let partial = { number: 0, message: "" };
  reader.each(RESPONSE.partialSuccess, reader.len, () => {
    partial = readNumberAndMessage(reader, reader.fieldEnd(), NUMBERED_MESSAGE.number);
  });
  return partial;
}
