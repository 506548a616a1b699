import { finished, Readable } from "node:stream";
import { RetakeError } from "../../base/errors.ts";
import { canonicalJson } from "../../base/json.ts";
import { warnOnce } from "../../base/warn.ts";
import { withoutStacks } from "../../engine/kinds/named-call.ts";
import type { Run } from "../../engine/run.ts";
import { wrapMethod } from "../../node/platform.ts";
import { inScope } from "../../node/scope.ts";
import type { RunEnd } from "../../tape/events.ts";
import { encodeValue } from "../../tape/values.ts";
import type { FoundStream, Slot, Source } from "./find-streams.ts";
import { type Input, inputOf, isLast, ReadAhead, type RecordedInputs } from "./read-ahead.ts";

type OnEnd = (how: NonNullable<RunEnd["stream"]>) => void;
type Methods = Record<PropertyKey, unknown>;

/** A `Response`, stream or async iterable in a function's result. The function's work goes on while that is read. */
export class ReturnedStream {
  readonly #source: Source;
  readonly #slot: Slot;
  /** Its place among the streams of the result. */
  readonly #place: string;
  #inputs: RecordedInputs | undefined;
  /** How often the adopted stream has been asked for more. */
  readCount = 0;

  constructor({ source, slot }: FoundStream, place: string) {
    this.#source = source;
    this.#slot = slot;
    this.#place = place;
  }

  /**
   * Makes the code behind the stream part of `run`, where it would have the async context of whoever reads.
   * On a cancel, `onEnd` is called before that code runs. It may be called more than once.
   */
  adopt(run: Run, onEnd: OnEnd): void {
    const source = this.#source;
    if (source.type === "iterator") return this.#adoptIterator(run, source.iterator, onEnd);
    if (source.type === "iterable") {
      const adopted = new WeakSet<object>();
      return wrapMethod(source.iterable, Symbol.asyncIterator, (create) => (...args: unknown[]) => {
        const iterator = inScope(run.root, () =>
          create.apply(source.iterable, args),
        ) as AsyncIterator<unknown>;
        if (!adopted.has(iterator) && Object.isExtensible(iterator))
          this.#adoptIterator(run, iterator, onEnd);
        adopted.add(iterator);
        return iterator;
      });
    }

    const onRead = () => this.readCount++;
    const stream = source.stream as Readable;
    if (source.type === "node") {
      bind(run, stream, "_read", onRead);
      bind(run, stream, "_destroy", () => stream.readableAborted && onEnd("cancelled"));
    } else {
      // A web stream offers no public way to reach its `pull`, and a copy would not be what the function returned.
      const controller = stateOf(stateOf(stream)?.controller);
      if (!controller || !("pullAlgorithm" in controller)) return reportUnbound(run);
      bind(run, controller, "pullAlgorithm", onRead);
      bind(run, controller, "cancelAlgorithm", () => onEnd("cancelled"));
    }
    finished(stream, (error) => onEnd(error?.code === "ERR_STREAM_PREMATURE_CLOSE" ? "cancelled" : "ended"));
  }

  /** Reads in place of a client. The function's caller still gets every chunk, in the returned stream's place. */
  readAhead({ toEnd }: { toEnd: boolean }): ReadAhead | undefined {
    const source = this.#source;
    switch (source.type) {
      case "iterator": {
        const ahead = new ReadAhead(source.iterator, this.#inputs);
        for (const name of ["next", "throw", "return"] as const) {
          if (source.iterator[name]) wrapMethod(source.iterator, name, () => ahead[name].bind(ahead));
        }
        return ahead;
      }
      case "iterable": {
        const { iterable } = source;
        const iterator = iterable[Symbol.asyncIterator]();
        const ahead = new ReadAhead(iterator, this.#inputs);
        const unclaimed = [ahead];
        wrapMethod(
          iterable,
          Symbol.asyncIterator,
          (create) => () => unclaimed.pop() ?? create.call(iterable),
        );
        return ahead;
      }
      case "node": {
        const { stream } = source;
        if (!(stream instanceof Readable) || stream.readableFlowing !== null) return undefined;
        const ahead = new ReadAhead(stream[Symbol.asyncIterator]());
        this.#slot.set(Readable.from(ahead, { objectMode: stream.readableObjectMode, highWaterMark: 0 }));
        return ahead;
      }
      case "web": {
        const { stream, response } = source;
        if (stream.locked) return undefined;
        // A clone leaves the response itself in place, but reads further than it is asked to.
        if (response && toEnd) return new ReadAhead(iteratorOf(response.clone().body as ReadableStream));
        const ahead = new ReadAhead(iteratorOf(stream));
        const copy = ReadableStream.from(ahead) as ReadableStream;
        this.#slot.set(response ? new Response(copy, response) : copy);
        return ahead;
      }
    }
  }

  /** What the reader passes to `next` or `throw` goes on the tape as a read, so that a replay can pass it too. */
  #adoptIterator(run: Run, iterator: AsyncIterator<unknown>, onEnd: OnEnd): void {
    const siteOf = (index: number) => `returned stream ${this.#place}, input ${index}`;
    const comparable = (input: Input) =>
      canonicalJson(withoutStacks(encodeValue(input, { mapText: run.scrubber.scrub })));
    this.#inputs = {
      at: (index) => run.strategy.read(undefined, siteOf(index))?.value as Input | undefined,
      isSame: (recorded, given) => comparable(recorded) === comparable(given),
    };

    bind(run, iterator, "return", () => onEnd("cancelled"));
    for (const method of ["next", "throw"] as const) {
      if (!iterator[method]) continue;
      wrapMethod(iterator, method, (original) => (value: unknown) => {
        const [input, index] = [inputOf(method, value), this.readCount++];
        if (input && run.isActive) run.root.read(siteOf(index), () => input);
        const result = inScope(run.root, () => original.call(iterator, value)) as ReturnType<
          ReadAhead["next"]
        >;
        void isLast(result).then((hasEnded) => hasEnded && onEnd("ended"));
        return result;
      });
    }
  }
}

/** Makes a method, if `owner` has it, call `before` and then run as part of `run`. */
function bind(run: Run, owner: object, name: string, before: () => void): void {
  if (typeof (owner as Methods)[name] !== "function") return;
  wrapMethod(owner as Methods, name, (original) => {
    return function (this: unknown, ...args: unknown[]) {
      before();
      return inScope(run.root, () => original.apply(this, args));
    };
  });
}

/** A recorded program must go on. A replay must not, since the stream's calls would be live. */
function reportUnbound(run: Run): void {
  const message = `Retake cannot follow the work behind this kind of web stream on Node ${process.version}`;
  const hint = "Read the stream inside the function, or return an async generator.";
  if (!run.strategy.followsTape) return warnOnce(`${message}. ${hint}`);
  run.close({ type: "run.end", status: "interrupted" });
  throw new RetakeError("not_replayable", message, { hint });
}

/** Unlike a stream's own iterator, it can cancel while a read is pending. */
function iteratorOf(stream: ReadableStream): AsyncIterator<unknown> {
  const reader = stream.getReader();
  return {
    next: () => reader.read() as Promise<IteratorResult<unknown>>,
    return: (reason) => reader.cancel(reason).then(() => ({ done: true, value: undefined })),
  };
}

/** Where Node keeps the internal slots of a web stream or its controller. */
function stateOf(owner: unknown): Methods | undefined {
  const key = Object.getOwnPropertySymbols(owner ?? {}).find(({ description }) => description === "kState");
  return key && Reflect.get(owner as object, key);
}
