import { closeSync, openSync, readSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { newRunId } from "../../base/ids.ts";
import { type ByteSource, bufferSource } from "../../tape/bytes.ts";
import { OWNER_ONLY, writeAll } from "../../tape/writer.ts";

const MEMORY_BYTES = 4_000_000;

/** Collects bytes for reading back: in memory up to 4 MB, then in a temporary file. */
export class Spool {
  size = 0;
  #held: Uint8Array[] = [];
  #heldBytes = 0;
  #fd: number | undefined;

  write(bytes: Uint8Array): void {
    this.#held.push(bytes);
    this.#heldBytes += bytes.length;
    this.size += bytes.length;
    if (this.#heldBytes >= MEMORY_BYTES) this.#spill();
  }

  /** What has been written so far. Closing the source closes the spool. */
  source(): ByteSource {
    if (this.#fd === undefined) return bufferSource(Buffer.concat(this.#held));
    const fd = this.#spill();
    return {
      size: this.size,
      read: (offset, length) => {
        const bytes = Buffer.allocUnsafe(Math.max(0, Math.min(length, this.size - offset)));
        return bytes.subarray(0, readSync(fd, bytes, 0, bytes.length, offset));
      },
      close: () => this.close(),
    };
  }

  close(): void {
    if (this.#fd !== undefined) closeSync(this.#fd);
    this.#fd = undefined;
    this.#held = [];
  }

  #spill(): number {
    if (this.#fd === undefined) {
      const path = join(tmpdir(), `retake-${newRunId()}.tmp`);
      this.#fd = openSync(path, "wx+", OWNER_ONLY);
      // The open file is unlinked at once, so that nothing is left behind however the process ends.
      rmSync(path);
    }
    writeAll(this.#fd, Buffer.concat(this.#held));
    this.#held = [];
    this.#heldBytes = 0;
    return this.#fd;
  }
}

const BLOCK_BYTES = 1024 * 1024;

export function* blocks(source: ByteSource, from = 0, to = source.size): Generator<Buffer> {
  for (let offset = from; offset < to; ) {
    const block = source.read(offset, Math.min(BLOCK_BYTES, to - offset));
    if (block.length === 0) return;
    offset += block.length;
    yield block;
  }
}

export function slice(source: ByteSource, from: number, to = source.size): ByteSource {
  return {
    size: to - from,
    read: (offset, length) => source.read(from + offset, Math.max(0, Math.min(length, to - from - offset))),
    close: source.close,
  };
}
