import { setTimeout as sleep } from "node:timers/promises";
import { sql } from "kysely";
import { RetakeError } from "../../base/errors.ts";
import { isRunId } from "../../base/ids.ts";
import type { TapeHeader } from "../../tape/events.ts";
import type { Tape } from "../../tape/tape.ts";
import { catalogPart } from "../catalog/sql/database.ts";
import { sqlCatalog } from "../catalog/sql/sql-catalog.ts";
import { ofRuns } from "../catalog/sql/write.ts";
import type { Catalog } from "../catalog/types.ts";
import { EMPTY_PREFIX, extend, isSamePrefix, type Prefix } from "../prefix.ts";
import type { ErasedRuns, Replacement, RunState, RunStore, TapeStage, TapeStat } from "../run-store.ts";
import { type SidecarUpdate, updatedSidecar } from "../sidecars.ts";
import { erasedRuns } from "./erased-runs.ts";
import type { Indexing } from "./indexer.ts";
import { receiveReplacement } from "./replacement.ts";
import type { TapeRow, TeamDatabase } from "./schema.ts";
import { insertSegments, readTape, segmentsOf } from "./segments.ts";
import type { TapeCache } from "./tape-cache.ts";
import {
  INDEX_DELAY_MS,
  newTapeRow,
  removeTapes,
  selectLinkedTapes,
  selectTape,
  sidecarOf,
  stageOf,
  written,
} from "./tapes.ts";

const OPEN_ATTEMPTS = 3;
/** A checkpoint cannot finish while another connection reads or writes. */
const CHECKPOINT_ATTEMPTS = 40;
const CHECKPOINT_PAUSE_MS = 50;

/** What the projects of one server process share. Whoever made these closes them. */
export interface SqlResources {
  database: TeamDatabase;
  indexer: Indexing;
  cache: TapeCache;
}

/** One project's runs in a database, which any number of server processes may share. */
export class SqlRunStore implements RunStore {
  readonly catalog: Catalog;
  readonly erased: ErasedRuns;
  readonly #database: TeamDatabase;
  readonly #indexer: Indexing;
  readonly #cache: TapeCache;
  readonly #project: string;

  constructor({ database, indexer, cache }: SqlResources, project: string) {
    this.#database = database;
    this.#indexer = indexer;
    this.#cache = cache;
    this.#project = project;
    this.erased = erasedRuns(database, project);
    this.catalog = sqlCatalog(project, async (_depth, read) => {
      await indexer.catchUp(project);
      return read(catalogPart(database));
    });
  }

  async state(id: string): Promise<RunState | undefined> {
    const row = await this.#row(id);
    return row && { version: `${row.epoch}:${row.size}`, stage: stageOf(row), sidecar: sidecarOf(row) };
  }

