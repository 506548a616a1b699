import { activeRun } from "../host.ts";
import { repeatable } from "../repeatable.ts";
import { cancellation, throwIfCancelled } from "./errors.ts";

/**
 * Returns a function that gives the elapsed whole milliseconds. Durations are recorded rather than instants,
 * so that one which begins before a fork's cut and ends after it still makes sense.
 */
export function stopwatch(site: string): () => number {
  const start = performance.now();
  return () => repeatable(`agent-${site}`, () => Math.floor(performance.now() - start));
}

/** A wait that replay skips. */
export function pause(site: string, ms: number, signal: AbortSignal): Promise<void> {
  const run = activeRun();
  let timer: NodeJS.Timeout | undefined;
  const wait = () =>
    run?.sleep(`retake:agent-${site}`, ms, signal) ??
    new Promise<void>((resolve) => {
      timer = setTimeout(resolve, ms);
    });
  return unlessCancelled(signal, wait).finally(() => clearTimeout(timer));
}

/** Stops waiting for `work` once the signal aborts, even if `work` ignores it. If both happen, it throws. */
export async function unlessCancelled<Value>(
  signal: AbortSignal,
  work: () => Value | PromiseLike<Value>,
): Promise<Value> {
  throwIfCancelled(signal);
  let onAbort = () => {};
  const aborted = new Promise<never>((_resolve, reject) => {
    onAbort = () => reject(cancellation(signal));
    signal.addEventListener("abort", onAbort);
  });
  try {
    return await Promise.race([aborted, (async () => work())()]);
  } finally {
    signal.removeEventListener("abort", onAbort);
    throwIfCancelled(signal);
  }
}
