import { type Expression, type SqlBool, sql } from "kysely";
import { totalsOf } from "../../../analysis/totals.ts";
import { daysInZone } from "../local-days.ts";
import type { Grouping, Measures, Stats, StatsQuery } from "../types.ts";
import type { Sql } from "./database.ts";
import { matchesPattern, runsMatching } from "./filter.ts";

type Sums = Omit<Measures, "errorRate" | "cacheHitRate" | "toolCalls">;

const KEYS: Record<Grouping, string> = {
  model: "calls.name",
  tool: "calls.name",
  name: "runs.name",
  tag: "tags.value",
  day: "case when calls.hour < days.column2 then days.column3 else days.column4 end",
  hour: "nullif(substr(calls.hour, 1, 13), '')",
};

/** A model call that was refused has no cost, and yet is not unpriced. */
const IS_BILLED = sql`kind = 'model' and (unpriced = 1 or cost_usd is not null)`;

const TAGS = sql`left join labels as tags
  on tags.run = runs.run and tags.project = runs.project and tags.kind = 'tag'`;

const NOTHING: Sums = { runs: 0, calls: 0, errors: 0, ...totalsOf([]), p50Ms: null, p95Ms: null };

export async function selectStats(database: Sql, project: string, query: StatsQuery): Promise<Stats> {
  const { by } = query;
  const condition = sql<SqlBool>`${runsMatching(project, query)} and ${callsMatching(query)}`;
  const joined =
    by === "day" ? await localDays(database, condition, query.timeZone) : by === "tag" ? TAGS : undefined;
  const rows = await sumsBy(database, by, condition, joined);
  // The total needs its own query: a run may have several tags, and percentiles cannot be summed.
  const [total = NOTHING] = await sumsBy(database, undefined, condition);

  const groups = rows.map(({ key, ...sums }) => ({ key, ...withRates(sums) }));
  groups.sort((a, b) => ((a.key ?? "") < (b.key ?? "") ? -1 : 1));
  if (by !== "day" && by !== "hour") {
    groups.sort((a, b) => (b.costUsd ?? 0) - (a.costUsd ?? 0) || b.calls - a.calls);
  }
  return { by, groups, total: withRates(total) };
}

function callsMatching(query: StatsQuery): Expression<SqlBool> {
  const { by } = query;
  const kinds = ["model", "tool"] as const;
  const named = kinds.filter((kind) => query[kind] !== undefined);
  const unlessGrouped = named.length > 0 ? named : kinds;
  const counted = by === "model" || by === "tool" ? [by] : unlessGrouped;
  const conditions = counted.map(
    (kind) =>
      sql`calls.kind = ${kind} and ${query[kind] === undefined ? sql`true` : matchesPattern("calls.name", query[kind])}`,
  );
  return sql`(${sql.join(conditions, sql` or `)})`;
}

/**
 * Joins each call to its `DayInZone`, since SQLite knows no time zones. Both databases name the columns of a list of
 * values `column1`, `column2` and so on.
 */
async function localDays({ db }: Sql, condition: Expression<SqlBool>, timeZone = "UTC") {
  const { rows } = await sql<{ utc: string }>`
    select distinct substr(calls.hour, 1, 10) as utc
    from runs join calls on calls.run = runs.run and calls.project = runs.project
    where ${condition} and calls.hour <> ''`.execute(db);
  // Today is for calls that are indexed between this query and the next. It also keeps the list from being empty.
  const utcDays = new Set([...rows.map(({ utc }) => utc), new Date().toISOString().slice(0, 10)]);
  const values = daysInZone([...utcDays], timeZone).map(
    ({ utc, midnight, before, after }) =>
      sql`(${sql.join([utc, midnight, before, after].map((day) => sql.lit(day)))})`,
  );
  return sql`left join (values ${sql.join(values)}) as days on days.column1 = substr(calls.hour, 1, 10)`;
}

/** Percentiles are by nearest rank, among the calls whose duration is known. */
async function sumsBy(
  { db }: Sql,
  by: Grouping | undefined,
  condition: Expression<SqlBool>,
  joined: Expression<unknown> = sql``,
) {
  const key = sql.raw(by ? KEYS[by] : "calls.project");
  const { rows } = await sql<Sums & { key: string | null }>`
    select bucket as "key",
      count(distinct run) as "runs",
      count(*) as "calls",
      count(case when kind = 'model' then 1 end) as "modelCalls",
      sum(failed) as "errors",
      sum(input_tokens) as "inputTokens",
      sum(output_tokens) as "outputTokens",
      sum(cache_read_tokens) as "cacheReadTokens",
      sum(cache_write_tokens) as "cacheWriteTokens",
      sum(reasoning_tokens) as "reasoningTokens",
      sum(cost_usd) as "costUsd",
      sum(unpriced) as "unpricedCalls",
      count(case when ${IS_BILLED} and input_tokens + output_tokens is null then 1 end) as "uncountedCalls",
      min(case when place * 100 >= timed * 50 then duration_ms end) as "p50Ms",
      min(case when place * 100 >= timed * 95 then duration_ms end) as "p95Ms"
    from (
      select calls.*, ${key} as bucket,
        count(calls.duration_ms) over (partition by ${key}) as timed,
        count(calls.duration_ms) over (partition by ${key} order by calls.duration_ms) as place
      from runs
      join calls on calls.run = runs.run and calls.project = runs.project
      ${joined}
      where ${condition}
    ) as ranked
    group by bucket`.execute(db);
  return rows;
}

function withRates({ key: _key, ...sums }: Sums & { key?: unknown }): Measures {
  const { calls, modelCalls, errors, inputTokens, cacheReadTokens } = sums;
  return {
    ...sums,
    toolCalls: calls - modelCalls,
    errorRate: calls > 0 ? errors / calls : null,
    cacheHitRate: inputTokens ? (cacheReadTokens ?? 0) / inputTokens : null,
  };
}