  async open(id: string): Promise<Tape | undefined> {
    return (await this.#localCopy(id))?.tape;
  }

  async localPath(id: string): Promise<string | undefined> {
    const copy = await this.#localCopy(id);
    copy?.tape.close();
    return copy?.path;
  }

  /** Only the runs that are already indexed, since a page that follows a live run must not wait for indexing. */
  async linkedRuns(id: string): Promise<() => TapeHeader[]> {
    const headers: TapeHeader[] = [];
    for (const row of await selectLinkedTapes(this.#database, this.#project, id)) {
      const tape = await this.#cache.open(row);
      if (tape) headers.push(tape.header);
      tape?.close();
    }
    headers.sort((a, b) => a.createdAt.localeCompare(b.createdAt));
    return () => headers;
  }

  async requireIndexed(): Promise<void> {
    const now = Date.now();
    await this.#indexer.catchUp(this.#project);
    const behind = await this.#database.db
      .selectFrom("tapes")
      .select("run")
      .where("due_at", "<=", now + INDEX_DELAY_MS)
      .where("updated_at", "<", now)
      .where("project", "=", this.#project)
      .whereRef("indexed_version", "<", "version")
      .limit(1)
      .executeTakeFirst();
    if (behind)
      throw new RetakeError("unavailable", "Some runs are not indexed yet", { hint: "Try again shortly." });
  }

  async stat(id: string): Promise<TapeStat | undefined> {
    const row = await this.#row(id);
    return row && statOf(row);
  }

  async read(id: string, offset: number): Promise<Buffer> {
    const row = await selectTape(this.#database, this.#project, id);
    return row ? readTape(this.#database, row, offset) : Buffer.alloc(0);
  }

  async append(id: string, after: Prefix, bytes: Buffer, stage: TapeStage): Promise<TapeStat | undefined> {
    const project = this.#project;
    const grown = { ...extend(after, bytes), stage };
    const segments = segmentsOf({ run: id, project }, "tape", after.size, bytes);
    return this.#database.transact(async (transaction) => {
      const { db } = transaction;
      const claim = isSamePrefix(after, EMPTY_PREFIX)
        ? db
            .insertInto("tapes")
            .values(newTapeRow(id, project, grown))
            .onConflict((conflict) => conflict.columns(["run", "project"]).doNothing())
            .returningAll()
        : db
            .updateTable("tapes")
            .set({ ...grown, ...written({ isLast: stage !== "live" }) })
            .where(ofRuns(project, [id]))
            .where("size", "=", after.size)
            .where("checksum", "=", after.checksum)
            .where("stage", "!=", "sealed")
            .returningAll();
      const row = await claim.executeTakeFirst();
      if (row) await insertSegments(transaction, segments);
      return row && statOf(row);
    });
  }

  replace(id: string, whole: Replacement, offset: number, bytes: Buffer): Promise<number | undefined> {
    return receiveReplacement(this.#database, { run: id, project: this.#project }, whole, offset, bytes);
  }

  updateSidecar(
    id: string,
    update: SidecarUpdate,
    { merge }: { merge?: boolean | undefined } = {},
  ): Promise<void> {
    return this.#database.transact(async ({ db }) => {
      const tape = db.updateTable("tapes").where(ofRuns(this.#project, [id]));
      const row = await tape
        .set(written({ isLast: true }))
        .returningAll()
        .executeTakeFirst();
      if (!row) return;
      const sidecar = updatedSidecar(sidecarOf(row), update, merge);
      await tape.set("sidecar", JSON.stringify(sidecar)).execute();
    });
  }

  async remove(id: string): Promise<void> {
    await removeTapes(this.#database, this.#project, [id]);
    await eraseRemoved({ database: this.#database, indexer: this.#indexer, cache: this.#cache });
  }

  /** There is nothing to close: the resources are shared with other projects. */
  async close(): Promise<void> {}

  /** The run's row. If spans have been added to the run, its tape is rebuilt first. */
  async #row(id: string): Promise<TapeRow | undefined> {
    if (!isRunId(id)) return undefined;
    let row = await selectTape(this.#database, this.#project, id);
    if (row?.has_spans && row.indexed_version < row.version) {
      await this.#indexer.catchUp(this.#project, id);
      row = await selectTape(this.#database, this.#project, id);
    }
    return row?.size ? row : undefined;
  }

  async #localCopy(id: string): Promise<{ tape: Tape; path: string } | undefined> {
    for (let attempt = 0; attempt < OPEN_ATTEMPTS; attempt++) {
      const row = await this.#row(id);
      if (!row) return undefined;
      const tape = await this.#cache.open(row);
      if (tape) return { tape, path: this.#cache.pathOf(row) };
    }
    throw new RetakeError(
      "unavailable",
      `Run ${id} was replaced ${OPEN_ATTEMPTS} times while it was being read`,
      {
        hint: "Try again once its spans have all arrived.",
      },
    );
  }
}

/** Deletes what this process and SQLite's write-ahead log still hold of the runs that were removed. */
export async function eraseRemoved({ database, indexer, cache }: SqlResources): Promise<void> {
  await Promise.all([cache.dropRemoved(), indexer.dropRemoved()]);
  if (database.engine !== "sqlite") return;
  const checkpoint = sql<{ busy: number }>`pragma wal_checkpoint(truncate)`;
  for (let attempt = 0; attempt < CHECKPOINT_ATTEMPTS; attempt++) {
    if (!(await checkpoint.execute(database.db)).rows[0]?.busy) return;
    await sleep(CHECKPOINT_PAUSE_MS);
  }
}

function statOf(row: TapeRow): TapeStat {
  return {
    id: row.run,
    size: row.size,
    checksum: row.checksum,
    stage: stageOf(row),
    sidecar: sidecarOf(row),
  };
}
