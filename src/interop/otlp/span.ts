import type { Json } from "../../base/json.ts";

export type Encoding = "json" | "protobuf";

export const CONTENT_TYPES: Record<Encoding, string> = {
  json: "application/json",
  protobuf: "application/x-protobuf",
};

export type Attributes = Map<string, Json>;

export const SPAN_KIND = { unspecified: 0, internal: 1, client: 3 } as const;
export const STATUS_ERROR = 2;
/** Deep enough for real data, and shallow enough not to overflow the stack. */
export const MAX_VALUE_DEPTH = 100;

/** One span, the same whichever encoding carried it. Ids are lower-case hex; times are epoch milliseconds. */
export interface Span {
  traceId: string;
  spanId: string;
  /** Empty for a root. */
  parentSpanId: string;
  name: string;
  kind: number;
  /** 0 where the span does not say. */
  start: number;
  end: number;
  attributes: Attributes;
  events: SpanEvent[];
  /** The status message, where the status is an error. */
  failure: string | undefined;
  /** The sender says that it dropped attributes or events. */
  dropped: boolean;
  source: Source;
  report?: Report | undefined;
}

/** Marks a span that only says something about a call. Most are made from log records. */
export interface Report {
  /**
   * - `detail` and `messages` are about the span that is their parent. A call's `messages` may come in several.
   * - `outcome` is logged once as a call ends, often outside its span.
   * - `reply` is the text of a call that has just ended.
   * - `prompt` is what the user typed, for the next model call.
   */
  kind: "detail" | "messages" | "outcome" | "reply" | "prompt";
  event: string;
  /** It holds the model's reply. */
  isAnswer?: true | undefined;
}

/** One log record, the same whichever encoding carried it. Its ids are empty where it was logged outside a span. */
export interface LogRecord extends Pick<Span, "traceId" | "spanId" | "attributes" | "dropped" | "source"> {
  /** The name of the event, if it is one. */
  name: string;
  time: number;
  body: Json;
}

export interface SpanEvent {
  name: string;
  time: number;
  attributes: Attributes;
}

/** What the spans of one instrumentation in one process have in common. */
export interface Source {
  resource: Attributes;
  scope: string;
}

const TRACE_ID = /^(?!0+$)[0-9a-f]{32}$/;
const SPAN_ID = /^(?!0+$)[0-9a-f]{16}$/;

export function checkDepth(depth: number): void {
  if (depth > MAX_VALUE_DEPTH) throw new Error(`a value is nested more than ${MAX_VALUE_DEPTH} deep`);
}

/** The reason to reject a span, or `undefined` if it is valid. */
export function rejectionReason({ traceId, spanId }: Span): string | undefined {
  if (!TRACE_ID.test(traceId)) return "a trace id must be 16 bytes and not all zero";
  return SPAN_ID.test(spanId) ? undefined : "a span id must be 8 bytes and not all zero";
}

/** About how much text a span holds. */
export function charactersOf(span: Span): number {
  let characters = 0;
  for (const { attributes } of [span, ...span.events]) {
    for (const value of attributes.values()) {
      characters += typeof value === "string" ? value.length : JSON.stringify(value).length;
    }
  }
  return characters;
}

/** Completes a decoded log record. Most SDKs name the event in an attribute, and some put a line of code in the field. */
export function logRecordOf(record: LogRecord): LogRecord {
  const named = record.attributes.get("event.name");
  const isInSpan = TRACE_ID.test(record.traceId);
  return {
    ...record,
    traceId: isInSpan ? record.traceId : "",
    spanId: isInSpan ? parentId(record.spanId) : "",
    name: typeof named === "string" && !record.name.endsWith(`.${named}`) ? named : record.name,
  };
}

/** Some senders write zeros for "no parent". */
export function parentId(id: string): string {
  return SPAN_ID.test(id) ? id : "";
}

/** Converts through a double, so that a string, a number and a bigint give the same result. */
export function millisecondsOf(nanoseconds: unknown): number {
  const count = typeof nanoseconds === "object" ? 0 : Number(nanoseconds);
  return count > 0 && count <= 2 ** 64 ? count / 1e6 : 0;
}

/** Whole microseconds, which is all that a double holds of today's time. */
export function nanosecondsOf(milliseconds: number): bigint {
  return BigInt(Math.round(Math.max(0, milliseconds) * 1000)) * 1000n;
}

/** A 64-bit integer as a number, or as its digits where a number would lose some. */
export function integerOf(value: bigint | string | number): Json {
  const number = Number(value);
  return Number.isSafeInteger(number) ? number : String(value);
}
