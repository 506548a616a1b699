import type { Clock } from "../clock.ts";

/** What replay does for one recorded event. */
export interface Action {
  /** When the event was recorded. */
  t: number;
  /** Something that the program has to do first. */
  wait?: Wait;
  run?(): void;
  /** `run` executes code of the program, so no other action may run in the same turn of the event loop. */
  wakesProgram?: boolean;
}

export interface Wait {
  isOver(): boolean;
  /** `short`: it only refines the order, and an edit may have removed it. `long`: the run depends on it. */
  timeout: "short" | "long";
  /** The recorded time from which the program took to do it, where that is earlier than the last action. */
  since?: number | undefined;
  /** The recorded program had a request in flight here, which kept its process alive. */
  keepsAlive: boolean;
  onStart?(): void;
  /** The program went idle without doing it. The action is dropped, unless this returns `"keep waiting"`. */
  onTimeout?(state: { isExiting: boolean }): unknown;
}

export interface ActionSource {
  next(): Action | undefined;
  /** Called whenever `next` has run out. */
  drained(): void;
}

/** Timeouts count only the milliseconds that the event loop is idle, so that a slow machine does not use them up. */
const TIMEOUTS = {
  /** `gap` is the recorded time since the last action, and `t` the recorded time since the start. */
  short: (gap: number) => 250 + 2 * Math.min(gap, 2000),
  long: (gap: number, t: number) => 5000 + Math.max(2 * gap, Math.min(t, 15_000)),
};
/** For this long after a wait starts, the program is assumed to be reacting to the last result. */
const REACTION_MS = 100;
/** A process that uses `BUSY_CPU_MS` between two checks is still at work, and gets up to `MAX_BUSY_MS` more. */
const CHECK_MS = 1000;
const BUSY_CPU_MS = 15;
const MAX_BUSY_MS = 45_000;
/** A program that polls without pause never idles. It times out after this much CPU beyond its timeout. */
const SPINNING_CPU_MS = 5000;

/** Runs actions in order, and waits for the program where one says so. */
export class Scheduler {
  readonly #source: ActionSource;
  readonly #clock: Clock;
  /** Set where recorded latency is kept: the clock's time at the start. */
  readonly #realtimeFrom: number | undefined;
  readonly #unsubscribe: () => void;
  #current: Action | undefined;
  /** The action that was waiting when the event loop last ran empty. */
  #emptiedAt: Action | undefined;
  #previousT = 0;
  #isScheduled = false;
  #isStopped = false;
  #cancelCheck: (() => void) | undefined;
  #cancelDelay: (() => void) | undefined;
  #idleAtWait = 0;

  constructor(source: ActionSource, clock: Clock, { realtime = false } = {}) {
    this.#source = source;
    this.#clock = clock;
    this.#realtimeFrom = realtime ? clock.now() : undefined;
    this.#unsubscribe = clock.onLoopEmpty((mayResume) => this.#onLoopEmpty(mayResume));
  }

  /** Whether results are still coming without a pause. */
  get isBusy(): boolean {
    if (this.#isScheduled) return true;
    return this.#current !== undefined && this.#clock.idleMs() - this.#idleAtWait < REACTION_MS;
  }

  /** Looks again in the next turn, because the program did something that an action may be waiting for. */
  notify(): void {
    if (this.#isScheduled || this.#isStopped) return;
    this.#isScheduled = true;
    this.#clock.nextTurn(() => this.#advance());
  }

  stop(): void {
    this.#isStopped = true;
    this.#stopWaiting();
    this.#cancelDelay?.();
    this.#unsubscribe();
  }

  #advance(): void {
    this.#isScheduled = false;
    while (!this.#isStopped) {
      this.#current ??= this.#source.next();
      const action = this.#current;
      if (!action) return this.#source.drained();
      if (action.wait && !action.wait.isOver()) return this.#startWaiting(action.t, action.wait);
      this.#stopWaiting();
      if (this.#delaysForRealtime(action)) return;

      this.#current = undefined;
      this.#previousT = Math.max(this.#previousT, action.t);
      if (action.wakesProgram) this.notify();
      action.run?.();
      if (action.wakesProgram) return;
    }
  }

  #delaysForRealtime({ t, wakesProgram }: Action): boolean {
    const early = this.#realtimeFrom === undefined ? 0 : this.#realtimeFrom + t - this.#clock.now();
    if (early <= 0 || !wakesProgram) return false;
    this.#isScheduled = true;
    this.#cancelDelay?.();
    this.#cancelDelay = this.#clock.after(early, () => this.#advance(), { keepsAlive: true });
    return true;
  }

  #startWaiting(t: number, wait: Wait): void {
    if (this.#cancelCheck) return;
    const clock = this.#clock;
    const timeout = TIMEOUTS[wait.timeout](Math.max(0, t - (wait.since ?? this.#previousT)), t);
    const cpuAtStart = clock.cpuMs();
    let cpuAtCheck = cpuAtStart;
    this.#idleAtWait = clock.idleMs();

    const check = () => {
      const left = timeout - (clock.idleMs() - this.#idleAtWait);
      const cpu = clock.cpuMs();
      // This loop also idles while a child works, or while another thread loads modules for it.
      const isWorking = clock.hasRunningChildren() || cpu - cpuAtCheck > BUSY_CPU_MS;
      const isExtended = isWorking && wait.timeout === "long" && left > -MAX_BUSY_MS;
      const isSpinning = left > timeout / 2 && cpu - cpuAtStart > timeout + SPINNING_CPU_MS;
      cpuAtCheck = cpu;
      if (wait.isOver() || isSpinning || (left <= 0 && !isExtended)) return this.#timeOut(wait);
      this.#cancelCheck = clock.after(left > 0 ? Math.min(left, CHECK_MS) : CHECK_MS, check, wait);
    };
    check();
    wait.onStart?.();
  }

  #timeOut(wait: Wait, { isExiting = false } = {}): void {
    this.#stopWaiting();
    if (!wait.isOver()) {
      if (wait.onTimeout?.({ isExiting }) === "keep waiting") return;
      this.#current = undefined;
    }
    this.notify();
  }

  #onLoopEmpty(mayResume: boolean): void {
    const action = this.#current;
    if (!action?.wait) return;
    const isLastChance = !mayResume || this.#emptiedAt === action;
    this.#emptiedAt = action;
    // The program's own listener may yet do what is waited for, so the loop is made to empty once more.
    if (isLastChance) this.#timeOut(action.wait, { isExiting: true });
    else this.#clock.nextTurn(() => {});
  }

  #stopWaiting(): void {
    this.#cancelCheck?.();
    this.#cancelCheck = undefined;
  }
}
