import type { StepStart, StoredBody } from "../tape/events.ts";
import type { Tape } from "../tape/tape.ts";
import { Annotations } from "./annotations.ts";
import { readReply, readRequest, sentUrl } from "./model-call.ts";
import { type ViewOptions, withBlobs } from "./options.ts";
import { responseOf, storedResponse } from "./step-record.ts";
import { modelStep, plainStep, readRunEnd } from "./step-view.ts";
import { bodyOf, readStreamedBody } from "./traffic.ts";
import type { OutlineRow, RawBody, RawExchange, StepView, Verdict } from "./types.ts";
import { readRecord, requireStart } from "./view-record.ts";

/** How many steps may start between the verdicts on a call and the call itself. */
const STEPS_SEARCHED = 256;
/** How much of a streamed request body is shown. */
const MAX_SHOWN_BYTES = 1_000_000;

/** One step in full, by its number. Passing its outline `row` saves a search for its verdicts. */
export function readStep(tape: Tape, n: number, options: ViewOptions = {}, row?: OutlineRow): StepView {
  const start = requireStart(tape, n);
  const decoded = readRequest(tape, start);
  const record = readRecord(tape, start, decoded !== undefined);
  const runEnd = record.end ? undefined : readRunEnd(tape);
  const facts = { createdAt: tape.header.createdAt, prices: options.prices, runEnd };
  const view = decoded
    ? modelStep(record, decoded, readReply(tape, record, decoded.protocol), facts)
    : plainStep(record, row ? (row.verdicts ?? []) : readVerdicts(tape, start), facts);
  return withBlobs(tape, view, options);
}

function readVerdicts(tape: Tape, { n, kind }: StepStart): Verdict[] {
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

/** The recorded request and response, with secrets redacted. `null` for a step with no HTTP exchange. */
export function readRaw(tape: Tape, n: number, options: ViewOptions = {}): RawExchange | null {
  const start = requireStart(tape, n);
  if (start.kind !== "http") return null;
  const record = readRecord(tape, start, true);
  const { response, chunks, end } = record;
  const shown = (stored: StoredBody | undefined, text: string | undefined): RawBody | null => {
    if (stored && "base64" in stored) return stored;
    return text === undefined ? null : withBlobs(tape, { text }, options);
  };
  const own = () =>
    start.streamed ? readStreamedBody(tape, n, MAX_SHOWN_BYTES) : shown(start.body, tape.requestText(n));
  const body = start.sent ? shown(start.sent.body, tape.sentText(start)) : own();
  return {
    request: { method: start.method, url: sentUrl(start), headers: start.headers ?? [], body },
    original: start.sent ? { url: start.url, body: own() } : null,
    response: response
      ? {
          status: response.status,
          headers: response.headers,
          body: bodyOf(options.lazyBlobs ? storedResponse(tape, record) : responseOf(tape, chunks)),
          chunks: chunks.length,
          ...(end?.trailers && { trailers: end.trailers }),
        }
      : null,
  };
}
