import { readFully, wholeLinesSize } from "../../storage/prefix.ts";
import type { ByteSource } from "../../tape/bytes.ts";
import type { Tape } from "../../tape/tape.ts";

const COMPARED_BYTES = 1024;

/** A live tape's bytes across snapshots, so that one reader keeps its index while the tape grows. */
export class GrowingSource implements ByteSource {
  size = 0;
  #snapshot: Tape | undefined;

  /** Switches to a newer snapshot, and closes the previous one. A live tape's incomplete last line is left out. */
  advance(snapshot: Tape, isLive: boolean): void {
    this.#snapshot?.close();
    this.#snapshot = snapshot;
    this.size = (isLive && wholeLinesSize(snapshot.bytes)) || snapshot.bytes.size;
  }

  /** False where the tape was scrubbed as it was finished, which moves what follows the secret. */
  isContinuedBy({ bytes }: Tape): boolean {
    const from = Math.max(0, this.size - COMPARED_BYTES);
    const known = this.read(from, COMPARED_BYTES);
    return bytes.size >= this.size && known.equals(readFully(bytes, from, known.length));
  }

  read(offset: number, length: number): Buffer {
    const available = Math.min(length, this.size - offset);
    return this.#snapshot && available > 0 ? this.#snapshot.bytes.read(offset, available) : Buffer.alloc(0);
  }

  close(): void {
    this.#snapshot?.close();
  }
}
