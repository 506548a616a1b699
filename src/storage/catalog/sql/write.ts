import { type Expression, expressionBuilder, type SqlBool } from "kysely";
import { inBatches, insertAll, type Sql } from "./database.ts";
import type {
  CallRow,
  CatalogTables,
  FigureRow,
  LabelRow,
  PassageRow,
  RunRow,
  StartupRow,
} from "./schema.ts";
import { TEXT_INDEXES } from "./text-index.ts";

const REVISION_SHARDS = 16;
const PASSAGES_PER_INSERT = 200;

/** All of one run's rows, except its passages. */
export interface RunRows {
  run: RunRow;
  figures: FigureRow;
  labels: LabelRow[];
  startups: StartupRow[];
  calls: CallRow[];
}

/** Call each function of this file inside a transaction that has locked the runs against other writers. */
export async function putRuns(transaction: Sql, project: string, runs: readonly RunRows[]): Promise<void> {
  if (runs.length === 0) return;
  const { db } = transaction;
  await deleteRows(
    transaction,
    project,
    runs.map(({ run }) => run.run),
  );
  await insertAll(
    db,
    "runs",
    runs.map(({ run }) => run),
  );
  await insertAll(
    db,
    "labels",
    runs.flatMap(({ labels }) => labels),
  );
  await insertAll(
    db,
    "startups",
    runs.flatMap(({ startups }) => startups),
  );
  await insertAll(
    db,
    "calls",
    runs.flatMap(({ calls }) => calls),
  );
  await insertAll(
    db,
    "figures",
    runs.map(({ figures }) => figures),
  );
  await advanceRevision(transaction, project);
}

/** Makes `passages` the text of these runs. Only what differs is written, so a live run is cheap to follow. */
export async function putPassages(
  transaction: Sql,
  project: string,
  ids: readonly string[],
  passages: Iterable<PassageRow>,
): Promise<void> {
  const { db, engine } = transaction;
  const held = await db
    .selectFrom("passages")
    .select(["run", "digest"])
    .where(ofRuns(project, ids))
    .execute();
  const stale = new Map(ids.map((id) => [id, new Set<string>()]));
  for (const { run, digest } of held) stale.get(run)?.add(digest);

  let added: PassageRow[] = [];
  for (const passage of passages) {
    if (!stale.get(passage.run)?.delete(passage.digest)) added.push(passage);
    if (added.length < PASSAGES_PER_INSERT) continue;
    await TEXT_INDEXES[engine].add(db, added);
    added = [];
  }
  if (added.length > 0) await TEXT_INDEXES[engine].add(db, added);

  const eb = expressionBuilder<CatalogTables, "passages">();
  for (const [id, digests] of stale) {
    for (const batch of inBatches([...digests])) {
      await deletePassages(transaction, eb.and([ofRuns(project, [id]), eb("digest", "in", batch)]));
    }
  }
}

export async function removeRuns(transaction: Sql, project: string, ids: readonly string[]): Promise<void> {
  await unlistRuns(transaction, project, ids);
  for (const batch of inBatches(ids)) await deletePassages(transaction, ofRuns(project, batch));
}

/** Removes all but the runs' passages, which take far longer to delete. No query finds those any more. */
export async function unlistRuns(transaction: Sql, project: string, ids: readonly string[]): Promise<void> {
  if (ids.length === 0) return;
  await deleteRows(transaction, project, ids);
  await advanceRevision(transaction, project);
}

/** A condition on any table that is keyed by run. `ids` must not be empty. */
export function ofRuns(project: string, ids: readonly string[]): Expression<SqlBool> {
  const eb = expressionBuilder<CatalogTables, "runs">();
  return eb("run", "in", ids).and("project", "=", project);
}

async function deleteRows({ db }: Sql, project: string, ids: readonly string[]): Promise<void> {
  for (const batch of inBatches(ids)) {
    for (const table of ["runs", "figures", "labels", "startups", "calls"] as const) {
      await db.deleteFrom(table).where(ofRuns(project, batch)).execute();
    }
  }
}

export async function deletePassages({ db, engine }: Sql, condition: Expression<SqlBool>): Promise<void> {
  await TEXT_INDEXES[engine].forget?.(db, condition);
  await db.deleteFrom("passages").where(condition).execute();
}

/** The step is random, so that a rebuilt catalog does not repeat an earlier revision. */
async function advanceRevision({ db }: Sql, project: string): Promise<void> {
  const shard = Math.floor(Math.random() * REVISION_SHARDS);
  const revision = 1 + Math.floor(Math.random() * 1000);
  await db
    .insertInto("revisions")
    .values({ project, shard, revision })
    .onConflict((conflict) =>
      conflict
        .columns(["project", "shard"])
        .doUpdateSet((eb) => ({ revision: eb("revisions.revision", "+", revision) })),
    )
    .execute();
}
