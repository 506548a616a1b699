import { RetakeError } from "../../base/errors.ts";
import { BodyEncoder } from "../../redaction/body-encoder.ts";
import { TapeScrub } from "../../redaction/scrub-tape.ts";
import { Scrubber } from "../../redaction/scrubber.ts";
import { atOnce } from "../../storage/redact-run.ts";
import type { LogChange } from "../../storage/span-logs.ts";
import { bufferSource } from "../../tape/bytes.ts";
import type { StoredBody, TapeEvent, TapeHeader } from "../../tape/events.ts";
import { Tape } from "../../tape/tape.ts";
import { createHeader } from "../../tape/writer.ts";
import { type BuildOptions, importedRunId, importSecrets } from "../run-builder.ts";
import { readSpan, type SpanRecord } from "./read-span.ts";
import type { Span } from "./span.ts";

/**
 * A trace arrives over many requests or files, in any order, so its run is rebuilt from a log of its spans. The
 * log is itself a tape, which gives it deltas, blobs and redaction. It has a `notice` for each span, after a
 * `step.start` that holds the span's prompt if it has one. Those events are the same in tape formats 1 and 2, so a
 * log of either version can be extended.
 */

/** The limit on a span log, because its run is built in memory. */
const MAX_LOG_BYTES = 256 * 1024 ** 2;
/** How many of a trace's conversations the next request can continue as deltas. */
const RESUMED_CONVERSATIONS = 8;

/** The ids stay outside `record`, the JSON of the rest, so that no redaction alters them. */
type LoggedSpan = Pick<SpanRecord, "traceId" | "spanId" | "parentSpanId" | "end"> & {
  record: string;
  /** The step that holds its prompt. */
  prompt?: number;
  /** Its prompt holds no message. */
  isBlank?: true;
  model?: string | null;
};

/** The spans of each run, by the id that importing the same trace from a file gives. */
export function byRun(spans: readonly Span[]): Map<string, Span[]> {
  const traces = new Map<string, Span[]>();
  for (const span of spans) {
    const trace = traces.get(span.traceId);
    if (trace) trace.push(span);
    else traces.set(span.traceId, [span]);
  }
  return new Map(Array.from(traces, ([traceId, trace]) => [importedRunId("otlp", traceId), trace]));
}

/**
 * What adds `spans` to `log`, which is empty or in either form of a tape. No bytes if all are known. `secrets` may
 * come from earlier batches, and `log` holds none that they had at `cleanVersion`.
 */
export function logSpans(
  id: string,
  log: Buffer,
  spans: readonly Span[],
  { redact, secrets = importSecrets() }: BuildOptions,
  cleanVersion = 0,
): LogChange {
  const { learnedCount } = secrets;
  const added = newLines(id, log, spans, { redact, secrets });
  if (secrets.version === cleanVersion && secrets.learnedCount === learnedCount)
    return { bytes: added, replaces: false };
  // A credential may have turned up before the text that gave it away, in this batch or an earlier one.
  const scrubbed = log.length > 0 ? scrubbedLog(log, new Scrubber({ patterns: redact, secrets })) : undefined;
  const bytes = newLines(id, scrubbed ?? log, spans, { redact, secrets });
  return { bytes: scrubbed ? Buffer.concat([scrubbed, bytes]) : bytes, replaces: scrubbed !== undefined };
}

/** `undefined` where the log holds nothing to remove. */
function scrubbedLog(log: Buffer, scrubber: Scrubber): Buffer | undefined {
  const scrub = new TapeScrub(openLog(log), scrubber);
  if (!atOnce(scrub.survey())) return undefined;
  return Buffer.concat(Array.from(scrub.lines(), (line) => Buffer.from(`${line}\n`)));
}

