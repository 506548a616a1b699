import { shared } from "../base/shared.ts";
import type { Engine } from "../engine/boundary.ts";
import type { Clock } from "../engine/clock.ts";
import { monotonicNow, realClearTimeout, realSetImmediate, realSetTimeout, wallClock } from "./platform.ts";
import { inScope, unobserved } from "./scope.ts";
import { programTime } from "./tooling-work.ts";

/** The workers and processes that the program has started outside tools, and that have not exited. */
export const runningChildren = shared("running-children", () => new Set<object>());

/** One listener serves every replay in the process, however many run at once. */
const loopListeners = new Set<(mayResume: boolean) => void>();

function onBeforeExit(): void {
  const mayResume = process.listenerCount("beforeExit") > 1;
  for (const listener of loopListeners) listener(mayResume);
}

export const systemClock: Clock = {
  now: monotonicNow,
  date: () => wallClock().getTime(),
  nextTurn: (callback) => void realSetImmediate(callback),
  after(ms, callback, { keepsAlive }) {
    const timer = unobserved(() => realSetTimeout(callback, ms));
    if (!keepsAlive) timer.unref();
    return () => realClearTimeout(timer);
  },
  idleMs: () => programTime("idle"),
  cpuMs: () => programTime("cpu"),
  hasRunningChildren: () => runningChildren.size > 0,
  onLoopEmpty(callback) {
    if (loopListeners.size === 0) process.on("beforeExit", onBeforeExit);
    loopListeners.add(callback);
    return () => {
      loopListeners.delete(callback);
      if (loopListeners.size === 0) process.off("beforeExit", onBeforeExit);
    };
  },
};

/**
 * A replay calls the program's handlers from the clock's callbacks. Those would otherwise run in the scope of
 * whichever code set them, which may be a tool's or none, and what a handler then did would go live.
 */
export function systemClockIn(engine: () => Engine): Clock {
  return {
    ...systemClock,
    nextTurn: (callback) => systemClock.nextTurn(() => inScope(engine(), callback)),
    after: (ms, callback, options) => systemClock.after(ms, () => inScope(engine(), callback), options),
    onLoopEmpty: (callback) =>
      systemClock.onLoopEmpty((mayResume) => inScope(engine(), () => callback(mayResume))),
  };
}
