import { sql } from "kysely";
import { labelsOf } from "../../../analysis/labels.ts";
import type { RunSummary } from "../../../analysis/types.ts";
import { RetakeError } from "../../../base/errors.ts";
import { figuresOf } from "../figures.ts";
import type { Facet, Facets, RunFilter, RunPage, RunQuery, SearchPage, SearchQuery, Sort } from "../types.ts";
import { parseQuery, snippetOf } from "../words.ts";
import { inBatches, type Sql, storableKey } from "./database.ts";
import { runsListed, runsMatching, startupRuns } from "./filter.ts";
import type { LabelRow } from "./schema.ts";
import { TEXT_INDEXES } from "./text-index.ts";
import { ofRuns } from "./write.ts";

const FACET_VALUES = 100;
const CURSOR = /^(-?\d{1,21}(?:\.\d{1,30})?(?:e[+-]\d{1,3})?)\.([\w-]{1,64})$/;

/** Uses a cursor and no offset, so that a late page is as quick as the first, and new runs do not shift the pages. */
export async function selectRuns({ db }: Sql, project: string, query: RunQuery): Promise<RunPage> {
  const { sort, cursor, limit } = query;
  const key = sql.ref<number>(sort ? `figures.${sort}` : "runs.created_at");
  let select = db
    .selectFrom("runs")
    .$if(sort !== undefined, (runs) =>
      runs.innerJoin("figures", (join) =>
        join.onRef("figures.run", "=", "runs.run").onRef("figures.project", "=", "runs.project"),
      ),
    )
    .select("summary")
    .where(runsListed(project, query))
    .orderBy(key, "desc")
    .orderBy("runs.run", "desc")
    .limit(limit + 1);
  if (cursor !== undefined) {
    const { value, run } = parseCursor(cursor, sort);
    select = select.where(key, "<=", value).where((eb) => eb(key, "<", value).or("runs.run", "<", run));
  }
  const rows = await select.execute();
  const runs = rows.slice(0, limit).map(({ summary }) => parseSummary(summary));
  const last = runs.at(-1);
  return { runs, next: last && rows.length > runs.length ? cursorAfter(last, sort) : null };
}

export function cursorAfter(run: RunSummary, sort?: Sort): string {
  return `${sort ? figuresOf(run)[sort] : Date.parse(run.createdAt)}.${run.id}`;
}

export async function countRuns({ db }: Sql, project: string, filter: RunFilter): Promise<number> {
  const { runs } = await db
    .selectFrom("runs")
    .select(db.fn.countAll<number>().as("runs"))
    .where(runsListed(project, filter))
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
    .orderBy(inByteOrder(engine, "passages.digest"))
    .limit(query.limit + 1)
    .offset(query.offset ?? 0)
    .execute();
  const undated = await undatedAmong(
    db,
    project,
    rows.map(({ run }) => run),
  );
  const hits = rows.slice(0, query.limit).map(({ run, name, created_at, step, kind, text }) => ({
    run,
    name,
    createdAt: new Date(created_at).toISOString(),
    ...(undated.has(run) && { undated: true as const }),
    step: step === 0 ? null : step,
    kind,
    ...snippetOf(text, terms),
  }));
  return { hits, hasMore: rows.length > query.limit };
}

async function undatedAmong(db: Sql["db"], project: string, runs: string[]): Promise<Set<string>> {
  const undated = new Set<string>();
  for (const batch of inBatches([...new Set(runs)])) {
    const labels = db.selectFrom("labels").select("run").where(ofRuns(project, batch));
    for (const { run } of await labels.where("kind", "=", "undated").execute()) undated.add(run);
  }
  return undated;
}

/** Case is ignored here and not in SQL, since SQLite knows the case of ASCII letters only. */
export async function selectFacets({ db, engine }: Sql, project: string, text = ""): Promise<Facets> {
  const wanted = storableKey(text).toLowerCase();
  async function mostCommon(table: "runs" | "labels", column: string, kind?: LabelRow["kind"]) {
    const value = sql.ref(column);
    const { rows } = await sql<Facet>`
      select ${value} as value, count(*) as runs from ${sql.table(table)}
      where project = ${project} and ${kind ? sql`kind = ${kind}` : sql`${value} is not null`}
        and run not in (${startupRuns(project)})
      group by ${value} order by 2 desc, ${inByteOrder(engine, column)}
      ${wanted === "" ? sql`limit ${FACET_VALUES}` : sql``}`.execute(db);
    return rows.filter((facet) => facet.value.toLowerCase().includes(wanted)).slice(0, FACET_VALUES);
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

/** As the other engines sort. PostgreSQL would go by the database's language. */
function inByteOrder(engine: Sql["engine"], column: string) {
  return engine === "postgres" ? sql`${sql.ref(column)} collate "C"` : sql.ref(column);
}

function parseCursor(cursor: string, sort: Sort | undefined): { value: number; run: string } {
  const [, text, run] = CURSOR.exec(cursor) ?? [];
  const value = Number(text);
  if (run !== undefined && (sort ? Number.isFinite(value) : Number.isSafeInteger(value)))
    return { value, run };
  throw new RetakeError("bad_usage", `${JSON.stringify(cursor)} is not a position in the list of runs`, {
    hint: "Use the `next` value of the previous page.",
  });
}

/** The summaries that the first release stored have no labels but tags, and no `failures` or `uncountedCalls`. */
export function parseSummary(text: string): RunSummary {
  const summary = JSON.parse(text) as RunSummary;
  if (summary.session === undefined) {
    Object.assign(
      summary,
      labelsOf(summary, [], { scores: summary.scores?.map((score) => ({ ...score })) ?? [] }),
      { request: null },
    );
  }
  summary.failures ??= [];
  for (const totals of [summary.totals, summary.reused, summary.spent]) {
    if (totals) totals.uncountedCalls ??= totals.inputTokens === null ? totals.modelCalls : 0;
  }
  return summary;
}
