import { appendFileSync, mkdirSync, rmSync, statSync } from "node:fs";
import { join } from "node:path";
import pLimit, { type LimitFunction } from "p-limit";
import { RetakeError } from "../../base/errors.ts";
import { fileSource } from "../../tape/bytes.ts";
import { Tape } from "../../tape/tape.ts";
import { OWNER_ONLY } from "../../tape/writer.ts";
import { inBatches } from "../catalog/sql/database.ts";
import { createTemporaryFolder } from "../temporary-folders.ts";
import type { TapeRow, TeamDatabase } from "./schema.ts";
import { readTape } from "./segments.ts";

const MAX_FILES = 1000;
const MAX_BYTES = 1024 ** 3;
/** How soon a copy goes after another replica has removed or replaced its run. */
const CHECK_EVERY_MS = 5000;

interface Copy {
  run: string;
  size: number;
  /** Lets one caller at a time extend the file. */
  lock: LimitFunction;
  /** Calls to `open` in progress. The file is not evicted while there are any. */
  users: number;
}

/**
 * Local copies of the database's tapes, in a temporary folder that can be deleted at any time.
 *
 * Views read a tape synchronously and at random offsets, since a request is a delta against an earlier one. Serving
 * those reads from SQL would either block the server on each query or hold whole tapes in memory.
 */
export class TapeCache {
  readonly #database: TeamDatabase;
  readonly #dir = createTemporaryFolder();
  /** Keyed by epoch, which is unique to a tape. The least recently used comes first. */
  readonly #copies = new Map<string, Copy>();
  // A failed check is an outage, which requests report. The next check makes up for it.
  readonly #checks = setInterval(() => this.dropRemoved().catch(() => {}), CHECK_EVERY_MS).unref();

  constructor(database: TeamDatabase) {
    this.#database = database;
  }

  /** Opens at least `row.size` bytes of the tape. `undefined` if it has since been replaced or removed. */
  async open(row: TapeRow): Promise<Tape | undefined> {
    const copy = this.#copies.get(row.epoch) ?? { run: row.run, size: 0, lock: pLimit(1), users: 0 };
    this.#copies.delete(row.epoch);
    this.#copies.set(row.epoch, copy);
    copy.users++;
    try {
      return await copy.lock(() => this.#fill(row, copy));
    } finally {
      copy.users--;
      this.#trim();
    }
  }

  /** Where `open` keeps that tape. */
  pathOf({ epoch }: Pick<TapeRow, "epoch">): string {
    return join(this.#dir, epoch);
  }

  /** Deletes the copies of tapes that have been removed or replaced. */
  async dropRemoved(): Promise<void> {
    for (const batch of inBatches([...this.#copies])) {
      const rows = await this.#database.db
        .selectFrom("tapes")
        .select("epoch")
        .where(
          "run",
          "in",
          batch.map(([, { run }]) => run),
        )
        .execute();
      const current = new Set(rows.map(({ epoch }) => epoch));
      for (const [epoch, { users }] of batch) if (users === 0 && !current.has(epoch)) this.#drop(epoch);
    }
  }

  close(): void {
    clearInterval(this.#checks);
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
      // The system may have cleaned its temporary folder.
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
      this.#drop(epoch);
      bytes -= size;
    }
  }

  #drop(epoch: string): void {
    this.#copies.delete(epoch);
    rmSync(this.pathOf({ epoch }), { force: true });
  }
}
