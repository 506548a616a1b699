import { sql } from "kysely";
import { startedAt } from "../../../analysis/started-at.ts";
import type { RunSummary } from "../../../analysis/types.ts";
import { figuresOf } from "../figures.ts";
import { createFiguresTable } from "./create-tables.ts";
import type { Sql } from "./database.ts";
import type { LabelRow, OfRun } from "./schema.ts";

const RUNS_PER_PAGE = 200;

type StoredRun = OfRun & { summary: string };

/** Gives the runs of the first schema what sorting and the newer filters need, without reading a tape. Safe to rerun. */
export async function addFigures(database: Sql): Promise<void> {
  await createFiguresTable(database);
  for (let after: OfRun = { run: "", project: "" }; ; ) {
    const { rows } = await sql<StoredRun>`select run, project, summary from runs
      where (run, project) > (${after.run}, ${after.project})
      order by run, project limit ${sql.lit(RUNS_PER_PAGE)}`.execute(database.db);
    const last = rows.at(-1);
    if (!last) return;
    for (const row of rows) await addToRun(database, row);
    after = last;
  }
}

async function addToRun({ db }: Sql, { summary: text, ...key }: StoredRun): Promise<void> {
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
  if (labels.length === 0) return;
  await db
    .insertInto("labels")
    .values(labels)
    .onConflict((conflict) => conflict.columns(["run", "project", "kind", "value"]).doNothing())
    .execute();
}
