import type { Difference } from "../../analysis/types.ts";
import { BackgroundWorker } from "./background-worker.ts";
import type { OpenRuns } from "./open-runs.ts";
import { type Pair, RecentDiffs } from "./recent-diffs.ts";
import type { DiffView } from "./types.ts";

/** An idle worker is stopped, because it holds the values of its diffs, which may be large. */
const STOP_AFTER_IDLE_MS = 600_000;

/** Long runs are compared in a worker. Short ones are compared in this thread, so they never queue behind long ones. */
export class Comparisons {
  readonly #runs: OpenRuns;
  readonly #short = new RecentDiffs();
  readonly #worker = new BackgroundWorker();
  #waiting = 0;
  #idle: NodeJS.Timeout | undefined;

  constructor(runs: OpenRuns) {
    this.#runs = runs;
  }

  async view(a: string, b: string): Promise<DiffView> {
    const { pair, isLong } = await this.#find(a, b);
    return isLong ? this.#whileBusy(this.#worker.tasks.diffView(pair)) : this.#short.view(pair);
  }

  async difference(a: string, b: string, index: number): Promise<Difference | undefined> {
    const { pair, isLong } = await this.#find(a, b);
    if (!isLong) return this.#short.difference(pair, index);
    return this.#whileBusy(this.#worker.tasks.difference(pair, index));
  }

  close(): Promise<void> {
    return this.#worker.stop();
  }

  async #find(idA: string, idB: string): Promise<{ pair: Pair; isLong: boolean }> {
    const pair: Pair = [await this.#runs.onDisk(idA), await this.#runs.onDisk(idB)];
    return { pair, isLong: pair.some((run) => run.isLong) };
  }

  async #whileBusy<Result>(answer: Promise<Result>): Promise<Result> {
    this.#waiting++;
    clearTimeout(this.#idle);
    try {
      return await answer;
    } finally {
      if (--this.#waiting === 0) this.#idle = setTimeout(() => this.close(), STOP_AFTER_IDLE_MS).unref();
    }
  }
}
