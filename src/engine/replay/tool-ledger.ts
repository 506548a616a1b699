import { type AskedCall, AskedCalls } from "../../analysis/asked-calls.ts";
import { listIn } from "../../base/lists.ts";
import { callKey } from "../../providers/tool-shapes.ts";
import type { StepEvent, TapeEvent } from "../../tape/events.ts";
import type { ToolCall } from "../../tape/messages.ts";
import type { ToolRequest } from "../kinds/step-kind.ts";
import { callsModel, inferenceOf, type LoadedTape, nameOf, type RecordedStep } from "./loaded-tape.ts";
import { type Advice, type Mismatch, notOnTape } from "./mismatch.ts";

/** What captures tools in the running program. */
export interface Captures {
  /** The framework adapters that have taken effect. */
  adapters: { has(name: string): boolean };
  /** The names that were given to `tool()`. */
  wrappedTools: { has(name: string): boolean };
}

/** What kept one recorded call from being uncaptured, and has to be in place again. */
interface Captor {
  tool: string;
  adapter: string | undefined;
  /** Its `tool()` wrapper was there before the reply. A program may also wrap a tool only as it calls it. */
  wasWrappedAhead: boolean;
}

/** The tool calls of one recorded result. */
interface Requested {
  step: RecordedStep;
  /** The calls that no step or verdict accounts for. */
  uncaptured: Set<RequestedCall>;
  /** What captured the others. */
  captors: Captor[];
}

interface RequestedCall extends AskedCall {
  requested: Requested;
}

const NO_CAPTURES: Captures = { adapters: new Set(), wrappedTools: new Set() };
const SENDING_EVENTS = new Set<TapeEvent["type"]>(["step.start", "step.send", "uncaptured"]);

/** Knows which results ask for tools that would really run if the program were given them. */
export class ToolLedger {
  readonly #captures: Captures;
  readonly #requested = new Map<TapeEvent, Requested>();
  /** By tool, what captured its first call. */
  readonly #captors = new Map<string, Captor>();
  /** Tools that an adapter says need no step. */
  readonly #exemptNames: Set<string>;
  readonly #tape: LoadedTape;
  readonly #lastCallPosition: number;

