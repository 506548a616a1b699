import { RetakeError } from "../base/errors.ts";
import { LiveSession } from "../providers/live-session.ts";
import type { StepStart } from "../tape/events.ts";
import type { Tape } from "../tape/tape.ts";
import { OutputLog } from "./command-output.ts";
import { addToRecord, openRecord, type StepRecord } from "./step-record.ts";
import { searchedText, TrafficLog } from "./traffic.ts";

/** A step's record for a view. Payloads that can be arbitrarily long are counted and not kept. */
export interface ViewRecord extends StepRecord {
  /** The sizes of an HTTP step's streamed request body, and of its response body unless it is a model's reply. */
  sentBytes: number;
  receivedBytes: number;
  /** The messages of any other kind of step. */
  traffic: TrafficLog;
  output: OutputLog;
  session: LiveSession | undefined;
}

/** `keepsResponse`: an HTTP response body goes to `chunks`, as decoding a model's reply requires. */
export function openViewRecord(start: StepStart, keepsResponse: boolean): ViewRecord {
  const record: ViewRecord = {
    ...openRecord(start),
    sentBytes: 0,
    receivedBytes: 0,
    traffic: new TrafficLog(),
    output: new OutputLog(),
    session: start.kind === "websocket" ? LiveSession.at(start.name) : undefined,
  };
  record.consume = (tape, event) => {
    record.session?.add(searchedText(event));
    if (event.type === "step.receive" && event.fd !== undefined) record.output.add(tape, event);
    else if (start.kind !== "http") record.traffic.add(tape, event);
    else if (event.type === "step.send") record.sentBytes += tape.bytesOf(event).length;
    else if (!keepsResponse || start.streamed) record.receivedBytes += tape.bytesOf(event).length;
    return !keepsResponse || event.type === "step.send";
  };
  return record;
}

/** `undefined` if the tape has no such step. */
export function readStart(tape: Tape, n: number): StepStart | undefined {
  const [start] = tape.eventsOfStep(n);
  return start?.type === "step.start" ? start : undefined;
}

export function requireStart(tape: Tape, n: number): StepStart {
  const start = readStart(tape, n);
  if (start) return start;
  let last = 0;
  for (const event of tape.events()) {
    if (event.type === "step.start") last = Math.max(last, event.n);
  }
  throw new RetakeError("bad_usage", `Run ${tape.header.id} has no step ${n}`, {
    hint: last === 0 ? "It has no steps at all." : `Its steps are numbered 1 to ${last}.`,
  });
}

/** Reads the rest of a step through the tape's index. */
export function readRecord(tape: Tape, start: StepStart, keepsResponse: boolean): ViewRecord {
  const record = openViewRecord(start, keepsResponse);
  for (const event of tape.eventsOfStep(start.n)) addToRecord(tape, record, event);
  return record;
}