function newLines(
  id: string,
  log: Buffer,
  spans: readonly Span[],
  { redact, secrets }: BuildOptions,
): Buffer {
  const tape = log.length > 0 ? openLog(log) : undefined;
  const known = readLog(tape);
  const ends = new Map(known.spans.map(({ spanId, end }) => [spanId, end]));
  const fresh = spans.filter(({ spanId, end }) => end > (ends.get(spanId) ?? -1) && ends.set(spanId, end));
  if (fresh.length === 0) return Buffer.alloc(0);
  if (tape && tape.bytes.size > MAX_LOG_BYTES) {
    throw new RetakeError("too_large", `Trace ${fresh[0]?.traceId} already holds over 256 MiB, after deltas`);
  }

  const lines: (TapeHeader | TapeEvent)[] = tape
    ? []
    : [createHeader({ id, createdAt: new Date().toISOString() })];
  const scrubber = new Scrubber({
    patterns: redact,
    secrets,
    onBlob(hash, data) {
      if (!known.blobs.has(hash)) lines.push({ type: "blob", t: 0, hash, data });
      known.blobs.set(hash, data);
    },
  });
  let encoder: BodyEncoder | undefined;
  let prompts = known.bodies.size;
  for (const span of fresh.sort((a, b) => a.start - b.start)) {
    const { traceId, spanId, parentSpanId, request, ...rest } = readSpan(span);
    rest.conversation &&= scrubber.scrubLabel(rest.conversation);
    if (rest.labels?.user) rest.labels.user = scrubber.scrubLabel(rest.labels.user);
    const record = scrubber.scrub(JSON.stringify(rest));
    const detail: LoggedSpan = { traceId, spanId, parentSpanId, end: span.end, record };
    if (request) {
      encoder ??= resumeEncoder(scrubber, tape, [...known.latest].slice(-RESUMED_CONVERSATIONS));
      detail.prompt = ++prompts;
      const { model, tools, settings, messages } = request;
      detail.model = model && scrubber.redact(model);
      if (messages.every(({ parts }) => parts.length === 0)) detail.isBlank = true;
      const { body } = encoder.encode(prompts, JSON.stringify({ model, tools, settings, messages }));
      lines.push({ type: "step.start", t: 0, n: prompts, kind: "model", body });
    }
    lines.push({ type: "notice", t: 0, name: "span", detail });
  }
  return jsonLines(lines);
}

export function openLog(log: Buffer): Tape {
  return new Tape(bufferSource(log), "the span log");
}

export function readLog(tape: Tape | undefined) {
  const spans: LoggedSpan[] = [];
  const blobs = new Map<string, string>();
  const bodies = new Map<number, StoredBody>();
  /** The prompts that no later one is a delta against. */
  const latest = new Set<number>();
  for (const event of tape?.events() ?? []) {
    if (event.type === "notice") spans.push(event.detail as LoggedSpan);
    if (event.type === "blob") blobs.set(event.hash, event.data);
    if (event.type !== "step.start" || event.kind !== "model") continue;
    if ("base" in event.body) latest.delete(event.body.base);
    latest.add(event.n);
    bodies.set(event.n, event.body);
  }
  return { spans, blobs, bodies, latest };
}

/** An encoder that can write deltas against these earlier prompts, even if another process logged them. */
function resumeEncoder(scrubber: Scrubber, tape: Tape | undefined, prompts: number[]): BodyEncoder {
  const encoder = new BodyEncoder(scrubber);
  const encodesAsBefore = prompts.every((n) => {
    const stored = tape?.requestText(n) ?? "";
    return tape && encoder.encode(n, restore(tape, stored)).text === stored;
  });
  // If the redaction rules have changed since, deltas would copy the wrong ranges, so a new encoder is used.
  return encodesAsBefore ? encoder : new BodyEncoder(scrubber);
}

/** The original of a stored text, except for what was redacted. */
export function restore(tape: Tape, stored: string): string {
  return tape.expand(stored).replaceAll("<secret:>", "<secret:");
}

export function jsonLines(values: unknown[]): Buffer {
  return Buffer.from(values.map((value) => `${JSON.stringify(value)}\n`).join(""));
}
