import type { Mismatch } from "../../engine/replay/mismatch.ts";
import type { Replayer } from "../../engine/replay/replayer.ts";
import type { Run } from "../../engine/run.ts";
import { type Stray, watchForStrays } from "../../node/stray-calls.ts";
import { systemClock } from "../../node/system-clock.ts";

/** After a stray call, its queue may hold more. They are refused until none has come for this long. */
const DRAIN_MS = 200;
const MAX_DRAIN_ROUNDS = 25;

/** Stops a function's replay at the first call that is in no run, and refuses that call. */
export class StrayGuard {
  readonly release: () => void;
  #strays = 0;

  constructor(run: Run, replayer: Replayer) {
    const noted = replayer.progress.tape.eventsOfType("uncaptured").filter(({ what }) => what === "stray");
    this.release = watchForStrays((stray) => {
      // A plain request is taken for other work in this process, unless the recording also saw one.
      const isOtherWork = stray.type === "request" && !noted.some(({ target }) => target === stray.method);
      if (replayer.isLive || isOtherWork) return undefined;
      this.#strays++;
      replayer.stop(strayed(stray));
      return run.root;
    });
  }

  /** Resolves once stray calls have stopped coming, and at once if there were none. */
  async drained(): Promise<void> {
    for (let round = 0, seen = 0; seen < this.#strays && round < MAX_DRAIN_ROUNDS; round++) {
      seen = this.#strays;
      await new Promise<void>((resolve) => systemClock.after(DRAIN_MS, resolve, { keepsAlive: true }));
    }
  }
}

/** Notes on the tape that `work` may have sent a request from outside its run, which its replay must then refuse. */
export async function notingStrays<Result>(run: Run, work: () => Promise<Result>): Promise<Result> {
  const release = watchForStrays((stray) => {
    if (stray.type === "request" && run.strategy.isLive)
      run.root.blocked({ what: "stray", target: stray.method });
    return undefined;
  });
  return work().finally(release);
}

function strayed(stray: Stray): Mismatch {
  const action = stray.type === "call" ? `called ${stray.name}` : `sent a ${stray.method} request`;
  const message = `Blocked: code that is in no run ${action} during the replay. It may have lost the replay's async context`;
  return { step: null, reason: "uncaptured", message, advice: { type: "keep context" } };
}