  constructor(tape: LoadedTape, captures = NO_CAPTURES) {
    this.#captures = captures;
    this.#exemptNames = new Set(tape.eventsOfType("accounted").flatMap((note) => note.tools));
    const steps = [...tape.steps.values()];
    this.#tape = tape;
    this.#lastCallPosition = steps.findLast((step) => !isInTool(step) && callsModel(step))?.position ?? 0;

    const requests = toolRequestsIn(tape);
    const mentioned = new MentionedCalls();
    const waiting = new AskedCalls<RequestedCall>();
    for (const event of tape.events) {
      // Only a tool that ran after the program was given a result can account for its calls.
      const step = tape.stepOf(event);
      const request = requests.get(event);
      if (step && request) {
        const requested: Requested = { step, uncaptured: new Set(), captors: [] };
        // Calls are paired wherever they were made, so every `parent` is the same.
        const by = { n: step.start.n, parent: null };
        for (const [index, call] of mentioned.newIn(request, step).entries())
          requested.uncaptured.add({ call, index, by, requested });
        for (const asked of requested.uncaptured) waiting.add(asked);
        this.#requested.set(event, requested);
      }

      const made = toolCallIn(event, step);
      if (!made) continue;
      const asked = waiting.takeFor({ ...made, parent: null });
      const wasWrappedAhead = (made.wrappedAfter ?? Infinity) < (asked?.by.n ?? 1);
      const captor = { tool: made.name, adapter: made.via, wasWrappedAhead };
      if (!this.#captors.has(made.name)) this.#captors.set(made.name, captor);
      asked?.requested.uncaptured.delete(asked);
      asked?.requested.captors.push(captor);
    }
  }

  /** The tools that replay would have to run up to `position`. Results inside a tool do not count, since it is skipped whole. */
  uncapturedTools(position = Infinity): string[] {
    const outsideTools = [...this.#requested.values()].filter(
      ({ step }) => !isInTool(step) && step.position < position && step.firstResult?.position !== position,
    );
    return [...new Set(outsideTools.flatMap((requested) => this.#uncapturedIn(requested)))];
  }

  /** The uncaptured calls whose results never came back, each with the step that asked for it. */
  unansweredCalls(): { tool: string; reply: RecordedStep }[] {
    const answered = new Map<number, string[]>();
    for (const step of this.#tape.steps.values()) {
      const askedBy = inferenceOf(step)?.askedBy;
      if (askedBy !== undefined) listIn(answered, askedBy).push(nameOf(step) ?? "");
    }
    const outsideTools = [...this.#requested.values()].filter(({ step }) => !isInTool(step));
    return outsideTools.flatMap((requested) => {
      const results = answered.get(requested.step.start.n) ?? [];
      return this.#uncapturedIn(requested).flatMap((tool) => {
        const at = results.indexOf(tool);
        if (at >= 0) results.splice(at, 1);
        return at >= 0 ? [] : { tool, reply: requested.step };
      });
    });
  }

  /** Returns a refusal if serving this event would make an unrecorded tool run. With `mayRun`, only one that the tape has captured counts. */
  refusalFor(event: StepEvent, { mayRun = false } = {}): Mismatch | undefined {
    const requested = this.#requested.get(event);
    if (!requested) return undefined;
    if (mayRun) return this.#refusal(event.n, [], requested.captors);
    const notRun = [...requested.uncaptured].flatMap(({ call }) => this.#captors.get(call.name) ?? []);
    return this.#refusal(event.n, this.#uncapturedIn(requested), [...requested.captors, ...notRun]);
  }

  /** Returns a refusal if a live reply asks for a tool that nothing is known to capture, or to answer where it is contained. */
  refusalForLive(step: number, calls: ToolCall[], { isContained = false } = {}): Mismatch | undefined {
    const names = calls.map(({ name }) => name).filter((name) => !this.#exemptNames.has(name));
    const unknown = names.filter(
      (name) => !this.#isCapturedAnywhere(name) && !(isContained && this.#tape.hasInferredStep(name)),
    );
    if (isContained && unknown[0] !== undefined)
      return notOnTape(step + 1, `call of the tool "${unknown[0]}"`, undefined);
    const captors = names.flatMap((name) => this.#captors.get(name) ?? []);
    return this.#refusal(step, unknown, captors);
  }

  #refusal(step: number, [tool]: string[], captors: Captor[]): Mismatch | undefined {
    function refusal(why: string, advice: Advice): Mismatch {
      return {
        step,
        reason: "uncaptured",
        message: `Stopped before the reply of step ${step}: ${why}`,
        advice,
      };
    }
    if (tool !== undefined) {
      const why = `it asks for the tool "${tool}", whose execution was not captured, so it would really run`;
      return refusal(why, { type: "wrap in tool", tool });
    }
    const { adapters, wrappedTools } = this.#captures;
    for (const { tool, adapter, wasWrappedAhead } of captors) {
      if (adapter !== undefined && !adapters.has(adapter)) {
        const why = `its tools were captured through "${adapter}", which is not intercepted now, so they would really run`;
        return refusal(why, { type: "restore adapter" });
      }
      if (wasWrappedAhead && !wrappedTools.has(tool)) {
        const why = `it asks for the tool "${tool}", which is no longer wrapped in tool(), so it would really run`;
        return refusal(why, { type: "wrap in tool", tool });
      }
    }
    return undefined;
  }

  #uncapturedIn({ step, uncaptured }: Requested): string[] {
    const names = [...uncaptured].map(({ call }) => call.name).filter((name) => !this.#exemptNames.has(name));
    if (step.lastPosition <= this.#lastCallPosition) return names;
    // No model call followed, so the run may have ended before it got to a tool that is captured.
    return names.filter((name) => !this.#isCapturedAnywhere(name));
  }

  #isCapturedAnywhere(tool: string): boolean {
    return this.#captors.has(tool) || this.#captures.wrappedTools.has(tool);
  }
}

/** Several polls or messages may mention one call. The first is the earliest that the program could act on. */
class MentionedCalls {
  readonly #keys = new Set<string>();

  newIn({ asked, answered, isFresh }: ToolRequest, { parent }: RecordedStep): ToolCall[] {
    // What was said inside a tool is skipped with it, so it does not count outside.
    const scoped = (key: string) => `${parent?.start.n} ${key}`;
    const isKnown = (call: ToolCall) =>
      this.#keys.has(scoped(callKey(call))) || this.#keys.has(scoped(call.id));
    const calls = isFresh ? asked : asked.filter((call) => !isKnown(call));
    for (const key of [...asked.map(callKey), ...answered]) this.#keys.add(scoped(key));
    return calls;
  }
}

/** A command is no tool: one with steps inside it runs again. */
function isInTool({ parent }: RecordedStep): boolean {
  return parent !== undefined && (parent.use === undefined || isInTool(parent));
}

/** The results that mention tool calls. */
function toolRequestsIn({ tape, events, steps }: LoadedTape): Map<TapeEvent, ToolRequest> {
  // By position, how often the program has sent something.
  let count = 0;
  const sends = events.map(({ type }) => (SENDING_EVENTS.has(type) ? ++count : count));
  const requests = new Map<TapeEvent, ToolRequest>();
  for (const step of steps.values()) {
    const isOneWay = sends[step.firstResult?.position ?? step.lastPosition] === sends[step.lastPosition];
    for (const request of step.kind.toolRequests?.(step, tape, isOneWay) ?? []) {
      if (request.asked.length + request.answered.length > 0) requests.set(request.event, request);
    }
  }
  return requests;
}

/** The call that an event accounts for: a tool step, or a verdict that kept a tool from running. */
function toolCallIn(event: TapeEvent, step: RecordedStep | undefined) {
  if (event.type === "step.start" && event.kind === "tool" && !event.inferred) {
    const { name, args, callId, via, wrappedAfter } = event;
    return { name, args, callId, via, wrappedAfter };
  }
  if (event.type !== "hook" || event.action === "continue") return undefined;
  // Under a policy the verdict is inside the tool's own step, which already counts.
  const { id, name, args } = event.call;
  return step && nameOf(step) === name
    ? undefined
    : { name, args, callId: id, via: undefined, wrappedAfter: undefined };
}
