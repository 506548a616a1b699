import { RetakeError } from "../../base/errors.ts";
import { matchedPart } from "../../redaction/credentials.ts";
import {
  isStepEvent,
  RULE_VERSIONS,
  type RunEnd,
  type StepEnd,
  type StepEvent,
  type StepStart,
  type TapeEvent,
} from "../../tape/events.ts";
import type { Tape } from "../../tape/tape.ts";

export interface RecordedStep {
  start: StepStart;
  /** What followed its start, its end included. */
  events: Exclude<StepEvent, StepStart>[];
  end: StepEnd | undefined;
  parent: RecordedStep | undefined;
  hasInnerSteps: boolean;
  /** The policy of the time did not let this call run. */
  wasStopped: boolean;
  /** The places in the timeline of its start, and of its first and last event after that. */
  position: number;
  firstResult: number | undefined;
  lastPosition: number;
}

/** A tape laid out for playing: its events in order, and its steps by number. */
export class Script {
  readonly tape: Tape;
  readonly timeline: TapeEvent[] = [];
  readonly steps = new Map<number, RecordedStep>();
  readonly end: RunEnd | undefined;

  constructor(tape: Tape) {
    assertReplayable(tape);
    this.tape = tape;
    for (const event of tape.events()) {
      if (event.type === "blob") continue;
      if (event.type === "run.end") this.end = event;
      if (isStepEvent(event)) this.#addToStep(event);
      if (event.type === "hook") this.#noteVerdict(event);
      this.timeline.push(event);
    }
  }

  /** The recorded process did not end by itself. */
  get wasKilled(): boolean {
    return this.end === undefined || this.end.status === "interrupted";
  }

  eventsOfType<Type extends TapeEvent["type"]>(type: Type): Extract<TapeEvent, { type: Type }>[] {
    return this.timeline.filter((event): event is Extract<TapeEvent, { type: Type }> => event.type === type);
  }

  /** The step that an event belongs to, or was made in. */
  stepOf(event: TapeEvent): RecordedStep | undefined {
    if (isStepEvent(event)) return this.steps.get(event.n);
    return "step" in event && event.step !== undefined ? this.steps.get(event.step) : undefined;
  }

  responseBody({ events }: RecordedStep): Buffer {
    return Buffer.concat(
      events.flatMap((event) => (event.type === "step.receive" ? this.tape.bytesOf(event) : [])),
    );
  }

  #noteVerdict(verdict: Extract<TapeEvent, { type: "hook" }>): void {
    const step = this.stepOf(verdict);
    const isOwn = step?.start.kind === "tool" && step.start.name === verdict.call.name;
    if (isOwn && verdict.action !== "continue") step.wasStopped = true;
  }

  #addToStep(event: StepEvent): void {
    const position = this.timeline.length;
    if (event.type === "step.start") {
      const parent = event.parent === undefined ? undefined : this.steps.get(event.parent);
      if (parent) parent.hasInnerSteps = true;
      this.steps.set(event.n, {
        start: event,
        events: [],
        end: undefined,
        parent,
        hasInnerSteps: false,
        wasStopped: false,
        position,
        firstResult: undefined,
        lastPosition: position,
      });
      return;
    }
    const step = this.steps.get(event.n);
    if (!step) return;
    step.events.push(event);
    step.firstResult ??= position;
    step.lastPosition = position;
    if (event.type === "step.end") step.end = event;
  }
}

export function isInside(step: RecordedStep | undefined, outer: RecordedStep): boolean {
  return step?.parent !== undefined && (step.parent === outer || isInside(step.parent, outer));
}

/** The tool gave its value, its error or its iterator without a promise. */
export function returnedAtOnce({ events: [first] }: RecordedStep): boolean {
  if (first?.type === "step.iterator") return !first.awaited;
  return first?.type === "step.end" && first.sync === true;
}

export function hasFailed({ events: [first], end }: RecordedStep): boolean {
  const isErrorStatus = first?.type === "step.response" && first.status >= 400;
  return isErrorStatus || end?.outcome === "error" || end?.outcome === "aborted";
}

export function describeStep({ start }: RecordedStep): string {
  if (start.kind === "http") return `${start.method} ${matchedPart(start.url)}`;
  return start.kind === "model" ? "model call" : `${start.kind} ${start.name}`;
}

function assertReplayable({ header, label }: Tape): void {
  if (header.origin) {
    const message = `Run ${header.id} was imported from ${header.origin.format}, so it can be read but not re-executed`;
    throw new RetakeError("not_replayable", message, {
      hint: "`retake show`, `why` and `diff` work on it. To replay an agent, record it with `retake record`.",
    });
  }
  for (const rule of ["match", "clock"] as const) {
    if (header.rules[rule] <= RULE_VERSIONS[rule]) continue;
    const message = `${label} needs a Retake with version ${header.rules[rule]} of the ${rule} rules; this one has ${RULE_VERSIONS[rule]}`;
    throw new RetakeError("newer_format", message, { hint: "Upgrade with `npm install retake@latest`." });
  }
}
