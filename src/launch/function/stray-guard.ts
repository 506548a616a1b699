import type { Mismatch } from "../../engine/replay/mismatch.ts";
import type { Replayer } from "../../engine/replay/replayer.ts";
import type { Run } from "../../engine/run.ts";
import { watchForStrays } from "../../node/stray-calls.ts";
import { systemClock } from "../../node/system-clock.ts";

/** After a stray call, its queue may hold more. They are refused until none has come for this long. */
const DRAIN_MS = 200;
const MAX_DRAIN_ROUNDS = 25;

/** Stops a function's replay at the first call that is in no run, and refuses that call. */
export class StrayGuard {
  readonly release: () => void;
  #strays = 0;

  constructor(run: Run, replayer: Replayer) {
    this.release = watchForStrays((call) => {
      if (replayer.isLive) return undefined;
      this.#strays++;
      replayer.stop(strayed(call));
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

function strayed(call: string): Mismatch {
  const message = `Blocked: code that is in no run called ${call} during the replay. It may have lost the replay's async context`;
  return { step: null, reason: "uncaptured", message, advice: { type: "keep context" } };
}
