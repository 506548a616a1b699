import { createHash } from "node:crypto";
import type { StepReceive } from "../tape/events.ts";
import type { Tape } from "../tape/tape.ts";
import type { OutputView } from "./types.ts";

/** A view holds this many characters from the start of each output, and as many from its end. */
const LENGTH_PER_END = 20_000;
const MAX_COMPARED_LENGTH = 1_000_000;

/** Joins what a command wrote to each descriptor, in bounded memory. */
export class OutputLog {
  readonly #outputs = new Map<number, { head: string; tail: string; length: number; isBinary: boolean }>();

  add(tape: Tape, { fd = 1, text, base64 }: StepReceive): void {
    if (!text && !base64) return;
    const output = this.#outputs.get(fd) ?? { head: "", tail: "", length: 0, isBinary: false };
    const piece = text ?? tape.bytesOf({ base64 }).toString("latin1");
    const room = LENGTH_PER_END - output.head.length;
    output.head += piece.slice(0, room);
    output.tail = (output.tail + piece.slice(room)).slice(-LENGTH_PER_END);
    output.length += piece.length;
    output.isBinary ||= text === undefined;
    this.#outputs.set(fd, output);
  }

  /** `undefined` if nothing was written. */
  view(): OutputView[] | undefined {
    if (this.#outputs.size === 0) return undefined;
    const outputs = [...this.#outputs].sort(([a], [b]) => a - b);
    return outputs.map(([fd, { head, tail, length, isBinary }]) => {
      if (isBinary) return { fd, text: `(${length} bytes of binary data)`, truncated: true };
      const omitted = length - head.length - tail.length;
      if (omitted === 0) return { fd, text: head + tail };
      return { fd, text: `${head}\n… ${omitted} characters not shown …\n${tail}`, truncated: true };
    });
  }
}

/** All that step `n` wrote to `fd`, however it was cut into pieces. Long or binary output ends in a digest. */
export function comparedOutput(tape: Tape, n: number, fd: number): string {
  const hash = createHash("sha256");
  let [text, isWhole] = ["", true];
  for (const event of tape.eventsOfStep(n)) {
    if (event.type !== "step.receive" || event.fd !== fd) continue;
    hash.update(tape.bytesOf(event));
    if (text.length <= MAX_COMPARED_LENGTH) text += event.text ?? "";
    isWhole &&= event.base64 === undefined && text.length <= MAX_COMPARED_LENGTH;
  }
  return isWhole ? text : `${text.slice(0, MAX_COMPARED_LENGTH)}\n… with SHA-256 ${hash.digest("hex")}`;
}
