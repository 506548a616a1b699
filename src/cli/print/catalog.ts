import { requestTitle } from "../../analysis/request.ts";
import { startedAt } from "../../analysis/started-at.ts";
import type { RunSummary } from "../../analysis/types.ts";
import { bytes, cost, count, duration, percent, plural, tokenSum, UNKNOWN } from "../../base/format.ts";
import type { Labels } from "../../services/labels.ts";
import type { StoredRun } from "../../storage/catalog/tidy.ts";
import type { Measures, RunQuery, SearchHit, Stats } from "../../storage/catalog/types.ts";
import { localTime } from "./format.ts";
import { STATUS_COLOURS } from "./run-summary.ts";
import type { Screen, Span } from "./screen.ts";
import { type Column, table } from "./table.ts";

const SHORT_ID = 8;

const figures = (...titles: string[]): Column[] => titles.map((title) => ({ title, alignRight: true }));
const toTheMinute = (iso: string) => localTime(iso).slice(0, -":00".length);

/** The columns of failures and of durations appear where they are asked for, to leave room for names. */
export function runLines(
  screen: Screen,
  runs: RunSummary[],
  { errors, sort }: Pick<RunQuery, "errors" | "sort"> = {},
): string[] {
  const optional = (failures: string, time: string) => [
    ...(errors ? [failures] : []),
    ...(sort === "duration" ? [time] : []),
  ];
  const columns = [
    { title: "RUN" },
    { title: "STARTED" },
    { title: "STATUS" },
    ...figures("STEPS", ...optional("FAILED", "DURATION"), "TOKENS", "COST"),
    { title: "NAME", shrinks: true },
  ];
  return table(
    screen,
    columns,
    runs.map((run) => {
      const { inputTokens, outputTokens } = run.totals;
      return [
        run.id,
        [startedAt(run) === null ? UNKNOWN : toTheMinute(run.createdAt), "dim"],
        [run.status, STATUS_COLOURS[run.status]],
        count(run.stepCount),
        ...optional(count(run.failedSteps), duration(run.durationMs || null)),
        tokenSum(inputTokens === null ? outputTokens : inputTokens + (outputTokens ?? 0), run.totals),
        cost(run.totals),
        describe(run),
      ];
    }),
  );
}

function describe({ name, request, command, forkedFrom, parent, damage, tags }: RunSummary): string {
  const title = request && requestTitle(request);
  const parts = [
    title,
    title ? name !== null && !title.startsWith(name) && name : (name ?? command?.join(" ")),
    forkedFrom && `(fork of ${forkedFrom.run.slice(0, SHORT_ID)} at ${forkedFrom.step})`,
    parent && `(started by ${parent.run.slice(0, SHORT_ID)})`,
    damage && "(damaged)",
    ...tags.map((tag) => `#${tag}`),
  ];
  return parts.filter(Boolean).join(" ");
}

export function labelLines(screen: Screen, { id, tags, scores }: Labels): string[] {
  return [
    screen.line([[id, "bold"], ...tags.map((tag) => ` #${tag}`)]),
    ...scores.map(({ name, value, comment }) => screen.line([`  ${name} ${value} `, [comment ?? "", "dim"]])),
  ];
}

export function* hitLines(screen: Screen, hits: SearchHit[]): Generator<string> {
  for (const [index, hit] of hits.entries()) {
    if (hit.run !== hits[index - 1]?.run) {
      if (index > 0) yield "";
      yield screen.line([
        [hit.run, "bold"],
        [`  ${hit.undated ? UNKNOWN : toTheMinute(hit.createdAt)}  `, "dim"],
        hit.name ?? "",
      ]);
    }
    const place = `${hit.step === null ? "" : `step ${hit.step}`}`.padEnd(9);
    yield screen.line([`  ${place} `, [hit.kind.replace("_", " ").padEnd(12), "dim"], ...highlighted(hit)]);
  }
}

function highlighted({ snippet, highlights }: SearchHit): Span[] {
  const spans: Span[] = [];
  let position = 0;
  for (const [start, end] of highlights) {
    spans.push(snippet.slice(position, start), [snippet.slice(start, end), "yellow"]);
    position = end;
  }
  return [...spans, snippet.slice(position)];
}

export function statsLines(screen: Screen, { by, groups, total }: Stats): string[] {
  const usage = (cells: string[]) => (by === "tool" ? [] : cells);
  const cellsOf = (group: Measures) => [
    count(group.calls),
    ...usage([
      tokenSum(group.inputTokens, group),
      tokenSum(group.outputTokens, group),
      percent(group.cacheHitRate),
      cost(group),
    ]),
    percent(group.errorRate),
    duration(group.p50Ms),
    duration(group.p95Ms),
  ];
  const titles = ["CALLS", ...usage(["INPUT", "OUTPUT", "CACHED", "COST"]), "ERRORS", "P50", "P95"];
  const lines = table(
    screen,
    [{ title: by.toUpperCase(), shrinks: true }, ...figures(...titles)],
    [
      ...groups.map((group) => [group.key ?? "(none)", ...cellsOf(group)]),
      [["total", "bold"], ...cellsOf(total)],
    ],
  );
  if (total.unpricedCalls === 0) return lines;
  const note = `${plural(total.unpricedCalls, "model call")} had no price or no token counts, in whole or in part. The cost leaves that out.`;
  return [...lines, "", ...screen.block([], [note, "dim"])];
}

export function removalLines(screen: Screen, runs: StoredRun[]): string[] {
  return table(
    screen,
    [{ title: "RUN" }, { title: "STARTED" }, ...figures("SIZE"), { title: "NAME", shrinks: true }],
    runs.map((run) => [run.id, [toTheMinute(run.createdAt), "dim"], bytes(run.bytes), run.name ?? ""]),
  );
}
