import { setTimeout as sleep } from "node:timers/promises";
import { sql } from "kysely";
import { RetakeError, systemCode } from "../../base/errors.ts";
import { addFigures, addSessions } from "../catalog/sql/backfill.ts";
import { createCatalogTables } from "../catalog/sql/create-tables.ts";
import { catalogPart, type Database, type Sql } from "../catalog/sql/database.ts";
import type { CatalogTables } from "../catalog/sql/schema.ts";
import { rebuildTextIndex } from "../catalog/sql/text-index.ts";
import type { TapeStage } from "../run-store.ts";

export type Role = "read" | "write";

export interface TapeRow {
  run: string;
  project: string;
  /** Changes whenever the tape is replaced, so that a replica knows that its cached copy is stale. */
  epoch: string;
  size: number;
  checksum: number;
  stage: TapeStage;
  /** 1 where the tape is built from the run's span log. */
  has_spans: 0 | 1;
  /** JSON. */
  sidecar: string;
  /** Counts the writes. The catalog reflects the tape as of `indexed_version`. */
  version: number;
  indexed_version: number;
  updated_at: number;
  /** When to index the tape next. */
  due_at: number | null;
  /** How long after a write it becomes due. */
  delay_ms: number;
  /** Until this time, the replica that is indexing it has it reserved. */
  leased_until: number;
}

/** A range of a run's plain tape, of its span log, or of a tape that is arriving to replace it, as one gzip member. */
export interface SegmentRow {
  run: string;
  project: string;
  stream: "tape" | "spans" | `replacement ${string}`;
  start: number;
  size: number;
  data: Uint8Array;
}

export interface TeamTables extends CatalogTables {
  retake_migrations: { version: number };
  tapes: TapeRow;
  segments: SegmentRow;
  /** Which run counts each response of an imported log. */
  responses: { hash: string; project: string; run: string };
  erased_runs: { run: string; project: string };
  access_keys: {
    id: string;
    hash: string;
    project: string;
    role: Role;
    label: string | null;
    created_at: number;
    revoked_at: number | null;
  };
  /** Browsers that are signed in. */
  sessions: { hash: string; key_id: string; expires_at: number };
}

export type TeamDatabase = Database<TeamTables>;
export type TeamSql = Sql<TeamTables>;

/**
 * Append to this list, and never edit a released entry. Each migration must be safe to run concurrently and to rerun
 * after an interruption: CockroachDB has no advisory locks, and no reliable schema changes inside a transaction.
 */
const MIGRATIONS: ((database: TeamSql) => Promise<void>)[] = [
  async (database) => {
    await createCatalogTables(catalogPart(database));
    await run(
      database,
      `create table if not exists tapes (
        run text not null, project text not null, epoch text not null, size bigint not null,
        checksum bigint not null, stage text not null, has_spans smallint not null, sidecar text not null,
        version bigint not null, indexed_version bigint not null, updated_at bigint not null,
        due_at bigint, delay_ms bigint not null, leased_until bigint not null,
        primary key (run, project))`,
      "create index if not exists tapes_by_due_time on tapes (due_at)",
      `create table if not exists segments (
        run text not null, project text not null, stream text not null, start bigint not null,
        size bigint not null, data bytea not null,
        primary key (run, project, stream, start))`,
      `create table if not exists access_keys (
        id text primary key, hash text not null unique, project text not null, role text not null,
        label text, created_at bigint not null, revoked_at bigint)`,
      "create table if not exists sessions (hash text primary key, key_id text not null, expires_at bigint not null)",
    );
  },
  async (database) => {
    await rebuildTextIndex(catalogPart(database));
    await addFigures(catalogPart(database));
  },
  indexAllAgain,
  (database) =>
    run(
      database,
      `create table if not exists responses (
        hash text not null, project text not null, run text not null, primary key (hash, project))`,
      "create index if not exists responses_by_run on responses (run, project)",
    ),
  async (database) => {
    await addSessions(catalogPart(database));
    await indexAllAgain(database);
  },
  (database) =>
    run(
      database,
      "create table if not exists erased_runs (run text not null, project text not null, primary key (run, project))",
    ),
];

