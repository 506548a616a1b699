import { wholeLinesSize } from "../storage/remote/tape-file.ts";
import type { ByteSource } from "../tape/bytes.ts";
import type { Tape } from "../tape/tape.ts";

/** The bytes of a live tape across its openings, so that one reader, and its index, lasts as the tape grows. */
export class GrowingSource implements ByteSource {
  size = 0;
  #opening: Tape | undefined;

  /** Takes over a later opening. While the tape is live, a line that is half written is held back. */
  advance(opening: Tape, isLive: boolean): void {
    this.#opening?.close();
    this.#opening = opening;
    this.size = (isLive && wholeLinesSize(opening.bytes)) || opening.bytes.size;
  }

  read(offset: number, length: number): Buffer {
    const available = Math.min(length, this.size - offset);
    return this.#opening && available > 0 ? this.#opening.bytes.read(offset, available) : Buffer.alloc(0);
  }

  close(): void {
    this.#opening?.close();
  }
}
