import { type ByteSource, fileSource } from "../../tape/bytes.ts";
import { isGzip } from "../../tape/members.ts";
import { Tape } from "../../tape/tape.ts";
import { isWriterAlive } from "../liveness.ts";
import type { Store } from "../store.ts";
import type { Stage } from "./protocol.ts";

const BLOCK_BYTES = 64 * 1024;

export interface TapeFile {
  tape: Tape;
  stage: Stage;
  /** Up to the last line feed. A line that is cut short may yet be taken back, so it never travels. */
  size: number;
}

/** A store's tape, as it would be sent. Close `tape` when done. */
export function openTapeFile(store: Store, id: string): TapeFile {
  const path = store.tapePath(id);
  const source = fileSource(path);
  const isSealed = isGzip(source.read(0, 2));
  const tape = new Tape(source, path);
  try {
    const unsealed = isWriterAlive(tape.header) ? "live" : "stopped";
    return { tape, stage: isSealed ? "sealed" : unsealed, size: wholeLinesSize(tape.bytes) };
  } catch (error) {
    tape.close();
    throw error;
  }
}

/** Up to and including the last line feed. */
export function wholeLinesSize(bytes: ByteSource): number {
  for (let end = bytes.size; end > 0; end -= BLOCK_BYTES) {
    const start = Math.max(0, end - BLOCK_BYTES);
    const at = readFully(bytes, start, end - start).lastIndexOf("\n");
    if (at >= 0) return start + at + 1;
  }
  return 0;
}

/** A sealed tape gives no more than one gzip member at a time. */
export function readFully(source: ByteSource, offset: number, length: number): Buffer {
  const pieces: Buffer[] = [];
  for (let done = 0; done < length; ) {
    const piece = source.read(offset + done, length - done);
    if (piece.length === 0) break;
    pieces.push(piece);
    done += piece.length;
  }
  return Buffer.concat(pieces);
}
