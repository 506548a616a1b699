import { sql } from "kysely";
import { newRunId } from "../../base/ids.ts";
import { isRecord, type JsonObject, tryParseJson } from "../../base/json.ts";
import { catalogPart, inBatches } from "../catalog/sql/database.ts";
import type { OfRun } from "../catalog/sql/schema.ts";
import { ofRuns, removeRuns } from "../catalog/sql/write.ts";
import { HEARTBEAT_MS, type TapeStage } from "../run-store.ts";
import type { TapeRow, TeamDatabase, TeamSql } from "./schema.ts";

/** Queries on `tapes`. Every change to a run first writes its row here, which locks out other writers. */

/** The shortest delay between a write and its indexing, so that a burst of writes is indexed once. */
export const INDEX_DELAY_MS = 500;
/** A live tape counts as stopped after this many heartbeats have been missed. */
const MISSED_HEARTBEATS = 4;
const EXPIRED_PER_QUERY = 1000;

export function newTapeRow(run: string, project: string, fields: Partial<TapeRow>): TapeRow {
  const now = Date.now();
  return {
    run,
    project,
    epoch: newRunId(),
    size: 0,
    checksum: 0,
    stage: "live",
    has_spans: 0,
    sidecar: "{}",
    version: 1,
    indexed_version: 0,
    updated_at: now,
    due_at: now + INDEX_DELAY_MS,
    delay_ms: INDEX_DELAY_MS,
    leased_until: 0,
    ...fields,
  };
}

/** The columns that every write updates. A long run is indexed less often, except after its last write. */
export function written({ isLast = false } = {}) {
  const now = Date.now();
  const due = isLast ? sql.lit(now + INDEX_DELAY_MS) : sql`${sql.lit(now)} + tapes.delay_ms`;
  return {
    version: sql<number>`tapes.version + 1`,
    updated_at: now,
    due_at: sql<number>`case when tapes.due_at < ${due} then tapes.due_at else ${due} end`,
  };
}

export function selectTape({ db }: TeamSql, project: string, id: string): Promise<TapeRow | undefined> {
  return db
    .selectFrom("tapes")
    .selectAll()
    .where(ofRuns(project, [id]))
    .executeTakeFirst();
}

/** The tapes of the runs that `id` started, directly or not, as far as the catalog knows. */
export async function selectLinkedTapes({ db }: TeamSql, project: string, id: string): Promise<TapeRow[]> {
  const linked = new Map<string, TapeRow>();
  for (let parents = [id]; parents.length > 0; ) {
    const children = await db
      .selectFrom("runs")
      .innerJoin("tapes", (join) =>
        join.onRef("tapes.run", "=", "runs.run").onRef("tapes.project", "=", "runs.project"),
      )
      .selectAll("tapes")
      .where("runs.started_by", "in", parents)
      .where("runs.project", "=", project)
      .execute();
    const added = children.filter(({ run }) => run !== id && !linked.has(run));
    for (const row of added) linked.set(row.run, row);
    parents = added.map(({ run }) => run);
  }
  return [...linked.values()];
}

/** The time at which a live tape counts as stopped, unless it is appended to before then. */
export function liveUntil({ stage, updated_at }: TapeRow): number {
  return stage === "live" ? updated_at + MISSED_HEARTBEATS * HEARTBEAT_MS : 0;
}

export function stageOf(row: TapeRow): TapeStage {
  return row.stage === "live" && liveUntil(row) <= Date.now() ? "stopped" : row.stage;
}

export function sidecarOf({ sidecar }: TapeRow): JsonObject {
  const parsed = tryParseJson(sidecar);
  return isRecord(parsed) ? parsed : {};
}

/** Removes those of the runs that were last written before `before`, and returns how many. */
export async function removeTapes(
  database: TeamDatabase,
  project: string,
  ids: string[],
  before = Number.MAX_SAFE_INTEGER,
): Promise<number> {
  let count = 0;
  for (const batch of inBatches(ids, 20)) {
    count += await database.transact(async (transaction) => {
      const { db } = transaction;
      const rows = await db
        .deleteFrom("tapes")
        .where(ofRuns(project, batch))
        .where("updated_at", "<", before)
        .returning("run")
        .execute();
      const removed = rows.map(({ run }) => run);
      if (removed.length > 0) {
        await db.deleteFrom("segments").where(ofRuns(project, removed)).execute();
        await db.deleteFrom("responses").where(ofRuns(project, removed)).execute();
      }
      await removeRuns(catalogPart(transaction), project, removed);
      return removed.length;
    });
    // SQLite's driver is synchronous, so this is the only point at which requests can be answered.
    await new Promise(setImmediate);
  }
  return count;
}

/** How many runs, in all projects, have been written since they were last indexed. */
export async function countUnindexed({ db }: TeamDatabase): Promise<number> {
  const { runs } = await db
    .selectFrom("tapes")
    .select(db.fn.countAll<number>().as("runs"))
    .where("due_at", "is not", null)
    .whereRef("indexed_version", "<", "version")
    .executeTakeFirstOrThrow();
  return runs;
}

/** Removes the runs of all projects that were last written before `time` and are not needed, and returns how many. */
export async function removeExpired(database: TeamDatabase, time: number): Promise<number> {
  const needed = await neededRuns(database, time);
  let count = 0;
  for (let after: OfRun | undefined = { run: "", project: "" }; after; ) {
    const { rows }: { rows: OfRun[] } = await sql<OfRun>`select run, project from tapes
      where updated_at < ${time} and (run, project) > (${after.run}, ${after.project})
      order by run, project limit ${sql.lit(EXPIRED_PER_QUERY)}`.execute(database.db);
    const expired = rows.filter((row) => !needed.has(keyOf(row)));
    for (const project of new Set(expired.map((row) => row.project))) {
      const ids = expired.filter((row) => row.project === project).map(({ run }) => run);
      count += await removeTapes(database, project, ids, time);
    }
    after = rows[EXPIRED_PER_QUERY - 1];
  }
  // Removing requests may have freed their start-up runs.
  return count > 0 && needed.size > 0 ? count + (await removeExpired(database, time)) : count;
}

/**
 * The keys of the runs that are live since `time` or that a request names as its start-up, and of those linked to them. The links
 * are followed here, since CockroachDB 19.2 has no recursive queries.
 */
async function neededRuns({ db }: TeamDatabase, time: number): Promise<Set<string>> {
  const liveSince = Math.max(time, Date.now() - MISSED_HEARTBEATS * HEARTBEAT_MS);
  const { rows } = await sql<OfRun>`select startup as run, project from startups
    union select run, project from tapes where stage = 'live' and updated_at > ${liveSince}`.execute(db);
  const needed = new Set(rows.map(keyOf));
  const batches = [...inBatches(rows.map(({ run }) => run))];
  // An array's iterator visits what is added meanwhile.
  for (const parents of batches) {
    const children = await db
      .selectFrom("runs")
      .select(["run", "project", "started_by"])
      .where("started_by", "in", parents)
      .execute();
    const added = children.filter(
      (child) => !needed.has(keyOf(child)) && needed.has(keyOf({ ...child, run: child.started_by ?? "" })),
    );
    for (const child of added) needed.add(keyOf(child));
    batches.push(...inBatches(added.map(({ run }) => run)));
  }
  return needed;
}

function keyOf({ run, project }: OfRun): string {
  return `${run} ${project}`;
}
