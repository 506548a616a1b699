import { addToRecord, openRecord, type StepRecord } from "../../analysis/step-record.ts";
import { RetakeError } from "../../base/errors.ts";
import { isRecord } from "../../base/json.ts";
import {
  type Encoded,
  type Inference,
  isStepEvent,
  RULE_VERSIONS,
  type RunEnd,
  type StepEvent,
  type TapeEvent,
} from "../../tape/events.ts";
import type { Tape } from "../../tape/tape.ts";
import { tagOf, withheldValue } from "../../tape/values.ts";
import { isDbRead } from "../kinds/db.ts";
import type { CommandUse, StepKind } from "../kinds/step-kind.ts";
import { isKnownKind, kindOf } from "../step-kinds.ts";

const UPGRADE = "Upgrade with `npm install retake@latest`.";

/** A position is an index into `LoadedTape.events`. */
export interface RecordedStep extends StepRecord {
  kind: StepKind;
  parent: RecordedStep | undefined;
  hasInnerSteps: boolean;
  /** A policy did not let this call run. */
  wasStopped: boolean;
  /** The position of its start. */
  position: number;
  /** The first event that the program received from it. */
  firstResult: { event: StepEvent; position: number } | undefined;
  lastPosition: number;
  /** Set for a command. */
  use?: CommandUse | undefined;
}

/** A whole tape in memory, ready to be replayed: its events in order, and its steps by number. */
export class LoadedTape {
  readonly tape: Tape;
  readonly events: TapeEvent[] = [];
  readonly steps = new Map<number, RecordedStep>();
  /** By name, the first step that gave a result. */
  readonly firstAnswered = new Map<string, RecordedStep>();
  readonly end: RunEnd | undefined;
  #agentCommands: RecordedStep[] | undefined;
  readonly #askersByTool = new Map<string, Set<number>>();

  constructor(tape: Tape) {
    assertReplayable(tape);
    this.tape = tape;
    const revealed = new Map<unknown, Encoded>();
    for (const event of tape.events()) {
      if (event.type === "blob") continue;
      if (event.type === "revealed") revealed.set(event.number, event.value);
      if (event.type === "run.end") this.end = event;
      if (isStepEvent(event)) this.#addToStep(event);
      if (event.type === "hook") this.#noteVerdict(event);
      this.events.push(event);
    }
    for (const step of this.steps.values()) step.use = step.kind.commandUse?.(step);
    // A read that stays withheld loses its number, which would mean another read on a fork's tape.
    const resolved = (value: Encoded) =>
      isRecord(value) && tagOf(value) === "withheld"
        ? (revealed.get(value.number) ?? withheldValue(0))
        : value;
    for (const reads of this.eventsOfType("reads")) reads.values = reads.values.map(resolved);
  }

  /** The recorded process did not end by itself. */
  get wasKilled(): boolean {
    return this.end === undefined || this.end.status === "interrupted";
  }

  eventsOfType<Type extends TapeEvent["type"]>(type: Type): Extract<TapeEvent, { type: Type }>[] {
    return this.events.filter((event): event is Extract<TapeEvent, { type: Type }> => event.type === type);
  }

  /** The commands that called a model through the proxy. Their loop and tools are theirs, so they run again. */
  get agentCommands(): RecordedStep[] {
    if (this.#agentCommands) return this.#agentCommands;
    const commands = new Set<RecordedStep>();
    for (const step of this.steps.values()) {
      const outermost = outermostOf(step);
      if (outermost.use && callsModel(step)) commands.add(outermost);
    }
    this.#agentCommands = [...commands];
    return this.#agentCommands;
  }

  /** The step that an event belongs to, or was made in. */
  stepOf(event: TapeEvent): RecordedStep | undefined {
    if (isStepEvent(event)) return this.steps.get(event.n);
    if (event.type === "files" && event.inner !== undefined) return this.steps.get(event.inner);
    return "step" in event && event.step !== undefined ? this.steps.get(event.step) : undefined;
  }

  /** Whether the tool has an inferred step: anywhere, or for a call that `reply` asked for. */
  hasInferredStep(tool: string, reply?: RecordedStep): boolean {
    const askers = this.#askersByTool.get(tool);
    return askers !== undefined && (!reply || askers.has(reply.start.n));
  }

  #noteVerdict(verdict: Extract<TapeEvent, { type: "hook" }>): void {
    const step = this.stepOf(verdict);
    if (step && nameOf(step) === verdict.call.name && verdict.action !== "continue") step.wasStopped = true;
  }

  #addToStep(event: StepEvent): void {
    const position = this.events.length;
    if (event.type === "step.start") {
      if (!isKnownKind(event.kind)) {
        const message = `${this.tape.label} needs a Retake that can replay steps of the kind "${event.kind}"`;
        throw new RetakeError("newer_format", message, { hint: UPGRADE });
      }
      const parent = event.parent === undefined ? undefined : this.steps.get(event.parent);
      if (parent) parent.hasInnerSteps = true;
      if (event.kind === "tool" && event.inferred)
        this.#askersByTool.set(
          event.name,
          (this.#askersByTool.get(event.name) ?? new Set<number>()).add(event.inferred.askedBy),
        );
      this.steps.set(event.n, {
        ...openRecord(event),
        kind: kindOf(event),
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
    addToRecord(this.tape, step, event);
    step.lastPosition = position;
    if (event.type === "step.send" || step.firstResult) return;
    step.firstResult = { event, position };
    const name = nameOf(step);
    if (name !== undefined && !inferenceOf(step) && !this.firstAnswered.has(name))
      this.firstAnswered.set(name, step);
  }
}

function outermostOf(step: RecordedStep): RecordedStep {
  return step.parent ? outermostOf(step.parent) : step;
}

export function isInside(step: RecordedStep | undefined, outer: RecordedStep): boolean {
  return step?.parent !== undefined && (step.parent === outer || isInside(step.parent, outer));
}

/** The call gave its value, its error or its iterator without a promise. */
export function wasSynchronous({ firstResult, end }: RecordedStep): boolean {
  const first = firstResult?.event;
  if (first?.type === "step.iterator") return !first.awaited;
  return end?.sync === true;
}

/** Whether a fork opens this connection or starts this command again, once the program sends after the cut. */
export function reconnects({ kind, use }: RecordedStep): boolean {
  return kind.reconnects ?? (use === "dialogue" || use === "no input");
}

export function isSafeToRetry({ kind, start }: RecordedStep): boolean {
  return kind.isSafeToRetry || isDbRead(start);
}

export function hasFailed({ response, end }: RecordedStep): boolean {
  return (response?.status ?? 0) >= 400 || end?.outcome === "error" || end?.outcome === "aborted";
}

export function callsModel({ kind, start }: RecordedStep): boolean {
  return kind.callsModel?.(start) ?? false;
}

export function describeStep({ kind, start }: RecordedStep): string {
  return kind.describe(start);
}

export function nameOf({ start }: RecordedStep): string | undefined {
  return "name" in start ? start.name : undefined;
}

export function childOf({ start }: RecordedStep): string | undefined {
  return "child" in start ? start.child : undefined;
}

export function inferenceOf({ start }: RecordedStep): Inference | undefined {
  return "name" in start ? start.inferred : undefined;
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
    throw new RetakeError("newer_format", message, { hint: UPGRADE });
  }
}

/** Whether the request's body is on the tape in pieces. */
export function wasStreamed({ kind, start }: RecordedStep): boolean {
  return kind.upload?.isStreamed(start) ?? false;
}
