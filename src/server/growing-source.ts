import type { ByteSource } from "../tape/bytes.ts";
import type { Tape } from "../tape/tape.ts";

const BLOCK_BYTES = 64 * 1024;
const LINE_FEED = 0x0a;

/** The bytes of a live tape across its openings, so that one reader, and its index, lasts as the tape grows. */
export class GrowingSource implements ByteSource {
  size = 0;
  #opening: Tape | undefined;

  /** Takes over a later opening. While the tape is live, a line that is half written is held back. */
  advance(opening: Tape, isLive: boolean): void {
    this.#opening?.close();
    this.#opening = opening;
    this.size = isLive ? endOfLastLine(opening.bytes) : opening.bytes.size;
  }

  read(offset: number, length: number): Buffer {
    const available = Math.min(length, this.size - offset);
    return this.#opening && available > 0 ? this.#opening.bytes.read(offset, available) : Buffer.alloc(0);
  }

  close(): void {
    this.#opening?.close();
  }
}

function endOfLastLine(bytes: ByteSource): number {
  for (let end = bytes.size; end > 0; end -= BLOCK_BYTES) {
    let found = 0;
    // A read may return less than was asked for.
    for (let at = Math.max(0, end - BLOCK_BYTES); at < end; ) {
      const block = bytes.read(at, end - at);
      const index = block.lastIndexOf(LINE_FEED);
      if (index >= 0) found = at + index + 1;
      at += block.length || end;
    }
    if (found > 0) return found;
  }
  return bytes.size;
}
