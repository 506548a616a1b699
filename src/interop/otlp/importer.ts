import { messageOf, RetakeError } from "../../base/errors.ts";
import type { ByteSource } from "../../tape/bytes.ts";
import type { ImportedTrace, Importer } from "../format.ts";
import type { Input } from "../input/input.ts";
import type { JsonSpan } from "../input/json-span.ts";
import { formatLimit, LIMITS } from "../input/limits.ts";
import { SCOPE_KEYS, sourceFromJson } from "./json.ts";
import { LogReader } from "./log-reader.ts";
import { encodedSpans, fieldSize, isLogRecord } from "./protobuf.ts";
import { outlineOf, readSpan, type SpanOutline } from "./read-span.ts";
import { conventionalSpan } from "./senders/index.ts";
import { LOGS, type Signal, TRACES } from "./signals.ts";
import { charactersOf, type LogRecord, rejectionReason, type Source, type Span } from "./span.ts";
import { distinct, traceRun } from "./trace-run.ts";

/** Enough for a tag and a length, or for any field that has no length. */
const FIELD_HEAD_BYTES = 16;
const SNIFFED_BYTES = 256;
/** The top-level keys of OTLP requests. Metrics and profiles are skipped. */
const SIGNAL_KEY = /^(?:resource_?(?:spans|logs|metrics|profiles)|batches)$/i;

/** A span in a file. It is read once for its outline and again for its content, so a file need not fit in memory. */
export type SpanReader = () => Span;

interface Located<Item> {
  read(): Item;
  error(problem: string): RetakeError;
}

interface Request {
  spans: Iterable<Located<Span>>;
  records: Iterable<Located<LogRecord>>;
}

export const otlpImporter: Importer = {
  name: "otlp",
  // The Collector's file exporter writes metrics between the traces.
  detect: (input) => [input.firstItem, ...input.sample].some(isJsonRequest) || isProtobuf(input),
  read: (input) =>
    tracesOf(spansIn(input, isProtobuf(input) ? protobufRequests(input) : jsonRequests(input))),
};

/** The traces in the order that they first appear. */
export function* tracesOf(spans: Iterable<[Span, SpanReader]>): Generator<ImportedTrace> {
  const traces = new Map<
    string,
    { outlines: (SpanOutline & { reread: SpanReader })[]; characters: number }
  >();
  for (const [span, reread] of spans) {
    const trace = traces.get(span.traceId) ?? { outlines: [], characters: 0 };
    trace.outlines.push({ ...outlineOf(readSpan(span)), reread });
    trace.characters += charactersOf(span);
    traces.set(span.traceId, trace);
  }
  for (const [traceId, { outlines, characters }] of traces) {
    const kept = distinct(outlines);
    yield {
      traceId,
      run: traceRun(kept, ({ reread }) => readSpan(reread())),
      ends: new Map(kept.map(({ spanId, end }) => [spanId, end])),
      characters,
      spans: () => kept.map(({ reread }) => reread()),
    };
  }
}

function isJsonRequest(item: JsonSpan | undefined): boolean {
  const holders = [item, item?.get("trace"), item?.get("result")];
  const keys = [...TRACES.keys.resources, ...LOGS.keys.resources];
  return holders.some((holder) => keys.some((key) => holder?.get(key)?.isArray)) || isMlflowTrace(item);
}

/** What MLflow's `Trace.to_json` writes. */
function isMlflowTrace(item: JsonSpan | undefined): boolean {
  return Boolean(
    item?.has("info") && item.get("data")?.get("spans")?.firstItem()?.has("trace_id", "span_id"),
  );
}

/** A protobuf request starts with 0x0a, and soon has control bytes that text does not. */
function isProtobuf(input: Input): boolean {
  const head = input.bytes.read(0, SNIFFED_BYTES);
  return (
    head[0] === 0x0a && head.some((byte) => byte < 0x20 && !"\t\n\r".includes(String.fromCharCode(byte)))
  );
}

