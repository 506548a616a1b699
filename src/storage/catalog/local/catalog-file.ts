import { accessSync, constants, existsSync, rmSync, statSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { pathToFileURL } from "node:url";
import { sql } from "kysely";
import { systemCode } from "../../../base/errors.ts";
import { OWNER_ONLY } from "../../../tape/writer.ts";
import type { Store } from "../../store.ts";
import { tryListing } from "../../temporary-folders.ts";
import { createCatalogTables, createFiguresTable, createStartupsTable } from "../sql/create-tables.ts";
import { catalogPart, type Database } from "../sql/database.ts";
import type { CatalogTables } from "../sql/schema.ts";
import { openSqlite } from "../sql/sqlite.ts";

/** Part of the file's name. The catalog is rebuilt and not migrated, and two versions of Retake may share a store. */
const SCHEMA_VERSION = 3;

export interface LocalTables extends CatalogTables {
  /** One row for each tape in the folder, readable or not. */
  sources: { run: string; stamp: string; has_text: 0 | 1; problem: string | null };
  /** The runs that are no longer listed, and whose text has yet to be erased. */
  removed: { run: string };
  /** One row: the `SyncState`, as JSON. */
  progress: { state: string };
}

export type LocalDatabase = Database<LocalTables>;

const LOCAL_TABLES = [
  "create table sources (run text primary key, stamp text not null, has_text smallint not null, problem text)",
  "create index sources_without_text on sources (run) where has_text = 0",
  "create index sources_with_problem on sources (run) where problem is not null",
  "create table removed (run text primary key)",
  "create table progress (state text not null)",
  "insert into progress values ('{}')",
  `pragma user_version = ${SCHEMA_VERSION}`,
];

/**
 * The catalog's SQLite file. It uses a rollback journal and no write-ahead log, so it is a single file.
 * That file can be deleted while other processes have it open, and read in a read-only folder.
 */
export class CatalogFile {
  readonly #path: string;

  constructor(store: Store) {
    this.#path = join(store.dir, `catalog-${SCHEMA_VERSION}.db`);
  }

  /** Changes when the file has been deleted or replaced. */
  identity(): string {
    const stat = statSync(this.#path, { throwIfNoEntry: false });
    return `${stat?.ino}:${stat?.birthtimeMs}`;
  }

  open(): Promise<LocalDatabase> {
    try {
      // Created here, because SQLite would make it readable by everyone.
      writeFileSync(this.#path, "", { flag: "wx", mode: OWNER_ONLY });
    } catch (error) {
      if (!existsSync(this.#path)) throw error;
    }
    return openCatalog(`${pathToFileURL(this.#path)}?mode=${isWritable(this.#path) ? "rw" : "ro"}`);
  }

  delete(): void {
    rmSync(`${this.#path}-journal`, { force: true });
    rmSync(this.#path, { force: true, recursive: true });
  }

  /** Deletes the catalogs of other releases, which rebuild them if they are used again. */
  deleteOtherVersions(): void {
    const folder = dirname(this.#path);
    for (const name of tryListing(folder)) {
      const version = /^catalog-(\d+)\.db(-journal)?$/.exec(name)?.[1];
      if (version && Number(version) !== SCHEMA_VERSION) rmSync(join(folder, name), { force: true });
    }
  }
}

export function openInMemory(): Promise<LocalDatabase> {
  return openCatalog(":memory:");
}

/** Whether the error is about permissions or disk space and not corruption, so that a rebuild would not help. */
export function isInaccessible(error: unknown): boolean {
  return /^(SQLITE_(READONLY|FULL|CANTOPEN|PERM)|E[A-Z]+$)/.test(systemCode(error) ?? "");
}

async function openCatalog(location: string): Promise<LocalDatabase> {
  const database = await openSqlite<LocalTables>(location, ["synchronous = normal", "cache_size = -32000"]);
  const isNew = async ({ db }: Pick<LocalDatabase, "db">) =>
    (await sql<{ user_version: number }>`pragma user_version`.execute(db)).rows[0]?.user_version === 0;
  try {
    if (!(await isNew(database))) return database;
    // This makes the file shrink when runs are removed.
    await sql`pragma auto_vacuum = full`.execute(database.db);
    await database.transact(async (transaction) => {
      if (!(await isNew(transaction))) return;
      await createCatalogTables(catalogPart(transaction));
      await createFiguresTable(catalogPart(transaction));
      await createStartupsTable(catalogPart(transaction));
      for (const statement of LOCAL_TABLES) await sql.raw(statement).execute(transaction.db);
    });
    return database;
  } catch (error) {
    await database.close();
    throw error;
  }
}

function isWritable(path: string): boolean {
  try {
    accessSync(path, constants.W_OK);
    return true;
  } catch {
    return false;
  }
}
