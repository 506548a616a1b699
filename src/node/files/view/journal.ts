import { randomUUID } from "node:crypto";
import { appendFileSync, closeSync, openSync, readSync, statSync } from "node:fs";

interface Line<Change> {
  /** How many changes its writer had seen. The line counts only if no other came first. */
  version: number;
  id: string;
  change: Change;
}

/**
 * A file of changes that threads and processes share. It takes no lock, so a process that is killed holds up no
 * other: of two changes made to the same version the first in the file wins, and the other's writer tries again.
 */
export class Journal<Change> {
  readonly #path: string;
  readonly #apply: (change: Change) => void;
  #offset = 0;
  #version = 0;

  constructor(path: string, apply: (change: Change) => void) {
    this.#path = path;
    this.#apply = apply;
  }

  /** The number of changes that have been applied. */
  get version(): number {
    return this.#version;
  }

  /** Applies the changes that are new in the file, and returns their ids. */
  catchUp(): string[] {
    const applied: string[] = [];
    for (const text of this.#newLines()) {
      const { version, id, change } = JSON.parse(text) as Line<Change>;
      if (version !== this.#version) continue;
      this.#version++;
      this.#apply(change);
      applied.push(id);
    }
    return applied;
  }

  /** Call this inside `transaction`, which starts again if another writer came first. */
  commit(change: Change): void {
    const line: Line<Change> = { version: this.#version, id: randomUUID(), change };
    appendFileSync(this.#path, `${JSON.stringify(line)}\n`);
    if (!this.catchUp().includes(line.id)) throw new Conflict();
  }

  /** Runs `work` on the latest state, and again if it failed while another writer changed that state. */
  transaction<Result>(work: () => Result): Result {
    this.catchUp();
    for (;;) {
      try {
        return work();
      } catch (error) {
        if (this.catchUp().length === 0 && !(error instanceof Conflict)) throw error;
      }
    }
  }

  #newLines(): string[] {
    const size = statSync(this.#path, { throwIfNoEntry: false })?.size ?? 0;
    if (size <= this.#offset) return [];
    const bytes = Buffer.alloc(size - this.#offset);
    const fd = openSync(this.#path, "r");
    try {
      readSync(fd, bytes, 0, bytes.length, this.#offset);
    } finally {
      closeSync(fd);
    }
    // The last line may still be being written.
    const length = bytes.lastIndexOf("\n") + 1;
    this.#offset += length;
    return bytes.toString("utf8", 0, length).split("\n").slice(0, -1);
  }
}

class Conflict extends Error {}
