import type { Outcome } from "./types.ts";

export type InvocationEvent =
  | {
      type: "hook_before";
      hookIndex: number;
      decision: { action: "continue" | "skip" | "terminate"; reason?: string };
    }
  | { type: "hook_before_error"; hookIndex: number; message: string }
  | { type: "hook_cleanup"; hookIndex: number }
  | { type: "hook_after"; hookIndex: number }
  | { type: "invocation_outcome"; outcome: Outcome };

export type TraceEvent = InvocationEvent & { invocationIndex: number };

/**
 * An append-only list of what `dispatch` did. An event is added once its callback has returned.
 *
 * @example
 * import { DispatchTrace, dispatch } from "retake/hooks";
 *
 * const trace = new DispatchTrace();
 * await dispatch({ tools: { ping: () => "pong" }, calls: [{ name: "ping" }], trace });
 * console.log(trace.events().at(-1)?.type); // invocation_outcome
 */
export class DispatchTrace {
  readonly #events: TraceEvent[] = [];

  get length(): number {
    return this.#events.length;
  }

  isEmpty(): boolean {
    return this.#events.length === 0;
  }

  /** A copy: changing it leaves the trace as it was. */
  events(): TraceEvent[] {
    return structuredClone(this.#events);
  }

  /** @internal */
  append(event: TraceEvent): void {
    this.#events.push(structuredClone(event));
  }
}
