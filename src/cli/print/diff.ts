import type { Difference, RunDiff, RunSummary } from "../../analysis/types.ts";
import { asText, preview } from "../../analysis/values.ts";
import { count, dollars, duration, plural, tokens } from "../../base/format.ts";
import { compareRuns } from "../../services/runs.ts";
import type { Store } from "../../storage/store.ts";
import { jsonLines } from "./json.ts";
import { linkLines } from "./link.ts";
import { STATUS_COLOURS } from "./run-summary.ts";
import { printLines, Screen, type Span } from "./screen.ts";
import { table } from "./table.ts";
import { changeLines } from "./value-change.ts";

const MARKS = { changed: ["~ ", "yellow"], added: ["+ ", "green"], removed: ["- ", "red"] } as const;
/** Once runs diverge, most later steps differ, and the first differences explain the rest. */
const MAX_SHOWN = 50;

/** `retake diff`. */
export async function printDiff(store: Store, a: string, b: string, { json = false } = {}): Promise<RunDiff> {
  const { diff, isInStore } = await compareRuns(store, a, b, { lazyBlobs: !json });
  await printLines(json ? jsonLines(diff) : diffLines(new Screen(), diff));
  if (!json && isInStore) await printLines(linkLines(store, { run: diff.a.id, comparedWith: diff.b.id }));
  return diff;
}

function* diffLines(screen: Screen, diff: RunDiff): Generator<string> {
  yield runLine(screen, ["A  ", "red"], diff.a);
  yield runLine(screen, ["B  ", "green"], diff.b);
  yield "";
  yield* screen.block([], [headlineOf(diff), "bold"]);
  for (const difference of diff.differences.slice(0, MAX_SHOWN)) yield* differenceLines(screen, difference);
  const unshown = diff.differences.length - MAX_SHOWN;
  if (unshown > 0) yield* ["", screen.line([[`${plural(unshown, "more difference")} in --json`, "dim"]])];
  yield "";
  yield* totalsTable(screen, diff);
}

function runLine(screen: Screen, letter: Span, { id, name, status, forkedFrom }: RunSummary): string {
  return screen.line([
    letter,
    name !== null && [`${name}  `, "bold"],
    [`${id}  `, "dim"],
    [status, STATUS_COLOURS[status]],
    forkedFrom !== null && [`  forked from ${forkedFrom.run} at step ${forkedFrom.step}`, "dim"],
  ]);
}

function headlineOf({ firstDifference, alignment, a }: RunDiff): string {
  if (firstDifference === null) return `The runs are identical (${plural(a.stepCount, "step")}).`;
  const tally = (["same", "changed", "removed", "added"] as const)
    .map((change) => ({ change, steps: alignment.filter((row) => row.change === change).length }))
    .filter(({ steps }) => steps > 0)
    .map(({ change, steps }) => `${count(steps)} ${change}`);
  const place = firstDifference > a.stepCount ? "after A's last step" : `at step ${firstDifference}`;
  return `The first difference is ${place}.${tally.length > 0 ? ` Steps: ${tally.join(", ")}.` : ""}`;
}

function* differenceLines(screen: Screen, difference: Difference): Generator<string> {
  const { change, kind, label, changes } = difference;
  yield "";
  yield screen.line([[...MARKS[change]], [`${placeOf(difference)}  `, "bold"], `${kind} ${label}`]);
  for (const { field, a, b } of changes) {
    if (change === "changed") {
      yield screen.line([[`    ${field}`, "dim"]]);
      yield* changeLines(screen, "      ", a, b);
      continue;
    }
    const text = preview(asText(change === "added" ? b : a));
    const isUsual = ["", "[]", "null"].includes(text) || (field === "status" && text === "ok");
    if (!isUsual) yield screen.line([[`    ${field} `, "dim"], text]);
  }
}

function placeOf({ a, b, at, kind, change }: Difference): string {
  if (kind === "ending") return "at the end";
  if (change === "added") return b === null ? `only in B, before A's step ${at}` : `step ${b}, only in B`;
  if (change === "removed") return a === null ? `only in A, before step ${at}` : `step ${a}, only in A`;
  if (a === null) return `before step ${at}`;
  return a === b ? `step ${a}` : `step ${a} (${b} in B)`;
}

function totalsTable(screen: Screen, { a, b }: RunDiff): string[] {
  /** Lower bounds are marked, and the change between them is unknown. */
  function row(
    title: string,
    read: (run: RunSummary) => number | null,
    format: (value: number) => string,
    unknown?: "unpricedCalls" | "uncountedCalls",
  ) {
    const mark = ({ totals }: RunSummary) => (unknown && totals[unknown] > 0 ? "≥" : "");
    const [from, to] = [read(a), read(b)];
    const shown = [
      from === null ? "unknown" : mark(a) + format(from),
      to === null ? "unknown" : mark(b) + format(to),
    ];
    if (from === null || to === null || from === to || mark(a) || mark(b)) return [title, ...shown];
    return [title, ...shown, `${to > from ? "+" : "-"}${format(Math.abs(to - from))}`];
  }
  const figures = ["A", "B", "change"].map((title) => ({ title, alignRight: true }));
  return table(
    screen,
    [{ title: "" }, ...figures],
    [
      row("model calls", ({ totals }) => totals.modelCalls, count),
      row("tool calls", ({ totals }) => totals.toolCalls, count),
      row("tokens in", ({ totals }) => totals.inputTokens, tokens, "uncountedCalls"),
      row("tokens out", ({ totals }) => totals.outputTokens, tokens, "uncountedCalls"),
      row("cost", ({ totals }) => totals.costUsd, dollars, "unpricedCalls"),
      row("time", ({ durationMs }) => durationMs, duration),
    ],
  );
}
