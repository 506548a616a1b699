import type { JsonObject } from "../../base/json.ts";
import type { Divergence } from "../../engine/replay/divergence.ts";
import { forkProgram } from "../../launch/fork.ts";
import type { Launched } from "../../launch/program.ts";
import { replayProgram } from "../../launch/replay.ts";
import { type Checked, runCheck } from "../check-command.ts";
import { liveCost, sumOfKnown } from "../live-cost.ts";
import type { BlamePlan } from "./plan.ts";
import { bracket, nextMove, probesOf } from "./search.ts";
import type { Blame, BlameOutcome, Trial } from "./types.ts";

const FORK_TAG = "blame";
/** How often a running fork's tape is priced, where there is a limit. */
const COST_CHECK_MS = 250;

export interface BlameOptions {
  /** Stops the search. The fork under way is ended and does not count. */
  signal?: AbortSignal | undefined;
  onTrial?: ((trial: Trial, soFar: Blame) => void) | undefined;
}

type Ending = { outcome: BlameOutcome; confidence?: number; divergence?: Divergence };

const INTERRUPTED: Ending = { outcome: "interrupted" };

/** Searches for the last step from which a run can still turn out well. Saves its evidence after each fork. */
export function blame(plan: BlamePlan, options: BlameOptions = {}): Promise<Blame> {
  return new Investigation(plan, options).run();
}

class Investigation {
  readonly #plan: BlamePlan;
  readonly #options: BlameOptions;
  readonly #trials: Trial[];
  /** Of every fork that this search made, counted as a trial or not. */
  readonly #costs: (number | null)[] = [];
  /** What the last fork that failed its check, or that check, had to say. */
  #complaint = "";

  constructor(plan: BlamePlan, options: BlameOptions) {
    this.#plan = plan;
    this.#options = options;
    this.#trials = [...plan.earlier];
  }

  async run(): Promise<Blame> {
    const ending = await this.#investigate();
    // What an earlier search found is worth more than the news that this one never began.
    const hasNews = this.#trials.length > 0 || ending.outcome === "already_good";
    return hasNews ? this.#save(ending) : this.#report(ending);
  }

