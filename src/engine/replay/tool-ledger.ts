import { type AskedCall, AskedCalls } from "../../analysis/asked-calls.ts";
import type { StepEvent, TapeEvent } from "../../tape/events.ts";
import { callsModel, type LoadedTape, nameOf, type RecordedStep } from "./loaded-tape.ts";
import type { Mismatch } from "./mismatch.ts";

/** What captures tools in the running program. */
export interface Captures {
  /** The framework adapters that have taken effect. */
  adapters: { has(name: string): boolean };
  /** The names that were given to `tool()`. */
  wrappedTools: { has(name: string): boolean };
}

/** The tool calls of one recorded result. */
interface Requested {
  step: RecordedStep;
  /** The calls that no step or verdict accounts for. */
  uncaptured: Set<RequestedCall>;
  /** The adapters that captured the others. */
  adapters: Set<string>;
}

interface RequestedCall extends AskedCall {
  requested: Requested;
}

const NO_CAPTURES: Captures = { adapters: new Set(), wrappedTools: new Set() };

/** Knows which recorded results ask for tools that would really run if the program were given them. */
export class ToolLedger {
  readonly #captures: Captures;
  readonly #requested = new Map<TapeEvent, Requested>();
  /** Tools that were captured at least once, and tools that an adapter says need no step. */
  readonly #capturedNames = new Set<string>();
  readonly #exemptNames: Set<string>;
  readonly #lastCallPosition: number;

  constructor(tape: LoadedTape, captures = NO_CAPTURES) {
    this.#captures = captures;
    this.#exemptNames = new Set(tape.eventsOfType("accounted").flatMap((note) => note.tools));
    const steps = [...tape.steps.values()];
    this.#lastCallPosition = steps.findLast((step) => !step.parent && callsModel(step))?.position ?? 0;

    for (const step of steps) {
      for (const { event, calls } of step.kind.toolRequests?.(step, tape.tape) ?? []) {
        const requested: Requested = { step, uncaptured: new Set(), adapters: new Set() };
        // Calls are paired wherever they were made, so every `parent` is the same.
        const by = { n: step.start.n, parent: null };
        for (const [index, call] of calls.entries()) requested.uncaptured.add({ call, index, by, requested });
        this.#requested.set(event, requested);
      }
    }

    const waiting = new AskedCalls<RequestedCall>();
    for (const event of tape.events) {
      // Only a tool that ran after the program was given a result can account for its calls.
      const requested = this.#requested.get(event);
      if (requested) for (const asked of requested.uncaptured) waiting.add(asked);

      const made = toolCallIn(event, tape.stepOf(event));
      if (!made) continue;
      this.#capturedNames.add(made.name);
      const asked = waiting.takeFor({ ...made, parent: null });
      asked?.requested.uncaptured.delete(asked);
      if (made.via) asked?.requested.adapters.add(made.via);
    }
  }

  /** The tools that replay would have to run. Results inside a tool do not count, since it is skipped whole. */
  uncapturedTools(): string[] {
    const outsideTools = [...this.#requested.values()].filter(({ step }) => !step.parent);
    return [...new Set(outsideTools.flatMap((requested) => this.#uncapturedIn(requested)))];
  }

  /** Returns a refusal if serving this event would make an unrecorded tool run. */
  refusalFor(event: StepEvent): Mismatch | undefined {
    const requested = this.#requested.get(event);
    if (!requested) return undefined;
    const common = { step: event.n, reason: "uncaptured" } as const;
    const stopped = `Stopped before the reply of step ${event.n}`;

    const [tool] = this.#uncapturedIn(requested);
    if (tool !== undefined) {
      const message = `${stopped}: it asks for the tool "${tool}", whose execution was not captured, so it would really run`;
      return { ...common, message, advice: { type: "wrap in tool", tool } };
    }
    const absent = [...requested.adapters].find((adapter) => !this.#captures.adapters.has(adapter));
    if (absent === undefined) return undefined;
    const message = `${stopped}: its tools were captured through "${absent}", which is not intercepted now, so they would really run`;
    return { ...common, message, advice: { type: "restore adapter" } };
  }

  #uncapturedIn({ step, uncaptured }: Requested): string[] {
    const names = [...uncaptured].map(({ call }) => call.name).filter((name) => !this.#exemptNames.has(name));
    if (step.lastPosition <= this.#lastCallPosition) return names;
    // No model call followed, so the run may have ended before it got to a tool that is captured.
    return names.filter((name) => !this.#capturedNames.has(name) && !this.#captures.wrappedTools.has(name));
  }
}

/** The call that an event accounts for: a tool step, or a verdict that kept a tool from running. */
function toolCallIn(event: TapeEvent, step: RecordedStep | undefined) {
  if (event.type === "step.start" && event.kind === "tool") {
    return { name: event.name, args: event.args, callId: event.callId, via: event.via };
  }
  if (event.type !== "hook" || event.action === "continue") return undefined;
  // Under a policy the verdict is inside the tool's own step, which already counts.
  const { id, name, args } = event.call;
  return step && nameOf(step) === name ? undefined : { name, args, callId: id, via: undefined };
}
