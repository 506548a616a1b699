import { RetakeError } from "../../base/errors.ts";

type Result = Promise<IteratorResult<unknown>>;

/** What a reader gives an iterator: the argument of `next` or of `throw`. A plain `next()` has none. */
export interface Input {
  method: "next" | "throw";
  value: unknown;
}

/** The inputs that the recorded reader gave, by the number of reads before each. */
export interface RecordedInputs {
  at(index: number): Input | undefined;
  isSame(recorded: Input, given: Input): boolean;
}

/** An iterator that can be advanced before its consumer asks. */
export class ReadAhead implements AsyncIterableIterator<unknown> {
  readonly #source: AsyncIterator<unknown>;
  readonly #inputs: RecordedInputs | undefined;
  #waiting: { input: Input | undefined; result: Result }[] = [];
  readCount = 0;

  constructor(source: AsyncIterator<unknown>, inputs?: RecordedInputs) {
    // The source's own methods may be replaced by this object's.
    this.#source = {
      next: source.next.bind(source),
      throw: source.throw?.bind(source) ?? ((error) => Promise.reject(error)),
      return: source.return?.bind(source) ?? (async (value) => ({ done: true, value })),
    };
    this.#inputs = inputs;
  }

  /** Resolves once the source has ended, or `wantsMore` is false. A failure is kept for the consumer. */
  async readWhile(wantsMore: () => boolean): Promise<void> {
    for (let isDone = false; !isDone && wantsMore(); ) {
      const input = this.#inputs?.at(this.readCount);
      const result = this.#read(input);
      this.#waiting.push({ input, result });
      isDone = await isLast(result);
    }
  }

  next(value?: unknown): Result {
    return this.#take(inputOf("next", value));
  }

  throw(error?: unknown): Result {
    return this.#take(inputOf("throw", error));
  }

  /** The consumer wants no more, so what was read ahead is dropped. */
  return(value?: unknown): Result {
    this.#waiting = [];
    return this.cancel(value);
  }

  /** Stops the source. What was read ahead is kept for the consumer. */
  async cancel(value?: unknown): Result {
    return this.#source.return?.(value) as Result;
  }

  [Symbol.asyncIterator](): this {
    return this;
  }

  #take(given: Input | undefined): Result {
    const ahead = this.#waiting.shift();
    if (!ahead) return this.#read(given);
    const { input, result } = ahead;
    if (input && given ? this.#inputs?.isSame(input, given) : input === given) return result;
    return Promise.reject(
      new RetakeError("bad_usage", "The returned generator has already been run with another input", {
        hint: "Give next() and throw() what the recording gave them, or read the generator inside the function.",
      }),
    );
  }

  #read(input: Input | undefined): Result {
    this.readCount++;
    return this.#source[input?.method ?? "next"]?.(input?.value) as Result;
  }
}

export function inputOf(method: Input["method"], value: unknown): Input | undefined {
  return method === "next" && value === undefined ? undefined : { method, value };
}

export function isLast(result: Result): Promise<boolean> {
  return Promise.resolve(result).then(
    ({ done }) => done === true,
    () => true,
  );
}
