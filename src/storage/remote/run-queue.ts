import { ftruncateSync, openSync, readSync, rmSync, writeSync } from "node:fs";
import { OWNER_ONLY } from "../../tape/writer.ts";
import type { Store } from "../store.ts";

/** The longest run id. */
const RECORD_BYTES = 64;

/** Run ids, first in, first out. Those past `capacity` wait in a file that has no name, so memory stays flat. */
export class RunQueue {
  readonly #store: Store;
  readonly #capacity: number;
  readonly #held = new Set<string>();
  #fd: number | undefined;
  #written = 0;
  #read = 0;

  constructor(store: Store, capacity: number) {
    this.#store = store;
    this.#capacity = capacity;
  }

  get size(): number {
    return this.#held.size + this.#written - this.#read;
  }

  /** False for an id that waits in the file. */
  holds(id: string): boolean {
    return this.#held.has(id);
  }

  /** Throws if the id fits neither in memory nor on the disk. */
  add(id: string): void {
    if (this.#held.has(id)) return;
    if (this.#written === 0 && this.#held.size < this.#capacity) {
      this.#held.add(id);
      return;
    }
    if (this.#fd === undefined) {
      const path = this.#store.scratchPath();
      this.#fd = openSync(path, "wx+", OWNER_ONLY);
      rmSync(path);
    }
    writeSync(this.#fd, id.padEnd(RECORD_BYTES), this.#written * RECORD_BYTES);
    this.#written++;
  }

  take(): string | undefined {
    for (const id of this.#held) {
      this.#held.delete(id);
      return id;
    }
    if (this.#fd === undefined || this.#written === 0) return undefined;
    const record = Buffer.alloc(RECORD_BYTES);
    readSync(this.#fd, record, 0, RECORD_BYTES, this.#read++ * RECORD_BYTES);
    if (this.#read === this.#written) {
      ftruncateSync(this.#fd);
      this.#read = this.#written = 0;
    }
    return record.toString().trimEnd();
  }
}
