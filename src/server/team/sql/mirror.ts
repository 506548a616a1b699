import { appendFileSync, mkdirSync, mkdtempSync, rmSync, statSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { RetakeError } from "../../../base/errors.ts";
import { Turns } from "../../../storage/catalog/turns.ts";
import { fileSource } from "../../../tape/bytes.ts";
import { Tape } from "../../../tape/tape.ts";
import { OWNER_ONLY } from "../../../tape/writer.ts";
import type { TapeRow, TeamDatabase } from "../schema.ts";
import { readTape } from "./segments.ts";

const MAX_FILES = 1000;
const MAX_BYTES = 1024 ** 3;

interface Copy {
  size: number;
  /** Callers take turns to bring it up to date. */
  turns: Turns;
  users: number;
}

/** The tape reader is synchronous, so a replica copies the tapes it reads to a temporary folder. Losing it loses nothing. */
export class Mirror {
  readonly #database: TeamDatabase;
  readonly #dir = mkdtempSync(join(tmpdir(), "retake-serve-"));
  /** By epoch, which no two tapes share. Least recently used first. */
  readonly #copies = new Map<string, Copy>();

  constructor(database: TeamDatabase) {
    this.#database = database;
  }

  /** At least as much of the tape as `row` tells of. `undefined` if it has been replaced or removed since. */
  async open(row: TapeRow): Promise<Tape | undefined> {
    const copy = this.#copies.get(row.epoch) ?? { size: 0, turns: new Turns(), users: 0 };
    this.#copies.delete(row.epoch);
    this.#copies.set(row.epoch, copy);
    copy.users++;
    try {
      return await copy.turns.take(() => this.#fill(row, copy));
    } finally {
      copy.users--;
      this.#trim();
    }
  }

  /** Where `open` keeps that tape. */
  pathOf({ epoch }: Pick<TapeRow, "epoch">): string {
    return join(this.#dir, epoch);
  }

  close(): void {
    rmSync(this.#dir, { recursive: true, force: true });
  }

  async #fill(row: TapeRow, copy: Copy): Promise<Tape | undefined> {
    const path = this.pathOf(row);
    copy.size = statSync(path, { throwIfNoEntry: false })?.size ?? 0;
    while (copy.size < row.size) {
      const bytes = await readTape(this.#database, row, copy.size);
      if (bytes.length === 0) return undefined;
      this.#append(path, bytes);
      copy.size += bytes.length;
    }
    return new Tape(fileSource(path), `run ${row.run}`);
  }

  #append(path: string, bytes: Buffer): void {
    try {
      // Whatever cleans the temporary folder may have taken it.
      mkdirSync(this.#dir, { recursive: true, mode: 0o700 });
      appendFileSync(path, bytes, { mode: OWNER_ONLY });
    } catch (cause) {
      throw new RetakeError("unavailable", "The server cannot write to its temporary folder", { cause });
    }
  }

  #trim(): void {
    let bytes = 0;
    for (const { size } of this.#copies.values()) bytes += size;
    for (const [epoch, { size, users }] of [...this.#copies].slice(0, -1)) {
      if (bytes <= MAX_BYTES && this.#copies.size <= MAX_FILES) return;
      if (users > 0) continue;
      this.#copies.delete(epoch);
      rmSync(this.pathOf({ epoch }), { force: true });
      bytes -= size;
    }
  }
}
