import { monotonicNow, realClearTimeout, realSetImmediate, realSetTimeout } from "../../node/platform.ts";
import { unobserved } from "../../node/scope.ts";

/** One recorded event, waiting for its turn. */
export interface Cue {
  /** When it was recorded. */
  t: number;
  /** Something that the program has to do first. */
  wait?: Wait;
  fire?(): void;
  /** Firing runs program code, so nothing else may fire in the same turn of the event loop. */
  wakesProgram?: boolean;
}

export interface Wait {
  isOver(): boolean;
  /** `brief`: an edit may have removed it, and it only refines the order. `long`: the run depends on it. */
  patience: "brief" | "long";
  /** The recorded program had a request in flight here, which kept its process alive. */
  keepsAlive: boolean;
  /** Called as the wait begins. */
  onBlocked?(): void;
  /** The program has gone quiet without doing it. Unless this returns `"keep waiting"`, the cue is dropped. */
  onTimeout?(state: { isExiting: boolean }): unknown;
}

export interface SchedulerOptions {
  realtime: boolean;
  hasBusyChildren(): boolean;
}

/** Allowances in milliseconds that the event loop spends idle, so that a slow machine does not use them up. */
const BRIEF_MS = 250;
const BRIEF_GAP_CAP_MS = 2000;
const LONG_MS = 5000;
const LONG_GAP_CAP_MS = 15_000;
const FLOWING_MS = 100;
/** A process that uses this much CPU between two checks is still at work, and gets this much longer at most. */
const CHECK_MS = 1000;
const WORKING_CPU_MS = 15;
const WORKING_CAP_MS = 45_000;

/** One listener serves every replay in the process, however many run at once. */
const running = new Set<() => void>();

function tellAll(): void {
  for (const onEventLoopEmpty of running) onEventLoopEmpty();
}

/** Releases cues in recorded order, each result in a turn of the event loop of its own. */
export class Scheduler {
  readonly #next: () => Cue | undefined;
  readonly #onDrained: () => void;
  readonly #hasBusyChildren: () => boolean;
  readonly #realtimeFrom: number | undefined;
  #current: Cue | undefined;
  /** The cue that was waiting when the event loop last ran empty. */
  #emptiedAt: Cue | undefined;
  #previousT = 0;
  #isScheduled = false;
  #isStopped = false;
  #timer: NodeJS.Timeout | undefined;
  #idleAtProgress = 0;

  constructor(
    next: () => Cue | undefined,
    onDrained: () => void,
    { realtime, hasBusyChildren }: SchedulerOptions,
  ) {
    this.#hasBusyChildren = hasBusyChildren;
    this.#next = next;
    this.#onDrained = onDrained;
    this.#realtimeFrom = realtime ? monotonicNow() : undefined;
    if (running.size === 0) process.on("beforeExit", tellAll);
    running.add(this.#onEventLoopEmpty);
  }

  /** Whether results are coming without pause, so that a timer which never fired in the recording should wait. */
  get isFlowing(): boolean {
    return (
      this.#isScheduled || (this.#current !== undefined && idleTime() - this.#idleAtProgress < FLOWING_MS)
    );
  }

  /** The program did something that a cue may be waiting for. */
  poke(): void {
    if (this.#isScheduled || this.#isStopped) return;
    this.#isScheduled = true;
    realSetImmediate(() => this.#advance());
  }

  /** Looks again at the current cue's event, after the route has changed. */
  dropCurrent(): void {
    this.#current = undefined;
    this.#clearTimer();
    this.poke();
  }

  stop(): void {
    this.#isStopped = true;
    this.#clearTimer();
    running.delete(this.#onEventLoopEmpty);
    if (running.size === 0) process.off("beforeExit", tellAll);
  }

  #advance(): void {
    this.#isScheduled = false;
    while (!this.#isStopped) {
      this.#current ??= this.#next();
      const cue = this.#current;
      if (!cue) return this.#onDrained();
      if (cue.wait && !cue.wait.isOver()) return this.#await(cue, cue.wait);
      this.#clearTimer();
      if (this.#isEarly(cue)) return;

      this.#current = undefined;
      this.#previousT = Math.max(this.#previousT, cue.t);
      if (cue.wakesProgram) this.poke();
      cue.fire?.();
      if (cue.wakesProgram) return;
    }
  }

  #isEarly(cue: Cue): boolean {
    const early = this.#realtimeFrom === undefined ? 0 : this.#realtimeFrom + cue.t - monotonicNow();
    if (early <= 0 || !cue.wakesProgram) return false;
    this.#isScheduled = true;
    realSetTimeout(() => this.#advance(), early);
    return true;
  }

  #await(cue: Cue, wait: Wait): void {
    if (this.#timer) return;
    const gap = Math.max(0, cue.t - this.#previousT);
    const allowance =
      wait.patience === "brief"
        ? BRIEF_MS + 2 * Math.min(gap, BRIEF_GAP_CAP_MS)
        : LONG_MS + Math.max(2 * gap, Math.min(cue.t, LONG_GAP_CAP_MS));
    this.#idleAtProgress = idleTime();

    const cpuAtStart = cpuTime();
    let cpuBefore = cpuAtStart;

    const check = () => {
      const left = allowance - (idleTime() - this.#idleAtProgress);
      // This loop also idles while a child works, or another thread loads modules for it, however slowly.
      const isBusy = this.#hasBusyChildren() || cpuTime() - cpuBefore > WORKING_CPU_MS;
      const isWorking = isBusy && wait.patience === "long" && left > -WORKING_CAP_MS;
      cpuBefore = cpuTime();
      // A loop that polls without pause never idles.
      const isSpinning = left > allowance / 2 && cpuBefore - cpuAtStart > LONG_MS + allowance;
      if (wait.isOver() || isSpinning || (left <= 0 && !isWorking)) return this.#giveUp(wait);
      this.#timer = unobserved(() => realSetTimeout(check, left > 0 ? Math.min(left, CHECK_MS) : CHECK_MS));
      if (!wait.keepsAlive) this.#timer.unref();
    };
    check();
    wait.onBlocked?.();
  }

  #giveUp(wait: Wait, { isExiting = false } = {}): void {
    this.#clearTimer();
    if (wait.isOver()) this.poke();
    else if (wait.onTimeout?.({ isExiting }) !== "keep waiting") this.dropCurrent();
  }

  readonly #onEventLoopEmpty = (): void => {
    const cue = this.#current;
    if (!cue?.wait) return;
    const { wait } = cue;
    const isLastChance = this.#emptiedAt === cue || process.listenerCount("beforeExit") === 1;
    this.#emptiedAt = cue;
    // The program's own handler may yet do what is waited for, so the loop gets to empty once more.
    if (isLastChance) this.#giveUp(wait, { isExiting: true });
    else realSetImmediate(() => {});
  };

  #clearTimer(): void {
    realClearTimeout(this.#timer);
    this.#timer = undefined;
  }
}

function idleTime(): number {
  return process.getBuiltinModule("node:perf_hooks").performance.eventLoopUtilization().idle;
}

function cpuTime(): number {
  const { user, system } = process.cpuUsage();
  return (user + system) / 1000;
}
