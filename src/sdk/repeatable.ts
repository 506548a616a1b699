import { activeRun } from "./host.ts";

/** A time, id or random number of Retake's own making, which a replay gets back unchanged. */
export function repeatable<Value>(site: string, produce: () => Value): Value {
  const run = activeRun();
  return run ? run.read(`retake:${site}`, produce) : produce();
}

export function repeatableId(prefix: string): string {
  return repeatable(`${prefix}-id`, () => `${prefix}-${crypto.randomUUID()}`);
}
