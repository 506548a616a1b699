import { sql } from "kysely";
import type { Sql } from "./database.ts";
import { TEXT_INDEXES } from "./text-index.ts";

/** Every key starts with the run's id, which is random, so that a distributed engine spreads the writes. */
const TABLES = [
  `create table if not exists runs (
    run text not null, project text not null, name text, status text not null, created_at bigint not null,
    cost_usd double precision, forked_from text, started_by text, summary text not null,
    primary key (run, project))`,
  "create index if not exists runs_by_time on runs (project, created_at desc, run desc)",
  "create index if not exists runs_by_name on runs (project, name, created_at desc, run desc)",
  "create index if not exists runs_by_status on runs (project, status, created_at desc, run desc)",
  "create index if not exists runs_by_fork on runs (forked_from, project, created_at desc, run desc)",
  "create index if not exists runs_by_starter on runs (started_by, project, created_at desc, run desc)",
  `create table if not exists labels (
    run text not null, project text not null, kind text not null, value text not null,
    primary key (run, project, kind, value))`,
  "create index if not exists labels_by_value on labels (project, kind, value, run)",
  `create table if not exists calls (
    run text not null, project text not null, step bigint not null, kind text not null, name text,
    hour text not null, failed smallint not null, unpriced smallint not null, duration_ms double precision,
    input_tokens bigint, output_tokens bigint, cache_read_tokens bigint, cache_write_tokens bigint,
    reasoning_tokens bigint, cost_usd double precision,
    primary key (run, project, step))`,
  `create table if not exists revisions (
    project text not null, shard smallint not null, revision bigint not null, primary key (project, shard))`,
];

/**
 * Safe to rerun, also after an interruption. It is a team database's first migration too, so a change to these tables
 * needs a new migration there, and a new version of the local file.
 */
export async function createCatalogTables({ db, engine }: Sql): Promise<void> {
  for (const statement of [...TABLES, ...TEXT_INDEXES[engine].tables]) await sql.raw(statement).execute(db);
}

/** What the second schema added. Safe to rerun. */
export async function createFiguresTable({ db }: Sql): Promise<void> {
  await sql`create table if not exists figures (
    run text not null, project text not null,
    cost double precision not null, duration double precision not null, tokens double precision not null,
    primary key (run, project))`.execute(db);
}

/** Safe to rerun. */
export async function createStartupsTable({ db }: Sql): Promise<void> {
  await sql`create table if not exists startups (
    run text not null, project text not null, startup text not null,
    primary key (run, project, startup))`.execute(db);
  await sql`create index if not exists startups_by_startup on startups (startup, project)`.execute(db);
}
