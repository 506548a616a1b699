import {
  type Encoded,
  headerOf,
  type StepEnd,
  type StepEvent,
  type StepReceive,
  type StepResponse,
  type StepSend,
  type StepStart,
} from "../tape/events.ts";
import type { FileChange, FilesEvent } from "../tape/file-events.ts";
import { listedChanges, versionDigest } from "../tape/files.ts";
import type { Tape } from "../tape/tape.ts";

/** The events of one step, gathered. The preload imports this file, so it has no heavy imports. */
export interface StepRecord {
  start: StepStart;
  response?: StepResponse;
  /** The bytes that were received. */
  chunks: StepReceive[];
  firstChunkAt?: number;
  /** The values of a tool that returned an iterator. */
  yielded?: Encoded[];
  /** Everything that was sent, and each received value that is not in `yielded`, in order. */
  messages: (StepSend | StepReceive)[];
  files: Pick<FileChange, "path" | "change">[];
  /** By path, a digest of what the step left there. */
  fileDigests: Map<string, string>;
  end?: StepEnd;
  /** If set, it is offered each payload first. A payload for which it returns true is not kept in the record. */
  consume?: (tape: Tape, event: StepSend | StepReceive) => boolean;
}

export function openRecord(start: StepStart): StepRecord {
  return { start, chunks: [], messages: [], files: [], fileDigests: new Map() };
}

export function addToRecord(tape: Tape, record: StepRecord, event: StepEvent | FilesEvent): void {
  switch (event.type) {
    case "step.response":
      record.response = event;
      break;
    case "step.send":
      if (!record.consume?.(tape, event)) record.messages.push(event);
      break;
    case "step.receive":
      if (event.value === undefined) record.firstChunkAt ??= event.t;
      if (record.yielded && event.value !== undefined) record.yielded.push(event.value);
      else if (!record.consume?.(tape, event))
        (event.value === undefined ? record.chunks : record.messages).push(event);
      break;
    case "step.iterator":
      record.yielded = [];
      break;
    case "files":
      for (const change of listedChanges(event.changes)) record.files.push(change);
      for (const { path, after } of event.changes) record.fileDigests.set(path, versionDigest(after));
      break;
    case "step.end":
      record.end = event;
      break;
  }
}

/** The response body. If it is all text, blob markers stay in it, so that no blob is read. */
export function storedResponse(tape: Tape, { chunks }: StepRecord): Buffer {
  const isText = chunks.every((chunk) => chunk.base64 === undefined);
  return isText ? Buffer.from(chunks.map((chunk) => chunk.text ?? "").join("")) : responseOf(tape, chunks);
}

export function responseOf(tape: Tape, chunks: StepReceive[]): Buffer {
  return Buffer.concat(chunks.map((chunk) => tape.bytesOf(chunk)));
}

/** `name` is in lower case. */
export function responseHeader({ response }: StepRecord, name: string): string | undefined {
  return headerOf(response?.headers, name);
}
