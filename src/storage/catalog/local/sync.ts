import { statSync } from "node:fs";
import { join } from "node:path";
import { crc32 } from "node:zlib";
import { sql } from "kysely";
import packageJson from "../../../../package.json" with { type: "json" };
import type { Config } from "../../config.ts";
import { readJournal } from "../../journal.ts";
import type { Store } from "../../store.ts";
import type { Depth } from "../sql/sql-catalog.ts";
import type { LocalDatabase } from "./catalog-file.ts";
import { LOCAL_PROJECT, type Source, staleAmong } from "./source.ts";

/** Up to this many tapes, looking at each costs next to nothing, and finds even one that was edited in place. */
const SMALL_STORE = 200;
/** For each tape, how long a changed folder is taken on the journal's word after it was last read. */
const TRUST_MS_PER_TAPE = 1;

interface Progress {
  /** Of what, other than its tape, a run's rows depend on. */
  basis?: number;
  journalEnd?: number;
  /** The last time that the folder was read. */
  scan?: { at: number; tapes: number; folderTime: number };
}

export interface SyncOptions {
  depth: Depth;
  prices: Config["prices"];
  onProgress?: ((done: number, total: number) => void) | undefined;
}

/** Brings the catalog up to date with the store. With nothing new it writes nothing, and loads no tape reader. */
export async function sync(database: LocalDatabase, store: Store, options: SyncOptions): Promise<void> {
  const { db } = database;
  const { state } = await db.selectFrom("progress").select("state").executeTakeFirstOrThrow();
  const before = JSON.parse(state) as Progress;
  const source: Source = { store, basis: crc32(JSON.stringify([packageJson.version, options.prices])) };
  const folderTime = modifiedAt(join(store.dir, "runs"));
  const journal = readJournal(store.journalPath, before.journalEnd ?? Number.MAX_SAFE_INTEGER);
  const after: Progress = { ...before, basis: source.basis, journalEnd: journal.end };

  const running = await db
    .selectFrom("runs")
    .select("run")
    .where("project", "=", LOCAL_PROJECT)
    .where("status", "=", "running")
    .execute();
  const suspects = new Set([...journal.entries.map(({ id }) => id), ...running.map(({ run }) => run)]);

  const wasReset = journal.end < (before.journalEnd ?? 0) || before.basis !== source.basis;
  if (wasReset || mayHoldUnnotedChanges(before, folderTime, modifiedAt(store.journalPath))) {
    const ids = store.ids();
    for (const id of ids) suspects.add(id);
    for (const { run } of await db.selectFrom("sources").select("run").execute()) suspects.add(run);
    const isNews = before.scan?.folderTime !== folderTime || before.scan.tapes !== ids.length;
    if (isNews) after.scan = { at: Date.now(), tapes: ids.length, folderTime };
  }

  const stale = await staleAmong(database, source, [...suspects]);
  if (stale.length > 0) {
    const { indexRuns } = await import("./index-tapes.ts");
    await indexRuns(database, source, stale, options);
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

/** Tapes are also copied in and deleted by hand. That changes the folder, and leaves the journal as it was. */
function mayHoldUnnotedChanges({ scan }: Progress, folderTime: number, journalTime: number): boolean {
  if (!scan || scan.tapes <= SMALL_STORE) return true;
  if (folderTime === scan.folderTime) return false;
  return folderTime > journalTime || Date.now() > scan.at + scan.tapes * TRUST_MS_PER_TAPE;
}

function modifiedAt(path: string): number {
  return statSync(path, { throwIfNoEntry: false })?.mtimeMs ?? 0;
}
