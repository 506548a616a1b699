import { statSync } from "node:fs";
import { join } from "node:path";
import { crc32 } from "node:zlib";
import { sql } from "kysely";
import packageJson from "../../../../package.json" with { type: "json" };
import { readJournal } from "../../journal.ts";
import type { Store } from "../../store.ts";
import type { LocalDatabase } from "./catalog-file.ts";
import { eraseSomeText } from "./erase-text.ts";
import { LOCAL_PROJECT, type Source, type SyncOptions, staleAmong } from "./source.ts";

/** Up to this many tapes, every sync checks each file, which finds even a tape that was edited in place. */
const SMALL_STORE = 200;
/** After a scan, the journal is trusted for this long per tape before a changed folder is scanned again. */
const TRUST_MS_PER_TAPE = 1;

interface SyncState {
  /** A checksum of what a run's rows depend on, apart from its tape. */
  basis?: number;
  journalEnd?: number;
  /** The last scan of the folder. */
  scan?: { at: number; tapes: number; folderTime: number };
}

/** Brings the catalog up to date with the store. With nothing new it writes nothing, and loads no tape reader. */
export async function sync(database: LocalDatabase, store: Store, options: SyncOptions): Promise<void> {
  const { db } = database;
  const { state } = await db.selectFrom("progress").select("state").executeTakeFirstOrThrow();
  const before = JSON.parse(state) as SyncState;
  const source: Source = { store, basis: crc32(JSON.stringify([packageJson.version, options.prices])) };
  const folderTime = modifiedAt(join(store.dir, "runs"));
  const journal = readJournal(store.journalPath, before.journalEnd ?? Number.MAX_SAFE_INTEGER);
  const after: SyncState = { ...before, basis: source.basis, journalEnd: journal.end };

  const running = await db
    .selectFrom("runs")
    .select("run")
    .where("project", "=", LOCAL_PROJECT)
    .where("status", "=", "running")
    .execute();
  const candidates = new Set([...journal.entries.map(({ id }) => id), ...running.map(({ run }) => run)]);

  const wasReset = journal.end < (before.journalEnd ?? 0) || before.basis !== source.basis;
  if (wasReset || mayHaveUnjournaledChanges(before, folderTime, modifiedAt(store.journalPath))) {
    const ids = store.ids();
    for (const id of ids) candidates.add(id);
    for (const { run } of await db.selectFrom("sources").select("run").execute()) candidates.add(run);
    const hasChanged = before.scan?.folderTime !== folderTime || before.scan.tapes !== ids.length;
    if (hasChanged) after.scan = { at: Date.now(), tapes: ids.length, folderTime };
  }

  const stale = await staleAmong(database, source, [...candidates]);
  if (stale.length > 0) {
    const { indexRuns } = await import("./index-tapes.ts");
    await indexRuns(database, source, stale, options);
    // `rm` and `prune` erase all that they remove. This is for tapes that were deleted by hand.
    await eraseSomeText(database);
  }
  if (JSON.stringify(after) !== state) {
    await database.transact(({ db }) =>
      db.updateTable("progress").set("state", JSON.stringify(after)).execute(),
    );
  }

  if (options.depth === "runs") return;
  const unread = await db.selectFrom("sources").select("run").where("has_text", "=", sql.lit(0)).execute();
  if (unread.length > 0) {
    const { indexText } = await import("./index-tapes.ts");
    await indexText(
      database,
      source,
      unread.map(({ run }) => run),
      options,
    );
  }
}

/** A tape that is copied in or deleted by hand changes the folder's time and not the journal's. */
function mayHaveUnjournaledChanges({ scan }: SyncState, folderTime: number, journalTime: number): boolean {
  if (!scan || scan.tapes <= SMALL_STORE) return true;
  if (folderTime === scan.folderTime) return false;
  return folderTime > journalTime || Date.now() > scan.at + scan.tapes * TRUST_MS_PER_TAPE;
}

function modifiedAt(path: string): number {
  return statSync(path, { throwIfNoEntry: false })?.mtimeMs ?? 0;
}