function* spansIn(input: Input, requests: Iterable<Request>): Generator<[Span, SpanReader]> {
  const logs = new LogReader();
  let count = 0;
  for (const { spans, records } of requests) {
    for (const { read, error } of spans) {
      const span = withLocation(read, error);
      const problem = rejectionReason(span);
      if (problem !== undefined) throw error(problem);
      count++;
      const kept = conventionalSpan(span);
      if (kept) yield [kept, () => conventionalSpan(read()) as Span];
    }
    const logged = Array.from(records, ({ read, error }) => withLocation(read, error));
    count += logged.length;
    for (const report of logs.read(logged)) yield [report, () => report];
  }
  if (count === 0) throw input.error("it holds no OTLP span");
}

function withLocation<Result>(read: () => Result, error: (problem: string) => RetakeError): Result {
  try {
    return read();
  } catch (cause) {
    throw cause instanceof RetakeError ? cause : error(messageOf(cause));
  }
}

function* jsonRequests(input: Input): Generator<Request> {
  for (const item of input.items()) {
    if (isMlflowTrace(item)) {
      const spans = jsonItems(TRACES, item.get("data") as JsonSpan, sourceFromJson(undefined, undefined));
      yield { spans, records: [] };
      continue;
    }
    // Grafana Tempo and Jaeger wrap the request in one more object.
    const request = item.get("trace") ?? item.get("result") ?? item;
    const keys = request.keys();
    if (keys.length > 0 && !keys.some((key) => SIGNAL_KEY.test(key))) {
      throw request.error('this is not an OTLP request: it has no "resourceSpans"');
    }
    yield { spans: jsonSignal(TRACES, request), records: jsonSignal(LOGS, request) };
  }
}

function* jsonSignal<Item>(signal: Signal<Item>, request: JsonSpan): Generator<Located<Item>> {
  for (const ofResource of itemsAt(request, signal.keys.resources)) {
    for (const ofScope of itemsAt(ofResource, signal.keys.scopes)) {
      const scope = SCOPE_KEYS.map((key) => ofScope.value(key)).find(Boolean);
      const source = withLocation(
        () => sourceFromJson(ofResource.value("resource"), scope),
        (problem) => ofResource.error(problem),
      );
      yield* jsonItems(signal, ofScope, source);
    }
  }
}

function* jsonItems<Item>(signal: Signal<Item>, holder: JsonSpan, source: Source): Generator<Located<Item>> {
  for (const json of itemsAt(holder, signal.keys.items)) {
    yield {
      read: () => signal.fromJson(json.object("a span or a log record"), source),
      error: (problem) => json.error(problem),
    };
  }
}

function* itemsAt(holder: JsonSpan, keys: string[]): Generator<JsonSpan> {
  if (!holder.isObject) throw holder.error(`expected an object with "${keys[0]}"`);
  for (const key of keys) {
    const field = holder.get(key);
    if (field && (field.isArray || field.parse() !== null)) yield* holder.list(key);
  }
}

function* protobufRequests(input: Input): Generator<Request> {
  const { bytes } = input;
  const errorAt = (offset: number) => (problem: string) =>
    input.error(`not valid OTLP protobuf after byte ${offset}: ${problem}`);
  for (let offset = 0; offset < bytes.size; ) {
    const fieldStart = offset;
    const error = errorAt(fieldStart);
    const size = withLocation(() => fieldSize(bytes.read(fieldStart, FIELD_HEAD_BYTES)), error);
    offset += size;
    if (offset > bytes.size) throw error("the file is cut short");
    if (size > LIMITS.recordBytes) throw error(`a batch is larger than ${formatLimit(LIMITS.recordBytes)}`);
    const batch = bytes.read(fieldStart, size);
    const items = withLocation(() => [...encodedSpans(batch)], error);
    const located = <Item>(signal: Signal<Item>) =>
      items.map(({ bytes: item, source }) => {
        const start = fieldStart + item.byteOffset - batch.byteOffset;
        return { read: protobufReader(signal, bytes, start, item.length, source), error: errorAt(start) };
      });
    const areLogs = withLocation(() => items.some(isLogRecord), error);
    yield areLogs ? { spans: [], records: located(LOGS) } : { spans: located(TRACES), records: [] };
  }
}

/** A function of its own, so that the reader holds only offsets and the batch's bytes can be freed. */
function protobufReader<Item>(
  signal: Signal<Item>,
  file: ByteSource,
  start: number,
  length: number,
  source: Source,
) {
  return () => signal.fromProtobuf({ bytes: file.read(start, length), source });
}
