import type { Difference } from "../analysis/types.ts";
import type { DiffView } from "./api-types.ts";
import type { Backend } from "./backend.ts";
import { runsOf } from "./open-runs.ts";
import { perBackend } from "./per-backend.ts";
import { type Pair, RecentDiffs } from "./recent-diffs.ts";
import { Thread } from "./thread.ts";

/** The thread holds the values of its diffs, which may be large. */
const STOP_AFTER_IDLE_MS = 600_000;

export const comparisonsOf = perBackend((backend) => new Comparisons(backend));

/** Long runs are compared on a thread. Short ones are compared at once, and so never wait behind those. */
class Comparisons {
  readonly #backend: Backend;
  readonly #short = new RecentDiffs();
  readonly #thread = new Thread();
  #waiting = 0;
  #idle: NodeJS.Timeout | undefined;

  constructor(backend: Backend) {
    this.#backend = backend;
  }

  async view(a: string, b: string): Promise<DiffView> {
    const { pair, isLong } = await this.#find(a, b);
    return isLong ? this.#whileBusy(this.#thread.call("diffView", pair)) : this.#short.view(pair);
  }

  async difference(a: string, b: string, index: number): Promise<Difference | undefined> {
    const { pair, isLong } = await this.#find(a, b);
    if (!isLong) return this.#short.difference(pair, index);
    return this.#whileBusy(this.#thread.call("difference", pair, index));
  }

  close(): Promise<void> {
    return this.#thread.stop();
  }

  async #find(idA: string, idB: string): Promise<{ pair: Pair; isLong: boolean }> {
    const runs = runsOf(this.#backend);
    const pair: Pair = [await runs.onDisk(idA), await runs.onDisk(idB)];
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
