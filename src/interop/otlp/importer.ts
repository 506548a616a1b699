import { messageOf, RetakeError } from "../../base/errors.ts";
import type { ByteSource } from "../../tape/bytes.ts";
import type { ImportedTrace, Importer } from "../format.ts";
import type { Input } from "../input/input.ts";
import type { JsonSpan } from "../input/json-span.ts";
import { formatLimit, LIMITS } from "../input/limits.ts";
import { RESOURCE_SPANS_KEYS, SCOPE_KEYS, SCOPE_SPANS_KEYS, sourceFromJson, spanFromJson } from "./json.ts";
import { encodedSpans, fieldSize, spanFromProtobuf } from "./protobuf.ts";
import { outlineOf, readSpan, type SpanOutline } from "./read-span.ts";
import { charactersOf, rejectionReason, type Source, type Span } from "./span.ts";
import { distinct, traceRun } from "./trace-run.ts";

/** Enough for a tag and a length, or for any field that has no length. */
const FIELD_HEAD_BYTES = 16;
const SNIFFED_BYTES = 256;
/** The top-level keys of OTLP requests. Signals other than traces are skipped. */
const SIGNAL_KEY = /^(?:resource_?(?:spans|logs|metrics|profiles)|batches)$/i;

/** A span in a file. It is read once for its outline and again for its content, so a file need not fit in memory. */
export type SpanReader = () => Span;

export const otlpImporter: Importer = {
  name: "otlp",
  // The Collector's file exporter writes logs and metrics between the traces.
  detect: (input) => [input.firstItem, ...input.sample].some(isJsonRequest) || isProtobuf(input),
  read: (input) => tracesOf(validSpans(input, isProtobuf(input) ? protobufSpans(input) : jsonSpans(input))),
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
  return holders.some((holder) => RESOURCE_SPANS_KEYS.some((key) => holder?.get(key)?.isArray));
}

/** A protobuf request starts with 0x0a, and soon has control bytes that text does not. */
function isProtobuf(input: Input): boolean {
  const head = input.bytes.read(0, SNIFFED_BYTES);
  return (
    head[0] === 0x0a && head.some((byte) => byte < 0x20 && !"\t\n\r".includes(String.fromCharCode(byte)))
  );
}

function* validSpans(
  input: Input,
  readers: Iterable<{ read: SpanReader; error(problem: string): RetakeError }>,
): Generator<[Span, SpanReader]> {
  let count = 0;
  for (const { read, error } of readers) {
    const span = withLocation(read, error);
    const problem = rejectionReason(span);
    if (problem !== undefined) throw error(problem);
    count++;
    yield [span, read];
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

function* jsonSpans(input: Input) {
  for (const item of input.items()) {
    // Grafana Tempo and Jaeger wrap the request in one more object.
    const request = item.get("trace") ?? item.get("result") ?? item;
    const keys = request.keys();
    if (keys.length > 0 && !keys.some((key) => SIGNAL_KEY.test(key))) {
      throw request.error('this is not an OTLP request: it has no "resourceSpans"');
    }
    for (const resourceSpans of itemsAt(request, RESOURCE_SPANS_KEYS)) {
      for (const scopeSpans of itemsAt(resourceSpans, SCOPE_SPANS_KEYS)) {
        const scope = SCOPE_KEYS.map((key) => scopeSpans.value(key)).find(Boolean);
        const source = withLocation(
          () => sourceFromJson(resourceSpans.value("resource"), scope),
          (problem) => resourceSpans.error(problem),
        );
        for (const json of itemsAt(scopeSpans, ["spans"])) {
          yield {
            read: () => spanFromJson(json.object("a span"), source),
            error: (problem: string) => json.error(problem),
          };
        }
      }
    }
  }
}

function* itemsAt(holder: JsonSpan, keys: string[]): Generator<JsonSpan> {
  if (!holder.isObject) throw holder.error(`expected an object with "${keys[0]}"`);
  for (const key of keys) {
    const field = holder.get(key);
    if (field && (field.isArray || field.parse() !== null)) yield* holder.list(key);
  }
}

function* protobufSpans(input: Input) {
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
    for (const { bytes: span, source } of withLocation(() => [...encodedSpans(batch)], error)) {
      const start = fieldStart + span.byteOffset - batch.byteOffset;
      yield { read: protobufReader(bytes, start, span.length, source), error: errorAt(start) };
    }
  }
}

/** A function of its own, so that the reader holds only offsets and the batch's bytes can be freed. */
function protobufReader(file: ByteSource, start: number, length: number, source: Source): SpanReader {
  return () => spanFromProtobuf({ bytes: file.read(start, length), source });
}
