import { type Part, type ToolCall, toolCallsOf } from "../tape/messages.ts";
import type { CallStep, ModelStep } from "./types.ts";
import { sameJson } from "./values.ts";

/** A requested call is assumed never to run once this many later ones are waiting. */
const MAX_WAITING = 1000;

export interface AskedCall {
  call: ToolCall;
  /** The call's index among the tool calls of its reply. */
  index: number;
  by: Pick<ModelStep, "n" | "parent">;
}

/**
 * The id that the next request uses for a call. `newParts` are the parts that the request adds. Some clients
 * replace call ids, so a call whose id is absent is found by its index.
 */
export function idSentBack({ call, index }: AskedCall, newParts: readonly Part[]): string {
  const sentCalls = toolCallsOf(newParts);
  const inPlace = sentCalls[index];
  return inPlace?.name === call.name && !sentCalls.some(({ id }) => id === call.id) ? inPlace.id : call.id;
}

/** Pairs the tool calls that models ask for with the tool steps that run them. Steps must be given in order. */
export class AskedCalls<Asked extends AskedCall> {
  #waiting: Asked[] = [];

  /** Oldest first. */
  get waiting(): readonly Asked[] {
    return this.#waiting;
  }

  add(asked: Asked): void {
    this.#waiting.push(asked);
    if (this.#waiting.length > MAX_WAITING) this.#waiting.shift();
  }

  /** Falls back to arguments and name, because some protocols have no call ids and `tool()` does not know them. */
  takeFor(step: Pick<CallStep, "name" | "args" | "callId" | "parent">): Asked | undefined {
    const named = this.#waiting.filter(({ call }) => call.name === step.name);
    const beside = named.filter(({ by }) => by.parent === step.parent);
    const asked =
      named.findLast(({ call }) => call.id === step.callId) ??
      beside.find(({ call }) => sameJson(call.args, step.args)) ??
      beside[0];
    if (asked) this.remove(asked);
    return asked;
  }

  remove(asked: Asked): void {
    this.#waiting = this.#waiting.filter((other) => other !== asked);
  }

  /** Removes and returns the calls of model step `n` that no tool step has run. */
  takeLeftOf(n: number | null): Asked[] {
    const left = this.#waiting.filter(({ by }) => by.n === n);
    this.#waiting = this.#waiting.filter(({ by }) => by.n !== n);
    return left;
  }
}
