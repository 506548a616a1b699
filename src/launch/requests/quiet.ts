import type { TimerSource } from "../../engine/boundary.ts";
import type { Run, Step } from "../../engine/run.ts";
import { systemClock } from "../../node/system-clock.ts";
import { isCompiling } from "../../node/tooling-work.ts";

export interface QuietOptions {
  /** How long nothing may have happened. */
  quietMs: number;
  /** How long to wait for a timer, or for a silent connection or command. A longer timer is not waited for. */
  patienceMs: number;
  keepsAlive: boolean;
  /** How long to wait in all, since some work never ends, such as a poller that a request started. */
  maxMs?: number;
  /** Set where an open step may never be answered. */
  ignoresOpenSteps?: boolean;
}

const MAX_WAIT_MS = 15 * 60_000;

/** Tells when the work that a request started is over. Node does not say whether an async context has work left. */
export class QuietWatch {
  readonly #run: Run;
  readonly #timers = new Set<TimerSource>();

  constructor(run: Run) {
    this.#run = run;
    run.onTimer = (timer) => {
      if (this.#timers.size >= 1000) this.#hasTimer(0);
      this.#timers.add(timer);
    };
  }

  /** Calls back once the run has no step open and no timer set, and has stayed so. Returns a function that cancels. */
  whenQuiet(options: QuietOptions, callback: () => void): () => void {
    const { quietMs, patienceMs, keepsAlive, maxMs = MAX_WAIT_MS, ignoresOpenSteps } = options;
    let cancel: () => void;
    let [waitedMs, silentMs] = [0, 0];
    const isBusy = () => {
      if (ignoresOpenSteps) return false;
      if (isCompiling()) return true;
      const isPatient = silentMs < patienceMs;
      const counts = (step: Step) => !step.isIdle && (isPatient || !(step.kind.reconnects || step.isCommand));
      return [...this.#run.openSteps].some(counts) || (isPatient && this.#hasTimer(patienceMs));
    };
    const wait = () => {
      const [before, wasBusy] = [this.#activity, isBusy()];
      const check = () => {
        waitedMs += quietMs;
        silentMs = this.#activity === before ? silentMs + quietMs : 0;
        const isQuiet = silentMs > 0 && !wasBusy && !isBusy();
        if (isQuiet || waitedMs >= maxMs) callback();
        else wait();
      };
      cancel = systemClock.after(quietMs, check, { keepsAlive });
    };
    wait();
    return () => cancel();
  }

  /** Whether a step is open, or a timer of at most `timerMs` is set. */
  hasWork(timerMs: number): boolean {
    return [...this.#run.openSteps].some((step) => !step.isIdle) || this.#hasTimer(timerMs);
  }

  get #activity(): number {
    return this.#run.stepCount + this.#run.deliveryCount;
  }

  /** Whether a timer of at most `ms` is set. Those that are over are forgotten. */
  #hasTimer(ms: number): boolean {
    for (const timer of this.#timers) if (!timer.isPending()) this.#timers.delete(timer);
    return [...this.#timers].some((timer) => (timer.ms ?? Infinity) <= ms);
  }
}
