import { type Expression, expressionBuilder, type SqlBool, sql } from "kysely";
import type { RunFilter } from "../types.ts";
import { distinctKey, storableKey } from "./database.ts";
import type { CallRow, CatalogTables, LabelRow } from "./schema.ts";

type Condition = Expression<SqlBool>;

/** How many links may lie between a start-up run and a run that counts as part of it. */
const STARTUP_DEPTH = 4;

/** The filter as a condition on a row of `runs`. */
export function runsMatching(project: string, filter: RunFilter): Condition {
  const eb = expressionBuilder<CatalogTables, "runs">();
  const labelled = (kind: LabelRow["kind"], value: Condition) =>
    eb(
      "runs.run",
      "in",
      eb
        .selectFrom("labels")
        .select("labels.run")
        .where("labels.project", "=", project)
        .where("labels.kind", "=", kind)
        .where(value),
    );
  const among = (column: "run" | "forked_from" | "started_by", ids: readonly string[] | null) => {
    if (ids === null) return eb(`runs.${column}`, "is", null);
    if (ids.length === 0) return eb.lit(false);
    // A subquery, because SQLite would otherwise scan all runs in time order to avoid sorting the few that match.
    const matching = eb.selectFrom("runs as other").select("other.run").where("other.project", "=", project);
    return eb("runs.run", "in", matching.where(`other.${column}`, "in", ids.map(storableKey)));
  };
  const ran = (kind: CallRow["kind"], name: string) => {
    const calls = eb.selectFrom("calls").select("calls.run").where("calls.project", "=", project);
    return eb(
      "runs.run",
      "in",
      calls.where("calls.kind", "=", kind).where("calls.name", "=", storableKey(name)),
    );
  };
  const naming = (ids: readonly string[]) => {
    if (ids.length === 0) return eb.lit(false);
    const rows = eb.selectFrom("startups").select("startups.run").where("startups.project", "=", project);
    return eb("runs.run", "in", rows.where("startups.startup", "in", ids.map(storableKey)));
  };
  const failedIn = (tool: string | undefined) =>
    labelled(
      "failed",
      tool === undefined ? sql`true` : sql`labels.value <> '' and ${matchesPattern("labels.value", tool)}`,
    );

  const conditions = [
    eb("runs.project", "=", project),
    given(filter.name, (name) => matchesPattern("runs.name", name)),
    isForList(filter) ? sql<SqlBool>`runs.run not in (${startupRuns(project)})` : undefined,
    given(filter.session, (forms) => labelled("session", valueAmong(forms))),
    given(filter.user, (forms) => labelled("user", valueAmong(forms))),
    given(filter.status, (status) => eb("runs.status", "=", status)),
    given(filter.model, (model) => labelled("model", matchesPattern("labels.value", model))),
    given(filter.tool, (tool) => labelled("tool", matchesPattern("labels.value", tool))),
    filter.errors ? failedIn(filter.tool) : undefined,
    given(filter.ranModel, (model) => ran("model", model)),
    given(filter.ranTool, (tool) => ran("tool", tool)),
    given(filter.since ?? filter.until, () => eb.not(labelled("undated", sql`true`))),
    given(filter.since, (since) => eb("runs.created_at", ">=", Math.ceil(since))),
    given(filter.until, (until) => eb("runs.created_at", "<", Math.ceil(until))),
    given(filter.minCostUsd, (cost) => eb("runs.cost_usd", ">=", cost)),
    given(filter.maxCostUsd, (cost) => eb("runs.cost_usd", "<=", cost)),
    given(filter.forkOf, (ids) => among("forked_from", ids)),
    given(filter.startedBy, (ids) => among("started_by", ids)),
    given(filter.startup, naming),
    given(filter.ids, (ids) => among("run", ids)),
    given(filter.idPrefix, (prefix) => matchesPattern("runs.run", `${prefix}*`)),
    ...(filter.tags ?? []).map((tag) => labelled("tag", sql`labels.value = ${storableKey(tag)}`)),
  ];
  return eb.and(conditions.filter((condition) => condition !== undefined));
}

/** Like `runsMatching`, for a list. That has a run's launchers only where it asks for them by id, or by their run. */
export function runsListed(project: string, filter: RunFilter): Condition {
  const matching = runsMatching(project, filter);
  if (!isForList(filter)) return matching;
  const unlisted = sql`select labels.run from labels where labels.project = ${project} and labels.kind = 'unlisted'`;
  return sql`${matching} and runs.run not in (${unlisted})`;
}

function valueAmong(values: readonly string[]): Condition {
  return values.length === 0 ? sql`false` : sql`labels.value in (${sql.join(values.map(distinctKey))})`;
}

function isForList({ ids, idPrefix, startedBy, unlisted }: RunFilter): boolean {
  return !(ids || idPrefix || startedBy || unlisted);
}

/**
 * The runs with no turn that a request names as its start-up, or that are linked to such a run. The links are
 * followed by joins, since CockroachDB 19.2 has no recursive queries.
 */
export function startupRuns(project: string) {
  const levels = Array.from({ length: STARTUP_DEPTH }, (_, level) => sql.raw(`level${level}`));
  const chain = [sql`labels.run`, ...levels.map((level) => sql`${level}.started_by`)];
  const joins = levels.map(
    (level, at) =>
      sql`left join runs as ${level} on ${level}.run = ${chain[at]} and ${level}.project = ${project}`,
  );
  const named = chain.map(
    (run) =>
      sql`exists (select 1 from startups where startups.startup = ${run} and startups.project = ${project})`,
  );
  // Fast path: no run names a start-up.
  const hasAny = sql`exists (select 1 from startups)`;
  return sql`select labels.run from labels ${sql.join(joins, sql` `)}
    where ${hasAny} and labels.project = ${project} and labels.kind = 'turnless' and (${sql.join(named, sql` or `)})`;
}

/** Equal, except that `*` stands for any text. */
export function matchesPattern(column: string, pattern: string): Condition {
  const text = storableKey(pattern);
  if (!text.includes("*")) return sql`${sql.ref(column)} = ${text}`;
  const like = text.replace(/[!%_]/g, "!$&").replaceAll("*", "%");
  return sql`${sql.ref(column)} like ${like} escape '!'`;
}

function given<Value>(
  value: Value | undefined,
  condition: (value: Value) => Condition,
): Condition | undefined {
  return value === undefined ? undefined : condition(value);
}
