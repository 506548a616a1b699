import { AsyncResource } from "node:async_hooks";
import timers from "node:timers";
import timerPromises from "node:timers/promises";
import { promisify } from "node:util";
import { realClearTimeout, realSetTimeout, wrapMethod } from "../platform.ts";
import { currentScope, type Scope } from "../scope.ts";
import { callSite } from "./call-site.ts";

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
export function wrapTimers(): void {
  for (const owner of [globalThis, timers]) {
    wrapTimer(owner, "setTimeout");
    wrapTimer(owner, "setInterval");
  }

  wrapMethod(timerPromises, "setTimeout", (original) => {
    return function wrapper(ms?: number, value?: unknown, options: SleepOptions = {}): unknown {
      const scope = currentScope();
      const site = scope && callSite(wrapper, "timer");
      if (!scope || site === undefined) return original(ms, value, options);
      // Once the signal has aborted, Node's own function rejects with just the error that it would have.
      return sleep(scope, site, ms, options).then(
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
      const scope = currentScope();
      const site = scope && Number.isInteger(ms) && ms >= 0 ? callSite(wrapper, "timer") : undefined;
      if (!scope || site === undefined) return original.call(AbortSignal, ms);
      const controller = new AbortController();
      const abort = () =>
        controller.abort(new DOMException("The operation was aborted due to timeout", "TimeoutError"));
      orderedTimer(scope, site, realSetTimeout, abort, ms).unref();
      return controller.signal;
    };
  });
}

/** Rejects with the signal's reason. */
export function sleep(
  scope: Scope,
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
    const timer = orderedTimer(scope, site, realSetTimeout, onTime, ms);
    if (!ref) timer.unref();
    signal?.addEventListener("abort", onAbort, { once: true });
  });
}

function wrapTimer(owner: typeof globalThis | typeof timers, name: "setTimeout" | "setInterval"): void {
  wrapMethod(owner, name, (original) => {
    const start = original as StartTimer;
    return function wrapper(callback: Callback, ms?: number, ...args: unknown[]): unknown {
      const scope = typeof callback === "function" ? currentScope() : undefined;
      const site = scope && scope.tool?.takesNotes !== false ? callSite(wrapper, "timer") : undefined;
      if (scope && site !== undefined) {
        const run = () => callback.apply(timer, args);
        const timer = orderedTimer(scope, site, start, run, ms, name === "setInterval");
        return timer;
      }

      const timer = original(callback, ms, ...args) as NodeJS.Timeout;
      const retryWaits = scope?.session.player?.cursor.retryWaits;
      if (name === "setTimeout" && retryWaits?.isDue) {
        const run = AsyncResource.bind(() => callback.apply(timer, args));
        retryWaits.offer(Number(ms), () => fireEarly(timer, run));
      }
      return timer;
    };
  });
}

function orderedTimer(
  scope: Scope,
  site: string,
  start: StartTimer,
  callback: () => void,
  ms: number | undefined,
  repeats = false,
): NodeJS.Timeout {
  const { session } = scope;
  const { player } = session;
  const key = `${site}#${session.occurrence(scope, `timer ${site}`)}`;

  function fire(): void {
    session.woke(scope, "timer", key);
    callback();
  }

  // The real timer always exists, so that `ref`, `refresh` and `clearTimeout` work as ever.
  const timer = start(() => {
    if (player?.holdsBackTimer(scope.tool, key)) timer.refresh();
    else fire();
  }, ms);

  if (player?.surroundings.hasTurn(scope.tool, key)) {
    const fireInContext = AsyncResource.bind(fire);
    const onTurn = () => {
      // A timeout with another turn to come was refreshed, which a cleared one cannot be.
      const firesAgain = repeats || player.surroundings.hasTurn(scope.tool, key);
      if (!firesAgain) fireEarly(timer, fireInContext);
      else if (isPending(timer)) fireInContext();
    };
    player.surroundings.park(scope.tool, key, { onTurn });
  }
  return timer;
}

function fireEarly(timer: NodeJS.Timeout, callback: () => void): void {
  if (!isPending(timer)) return;
  realClearTimeout(timer);
  callback();
}

/** Node has no public way to ask whether a timer has fired or been cleared. */
function isPending(timer: NodeJS.Timeout): boolean {
  return !(timer as { _destroyed?: boolean })._destroyed;
}
