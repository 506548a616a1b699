import { messageOf } from "./errors.ts";

const MAX_WARNINGS = 100;
const warned = new Set<string>();

/** Reports a fault on stderr without throwing, once for each `topic`. */
export function warnOnce(topic: string, error?: unknown): void {
  if (warned.has(topic) || warned.size >= MAX_WARNINGS) return;
  warned.add(topic);
  const text = error === undefined ? topic : `${topic}: ${messageOf(error)}`;
  process.stderr.write(`retake: ${text.replace(/\p{Cc}/gu, " ")}\n`);
}

export function isThenable(value: unknown): value is PromiseLike<unknown> {
  return typeof (value as { then?: unknown } | null | undefined)?.then === "function";
}

/**
 * Calls a listener, and logs what it throws or rejects with. If the listener is async, returns a promise that
 * resolves when it has finished and never rejects.
 */
export function callSafely(topic: string, listener: () => unknown): Promise<unknown> | undefined {
  try {
    const result = listener();
    if (isThenable(result)) return Promise.resolve(result).catch((error) => warnOnce(topic, error));
  } catch (error) {
    warnOnce(topic, error);
  }
  return undefined;
}
