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

/** Calls a listener. If it throws or rejects, the error is logged and not passed on. */
export function callSafely(topic: string, listener: () => unknown): void {
  try {
    const result = listener();
    if (isThenable(result)) result.then(undefined, (error) => warnOnce(topic, error));
  } catch (error) {
    warnOnce(topic, error);
  }
}
