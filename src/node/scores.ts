import { existsSync } from "node:fs";
import type { Score } from "../analysis/types.ts";
import { isRunId } from "../base/ids.ts";
import { shared } from "../base/shared.ts";
import { callSafely, warnOnce } from "../base/warn.ts";
import type { Run } from "../engine/run.ts";
import { Scrubber } from "../redaction/scrubber.ts";
import { Secrets } from "../redaction/secrets.ts";
import { type Config, loadConfigForRecording } from "../storage/config.ts";
import { isLocked } from "../storage/lock.ts";
import { keyedPatterns } from "../storage/pseudonym-key.ts";
import { shipScore } from "../storage/remote/shipping.ts";
import { redactedScore, withScore } from "../storage/scores.ts";
import { Store } from "../storage/store.ts";
import { realSetTimeout } from "./platform.ts";
import { latestScope, unobserved } from "./scope.ts";

/** What `score()` does in a program. */

const LOCK_POLL_MS = 20;

/** What a run means for the scores that its code gives. */
export interface ScoreSettings {
  store: string;
  redact: Config["redact"];
  /** Whether the run's effects are real once it is live. */
  hasEffects: boolean;
}

const settings = shared("score-settings", () => new WeakMap<Run, ScoreSettings>());
/** The scores that wait for a store's lock, oldest first. */
const waiting: { store: Store; id: string; score: Score }[] = [];

export function setScoreSettings(run: Run, given: ScoreSettings): void {
  settings.set(run, given);
}

/** Never throws, and never waits for a server or another process. */
export function saveScore(id: string, given: Score, dir: string | undefined): void {
  const run = latestScope()?.run;
  const own = run && settings.get(run);
  if (run && !(own?.hasEffects && run.strategy.isLive)) return;
  if (typeof id !== "string" || !isRunId(id))
    return warnOnce("score() was not given a run's id, and did nothing");

  callSafely("a score could not be saved", () =>
    unobserved(() => {
      const config = own ?? loadConfigForRecording();
      if (!config) return;
      const store = new Store({ dir: dir ?? own?.store });
      const isUsable = own !== undefined || existsSync(store.dir);
      // The run's own scrubber would learn secrets here that a replay does not.
      const { redact } = Scrubber.of(process.env, {
        patterns: own ? own.redact : keyedPatterns(config.redact, store, { isReading: true }),
        secrets: new Secrets({ isRestorable: false }),
      });
      const score = redactedScore(given, redact);
      const isShipped = shipScore(id, score);
      // A run that has no tape yet finds its sidecar once it has one.
      if (!isUsable) {
        if (!isShipped) warnOnce(`a score was dropped: there is no store at ${store.dir}, and no RETAKE_URL`);
      } else if (waiting.push({ store, id, score }) === 1) {
        writeWaiting();
      }
    }),
  );
}

function writeWaiting(): void {
  for (let next = waiting[0]; next; next = waiting[0]) {
    const { store, id, score } = next;
    try {
      store.create();
      store.updateSidecar(id, withScore(score), { waits: false });
    } catch (error) {
      if (isLocked(error)) return void realSetTimeout(() => unobserved(writeWaiting), LOCK_POLL_MS);
      warnOnce("a score could not be saved in the store", error);
    }
    waiting.shift();
  }
}
