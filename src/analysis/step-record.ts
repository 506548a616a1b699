import type { Encoded, StepEnd, StepEvent, StepReceive, StepResponse, StepStart } from "../tape/events.ts";
import type { Tape } from "../tape/tape.ts";

/** The events of one step, gathered. */
export interface StepRecord {
  start: StepStart;
  response?: StepResponse;
  chunks: StepReceive[];
  /** Set to count a response's bytes without keeping them. */
  discardsChunks?: true;
  responseBytes: number;
  firstChunkAt?: number;
  yielded?: Encoded[];
  end?: StepEnd;
}

export function openRecord(start: StepStart): StepRecord {
  return { start, chunks: [], responseBytes: 0 };
}

export function addToRecord(tape: Tape, record: StepRecord, event: StepEvent): void {
  switch (event.type) {
    case "step.response":
      record.response = event;
      break;
    case "step.receive":
      if (event.value !== undefined) {
        record.yielded?.push(event.value);
        break;
      }
      record.firstChunkAt ??= event.t;
      if (record.discardsChunks) record.responseBytes += tape.bytesOf(event).length;
      else record.chunks.push(event);
      break;
    case "step.iterator":
      record.yielded = [];
      break;
    case "step.end":
      record.end = event;
      break;
  }
}

/** `undefined` if the tape has no such step. */
export function readRecord(tape: Tape, n: number): StepRecord | undefined {
  const [start, ...rest] = tape.stepEvents(n);
  if (start?.type !== "step.start") return undefined;
  const record = openRecord(start);
  for (const event of rest) addToRecord(tape, record, event);
  return record;
}

/** The response body in stored form where it is all text, so that blobs are not read. */
export function storedResponse(tape: Tape, { chunks }: StepRecord): Buffer {
  const isText = chunks.every((chunk) => chunk.base64 === undefined);
  return isText ? Buffer.from(chunks.map((chunk) => chunk.text ?? "").join("")) : responseOf(tape, chunks);
}

export function responseOf(tape: Tape, chunks: StepReceive[]): Buffer {
  return Buffer.concat(chunks.map((chunk) => tape.bytesOf(chunk)));
}

export function responseHeader({ response }: StepRecord, name: string): string | undefined {
  return response?.headers.find(([header]) => header.toLowerCase() === name)?.[1];
}
