import { readOutline } from "../../../analysis/outline.ts";
import { messageOf, RetakeError } from "../../../base/errors.ts";
import { isWriterAliveIn } from "../../copies.ts";
import { linkedRunFinder } from "../../linked-runs.ts";
import { passagesOf } from "../passages.ts";
import { rowsOf } from "../rows.ts";
import { catalogPart, inBatches, insertAll, type Sql, storable } from "../sql/database.ts";
import type { PassageRow } from "../sql/schema.ts";
import { putPassages, putRuns, type RunRows, unlistRuns } from "../sql/write.ts";
import type { LocalDatabase, LocalTables } from "./catalog-file.ts";
import { LOCAL_PROJECT, type Source, type SyncOptions, staleAmong, stampOf, whileLive } from "./source.ts";

const TAPES_PER_TRANSACTION = 200;

type SourceRow = LocalTables["sources"];

/** Tapes are read under the write lock, so that stale rows never replace newer ones, and no work is done twice. */
export function indexRuns(database: LocalDatabase, source: Source, ids: string[], options: SyncOptions) {
  const linkedRuns = linkedRunFinder(source.store);
  return inTransactions(database, ids, options, async (transaction, batch) => {
    const { db } = transaction;
    const stale = await staleAmong(transaction, source, batch);
    if (stale.length === 0) return;

    const read = stale.flatMap((id) => readRun(source, id, linkedRuns, options) ?? []);
    const runs = read.flatMap(({ rows }) => rows ?? []);
    const readable = new Set(runs.map(({ run }) => run.run));
    const gone = stale.filter((id) => !readable.has(id));
    await unlistRuns(catalogPart(transaction), LOCAL_PROJECT, gone);
    await db.deleteFrom("removed").where("run", "in", stale).execute();
    await insertAll(
      db,
      "removed",
      gone.map((run) => ({ run })),
    );
    await putRuns(catalogPart(transaction), LOCAL_PROJECT, runs);
    await db.deleteFrom("sources").where("run", "in", stale).execute();
    await insertAll(
      db,
      "sources",
      read.map(({ row }) => row),
    );
  });
}

export function indexText(database: LocalDatabase, source: Source, ids: string[], options: SyncOptions) {
  return inTransactions(database, ids, options, async (transaction, batch) => {
    const claimed = await transaction.db
      .updateTable("sources")
      .set("has_text", 1)
      .where("run", "in", batch)
      .where("has_text", "=", 0)
      .returning("run")
      .execute();
    const unread = claimed.map(({ run }) => run);
    if (unread.length === 0) return;
    await putPassages(catalogPart(transaction), LOCAL_PROJECT, unread, readPassages(source, unread));
  });
}

async function inTransactions(
  database: LocalDatabase,
  ids: string[],
  { onProgress }: SyncOptions,
  work: (transaction: Sql<LocalTables>, batch: string[]) => Promise<void>,
): Promise<void> {
  let done = 0;
  for (const batch of inBatches(ids.toSorted(), TAPES_PER_TRANSACTION)) {
    await database.transact((transaction) => work(transaction, batch));
    done += batch.length;
    onProgress?.(done, ids.length);
    // The driver is synchronous, so this is the only point at which other requests and finalizers can run.
    await new Promise(setImmediate);
  }
}

/** `undefined` if the tape was removed. A tape that cannot be read has a `problem` and no rows. */
function readRun(
  source: Source,
  id: string,
  linkedRuns: ReturnType<typeof linkedRunFinder>,
  { prices }: SyncOptions,
): { row: SourceRow; rows?: RunRows } | undefined {
  const { store } = source;
  let stamp: string | undefined;
  try {
    stamp = stampOf(source, id);
    if (stamp === undefined) return undefined;
    const tape = store.open(id);
    try {
      const outline = readOutline(tape, {
        prices,
        isWriterAlive: (header) => isWriterAliveIn(store, header),
        sidecar: store.sidecar(id),
        linkedRuns: () => linkedRuns(id),
      });
      const rows = rowsOf({ run: id, project: LOCAL_PROJECT }, outline);
      if (rows.run.status === "running") stamp = whileLive(stamp);
      return { row: { run: id, stamp, has_text: 0, problem: null }, rows };
    } finally {
      tape.close();
    }
  } catch (error) {
    // A system error, such as a lack of permission, can be fixed without changing the stamp, so it is always retried.
    const lasting = error instanceof RetakeError ? stamp : undefined;
    return { row: { run: id, stamp: lasting ?? "", has_text: 1, problem: storable(messageOf(error)) } };
  }
}

function* readPassages({ store }: Source, ids: string[]): Generator<PassageRow> {
  for (const id of ids) {
    try {
      const tape = store.open(id);
      try {
        yield* passagesOf(tape, { run: id, project: LOCAL_PROJECT });
      } finally {
        tape.close();
      }
    } catch {
      // The tape was removed or damaged after its rows were made. The next sync handles that.
    }
  }
}