  async #investigate(): Promise<Ending> {
    const { search, id, exitCode } = this.#plan;
    // A replay is free, gives the check the run's own output, and shows that forks will get to their steps.
    const replayed = await replayProgram({ ...this.#launch(), ignoreStdout: true });
    if (this.#wasInterrupted(replayed)) return INTERRUPTED;
    const { divergence } = replayed;
    if (divergence && divergence.reason !== "exit_code" && divergence.reason !== "unfinished") {
      return { outcome: "diverged", divergence };
    }
    const original = { run: id, stdout: replayed.stdout ?? "", exitCode };
    const objection = await this.#expectToFail(original, 1, "already_good");
    if (objection) return objection;

    let move = nextMove(search, this.#trials);
    while (move.kind === "fork") {
      const stop = await this.#try(move.step);
      if (stop) return stop;
      move = nextMove(search, this.#trials);
    }
    if (move.kind === "never_good") return { outcome: move.kind };
    // Nothing comes after the last step, so all the evidence against it is that the run itself failed once.
    const rechecks = move.step === search.steps ? 2 * search.times : 0;
    const doubt = await this.#expectToFail(original, rechecks, "inconsistent_check");
    return doubt ?? { outcome: move.kind, confidence: move.confidence };
  }

  async #expectToFail(
    original: Checked,
    times: number,
    otherwise: BlameOutcome,
  ): Promise<Ending | undefined> {
    for (let time = 0; time < times; time++) {
      const checked = await this.#check(original);
      if (this.#wasInterrupted(checked)) return INTERRUPTED;
      if (checked.passed) return { outcome: otherwise };
    }
    return undefined;
  }

  /** Makes one trial. Returns an ending where the search cannot go on. */
  async #try(step: number): Promise<Ending | undefined> {
    const { store, maxCost = Number.POSITIVE_INFINITY } = this.#plan;
    const allowance = maxCost - (sumOfKnown(this.#costs) ?? 0);
    if (this.#likelyCost(step) > allowance) return { outcome: "max_cost" };

    const { launched, isOverLimit } = await this.#fork(step, allowance);
    const costUsd = liveCost(store, launched.runs);
    this.#costs.push(costUsd);
    if (isOverLimit) return { outcome: "max_cost" };
    if (this.#wasInterrupted(launched)) return INTERRUPTED;
    const { runs, divergence, exitCode, stdout = "", stderr = "" } = launched;
    const [run] = runs;
    if (divergence || run === undefined) return { outcome: "diverged", ...(divergence && { divergence }) };

    const checked = await this.#check({ run, stdout, exitCode });
    if (this.#wasInterrupted(checked)) return INTERRUPTED;
    if (!checked.passed) this.#complaint = complaintOf(exitCode, stderr, checked.output);
    const trial = { step, run, passed: checked.passed, exitCode, costUsd };
    this.#trials.push(trial);
    // Saved as it would have to stand if this process were killed now.
    const soFar = this.#save(INTERRUPTED);
    this.#options.onTrial?.(trial, soFar);
    return undefined;
  }

  /** A fork may go on for far longer than its parent did, so it is ended if it overspends. */
  async #fork(at: number, allowance: number): Promise<{ launched: Launched; isOverLimit: boolean }> {
    const { store, tags } = this.#plan;
    const overLimit = new AbortController();
    let watch: NodeJS.Timeout | undefined;
    function watchCost(id: string): void {
      watch = setInterval(() => costSoFar(id) > allowance && overLimit.abort(), COST_CHECK_MS);
    }
    function costSoFar(id: string): number {
      try {
        return liveCost(store, [id]) ?? 0;
      } catch {
        // Its tape appears only once it has gone live.
        return 0;
      }
    }

    try {
      const launched = await forkProgram({
        ...this.#launch(),
        at,
        tags: [...new Set([...tags, FORK_TAG])],
        signal: AbortSignal.any([overLimit.signal, this.#options.signal ?? overLimit.signal]),
        onStart: Number.isFinite(allowance) ? watchCost : undefined,
      });
      return { launched, isOverLimit: overLimit.signal.aborted };
    } finally {
      clearInterval(watch);
    }
  }

  /** A fork costs about what the recording did from there on, or what a fork from no earlier has. */
  #likelyCost(step: number): number {
    const seen = this.#trials.filter((trial) => trial.step >= step).map(({ costUsd }) => costUsd ?? 0);
    return Math.max(this.#plan.costFrom.get(step) ?? 0, ...seen);
  }

  #launch() {
    const { store, path, command, runTools } = this.#plan;
    return { store, run: path, command, runTools, capture: true, signal: this.#options.signal };
  }

  #check(checked: Checked) {
    return runCheck(this.#plan.check, checked, { store: this.#plan.store, signal: this.#options.signal });
  }

  /** Ctrl-C reaches a child too, whose end may be seen before this process hears of it. */
  #wasInterrupted({ signal }: { signal?: NodeJS.Signals | null | undefined }): boolean {
    return signal === "SIGINT" || this.#options.signal?.aborted === true;
  }

  #save(ending: Ending): Blame {
    const { store, id, isInStore } = this.#plan;
    const report = this.#report(ending);
    if (isInStore) store.updateSidecar(id, { blame: report as unknown as JsonObject });
    return report;
  }

  #report({ outcome, confidence, divergence }: Ending): Blame {
    const { id, check, search, question, earlier } = this.#plan;
    const { good, bad } = bracket(search, this.#trials);
    const isOpen = good > 0 && outcome !== "found" && outcome !== "inconsistent_check";
    const facts = {
      run: id,
      check,
      step: outcome === "found" ? good : null,
      outcome,
      confidence: confidence ?? null,
      range: isOpen ? [good, outcome === "inconclusive" ? search.steps : bad - 1] : null,
      probes: probesOf(this.#trials),
      trials: [...this.#trials],
      costUsd: sumOfKnown([...earlier.map(({ costUsd }) => costUsd), ...this.#costs]),
      divergence: divergence ?? null,
      question,
    } satisfies Omit<Blame, "message">;
    return { ...facts, message: explain(facts, this.#complaint) };
  }
}

function explain(
  { outcome, step, range, probes, trials }: Omit<Blame, "message">,
  complaint: string,
): string {
  function passesAt(at: number): string {
    const probe = probes.find((one) => one.step === at);
    return probe ? `${probe.passes} of ${probe.trials} forks from step ${at} passed` : "the run itself fails";
  }
  const soFar = range ? ` So far the evidence points to steps ${range[0]} to ${range[1]}.` : "";

  switch (outcome) {
    case "found":
      return `Step ${step} is the last from which the run can still turn out well: ${passesAt(step ?? 0)}, and ${passesAt((step ?? 0) + 1)}.`;
    case "already_good":
      return "No step is to blame: the run already passes the check.";
    case "never_good":
      return `No step is to blame: none of ${trials.length} forks from step 1 passed, so the fault is likely in the program, its input or the check.${complaint}`;
    case "inconclusive":
      return `The evidence names no step: only ${passesAt(range?.[0] ?? 0)}, so the failures after it may be bad luck. A higher --times may settle it.`;
    case "inconsistent_check":
      return "The evidence names no step: the check both failed and passed the same output of the run itself.";
    case "max_cost":
      return `No step is named yet: going on would cost more than --max-cost allows.${soFar}`;
    case "interrupted":
      return `No step is named yet: the search has not finished.${soFar}`;
    case "diverged":
      return `No step is named: the program did not follow its recording.${soFar}`;
  }
}

/** A missing API key or a broken check fails every fork alike, and should not pass for a finding. */
function complaintOf(exitCode: number, stderr: string, checkOutput: string): string {
  const lines = (exitCode === 0 ? checkOutput : stderr).split("\n").filter((line) => line.trim() !== "");
  const line = (lines.find((one) => /^\w*(Error|Exception)\b/.test(one)) ?? lines.at(-1))?.slice(0, 200);
  if (exitCode !== 0) return ` The last fork exited with ${exitCode}${line ? `: ${line}` : "."}`;
  return line ? ` The check said: ${line}` : "";
}
