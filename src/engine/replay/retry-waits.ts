import type { RecordedStep } from "./script.ts";

/** Back-off has jitter, so a timer may be this many times the wait that was recorded and still be that wait. */
const JITTER = 3;

/**
 * Skips an SDK's wait before a retry. Its timers are not ours to order, so one is fired early only if it was
 * set just after a failure, and the recording shows the same address asked again after about that long.
 */
export class RetryWaits {
  #failure: { step: RecordedStep; t: number } | undefined;
  #timers: { url: string; failedAt: number; ms: number; fire(): void }[] = [];

  readonly #skips: boolean;

  constructor({ skips }: { skips: boolean }) {
    this.#skips = skips;
  }

  /** Whether a timer that is set now may be such a wait. */
  get isDue(): boolean {
    return this.#skips && this.#failure !== undefined;
  }

  /** Called with each result that is handed over: the step if it has failed, else `undefined`. */
  delivering(failed: RecordedStep | undefined, t: number): void {
    this.#failure = failed && { step: failed, t };
  }

  offer(ms: number, fire: () => void): void {
    const start = this.#failure?.step.start;
    if (this.#failure && start?.kind === "http")
      this.#timers.push({ url: start.url, failedAt: this.#failure.t, ms, fire });
  }

  /** The recording goes on with `retry`, which the program has not asked for yet. */
  hurry({ start }: RecordedStep): void {
    if (start.kind !== "http") return;
    const due = this.#timers.filter(
      ({ url, failedAt, ms }) => url === start.url && ms <= JITTER * (start.t - failedAt),
    );
    this.#timers = this.#timers.filter((timer) => !due.includes(timer));
    for (const { fire } of due) fire();
  }
}
