import { AsyncResource } from "node:async_hooks";
import timers from "node:timers";
import timerPromises from "node:timers/promises";
import { promisify } from "node:util";
import type { Engine, Site } from "../../engine/boundary.ts";
import { callSite } from "../call-site.ts";
import { realClearTimeout, realSetTimeout, wrapMethod } from "../platform.ts";
import { currentEngine } from "../scope.ts";

type Callback = (...args: unknown[]) => void;
type StartTimer = (callback: () => void, ms?: number) => NodeJS.Timeout;

interface SleepOptions {
  signal?: AbortSignal | undefined;
  ref?: boolean | undefined;
}

/**
 * The application's own timers are part of the recorded order: replay fires each at its turn, without the
 * wait. So a race against a timeout ends as it did, however fast the other side now is.
 */
export function install(): void {
  for (const owner of [globalThis, timers]) {
    wrapTimer(owner, "setTimeout");
    wrapTimer(owner, "setInterval");
  }

  wrapMethod(timerPromises, "setTimeout", (original) => {
    return function wrapper(ms?: number, value?: unknown, options: SleepOptions = {}): unknown {
      const engine = currentEngine();
      const site = engine && callSite(wrapper, "timer");
      if (!engine || site === undefined) return original(ms, value, options);
      // Once the signal has aborted, Node's own function rejects with just the error that it would have.
      return sleep(engine, site, ms, options).then(
        () => value,
        () => original(ms, value, options),
      );
    };
  });
  for (const owner of [globalThis, timers]) {
    Object.defineProperty(owner.setTimeout, promisify.custom, { value: timerPromises.setTimeout });
  }

  wrapMethod(AbortSignal, "timeout", (original) => {
    return function wrapper(ms: number): unknown {
      const engine = currentEngine();
      const site = engine && Number.isInteger(ms) && ms >= 0 ? callSite(wrapper, "timer") : undefined;
      if (!engine || site === undefined) return original.call(AbortSignal, ms);
      const controller = new AbortController();
      const abort = () =>
        controller.abort(new DOMException("The operation was aborted due to timeout", "TimeoutError"));
      orderedTimer(engine, site, realSetTimeout, abort, ms).unref();
      return controller.signal;
    };
  });
}

/** Rejects with the signal's reason. */
export function sleep(
  engine: Engine,
  site: string,
  ms: number | undefined,
  options: SleepOptions,
): Promise<void> {
  const { signal, ref = true } = options;
  return new Promise((resolve, reject) => {
    signal?.throwIfAborted();
    function onAbort(): void {
      realClearTimeout(timer);
      reject(signal?.reason);
    }
    function onTime(): void {
      signal?.removeEventListener("abort", onAbort);
      resolve();
    }
    const timer = orderedTimer(engine, site, realSetTimeout, onTime, ms);
    if (!ref) timer.unref();
    signal?.addEventListener("abort", onAbort, { once: true });
  });
}

function wrapTimer(owner: typeof globalThis | typeof timers, name: "setTimeout" | "setInterval"): void {
  wrapMethod(owner, name, (original) => {
    return function wrapper(callback: Callback, ms?: number, ...args: unknown[]): unknown {
      const engine = typeof callback === "function" ? currentEngine() : undefined;
      if (!engine) return original(callback, ms, ...args);
      const run = () => callback.apply(timer, args);
      const site = () => callSite(wrapper, "timer");
      const timer = orderedTimer(engine, site, original as StartTimer, run, ms, name === "setInterval");
      return timer;
    };
  });
}

/** The real timer always exists, so that `ref`, `refresh` and `clearTimeout` work as usual. */
export function orderedTimer(
  engine: Engine,
  site: Site,
  start: StartTimer,
  callback: () => void,
  ms: number | undefined,
  repeats = false,
): NodeJS.Timeout {
  const context = new AsyncResource("retake.timer");
  const timer = start(() => (wake.isDue() ? callback() : timer.refresh()), ms);
  const wake = engine.wake({
    type: "timer",
    site,
    ms: repeats ? undefined : Number(ms ?? 0),
    isPending: () => isPending(timer),
    fireEarly(isLast) {
      if (isLast) realClearTimeout(timer);
      context.runInAsyncScope(callback);
    },
  });
  return timer;
}

/** Node has no public way to ask whether a timer has fired or been cleared. */
function isPending(timer: NodeJS.Timeout): boolean {
  return !(timer as { _destroyed?: boolean })._destroyed;
}
