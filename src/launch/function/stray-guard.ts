import type { Replayer } from "../../engine/replay/replayer.ts";
import type { Run } from "../../engine/run.ts";
import { watchForStrays } from "../../node/stray-calls.ts";
import { systemClock } from "../../node/system-clock.ts";

/** After a stray call, its queue may hold more. They are refused until none has come for this long. */
const DRAIN_MS = 200;
const MAX_DRAIN_ROUNDS = 25;
const LIKELY_CAUSE = "It may have lost the replay's async context";

/** Stops a function's replay at the first call that is in no run, and refuses that call. */
export class StrayGuard {
  readonly release: () => void;
  #strays = 0;

  constructor(run: Run, replayer: Replayer) {
    const noted = replayer.progress.tape.eventsOfType("uncaptured").filter(({ what }) => what === "stray");
    const isNoted = (action: string) => noted.some(({ target }) => target === run.scrubber.redact(action));
    let letPass: string | undefined;
    const stop = (message: string) => {
      this.#strays++;
      replayer.stop({ step: null, reason: "uncaptured", message, advice: { type: "keep context" } });
    };
    this.release = watchForStrays(run, {
      onStray(stray) {
        if (replayer.isLive) return undefined;
        // An effect is taken for other work in this process, unless the recording also saw it.
        if (stray.type === "effect" && !isNoted(stray.action)) {
          letPass = stray.action;
          return undefined;
        }
        const action = stray.type === "call" ? `call ${stray.name}` : stray.action;
        stop(`Blocked: code that is in no run tried to ${action} during the replay. ${LIKELY_CAUSE}`);
        return run.root;
      },
      onWoken() {
        if (letPass && !replayer.isLive)
          stop(
            `The function waited for code that is in no run, which really did ${letPass}. ${LIKELY_CAUSE}`,
          );
      },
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

/** Notes on the tape the effects that `work` may have had from outside its run, which its replay must then refuse. */
export async function notingStrays<Result>(run: Run, work: () => Promise<Result>): Promise<Result> {
  const unnoted = new Set<string>();
  const note = (target: string) => run.root.blocked({ what: "stray", target });
  const release = watchForStrays(run, {
    onStray(stray) {
      if (stray.type !== "effect" || !run.strategy.isLive) return undefined;
      if (stray.isSuspect) note(stray.action);
      else unnoted.add(stray.action);
      return undefined;
    },
    onWoken() {
      for (const action of unnoted) note(action);
      unnoted.clear();
    },
  });
  return work().finally(release);
}
