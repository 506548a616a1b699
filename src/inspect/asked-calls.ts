import type { ToolCall } from "../events/messages.ts";
import type { CallStep, ModelStep } from "./types.ts";
import { sameJson } from "./values.ts";

/** A call that this many later ones have overtaken is not going to be made. */
const MAX_WAITING = 1000;

export interface AskedCall {
  call: ToolCall;
  by: Pick<ModelStep, "n" | "parent">;
}

/** Pairs the calls that models ask for with the tool steps that make them. Give it steps in order. */
export class AskedCalls<Asked extends AskedCall> {
  #waiting: Asked[] = [];

  add(asked: Asked): void {
    this.#waiting.push(asked);
    if (this.#waiting.length > MAX_WAITING) this.#waiting.shift();
  }

  /** Some protocols have no call ids, and `tool()` does not know them, so arguments and names also count. */
  takeFor(step: CallStep): Asked | undefined {
    const named = this.#waiting.filter(({ call }) => call.name === step.name);
    const beside = named.filter(({ by }) => by.parent === step.parent);
    const asked =
      named.findLast(({ call }) => call.id === step.callId) ??
      beside.find(({ call }) => sameJson(call.args, step.args)) ??
      beside[0];
    this.#waiting = this.#waiting.filter((other) => other !== asked);
    return asked;
  }

  /** The calls of one reply that no step has made, once its conversation has moved on. */
  takeLeftOf(n: number | null): Asked[] {
    const left = this.#waiting.filter(({ by }) => by.n === n);
    this.#waiting = this.#waiting.filter(({ by }) => by.n !== n);
    return left;
  }
}
