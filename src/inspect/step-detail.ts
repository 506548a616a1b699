import { isUtf8 } from "node:buffer";
import type { StoredBody } from "../events/tape-events.ts";
import type { Tape } from "../tape/tape.ts";
import { requireRecord } from "./context.ts";
import { readReply, readRequest, sentUrl } from "./model-call.ts";
import { type ViewOptions, withBlobs } from "./options.ts";
import { responseOf, storedResponse } from "./step-record.ts";
import { callStep, httpStep, modelStep } from "./step-view.ts";
import type { OutlineRow, RawBody, RawExchange, StepView } from "./types.ts";

/**
 * One step in full, by its number. Two things are known only from a pass over the run, and come from the
 * step's outline `row` where the caller has it: the verdicts, and that a response with no end was left unread.
 */
export function readStep(tape: Tape, n: number, options: ViewOptions = {}, row?: OutlineRow): StepView {
  const record = requireRecord(tape, n);
  const { start } = record;
  const facts = { createdAt: tape.header.createdAt, prices: options.prices, hasExited: row?.status === "ok" };
  const decoded = readRequest(tape, start);
  if (decoded) {
    return withBlobs(
      tape,
      modelStep(record, decoded, readReply(tape, record, decoded.protocol), facts),
      options,
    );
  }
  if (start.kind === "model") throw new Error(`Step ${n} is a model call without a request`);
  if (start.kind !== "http") return withBlobs(tape, callStep(record, start, row?.verdicts ?? []), options);
  const responseBytes = responseOf(tape, record.chunks).length;
  return withBlobs(tape, httpStep({ ...record, responseBytes }, start, facts), options);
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
