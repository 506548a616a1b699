import type { Divergence } from "../../base/divergence.ts";
import type { JsonObject } from "../../base/json.ts";
import { type Cost, sumOfCosts } from "../../providers/prices.ts";
import { type Checked, runCheck } from "../check-command.ts";
import type { Launched } from "../execute.ts";
import { forkProgram, replayProgram } from "../execute.ts";
import { ChangedFiles } from "../files.ts";
import { liveCost } from "../live-cost.ts";
import { failureNote, outcomeMessage } from "./messages.ts";
import type { BlamePlan } from "./plan.ts";
import { bracket, nextMove, probesOf } from "./search.ts";
import type { Blame, BlameOutcome, Trial } from "./types.ts";

const FORK_TAG = "blame";
/** How often a running fork's cost is checked against `maxCost`. */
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
  return new BlameSearch(plan, options).run();
}

class BlameSearch {
  readonly #plan: BlamePlan;
  readonly #options: BlameOptions;
  readonly #trials: Trial[];
  /** The cost of every fork that this search made, including those that did not become trials. */
  readonly #costs: Cost[] = [];
  /** Why the last failed fork failed. */
  #lastFailure = "";

  constructor(plan: BlamePlan, options: BlameOptions) {
    this.#plan = plan;
    this.#options = options;
    this.#trials = [...plan.earlier];
  }

  async run(): Promise<Blame> {
    const ending = await this.#search();
    // A search that stopped before its first trial must not overwrite the saved result of an earlier one.
    const isWorthSaving = this.#trials.length > 0 || ending.outcome === "already_good";
    return isWorthSaving ? this.#save(ending) : this.#report(ending);
  }

  async #search(): Promise<Ending> {
    const { search, id, exitCode } = this.#plan;
    // A replay costs nothing. It gives the original output to check, and shows that forks can reach their steps.
    const replayed = await replayProgram({ ...this.#launchOptions(), ignoreStdout: true });
    if (this.#wasInterrupted(replayed)) return INTERRUPTED;
    const { divergence } = replayed;
    if (divergence && divergence.reason !== "exit_code" && divergence.reason !== "unfinished") {
      return { outcome: "diverged", divergence };
    }
    const original = { run: id, stdout: replayed.stdout ?? "", exitCode };
    const alreadyGood = await this.#checkOriginal(original, 1, "already_good");
    if (alreadyGood) return alreadyGood;

    let move = nextMove(search, this.#trials);
    while (move.kind === "fork") {
      const stop = await this.#runTrial(move.step);
      if (stop) return stop;
      move = nextMove(search, this.#trials);
    }
    if (move.kind === "never_good") return { outcome: move.kind };
    // The last step has no later step to fork from. The only evidence against it is the original run's failed
    // check, so that check is repeated.
    const rechecks = move.step === search.steps ? 2 * search.times : 0;
    const inconsistent = await this.#checkOriginal(original, rechecks, "inconsistent_check");
    return inconsistent ?? { outcome: move.kind, confidence: move.confidence };
  }

  /** Checks the original run `times` times. It is expected to fail, so a pass ends the search. */
  async #checkOriginal(
    original: Checked,
    times: number,
    ifPassed: BlameOutcome,
  ): Promise<Ending | undefined> {
    for (let time = 0; time < times; time++) {
      const checked = await this.#check(original);
      if (this.#wasInterrupted(checked)) return INTERRUPTED;
      if (checked.passed) return { outcome: ifPassed };
    }
    return undefined;
  }

  /** Makes one trial. Returns an ending if the search cannot continue. */
  async #runTrial(step: number): Promise<Ending | undefined> {
    const { store, maxCost = Number.POSITIVE_INFINITY } = this.#plan;
    const allowance = maxCost - (sumOfCosts(this.#costs).costUsd ?? 0);
    if (this.#likelyCost(step) > allowance) return { outcome: "max_cost" };

    const { launched, isOverLimit } = await this.#fork(step, allowance);
    const cost = liveCost(store, launched.runs);
    this.#costs.push(cost);
    if (isOverLimit) return { outcome: "max_cost" };
    if (this.#wasInterrupted(launched)) return INTERRUPTED;
    const { runs, divergence, exitCode, stdout = "", stderr = "" } = launched;
    const [run] = runs;
    if (divergence || run === undefined) return { outcome: "diverged", ...(divergence && { divergence }) };

    const checked = await this.#check({ run, stdout, exitCode });
    if (this.#wasInterrupted(checked)) return INTERRUPTED;
    if (!checked.passed) this.#lastFailure = failureNote(exitCode, stderr, checked.output);
    const trial = { step, run, passed: checked.passed, exitCode, ...cost };
    this.#trials.push(trial);
    // Saved as interrupted, which is the right state if this process is killed now.
    const soFar = this.#save(INTERRUPTED);
    this.#options.onTrial?.(trial, soFar);
    return undefined;
  }

  /** A fork may run far longer than its parent did, so it is stopped once it costs more than `allowance`. */
  async #fork(at: number, allowance: number): Promise<{ launched: Launched; isOverLimit: boolean }> {
    const { store, tags } = this.#plan;
    const overLimit = new AbortController();
    let watch: NodeJS.Timeout | undefined;
    function watchCost(id: string): void {
      watch = setInterval(() => costSoFar(id) > allowance && overLimit.abort(), COST_CHECK_MS);
    }
    function costSoFar(id: string): number {
      try {
        return liveCost(store, [id]).costUsd ?? 0;
      } catch {
        // The fork's tape does not exist until the fork goes live.
        return 0;
      }
    }

    try {
      const launched = await forkProgram(
        {
          ...this.#launchOptions(),
          at: this.#plan.liveWith.get(at) ?? at,
          tags: [...new Set([...tags, FORK_TAG])],
          signal: AbortSignal.any([overLimit.signal, this.#options.signal ?? overLimit.signal]),
          onStart: Number.isFinite(allowance) ? watchCost : undefined,
        },
        { changesNoRow: true },
      );
      return { launched, isOverLimit: overLimit.signal.aborted };
    } finally {
      clearInterval(watch);
    }
  }

  /** The highest of the recording's cost from `step` on, and the costs of forks from that step or a later one. */
  #likelyCost(step: number): number {
    const seen = this.#trials.filter((trial) => trial.step >= step).map(({ costUsd }) => costUsd ?? 0);
    return Math.max(this.#plan.costFrom.get(step) ?? 0, ...seen);
  }

  #launchOptions() {
    const { store, path, command, runTools } = this.#plan;
    return { store, run: path, command, runTools, capture: true, signal: this.#options.signal };
  }

  #check(checked: Checked) {
    const { check, store, id, path, cwd, runTools } = this.#plan;
    // With `runTools`, a fork has left its files in the real folder.
    const view = runTools
      ? undefined
      : new ChangedFiles(store, checked.run === id ? path : checked.run).finalView(cwd);
    return runCheck(check, checked, { store, view, signal: this.#options.signal });
  }

  /** Ctrl-C also reaches the child, which may exit before this process handles the signal. */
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
      ...sumOfCosts([...earlier, ...this.#costs]),
      divergence: divergence ?? null,
      question,
    } satisfies Omit<Blame, "message">;
    const first = facts.step === null ? undefined : this.#plan.liveWith.get(facts.step);
    const beside = first
      ? ` The tools of steps ${first} to ${good} are not captured and run at once, so it may be any of them.`
      : "";
    return { ...facts, message: outcomeMessage(facts, this.#lastFailure) + beside };
  }
}
