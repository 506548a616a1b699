import timers from "node:timers";

/** The platform's own clock and timers, taken before Retake or a test runner replaces them. */

export const realSetTimeout = timers.setTimeout;
export const realClearTimeout = timers.clearTimeout;
export const realSetImmediate = timers.setImmediate;

const hrtime = process.hrtime.bigint;

/** Milliseconds on a clock that only goes forward. */
export function monotonicNow(): number {
  return Number(hrtime()) / 1e6;
}

/** The real date, whatever the program's clock is being told. */
export function wallClock(): Date {
  return new Date(performance.timeOrigin + monotonicNow() - monotonicOrigin);
}

const monotonicOrigin = monotonicNow() - process.uptime() * 1000;

/**
 * Resolves in a turn of the event loop of its own. Each result reaches the program in such a turn, recorded or
 * replayed, so what follows from it never depends on how many microtasks anything takes.
 */
export function ownTurn(): Promise<void> {
  return new Promise((resolve) => realSetImmediate(resolve));
}

/** Replaces a function with a wrapper that keeps its name, length and other properties. */
export function wrapMethod<Owner extends object, Key extends keyof Owner>(
  owner: Owner,
  key: Key,
  wrap: (original: (...args: unknown[]) => unknown) => (this: never, ...args: never[]) => unknown,
): void {
  const original = owner[key] as (...args: unknown[]) => unknown;
  const wrapper = wrap(original);
  for (const property of Reflect.ownKeys(original)) {
    const descriptor = Object.getOwnPropertyDescriptor(original, property);
    const isOwn = property === "name" || property === "length" || !Object.hasOwn(wrapper, property);
    if (descriptor && isOwn) Object.defineProperty(wrapper, property, { ...descriptor, configurable: true });
  }
  const enumerable = Object.getOwnPropertyDescriptor(owner, key)?.enumerable ?? false;
  Object.defineProperty(owner, key, { value: wrapper, writable: true, configurable: true, enumerable });
}
