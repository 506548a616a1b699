import type { TimerSource } from "../boundary.ts";
import type { RecordedStep } from "./loaded-tape.ts";
import { keyOf } from "./matcher.ts";

/** Back-off has jitter, so a timer may be this many times as long as the recorded wait. */
const JITTER = 3;

/**
 * Skips a library's wait before a retry. Its timers are not recorded, so one is fired early only if it was set
 * just after a failure, and the recording shows the same request again after about that long.
 */
export class RetryWaits {
  #failure: { key: string; t: number } | undefined;
  readonly #timers = new Set<{ key: string; failedAt: number; ms: number; source: TimerSource }>();

  /** Called with each result that is served: its step if that has failed, else `undefined`. */
  serving(failed: RecordedStep | undefined, t: number): void {
    this.#failure = failed?.kind.isSafeToRetry ? { key: keyOf(failed.kind, failed.start), t } : undefined;
  }

  add(source: TimerSource): void {
    if (!this.#failure || source.ms === undefined) return;
    this.#timers.add({ key: this.#failure.key, failedAt: this.#failure.t, ms: source.ms, source });
  }

  /** The recording goes on with this step, which the program has not asked for yet. */
  skipBefore({ kind, start }: RecordedStep): void {
    const key = keyOf(kind, start);
    for (const timer of [...this.#timers]) {
      const { source, ms, failedAt } = timer;
      const isDue = timer.key === key && ms <= JITTER * (start.t - failedAt);
      if (isDue || !source.isPending()) this.#timers.delete(timer);
      if (isDue && source.isPending()) source.fireEarly(true);
    }
  }
}
