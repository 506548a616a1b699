import type { TapeEvent } from "../tape/events.ts";
import { type HeldMessage, MessageDeltas } from "./message-deltas.ts";
import type { Scrubber } from "./scrubber.ts";

const MAX_HELD_EVENTS = 2000;
/** If these are lost, the tape is that of a run which was killed a moment earlier and did nothing more. */
const MAY_WAIT = new Set<TapeEvent["type"]>(["step.receive", "stdout", "stdin", "reads", "wake", "blob"]);

/**
 * Keeps the messages of a model's socket off the tape while they may be spelling out a secret. Events that come
 * meanwhile wait behind them, so that the order is kept. One that stands for an action never waits.
 */
export class HeldEvents {
  readonly #append: (event: TapeEvent) => void;
  readonly #scrubber: Scrubber;
  /** By step. */
  readonly #deltas = new Map<number, MessageDeltas>();
  readonly #held: (() => TapeEvent)[] = [];

  constructor(append: (event: TapeEvent) => void, scrubber: Scrubber) {
    this.#append = append;
    this.#scrubber = scrubber;
  }

  append(event: TapeEvent): void {
    // A program goes on sending audio while the model speaks.
    const mayWait = MAY_WAIT.has(event.type) || (event.type === "step.send" && this.#deltas.has(event.n));
    if (mayWait && this.#held.length > 0 && this.#held.length < MAX_HELD_EVENTS) {
      this.#held.push(() => event);
    } else {
      this.release();
      this.#append(event);
    }
  }

  /** `eventFor` is called with the text to store, once that is known. */
  appendMessage(n: number, text: string, eventFor: (text: string) => TapeEvent): void {
    const message: HeldMessage = { text };
    const deltas = this.#deltas.get(n) ?? new MessageDeltas(this.#scrubber);
    this.#deltas.set(n, deltas);
    deltas.add(message);
    const isFull = this.#held.push(() => eventFor(message.text)) >= MAX_HELD_EVENTS;
    if (isFull || [...this.#deltas.values()].every(({ isSettled }) => isSettled)) this.release();
  }

  release(): void {
    if (this.#held.length === 0) return;
    for (const deltas of this.#deltas.values()) deltas.regroup();
    this.#deltas.clear();
    for (const event of this.#held.splice(0)) this.#append(event());
  }
}
