import { type Part, type ToolCall, toolCallsOf } from "../tape/messages.ts";
import type { CallStep, ModelStep } from "./types.ts";
import { sameJson } from "./values.ts";

/** A call that this many later ones have overtaken is not going to be made. */
const MAX_WAITING = 1000;

export interface AskedCall {
  call: ToolCall;
  /** Its place among the calls of its reply. */
  index: number;
  by: Pick<ModelStep, "n" | "parent">;
}

/**
 * The id under which the next request, whose new parts are `told`, sends a call back. Some clients give calls
 * ids of their own, so one that is not there is found by its place.
 */
export function idSentBack({ call, index }: AskedCall, told: readonly Part[]): string {
  const echoed = toolCallsOf(told);
  const inPlace = echoed[index];
  return inPlace?.name === call.name && !echoed.some(({ id }) => id === call.id) ? inPlace.id : call.id;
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
