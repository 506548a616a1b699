import { sql } from "kysely";
import type { RunSummary } from "../../../analysis/types.ts";
import { RetakeError } from "../../../base/errors.ts";
import type { Facet, Facets, RunFilter, RunPage, RunQuery, SearchPage, SearchQuery } from "../types.ts";
import { parseQuery, snippetOf } from "../words.ts";
import type { Sql } from "./database.ts";
import { runsMatching } from "./filter.ts";
import type { LabelRow } from "./schema.ts";
import { TEXT_INDEXES } from "./text-index.ts";

const FACET_VALUES = 100;
const CURSOR = /^(-?\d{1,16})\.([\w-]{1,64})$/;

/** Uses a cursor and no offset, so that a late page is as quick as the first, and new runs do not shift the pages. */
export async function selectRuns({ db }: Sql, project: string, query: RunQuery): Promise<RunPage> {
  let select = db
    .selectFrom("runs")
    .select("summary")
    .where(runsMatching(project, query))
    .orderBy("created_at", "desc")
    .orderBy("run", "desc")
    .limit(query.limit + 1);
  if (query.cursor !== undefined) {
    const { time, run } = parseCursor(query.cursor);
    select = select
      .where("created_at", "<=", time)
      .where((eb) => eb("created_at", "<", time).or("run", "<", run));
  }
  const rows = await select.execute();
  const runs = rows.slice(0, query.limit).map(({ summary }) => parseSummary(summary));
  const last = runs.at(-1);
  return { runs, next: last && rows.length > runs.length ? cursorAfter(last) : null };
}

export function cursorAfter({ id, createdAt }: RunSummary): string {
  return `${Date.parse(createdAt)}.${id}`;
}

export async function countRuns({ db }: Sql, project: string, filter: RunFilter): Promise<number> {
  const { runs } = await db
    .selectFrom("runs")
    .select(db.fn.countAll<number>().as("runs"))
    .where(runsMatching(project, filter))
    .executeTakeFirstOrThrow();
  return runs;
}

export async function selectHits(
  { db, engine }: Sql,
  project: string,
  query: SearchQuery,
): Promise<SearchPage> {
  const terms = parseQuery(query.text);
  if (terms.length === 0) return { hits: [], hasMore: false };
  const rows = await db
    .selectFrom("passages")
    // A cross join makes SQLite start from the matches, and not from the newest run.
    .crossJoin("runs")
    .select(["runs.run", "runs.name", "runs.created_at", "passages.step", "passages.kind", "passages.text"])
    .whereRef("runs.run", "=", "passages.run")
    .whereRef("runs.project", "=", "passages.project")
    .where(TEXT_INDEXES[engine].matches(terms))
    .where(runsMatching(project, query))
    .orderBy("runs.created_at", "desc")
    .orderBy("runs.run", "desc")
    .orderBy("passages.step")
    // Byte order, as on the other engines. PostgreSQL would sort by the database's language.
    .orderBy(engine === "postgres" ? sql`passages.digest collate "C"` : "passages.digest")
    .limit(query.limit + 1)
    .offset(query.offset ?? 0)
    .execute();
  const hits = rows.slice(0, query.limit).map(({ run, name, created_at, step, kind, text }) => ({
    run,
    name,
    createdAt: new Date(created_at).toISOString(),
    step: step === 0 ? null : step,
    kind,
    ...snippetOf(text, terms),
  }));
  return { hits, hasMore: rows.length > query.limit };
}

export async function selectFacets({ db }: Sql, project: string): Promise<Facets> {
  async function mostCommon(table: "runs" | "labels", column: string, kind?: LabelRow["kind"]) {
    const value = sql.ref(column);
    const { rows } = await sql<Facet>`
      select ${value} as value, count(*) as runs from ${sql.table(table)}
      where project = ${project} and ${kind ? sql`kind = ${kind}` : sql`${value} is not null`}
      group by 1 order by 2 desc, 1 limit ${FACET_VALUES}`.execute(db);
    return rows;
  }
  return {
    names: await mostCommon("runs", "name"),
    statuses: await mostCommon("runs", "status"),
    tags: await mostCommon("labels", "value", "tag"),
    models: await mostCommon("labels", "value", "model"),
    tools: await mostCommon("labels", "value", "tool"),
  };
}

export async function selectRevision({ db }: Sql, project: string): Promise<string> {
  const { revision } = await db
    .selectFrom("revisions")
    .select(db.fn.sum<number | null>("revision").as("revision"))
    .where("project", "=", project)
    .executeTakeFirstOrThrow();
  return String(revision ?? 0);
}

function parseCursor(cursor: string): { time: number; run: string } {
  const [, time, run] = CURSOR.exec(cursor) ?? [];
  if (run !== undefined) return { time: Number(time), run };
  throw new RetakeError("bad_usage", `${JSON.stringify(cursor)} is not a position in the list of runs`, {
    hint: "Use the `next` value of the previous page.",
  });
}

/** The totals that the first release stored have no `uncountedCalls`. */
function parseSummary(text: string): RunSummary {
  const summary = JSON.parse(text) as RunSummary;
  for (const totals of [summary.totals, summary.reused, summary.spent]) {
    if (totals) totals.uncountedCalls ??= totals.inputTokens === null ? totals.modelCalls : 0;
  }
  return summary;
}
