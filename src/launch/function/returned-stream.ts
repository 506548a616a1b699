import { finished, Readable, Stream } from "node:stream";
import { types } from "node:util";
import type { Engine } from "../../engine/boundary.ts";
import { wrapMethod } from "../../node/platform.ts";
import { inScope } from "../../node/scope.ts";
import type { RunEnd } from "../../tape/events.ts";

type StreamEnd = NonNullable<RunEnd["stream"]>;
type Holder = Record<string, unknown>;

/**
 * A `Response`, stream or async generator that a function returned, by itself or as a field of its result. The
 * function's work goes on while that is read.
 */
export class ReturnedStream {
  readonly #holder: Holder;
  readonly #key: string;
  readonly #source: ReadableStream | Stream | AsyncGenerator;

  private constructor(holder: Holder, key: string, source: ReadableStream | Stream | AsyncGenerator) {
    this.#holder = holder;
    this.#key = key;
    this.#source = source;
  }

  static allIn(result: { value: unknown }): ReturnedStream[] {
    const { value } = result;
    const source = value instanceof Stream ? value : sourceOf(value);
    if (source) return [new ReturnedStream(result, "value", source)];
    if (typeof value !== "object" || value === null || Symbol.iterator in value) return [];
    // Getters are not called, since one may start the stream.
    return Object.entries(Object.getOwnPropertyDescriptors(value)).flatMap(([key, field]) => {
      const inner = sourceOf(field.value);
      return inner ? [new ReturnedStream(value as Holder, key, inner)] : [];
    });
  }

  /**
   * Makes the code behind the stream run in `engine`, where it would have the async context of whoever reads.
   * `onEnd` hears of a cancel before that code does, and may be called more than once.
   */
  adopt(engine: Engine, onEnd: (how: StreamEnd) => void): void {
    const source = this.#source;
    const onCancel = () => onEnd("cancelled");
    function bind(owner: object | undefined, name: string, before?: () => void): void {
      if (typeof (owner as Holder | undefined)?.[name] !== "function") return;
      wrapMethod(owner as Holder, name, (original) => {
        return function (this: unknown, ...args: unknown[]) {
          before?.();
          return inScope(engine, () => original.apply(this, args));
        };
      });
    }

    if (isGenerator(source)) {
      bind(source, "return", onCancel);
      wrapMethod(source, "next", (next) => (value: unknown) => {
        const result = inScope(engine, () => next.call(source, value)) as Promise<IteratorResult<unknown>>;
        void isLast(result).then((isOver) => isOver && onEnd("ended"));
        return result;
      });
      return;
    }
    if (source instanceof Stream) {
      bind(source, "_read");
      bind(source, "_destroy", () => (source as Readable).readableAborted && onCancel());
    } else {
      // A web stream offers no public way to reach its `pull`, and a copy would not be what the function returned.
      const controller = stateOf(stateOf(source)?.controller);
      bind(controller, "pullAlgorithm");
      bind(controller, "cancelAlgorithm", onCancel);
    }
    finished(source as Readable, (error) =>
      onEnd(error?.code === "ERR_STREAM_PREMATURE_CLOSE" ? "cancelled" : "ended"),
    );
  }

  /** Reads in place of a client. The function's caller still gets every chunk, in the returned stream's place. */
  readAhead({ toEnd }: { toEnd: boolean }): ReadAhead | undefined {
    const source = this.#source;
    const value = this.#holder[this.#key];
    if (isGenerator(source)) {
      const ahead = new ReadAhead({ next: source.next.bind(source), return: source.return.bind(source) });
      Object.assign(source, { next: () => ahead.next() });
      return ahead;
    }
    if (!Object.getOwnPropertyDescriptor(this.#holder, this.#key)?.writable) return undefined;
    if (source instanceof Stream) {
      if (!(source instanceof Readable) || source.readableFlowing !== null) return undefined;
      const ahead = new ReadAhead(source[Symbol.asyncIterator]());
      this.#holder[this.#key] = Readable.from(ahead, {
        objectMode: source.readableObjectMode,
        highWaterMark: 0,
      });
      return ahead;
    }
    if (source.locked) return undefined;
    // A clone leaves the response itself in place, but reads further than it is asked to.
    if (isResponse(value) && toEnd) return new ReadAhead(iteratorOf(value.clone().body as ReadableStream));
    const ahead = new ReadAhead(iteratorOf(source));
    const stream = ReadableStream.from(ahead);
    this.#holder[this.#key] = isResponse(value) ? new Response(stream as ReadableStream, value) : stream;
    return ahead;
  }
}

/** An iterator that can be advanced before its consumer asks. */
export class ReadAhead implements AsyncIterableIterator<unknown> {
  readonly #source: AsyncIterator<unknown>;
  readonly #results: Promise<IteratorResult<unknown>>[] = [];

  constructor(source: AsyncIterator<unknown>) {
    this.#source = source;
  }

  /** Resolves once the source is over, or `wantsMore` is false. A failure is kept for the consumer. */
  async readWhile(wantsMore: () => boolean): Promise<void> {
    for (let isDone = false; !isDone && wantsMore(); ) {
      const result = this.#source.next();
      this.#results.push(result);
      isDone = await isLast(result);
    }
  }

  next(): Promise<IteratorResult<unknown>> {
    return this.#results.shift() ?? this.#source.next();
  }

  async return(reason?: unknown): Promise<IteratorResult<unknown>> {
    await this.#source.return?.(reason);
    return { done: true, value: undefined };
  }

  [Symbol.asyncIterator](): this {
    return this;
  }
}

function isLast(result: Promise<IteratorResult<unknown>>): Promise<boolean> {
  return result.then(
    ({ done }) => done === true,
    () => true,
  );
}

/** Unlike a stream's own iterator, it can cancel while a read is pending. */
function iteratorOf(stream: ReadableStream): AsyncIterator<unknown> {
  const reader = stream.getReader();
  return {
    next: () => reader.read() as Promise<IteratorResult<unknown>>,
    return: (reason) => reader.cancel(reason).then(() => ({ done: true, value: undefined })),
  };
}

function sourceOf(value: unknown): ReadableStream | Readable | AsyncGenerator | undefined {
  if (isResponse(value)) return value.bodyUsed ? undefined : (value.body ?? undefined);
  // A socket or another two-way stream outlasts the function's work.
  if (value instanceof Readable) return value.readable && !("write" in value) ? value : undefined;
  if (isGenerator(value)) return value;
  return tagOf(value) === "[object ReadableStream]" ? (value as ReadableStream) : undefined;
}

/** Where Node keeps the internal slots of a web stream or its controller. */
function stateOf(owner: unknown): Holder | undefined {
  const key = Object.getOwnPropertySymbols(owner ?? {}).find(({ description }) => description === "kState");
  return key && Reflect.get(owner as object, key);
}

function isGenerator(value: unknown): value is AsyncGenerator {
  return types.isGeneratorObject(value) && Symbol.asyncIterator in value;
}

/** The global `Response` is not read, since that would load Node's `fetch`. */
function isResponse(value: unknown): value is Response {
  return tagOf(value) === "[object Response]";
}

function tagOf(value: unknown): string {
  return Object.prototype.toString.call(value);
}
