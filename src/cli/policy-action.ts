import { asText, preview } from "../analysis/values.ts";
import { EXIT } from "../base/errors.ts";
import { plural } from "../base/format.ts";
import { type Flip, type PolicyReport, tryPolicy } from "../services/policy/policy.ts";
import type { Ruling } from "../services/policy/types.ts";
import { Store } from "../storage/store.ts";
import { printLines, Screen, type Span } from "./print/screen.ts";
import { Progress } from "./progress.ts";
import { printJson, sayError } from "./terminal.ts";

export async function policy(file: string, runs: string[], flags: { json?: boolean; failOnFlip?: boolean }) {
  const progress = new Progress();
  const report = await tryPolicy(new Store(), file, runs, (done, total) =>
    progress.update(() => `tried the policy on ${done} of ${plural(total, "run")}`),
  );
  progress.clear();

  await (flags.json ? printJson(report) : printLines(reportLines(report)));
  for (const { run, message } of report.problems) sayError(`run ${run} was left out: ${message}`);
  if (flags.failOnFlip && report.flips.length > 0) process.exitCode = EXIT.different;
  else if (report.problems.length > 0) process.exitCode = EXIT.badInput;
}

function* reportLines({ runs, calls, flips }: PolicyReport): Generator<string> {
  const screen = new Screen();
  for (const [index, flip] of flips.entries()) {
    if (flip.run !== flips[index - 1]?.run)
      yield screen.line([[flip.run, "bold"], `  ${flip.runName ?? ""}`]);
    yield* flipLines(screen, flip);
    if (flip.run !== flips[index + 1]?.run) yield "";
  }
  const scope = `${plural(calls, "tool call")} in ${plural(runs, "run")}`;
  const flipped = new Set(flips.map(({ run }) => run)).size;
  const found = `${plural(flips.length, "verdict")} would flip, in ${plural(flipped, "run")}`;
  yield screen.line([`${flips.length === 0 ? "No verdict would flip" : found}. Tried ${scope}.`]);
}

function* flipLines(screen: Screen, { step, afterStep, tool, args, before, after }: Flip): Generator<string> {
  const place = step === null ? `after step ${afterStep}` : `step ${step}`;
  yield screen.line([`  ${place}  `, [tool, "cyan"], [` ${preview(asText(args))}`, "dim"]]);
  const reason = after.reason === null ? "" : `: ${after.reason}`;
  yield screen.line(["    ", rulingSpan(before), " → ", rulingSpan(after), reason]);
}

function rulingSpan({ action, hook }: Ruling): Span {
  if (action === "continue") return [action, "green"];
  return [hook === null ? action : `${action} by ${hook}`, action === "skip" ? "yellow" : "red"];
}
