import { sql } from "kysely";
import { startedAt } from "../../../analysis/started-at.ts";
import type { RunSummary } from "../../../analysis/types.ts";
import { figuresOf } from "../figures.ts";
import { sessionLabels } from "../rows.ts";
import { createFiguresTable, createStartupsTable } from "./create-tables.ts";
import type { Sql } from "./database.ts";
import { parseSummary } from "./read.ts";
import type { LabelRow, OfRun } from "./schema.ts";

const RUNS_PER_PAGE = 200;

type StoredRun = OfRun & { summary: string };

/** Gives the runs of the first schema what sorting and the newer filters need, without reading a tape. Safe to rerun. */
export async function addFigures(database: Sql): Promise<void> {
  await createFiguresTable(database);
  await forEachRun(database, addToRun);
}

/** Gives stored runs the sessions that their summaries hold, so that the filters work at once. Safe to rerun. */
export async function addSessions(database: Sql): Promise<void> {
  await createStartupsTable(database);
  await forEachRun(database, (_, { summary, ...key }) =>
    addLabels(database, sessionLabels(key, parseSummary(summary))),
  );
}

async function forEachRun(
  database: Sql,
  visit: (database: Sql, run: StoredRun) => Promise<void>,
): Promise<void> {
  for (let after: OfRun = { run: "", project: "" }; ; ) {
    const { rows } = await sql<StoredRun>`select run, project, summary from runs
      where (run, project) > (${after.run}, ${after.project})
      order by run, project limit ${sql.lit(RUNS_PER_PAGE)}`.execute(database.db);
    const last = rows.at(-1);
    if (!last) return;
    for (const row of rows) await visit(database, row);
    after = last;
  }
}

async function addToRun(database: Sql, { summary: text, ...key }: StoredRun): Promise<void> {
  const { db } = database;
  const summary = JSON.parse(text) as RunSummary;
  const ofRun = sql<boolean>`run = ${key.run} and project = ${key.project}`;
  await db
    .insertInto("figures")
    .values({ ...key, ...figuresOf(summary) })
    .onConflict((conflict) => conflict.columns(["run", "project"]).doNothing())
    .execute();

  const labels: LabelRow[] = [];
  if (summary.failedSteps > 0) {
    const calls = db.selectFrom("calls").select("name").distinct().where(ofRun);
    const tools = await calls.where("kind", "=", "tool").where("failed", "=", 1).execute();
    for (const name of ["", ...tools.flatMap(({ name }) => name ?? [])])
      labels.push({ ...key, kind: "failed", value: name });
  }
  if (startedAt(summary) === null) {
    labels.push({ ...key, kind: "undated", value: "" });
    await db.updateTable("calls").set("hour", "").where(ofRun).execute();
  }
  await addLabels(database, labels);
}

async function addLabels({ db }: Sql, labels: LabelRow[]): Promise<void> {
  if (labels.length === 0) return;
  await db
    .insertInto("labels")
    .values(labels)
    .onConflict((conflict) => conflict.columns(["run", "project", "kind", "value"]).doNothing())
    .execute();
}
