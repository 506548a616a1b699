import { callSafely } from "../events/warn.ts";
import { type Procedure, perform } from "./maybe-async.ts";

export type AnyIterator = IterableIterator<unknown> | AsyncIterableIterator<unknown>;

export function isIterator(value: unknown): value is AnyIterator {
  if (typeof value !== "object" || value === null) return false;
  const iterable = Symbol.asyncIterator in value || Symbol.iterator in value;
  return iterable && "next" in value && typeof value.next === "function";
}

/** An iterator's values as an array. Anything else is returned as it is. */
export async function drained(output: unknown): Promise<unknown> {
  if (!isIterator(output)) return output;
  const values = [];
  for await (const value of output) values.push(value);
  return values;
}

interface Ending {
  /** It finished, or its reader left early. */
  done(values: unknown[]): Procedure<void>;
  failed(error: unknown): Procedure<void>;
}

/** Passes `source` through value by value, and runs exactly one of the two endings. */
export function watchIterator(source: AnyIterator, ending: Ending): AnyIterator {
  const isAsync = Symbol.asyncIterator in source;
  const values: unknown[] = [];
  let ended = false;

  function* end(procedure: Procedure<void>): Procedure<void> {
    if (ended) return;
    ended = true;
    const pending = perform(procedure);
    if (isAsync) yield pending;
    // A synchronous reader cannot wait for an async hook.
    else callSafely("a hook failed after its tool's iterator had ended", () => pending);
  }

  function* advance(pull: () => unknown, leaving = false): Procedure<IteratorResult<unknown>> {
    let result: IteratorResult<unknown>;
    try {
      result = (yield pull()) as IteratorResult<unknown>;
    } catch (error) {
      yield* end(ending.failed(error));
      throw error;
    }
    if (result.done || leaving) yield* end(ending.done(values));
    else values.push(result.value);
    return result;
  }

  function run(procedure: Procedure<IteratorResult<unknown>>) {
    return isAsync ? (async () => perform(procedure))() : perform(procedure);
  }

  function throwInto(error: unknown) {
    if (!source.throw) throw error;
    return source.throw(error);
  }

  const watched = {
    next: (value?: unknown) => run(advance(() => source.next(value))),
    return: (value?: unknown) => run(advance(() => source.return?.(value) ?? { done: true, value }, true)),
    throw: (error?: unknown) => run(advance(() => throwInto(error))),
    [isAsync ? Symbol.asyncIterator : Symbol.iterator]: (): unknown => watched,
  };
  return watched as unknown as AnyIterator;
}
