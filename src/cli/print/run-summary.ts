import { startedAt } from "../../analysis/started-at.ts";
import type { Finding, Outline, RunStatus, RunSummary, Score, Totals } from "../../analysis/types.ts";
import { cost, count, duration, plural, tokenSum, tokens } from "../../base/format.ts";
import { isRecord } from "../../base/json.ts";
import type { Colour } from "../terminal.ts";
import { localTime, stepList } from "./format.ts";
import type { Screen } from "./screen.ts";

export const STATUS_COLOURS: Record<RunStatus, Colour> = {
  running: "cyan",
  completed: "green",
  failed: "red",
  interrupted: "yellow",
};

export function* headingLines(screen: Screen, run: RunSummary): Generator<string> {
  const code = run.exitCode ? ` (exit code ${run.exitCode})` : "";
  yield screen.line([
    run.name !== null && [`${run.name}  `, "bold"],
    [`${run.id}  `, run.name === null ? "bold" : "dim"],
    [run.status + (run.signal ? ` (${run.signal})` : code), STATUS_COLOURS[run.status]],
  ]);
  const facts = [
    ...(startedAt(run) === null ? [] : [localTime(run.createdAt), duration(run.durationMs)]),
    run.command?.join(" "),
  ];
  if (run.gitCommit) facts.push(`commit ${run.gitCommit.slice(0, 7)}`);
  yield screen.line([[[...facts, ...run.tags.map((tag) => `#${tag}`)].filter(Boolean).join(" · "), "dim"]]);
  if (run.session !== null) yield screen.line([["Session ", "bold"], run.session]);
  if (run.user !== null) yield screen.line([["User    ", "bold"], run.user]);
  if (Object.keys(run.metadata).length > 0)
    yield screen.line([["Metadata ", "bold"], JSON.stringify(run.metadata)]);
  yield* scoreLines(screen, run.scores);
  for (const line of lineageOf(run)) yield* screen.block([], [line, "dim"]);
  for (const caveat of caveatsOf(run)) yield* screen.block([["! ", "yellow"]], [caveat, "yellow"]);
}

export function scoreLines(screen: Screen, scores: Score[], indent = ""): string[] {
  return scores.map(({ name, value, comment }) =>
    screen.line([indent, ["Score   ", "bold"], `${name} ${value} `, [comment ?? "", "dim"]]),
  );
}

export function* findingLines(screen: Screen, findings: Finding[], most = 20): Generator<string> {
  if (findings.length === 0) return;
  yield "";
  yield screen.line([["Findings", "bold"]]);
  for (const { steps, message } of findings.slice(0, most)) {
    yield* screen.block([["  ! ", "yellow"]], `${message} (${stepList(steps)})`);
  }
  if (findings.length > most)
    yield screen.line([[`  and ${count(findings.length - most)} more in --json`, "dim"]]);
}

/** What `retake blame` last found, from the sidecar. */
export function* blameLines(screen: Screen, blame: unknown): Generator<string> {
  if (!isRecord(blame) || typeof blame.message !== "string") return;
  yield "";
  yield* screen.block([["Blame   ", "bold"]], blame.message);
}

export function* totalLines(screen: Screen, { summary, rows }: Outline): Generator<string> {
  const { totals, reused, spent, error } = summary;
  const others = rows.filter(({ kind }) => kind !== "model" && kind !== "tool");
  const reusedCount = others.filter((row) => row.reused).length;
  yield "";
  if (error) yield* screen.block([["✗ ", "red"]], [`${error.name}: ${error.message}`, "red"]);
  yield* screen.block([["Total   ", "bold"]], totalsText(totals, others.length));
  if (reused) yield* screen.block([["Reused  ", "dim"]], [totalsText(reused, reusedCount), "dim"]);
  if (spent) yield* screen.block(["New     "], totalsText(spent, others.length - reusedCount));
}

function totalsText(totals: Totals, otherSteps: number): string {
  const facts = [plural(totals.modelCalls, "model call"), plural(totals.toolCalls, "tool call")];
  if (otherSteps > 0) facts.push(plural(otherSteps, "other step"));
  if (totals.inputTokens !== null || totals.outputTokens !== null) {
    const cached = totals.cacheReadTokens ? ` (${tokens(totals.cacheReadTokens)} cached)` : "";
    const reasoning = totals.reasoningTokens ? ` (${tokens(totals.reasoningTokens)} reasoning)` : "";
    facts.push(
      `${tokenSum(totals.inputTokens, totals)} tokens in${cached}, ${tokenSum(totals.outputTokens, totals)} out${reasoning}`,
    );
  }
  const unpriced =
    totals.unpricedCalls > 0 ? ` (${plural(totals.unpricedCalls, "call")} not fully priced)` : "";
  if (totals.costUsd !== null) facts.push(cost(totals) + unpriced);
  else if (totals.modelCalls > 0) facts.push("cost unknown");
  return facts.join(" · ");
}

function* lineageOf({ forkedFrom, patches, parent, origin }: RunSummary): Generator<string> {
  if (forkedFrom) {
    const patched = [
      patches?.model && `model ${patches.model}`,
      patches?.system !== undefined && "a new system prompt",
    ];
    const changes = patched.filter(Boolean).join(" and ");
    yield `Forked from ${forkedFrom.run} at step ${forkedFrom.step}${changes && `, with ${changes}`}`;
  }
  if (parent?.isLauncher) yield `Launcher of run ${parent.run}`;
  else if (parent)
    yield `Started by run ${parent.run}${parent.step === null ? "" : ` in step ${parent.step}`}`;
  if (origin) {
    const lacks = origin.lacks.length > 0 ? ` Its source lacks ${origin.lacks.join(", ")}.` : "";
    yield `Imported from ${origin.format}, so it can be read but not replayed.${lacks}`;
  }
}

function* caveatsOf({ origin, torn, damage, gaps, uncaptured }: RunSummary): Generator<string> {
  if (origin?.incomplete) yield "Its source says that some data was dropped.";
  if (torn) yield "The tape's last line was cut short, and is left out.";
  if (damage) yield "The tape is damaged. Only what comes before the damage is shown.";
  if (gaps.length > 0) yield `The recording has ${plural(gaps.length, "gap")}: ${gaps[0]}`;
  if (uncaptured.length > 0) {
    const kinds = [...new Set(uncaptured.map(({ what }) => what))].join(", ");
    yield `Some activity could not be recorded (${kinds}).`;
  }
}
