import { isUtf8 } from "node:buffer";
import type { CallStart, StoredBody } from "../tape/events.ts";
import type { Tape } from "../tape/tape.ts";
import { Annotations } from "./annotations.ts";
import { requireRecord } from "./context.ts";
import { readReply, readRequest, sentUrl } from "./model-call.ts";
import { type ViewOptions, withBlobs } from "./options.ts";
import { responseOf, type StepRecord, storedResponse } from "./step-record.ts";
import { callStep, httpStep, modelStep } from "./step-view.ts";
import type { OutlineRow, RawBody, RawExchange, StepView, Verdict } from "./types.ts";

/** How many steps may start between the verdicts on a call and the call itself. */
const STEPS_SEARCHED = 256;

/** One step in full, by its number. Its outline `row`, where the caller has it, saves looking for verdicts. */
export function readStep(tape: Tape, n: number, options: ViewOptions = {}, row?: OutlineRow): StepView {
  return withBlobs(tape, viewOf(tape, requireRecord(tape, n), options, row), options);
}

function viewOf(
  tape: Tape,
  record: StepRecord,
  { prices }: ViewOptions,
  row: OutlineRow | undefined,
): StepView {
  const { start } = record;
  const last = record.end ? undefined : tape.lastEvent();
  const facts = {
    createdAt: tape.header.createdAt,
    prices,
    runEnd: last?.type === "run.end" ? last : undefined,
  };
  const decoded = readRequest(tape, start);
  if (decoded) return modelStep(record, decoded, readReply(tape, record, decoded.protocol), facts);
  if (start.kind === "model") throw new Error(`Step ${start.n} is a model call without a request`);
  if (start.kind === "http") {
    return httpStep({ ...record, responseBytes: responseOf(tape, record.chunks).length }, start, facts);
  }
  return callStep(record, start, row ? (row.verdicts ?? []) : readVerdicts(tape, start));
}

function readVerdicts(tape: Tape, { n, kind }: CallStart): Verdict[] {
  if (kind !== "tool") return [];
  const annotations = new Annotations();
  let verdicts: Verdict[] = [];
  let lastStarted = 0;
  const from = n > STEPS_SEARCHED ? tape.startOffset(n - STEPS_SEARCHED) : 0;
  for (const { event } of tape.entries(from)) {
    if (event.type === "hook") {
      annotations.add(event, lastStarted);
    } else if (event.type === "step.start") {
      if (event.parent === n) break;
      lastStarted = event.n;
      const own = event.kind === "tool" ? annotations.startCall(event) : [];
      if (event.n === n) verdicts = own;
    } else if (event.type === "step.end") {
      if (event.n === n) break;
      annotations.endCall(event.n);
    }
  }
  return verdicts;
}

/** The request and response as they crossed the wire, less secrets. `null` for a step with no HTTP exchange. */
export function readRaw(tape: Tape, n: number, options: ViewOptions = {}): RawExchange | null {
  const record = requireRecord(tape, n);
  const { start, response, chunks } = record;
  if (start.kind !== "http") return null;
  const bodyOf = (stored: StoredBody | undefined, text: string | undefined): RawBody | null => {
    if (stored && "base64" in stored) return stored;
    return text === undefined ? null : withBlobs(tape, { text }, options);
  };
  const body = bodyOf(start.sent?.body ?? start.body, tape.sentText(start));
  const received = options.lazyBlobs ? storedResponse(tape, record) : responseOf(tape, chunks);
  return {
    request: { method: start.method, url: sentUrl(start), headers: start.headers ?? [], body },
    original: start.sent ? { url: start.url, body: bodyOf(start.body, tape.requestText(n)) } : null,
    response: response
      ? {
          status: response.status,
          headers: response.headers,
          body: isUtf8(received) ? { text: received.toString() } : { base64: received.toString("base64") },
          chunks: chunks.length,
        }
      : null,
  };
}
