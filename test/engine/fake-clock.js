/** Past this much fake time, or this many turns, a program is taken to hang. */
const MAX_MS = 600_000;
const MAX_TURNS = 20_000;

/** Resolves once every pending promise reaction has run, since Node runs a tick only after those. */
const microtasks = () => Promise.resolve().then(() => new Promise((resolve) => process.nextTick(resolve)));

/** A `Clock` with an event loop of its own, in which time jumps to the next timer. */
export class FakeClock {
  /** While time passes, the process is `idle`, `busy` on another thread, or `spinning` on this one. */
  activity = "idle";
  hasChildren = false;
  /** The date at which it starts, in milliseconds since 1970. */
  startsAt = 0;
  /** The program's own listener for an empty event loop. */
  beforeExit;

  #now = 0;
  #idleMs = 0;
  #cpuMs = 0;
  #turns = [];
  #timers = [];
  #loopListeners = new Set();

  now = () => this.#now;
  date = () => this.startsAt + this.#now;
  idleMs = () => this.#idleMs;
  cpuMs = () => this.#cpuMs;
  hasRunningChildren = () => this.hasChildren;

  nextTurn(callback) {
    this.#turns.push(callback);
  }

  after(ms, callback, { keepsAlive } = { keepsAlive: true }) {
    const timer = { at: this.#now + ms, callback, keepsAlive };
    this.#timers = [...this.#timers, timer].sort((a, b) => a.at - b.at);
    return () => {
      this.#timers = this.#timers.filter((other) => other !== timer);
    };
  }

  onLoopEmpty(callback) {
    this.#loopListeners.add(callback);
    return () => this.#loopListeners.delete(callback);
  }

  /** Runs the event loop until a process would exit, or `isOver` says so. */
  async run(isOver = () => false) {
    for (let turn = 0; ; turn++) {
      await microtasks();
      if (isOver()) return;
      if (turn > MAX_TURNS || this.#now > MAX_MS) throw new Error("The program hangs");
      if (this.#turns.length > 0) this.#turns.shift()();
      else if (this.#isAlive) this.#fireNextTimer();
      else if (!(await this.#revives())) return;
    }
  }

  get #isAlive() {
    return this.#turns.length > 0 || this.#timers.some(({ keepsAlive }) => keepsAlive);
  }

  async #revives() {
    for (const listener of this.#loopListeners) listener(this.beforeExit !== undefined);
    this.beforeExit?.();
    await microtasks();
    return this.#isAlive;
  }

  #fireNextTimer() {
    const { at, callback } = this.#timers.shift();
    if (this.activity !== "spinning") this.#idleMs += at - this.#now;
    if (this.activity !== "idle") this.#cpuMs += at - this.#now;
    this.#now = at;
    callback();
  }
}
