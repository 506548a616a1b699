import type { Delivery } from "../../engine/boundary.ts";

type Method = "next" | "return" | "throw";

/** Asks a live iterator for its next result, which then arrives as a delivery. */
export type Source = (method: Method, argument: unknown) => void;

const syncPrototype: object = Object.getPrototypeOf(function* () {}).prototype;
const asyncPrototype: object = Object.getPrototypeOf(async function* () {}).prototype;

/** The iterator that the program gets from a generator tool. It has no `source` when served from a tape. */
export class RelayedIterator {
  readonly #source: Source | undefined;
  readonly #arrived: Delivery[] = [];
  readonly #waiting: (() => void)[] = [];
  #isDone = false;

  constructor(source: Source | undefined) {
    this.#source = source;
  }

  receive(delivery: Delivery): void {
    this.#arrived.push(delivery);
    this.#waiting.shift()?.();
  }

  asSync(): object {
    return iteratorOf(syncPrototype, (method, argument) => {
      if (!this.#isDone) this.#source?.(method, argument);
      return this.#take(method, argument);
    });
  }

  asAsync(): object {
    let previous: Promise<unknown> = Promise.resolve();
    const advance = async (method: Method, argument: unknown) => {
      if (!this.#isDone) this.#source?.(method, argument);
      if (!this.#isDone && this.#arrived.length === 0)
        await new Promise<void>((wake) => this.#waiting.push(wake));
      return this.#take(method, argument);
    };
    // As in a generator, a call waits for the one before it.
    return iteratorOf(asyncPrototype, (method, argument) => {
      const result = previous.then(() => advance(method, argument));
      previous = result.catch(() => {});
      return result;
    });
  }

  #take(method: Method, argument: unknown): IteratorResult<unknown> {
    const delivery = this.#isDone ? undefined : this.#arrived.shift();
    if (delivery?.type === "value") return { value: delivery.value, done: false };
    this.#isDone = true;
    if (delivery?.type === "end" && delivery.outcome === "error") throw delivery.value;
    if (method === "throw" && !delivery) throw argument;
    if (method === "return") return { value: argument, done: true };
    return { value: delivery?.type === "end" ? delivery.value : undefined, done: true };
  }
}

function iteratorOf(prototype: object, advance: (method: Method, argument: unknown) => unknown): object {
  const methods: Method[] = ["next", "return", "throw"];
  const descriptors = methods.map((method) => [
    method,
    { value: (argument: unknown) => advance(method, argument) },
  ]);
  return Object.create(prototype, Object.fromEntries(descriptors));
}
