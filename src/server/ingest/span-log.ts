import { runIdFor } from "../../events/ids.ts";
import type { ModelRequest } from "../../events/messages.ts";
import type { TapeEvent, TapeHeader } from "../../events/tape-events.ts";
import { readSpan, type SpanRecord } from "../../formats/otlp/read-span.ts";
import type { Span } from "../../formats/otlp/span.ts";
import { lazyTraceRun } from "../../formats/otlp/trace-run.ts";
import { type BuildOptions, buildRun } from "../../formats/run-builder.ts";
import { BodyEncoder } from "../../tape/body-encoder.ts";
import { bufferSource } from "../../tape/bytes.ts";
import { Scrubber } from "../../tape/scrubber.ts";
import { Tape } from "../../tape/tape.ts";
import { createHeader } from "../../tape/writer.ts";
import { HttpError } from "../http-error.ts";

/**
 * A trace arrives over many requests, in any order, so its run is built anew from a log of its spans. The log is
 * itself a tape, which gives it deltas, blobs and redaction: a `notice` for each span, after a `step.start` that
 * holds its prompt if it has one.
 */

/** A trace's run is built in memory. */
const MAX_LOG_BYTES = 256 * 1024 ** 2;
/** How many of a trace's conversations the next request can continue as deltas. */
const RESUMED_CONVERSATIONS = 8;

/** The ids stay outside `record`, the JSON of the rest, so that no redaction alters them. */
type LoggedSpan = Pick<SpanRecord, "traceId" | "spanId" | "parentSpanId" | "end"> & {
  record: string;
  /** The step that holds its prompt. */
  prompt?: number;
};

/** The spans of each run, by the id that importing the same trace from a file gives. */
export function byRun(spans: readonly Span[]): Map<string, Span[]> {
  const traces = new Map<string, Span[]>();
  for (const span of spans) {
    const trace = traces.get(span.traceId);
    if (trace) trace.push(span);
    else traces.set(span.traceId, [span]);
  }
  return new Map(Array.from(traces, ([traceId, trace]) => [runIdFor(`otlp:${traceId}`), trace]));
}

/** The plain bytes that add `spans` to `log`, which is empty or in either form of a tape. None if all are known. */
export function logSpans(id: string, log: Buffer, spans: readonly Span[], { redact }: BuildOptions): Buffer {
  const tape = log.length > 0 ? openLog(log) : undefined;
  const known = readLog(tape);
  const ends = new Map(known.spans.map(({ spanId, end }) => [spanId, end]));
  const fresh = spans.filter(({ spanId, end }) => end > (ends.get(spanId) ?? -1) && ends.set(spanId, end));
  if (fresh.length === 0) return Buffer.alloc(0);
  if (tape && tape.bytes.size > MAX_LOG_BYTES) {
    throw new HttpError(
      413,
      "too_large",
      `Trace ${fresh[0]?.traceId} already holds over 256 MiB, after deltas`,
    );
  }

  const lines: (TapeHeader | TapeEvent)[] = tape
    ? []
    : [createHeader({ id, createdAt: new Date().toISOString() })];
  const scrubber = new Scrubber({
    patterns: redact,
    onBlob(hash, data) {
      if (!known.blobs.has(hash)) lines.push({ type: "blob", t: 0, hash, data });
      known.blobs.add(hash);
    },
  });
  let encoder: BodyEncoder | undefined;
  let prompts = known.prompts;
  for (const span of fresh.sort((a, b) => a.start - b.start)) {
    const { traceId, spanId, parentSpanId, request, ...rest } = readSpan(span);
    const record = scrubber.scrub(JSON.stringify(rest));
    const detail: LoggedSpan = { traceId, spanId, parentSpanId, end: span.end, record };
    if (request) {
      encoder ??= resumeEncoder(scrubber, tape, [...known.latest].slice(-RESUMED_CONVERSATIONS));
      detail.prompt = ++prompts;
      const { model, tools, settings, messages } = request;
      const { body } = encoder.encode(prompts, JSON.stringify({ model, tools, settings, messages }));
      lines.push({ type: "step.start", t: 0, n: prompts, kind: "model", body });
    }
    lines.push({ type: "notice", t: 0, name: "span", detail });
  }
  return jsonLines(lines);
}

/** The plain tape of the run that the log's spans make. */
export async function buildTrace(
  log: Buffer,
  options: BuildOptions,
): Promise<{ header: TapeHeader; bytes: Buffer }> {
  const tape = openLog(log);
  const spans = readLog(tape).spans.map(({ record, ...logged }) => {
    const { reply, args, result, annotations, ...outline } = JSON.parse(restore(tape, record)) as SpanRecord;
    // In a function, since the outlines of two copies of a span are compared as JSON.
    return { ...outline, ...logged, content: () => ({ reply, args, result, annotations }) };
  });
  const promptAt = (n: number) => JSON.parse(restore(tape, tape.requestText(n) ?? "{}")) as ModelRequest;
  const run = lazyTraceRun(spans, ({ content, prompt }) => ({
    ...content(),
    request: prompt === undefined ? undefined : promptAt(prompt),
  }));
  const events: TapeEvent[] = [];
  const header = await buildRun("otlp", run, (event) => events.push(event), options);
  return { header, bytes: jsonLines([header, ...events]) };
}

function openLog(log: Buffer): Tape {
  return new Tape(bufferSource(log), "the span log");
}

function readLog(tape: Tape | undefined) {
  const spans: LoggedSpan[] = [];
  const blobs = new Set<string>();
  /** The prompts that no later one is a delta against. */
  const latest = new Set<number>();
  let prompts = 0;
  for (const event of tape?.events() ?? []) {
    if (event.type === "notice") spans.push(event.detail as LoggedSpan);
    if (event.type === "blob") blobs.add(event.hash);
    if (event.type !== "step.start" || event.kind !== "model") continue;
    if ("base" in event.body) latest.delete(event.body.base);
    latest.add(event.n);
    prompts = event.n;
  }
  return { spans, blobs, latest, prompts };
}

/** An encoder that knows these earlier prompts, whichever process logged them. */
function resumeEncoder(scrubber: Scrubber, tape: Tape | undefined, prompts: number[]): BodyEncoder {
  const encoder = new BodyEncoder(scrubber);
  const isFaithful = prompts.every((n) => {
    const stored = tape?.requestText(n) ?? "";
    return tape && encoder.encode(n, restore(tape, stored)).text === stored;
  });
  // Not so if the redaction rules have changed since, and a delta would then copy from the wrong places.
  return isFaithful ? encoder : new BodyEncoder(scrubber);
}

/** Stored text as it came, except for what was redacted. */
function restore(tape: Tape, stored: string): string {
  return tape.expand(stored).replaceAll("<secret:>", "<secret:");
}

function jsonLines(values: unknown[]): Buffer {
  return Buffer.from(values.map((value) => `${JSON.stringify(value)}\n`).join(""));
}
