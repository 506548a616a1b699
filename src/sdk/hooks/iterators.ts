import { types } from "node:util";
import { isRecord } from "../../base/json.ts";
import { callSafely } from "../../base/warn.ts";
import { type Procedure, perform } from "./maybe-async.ts";

export type AnyIterable = IterableIterator<unknown> | AsyncIterable<unknown>;

/**
 * Whether the value is only an iterator, so that a wrapper can replace it. Streams, cursors and other iterable
 * classes have further methods, which a wrapper would hide.
 */
export function isPlainIterator(value: unknown): value is AnyIterable {
  if (typeof value !== "object" || value === null) return false;
  if (types.isGeneratorObject(value)) return true;
  const isIterable = Symbol.asyncIterator in value || (Symbol.iterator in value && "next" in value);
  return isIterable && Object.getPrototypeOf(value) === Object.prototype;
}

/** Calls a tool, and reads an iterator that it returns into an array. Synchronous for a synchronous value. */
export function drained(tool: () => unknown): unknown {
  function* call(): Procedure<unknown> {
    const output = yield tool();
    return isReadable(output) ? yield collect(output) : output;
  }
  return perform(call());
}

/** Wider than `isPlainIterator`: the values are all that is kept, so an iterator of any class will do. */
function isReadable(value: unknown): value is AnyIterable {
  if (!isRecord(value)) return false;
  const isIterable = Symbol.asyncIterator in value || Symbol.iterator in value;
  return isPlainIterator(value) || (isIterable && typeof value.next === "function");
}

async function collect(source: AnyIterable): Promise<unknown[]> {
  const values = [];
  for await (const value of source) values.push(value);
  return values;
}

interface Ending {
  /** Runs when the iterator finishes, or its reader stops early. */
  done(values: unknown[]): Procedure<void>;
  failed(error: unknown): Procedure<void>;
}

/** Passes `iterable` through value by value, and calls exactly one of `done` and `failed`. */
export function watchIterator(iterable: AnyIterable, ending: Ending): AnyIterable {
  const isAsync = Symbol.asyncIterator in iterable;
  const source = isAsync ? iterable[Symbol.asyncIterator]() : iterable;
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
  return watched as unknown as AnyIterable;
}