/** The pace of `indexAllAgain`, which leaves the indexer time for new runs. */
const REINDEX_MS_PER_RUN = 50;

/** Brings the totals of every run up to this release's way of counting, in the background. */
async function indexAllAgain({ db }: TeamSql): Promise<void> {
  const count = db.selectFrom("tapes").select(db.fn.countAll<number>().as("runs"));
  const { runs } = await count.executeTakeFirstOrThrow();
  // A checksum is as good as a random number, and spreads the runs evenly over the time.
  const delay = sql`abs(checksum) % ${sql.lit(runs * REINDEX_MS_PER_RUN + 1)}`;
  await db
    .updateTable("tapes")
    .set({ due_at: sql`${sql.lit(Date.now())} + ${delay}` })
    .where("due_at", "is", null)
    .execute();
}

/** The tables of the first schema. Their names are common, so another program's database may have them too. */
const PLAIN_NAMES: (keyof TeamTables)[] = [
  "runs",
  "labels",
  "calls",
  "passages",
  "revisions",
  "tapes",
  "segments",
  "access_keys",
  "sessions",
];

const MIGRATION_LOCK = 0x7265_7461;
/** The error codes that mean another replica created the same object first. */
const RACES = ["42P07", "23505", "40001", "55000"];
const MAX_RACES = 20;

export async function migrate(database: TeamDatabase): Promise<void> {
  if (database.engine !== "cockroach") {
    return database.transact(async (transaction) => {
      if (database.engine === "postgres")
        await run(transaction, `select pg_advisory_xact_lock(${MIGRATION_LOCK})`);
      await applyMissing(transaction);
    });
  }
  for (let races = 0; ; races++) {
    try {
      return await applyMissing(database);
    } catch (error) {
      if (races === MAX_RACES || !RACES.includes(systemCode(error) ?? "")) throw error;
      await sleep(Math.random() * 500);
    }
  }
}

async function applyMissing(database: TeamSql): Promise<void> {
  const { db } = database;
  await refuseForeignTables(database);
  await run(database, "create table if not exists retake_migrations (version bigint primary key)");
  const applied = (await db.selectFrom("retake_migrations").select("version").execute()).map(
    ({ version }) => version,
  );
  const current = Math.max(0, ...applied);
  if (current > MIGRATIONS.length) {
    const message = `The database has schema version ${current}, and this Retake knows only up to ${MIGRATIONS.length}`;
    throw new RetakeError("newer_format", message, { hint: "Upgrade with `npm install retake@latest`." });
  }
  for (const [index, migration] of MIGRATIONS.entries()) {
    if (index < current) continue;
    await migration(database);
    await db
      .insertInto("retake_migrations")
      .values({ version: index + 1 })
      .onConflict((conflict) => conflict.column("version").doNothing())
      .execute();
  }
}

/** `create table if not exists` would reuse another program's table. Retake creates `retake_migrations` first. */
async function refuseForeignTables({ db, engine }: TeamSql): Promise<void> {
  const listing =
    engine === "sqlite"
      ? sql<{ name: string }>`select name from sqlite_master`
      : sql<{ name: string }>`select table_name as name from information_schema.tables
          where table_schema = current_schema()`;
  const names = new Set((await listing.execute(db)).rows.map(({ name }) => name));
  const taken = PLAIN_NAMES.find((name) => names.has(name));
  if (!taken || names.has("retake_migrations")) return;
  throw new RetakeError("bad_usage", `The database has a table "${taken}" that is not Retake's`, {
    hint: "Give Retake a database of its own.",
  });
}

async function run({ db }: TeamSql, ...statements: string[]): Promise<void> {
  for (const statement of statements) await sql.raw(statement).execute(db);
}
