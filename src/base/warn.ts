import { messageOf } from "./errors.ts";

const MAX_WARNINGS = 100;
const warned = new Set<string>();

/** Tells of a fault that must not disturb the program: on stderr, and once for each `topic`. */
export function warnOnce(topic: string, error?: unknown): void {
  if (warned.has(topic) || warned.size >= MAX_WARNINGS) return;
  warned.add(topic);
  const text = error === undefined ? topic : `${topic}: ${messageOf(error)}`;
  process.stderr.write(`retake: ${text.replace(/\p{Cc}/gu, " ")}\n`);
}

export function isThenable(value: unknown): value is PromiseLike<unknown> {
  return typeof (value as { then?: unknown } | null | undefined)?.then === "function";
}

/** Calls a listener whose failure, thrown or rejected, is logged and nothing more. */
export function callSafely(topic: string, listener: () => unknown): void {
  try {
    const result = listener();
    if (isThenable(result)) result.then(undefined, (error) => warnOnce(topic, error));
  } catch (error) {
    warnOnce(topic, error);
  }
}
