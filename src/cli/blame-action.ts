import { createInterface } from "node:readline";
import { outcomeOf } from "../base/divergence.ts";
import { EXIT, RetakeError } from "../base/errors.ts";
import { cost, dollars, plural } from "../base/format.ts";
import { blame } from "../services/blame/blame.ts";
import { type BlamePlan, planBlame } from "../services/blame/plan.ts";
import type { Blame, Probe, Trial } from "../services/blame/types.ts";
import { Store } from "../storage/store.ts";
import { printDivergence } from "./print/divergence.ts";
import { printLines, Screen } from "./print/screen.ts";
import { table } from "./print/table.ts";
import { printJson, say } from "./terminal.ts";

interface Flags {
  check: string;
  times?: number;
  maxCost?: number;
  yes?: boolean;
  runTools?: boolean;
  json?: boolean;
}

const STOP_SIGNALS = ["SIGINT", "SIGTERM"] as const;
/** The exit code that a shell reports after Ctrl-C. */
const INTERRUPTED = 130;

export async function blameRun(run: string, command: string[], flags: Flags): Promise<void> {
  const plan = await planBlame({ ...flags, store: new Store(), run, command });
  sayEstimate(plan);
  if (!flags.yes) await confirm();

  const stop = new AbortController();
  const abort = () => stop.abort();
  for (const signal of STOP_SIGNALS) process.once(signal, abort);
  const result = await blame(plan, { signal: stop.signal, onTrial: sayTrial });
  for (const signal of STOP_SIGNALS) process.off(signal, abort);

  if (result.divergence) printDivergence(plan.store, result.divergence, plan.id);
  await (flags.json ? printJson(result) : printLines(reportLines(result, plan.isInStore ? plan.id : run)));
  const wasCutShort = result.outcome === "interrupted" || result.outcome === "max_cost";
  if (wasCutShort && plan.isInStore && result.trials.length > 0) {
    say(`the trials are saved. \`retake blame ${plan.id}\` with the same check carries on from them.`);
  }
  process.exitCode = exitCodeOf(result);
}

function exitCodeOf({ outcome, divergence }: Blame): number {
  if (outcome === "interrupted") return INTERRUPTED;
  if (outcome !== "diverged") return EXIT.done;
  return divergence && outcomeOf(divergence) === "refused" ? EXIT.refused : EXIT.different;
}

function sayEstimate({ id, search, estimate, maxCost, earlier }: BlamePlan): void {
  const price = estimate.costUsd === null ? "an unknown cost" : dollars(estimate.costUsd);
  const limit = maxCost === undefined ? "" : ` It stops at ${dollars(maxCost)}.`;
  say(
    `estimate for the ${plural(search.steps, "step")} of ${id}: about ${plural(estimate.forks, "fork")}, ` +
      `${plural(estimate.modelCalls, "live model call")} and ${price}.${limit}`,
  );
  if (estimate.tools.length > 0)
    say(`forks really run tools, such as ${estimate.tools.slice(0, 12).join(", ")}.`);
  if (earlier.length > 0) say(`carrying on from ${plural(earlier.length, "saved trial")}.`);
}

async function confirm(): Promise<void> {
  if (!process.stdin.isTTY) {
    throw new RetakeError(
      "refused",
      "blame spends money and runs tools, and there is no terminal to ask at",
      {
        hint: "Pass --yes to go ahead, with --max-cost USD if you want a limit.",
      },
    );
  }
  const prompt = createInterface({ input: process.stdin, output: process.stderr });
  const answer = await new Promise<string>((resolve) => {
    prompt.once("close", () => resolve("")).question("Go ahead? [y/N] ", resolve);
  });
  prompt.close();
  if (!/^y(es)?$/i.test(answer.trim())) throw new RetakeError("refused", "Nothing was run");
}

function sayTrial({ step, run, passed, exitCode }: Trial, soFar: Blame): void {
  const { trials, costUsd } = soFar;
  const exit = exitCode === 0 ? "" : `, exit code ${exitCode}`;
  const spent = costUsd ? `, ${cost(soFar)} so far` : "";
  say(`fork ${trials.length}, from step ${step}: ${passed ? "passed" : "failed"} (${run}${exit}${spent})`);
}

function* reportLines(blame: Blame, run: string) {
  const { step, probes, trials, message, confidence, costUsd } = blame;
  const screen = new Screen();
  const percent = (share: number) => `${Math.round(share * 100)}%`;
  function row({
    step: at,
    passes,
    trials: tried,
    rate,
    interval,
  }: Probe): Parameters<typeof table>[2][number] {
    const mark = at === step ? "← last step that can turn out well" : "";
    const passed = `${passes}/${tried}`;
    return [
      String(at),
      passed,
      [percent(rate), passes > 0 ? "green" : "red"],
      interval.map(percent).join("–"),
      mark,
    ];
  }

  if (probes.length > 0) {
    const columns = ["step", "passed", "rate", "95% interval"].map((title) => ({ title, alignRight: true }));
    yield* table(screen, [...columns, { title: "", shrinks: true }], probes.map(row));
    yield "";
  }
  yield* screen.block([], [message, "bold"]);
  if (trials.length === 0) return;
  const sure = step === null || confidence === null ? "" : `Confidence ${Math.floor(confidence * 100)}%. `;
  yield screen.line([`${sure}${plural(trials.length, "fork")}${costUsd ? `, ${cost(blame)}` : ""}.`]);
  const good = trials.find((trial) => trial.step === step && trial.passed);
  if (!good) return;
  yield screen.line([["The step:    ", "dim"], `retake show ${run} --step ${step}`]);
  yield screen.line([["A good fork: ", "dim"], `retake diff ${run} ${good.run}`]);
}
