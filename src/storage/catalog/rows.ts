import { startedAt } from "../../analysis/started-at.ts";
import { isModelCall, isRefused } from "../../analysis/totals.ts";
import type { Outline, OutlineRow, RunSummary } from "../../analysis/types.ts";
import { isExact } from "../../providers/prices.ts";
import { knownCounts } from "../../providers/usage.ts";
import { figuresOf } from "./figures.ts";
import { quarterHourOf } from "./local-days.ts";
import { distinctKey, storableKey } from "./sql/database.ts";
import type { CallRow, LabelRow, OfRun } from "./sql/schema.ts";
import type { RunRows } from "./sql/write.ts";

const LAST_TIME = Date.UTC(10000, 0) - 1;
/** Far above any real count, and low enough that no sum of them overflows. */
const MAX_COUNT = 1e12;

/** The run's id is taken from `key` and not from the header. They differ if the file was renamed by hand. */
export function rowsOf(key: OfRun, { summary, rows }: Pick<Outline, "summary" | "rows">): RunRows {
  const calls = rows.filter((row) => isModelCall(row) || row.kind === "tool");
  const tools = calls.flatMap((row) => (row.kind === "tool" ? row.label : (row.calls ?? [])));
  const labels = (kind: LabelRow["kind"], values: string[]) =>
    Array.from(new Set(values.map(storableKey)), (value) => ({ ...key, kind, value }));
  return {
    run: {
      ...key,
      name: summary.name === null ? null : storableKey(summary.name),
      status: summary.status,
      created_at: Date.parse(summary.createdAt),
      cost_usd: amount(summary.totals.costUsd),
      forked_from: summary.forkedFrom?.run ?? null,
      started_by: summary.parent?.run ?? null,
      summary: JSON.stringify({ ...summary, id: key.run } satisfies RunSummary),
    },
    figures: { ...key, ...figuresOf(summary) },
    labels: [
      ...labels("tag", summary.tags),
      ...sessionLabels(key, summary),
      ...labels("model", summary.models),
      ...labels("tool", tools),
      ...labels(
        "failed",
        summary.failures.map(({ tool }) => tool ?? ""),
      ),
      ...labels("undated", startedAt(summary) === null ? [""] : []),
      ...labels("unlisted", summary.parent?.unlisted ? [""] : []),
    ],
    startups: Array.from(new Set(summary.startup), (startup) => ({ ...key, startup })),
    calls: calls.filter(({ reused }) => !reused).map((row) => callRow(key, summary, row)),
  };
}

/** Whose run it is, and whether it lacks a turn of a conversation. */
export function sessionLabels(key: OfRun, { session, user, messageCount }: RunSummary): LabelRow[] {
  const labels: LabelRow[] = [];
  if (session !== null) labels.push({ ...key, kind: "session", value: distinctKey(session) });
  if (user !== null) labels.push({ ...key, kind: "user", value: distinctKey(user) });
  if (messageCount === 0) labels.push({ ...key, kind: "turnless", value: "" });
  return labels;
}

function callRow(key: OfRun, summary: RunSummary, row: OutlineRow): CallRow {
  const { createdAt, origin } = summary;
  const usage = knownCounts(row.usage);
  const name = row.model === undefined ? row.label : row.model;
  const cost = amount(row.costUsd);
  const time = Math.max(0, Math.min(Date.parse(createdAt) + row.startMs, LAST_TIME));
  return {
    ...key,
    step: row.n,
    kind: isModelCall(row) ? "model" : "tool",
    name: storableKey(name ?? "") || null,
    hour: startedAt(summary) === null ? "" : quarterHourOf(time),
    failed: row.status === "error" ? 1 : 0,
    unpriced: isModelCall(row) && !isRefused(row) && (cost === null || !isExact(row)) ? 1 : 0,
    // An import whose source has no times starts and ends a step at the same moment.
    duration_ms: origin && row.durationMs === 0 ? null : amount(row.durationMs),
    input_tokens: count(usage.inputTokens),
    output_tokens: count(usage.outputTokens),
    cache_read_tokens: count(usage.cacheReadTokens),
    cache_write_tokens: count(usage.cacheWriteTokens),
    reasoning_tokens: count(usage.reasoningTokens),
    cost_usd: cost,
  };
}

/** A tape may hold anything where a number belongs, and one bad value must not stop other runs being indexed. */
function amount(value: unknown): number | null {
  return typeof value === "number" && value >= 0 && value <= MAX_COUNT ? value : null;
}

function count(value: unknown): number | null {
  const known = amount(value);
  return known === null ? null : Math.round(known);
}
