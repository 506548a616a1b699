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

/** The real date, even while the program's clock is replayed. */
export function wallClock(): Date {
  return new Date(performance.timeOrigin + monotonicNow() - monotonicOrigin);
}

const monotonicOrigin = monotonicNow() - process.uptime() * 1000;

/** Resolves in a later turn of the event loop. */
export function nextTurn(): Promise<void> {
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

/** Calls `patch` when a property that Node creates lazily is first read, so that Retake does not load it early. */
export function onFirstUse<Owner extends object, Name extends keyof Owner>(
  owner: Owner,
  name: Name,
  patch: (value: Owner[Name]) => void,
): void {
  const descriptor = Object.getOwnPropertyDescriptor(owner, name);
  const load = descriptor?.get;
  if (!load || !descriptor.configurable) {
    if (descriptor) patch(owner[name]);
    return;
  }
  let isPatched = false;
  Object.defineProperty(owner, name, {
    ...descriptor,
    get(this: unknown): unknown {
      const value = load.call(this);
      if (!isPatched) {
        isPatched = true;
        patch(value);
      }
      return value;
    },
  });
}
