import { setTimeout as sleep } from "node:timers/promises";
import { sql } from "kysely";
import { RetakeError, systemCode } from "../../base/errors.ts";
import { catalogPart, type Database, type Sql } from "../../storage/catalog/sql/database.ts";
import { type CatalogTables, createCatalogTables } from "../../storage/catalog/sql/schema.ts";
import type { Stage } from "../../storage/remote/protocol.ts";

export type Role = "read" | "write";

export interface TapeRow {
  run: string;
  project: string;
  /** New whenever the tape starts again from its first byte, which tells a replica that its copy is void. */
  epoch: string;
  size: number;
  checksum: number;
  stage: Stage;
  /** 1 where the tape is built from the run's span log. */
  has_spans: 0 | 1;
  /** JSON. */
  sidecar: string;
  /** Counts the writes. The catalog's rows are those of `indexed_version`. */
  version: number;
  indexed_version: number;
  updated_at: number;
  /** When to index it next, how long after a write that should be, and until when a replica is at it. */
  due_at: number | null;
  delay_ms: number;
  leased_until: number;
}

/** A stretch of a run's plain tape or of its span log, as one gzip member. */
export interface SegmentRow {
  run: string;
  project: string;
  stream: "tape" | "spans";
  start: number;
  size: number;
  data: Uint8Array;
}

export interface TeamTables extends CatalogTables {
  retake_migrations: { version: number };
  tapes: TapeRow;
  segments: SegmentRow;
  access_keys: {
    id: string;
    hash: string;
    project: string;
    role: Role;
    label: string | null;
    created_at: number;
    revoked_at: number | null;
  };
  sessions: { hash: string; key_id: string; expires_at: number };
}

export type TeamDatabase = Database<TeamTables>;
export type TeamSql = Sql<TeamTables>;

/**
 * Only ever added to. Each must be safe to run twice, at once or after being cut short, since CockroachDB can
 * neither lock others out nor reliably change a schema inside a transaction.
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
];

/** The tables of the first version, whose names are common enough for another program to have taken. */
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
/** Another replica made the same thing first. */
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

/** `create table if not exists` would adopt them. Our own are only ever made after `retake_migrations`. */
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
