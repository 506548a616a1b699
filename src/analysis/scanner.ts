import { RetakeError } from "../base/errors.ts";
import type { WireReply } from "../providers/index.ts";
import { isStepEvent, type RunEnd, type StepStart, type TapeEvent } from "../tape/events.ts";
import type { ToolDefinition } from "../tape/messages.ts";
import type { Tape } from "../tape/tape.ts";
import { Annotations } from "./annotations.ts";
import { readWholeCall } from "./context.ts";
import { CallIndex } from "./history/call-index.ts";
import { continuedId, placeFirst } from "./history/place-call.ts";
import {
  type DecodedRequest,
  decodeStart,
  hasStreamedBody,
  importedReplyId,
  isConversational,
  mayHoldModelCall,
  readReply,
} from "./model-call.ts";
import { type ViewOptions, withBlobs } from "./options.ts";
import { RequestBodies } from "./request-bodies.ts";
import { addToRecord } from "./step-record.ts";
import { modelStep, plainStep, type RunFacts, readRunEnd } from "./step-view.ts";
import type { ContextChanges, InputView, StepView, Verdict } from "./types.ts";
import { openViewRecord, readRecord, type ViewRecord } from "./view-record.ts";

/** How many bytes of finished steps may be buffered while an earlier step is still open. */
const MAX_WAITING_BYTES = 16_000_000;

export interface ScannedStep {
  view: StepView;
  /** Set for a model step. Its text is in stored form, with blob markers. */
  call?: ScannedCall;
  /** By path, a digest of what the step left there. */
  fileDigests?: ReadonlyMap<string, string>;
}

export interface ScannedCall extends DecodedRequest {
  changes: ContextChanges;
  /** How many messages the model saw, including those that its provider held. */
  messageCount: number;
  /** The tools on offer, including inherited ones. */
  tools: ToolDefinition[];
  reply: WireReply;
}

interface OpenStep {
  record: ViewRecord;
  /** The step may be a model call, but its streamed request body is not complete yet. */
  awaitsBody: boolean;
  call?: Omit<ScannedCall, "reply"> | undefined;
  verdicts: Verdict[];
}

/** Turns a tape's events into steps. It keeps only the open steps and each conversation's latest call in memory. */
export class Scanner {
  /** To follow a live tape, set this to a newer `Tape` of the same file and keep pushing events. */
  tape: Tape;
  readonly annotations = new Annotations();
  input: InputView | undefined;
  output: InputView | undefined;
  runEnd: RunEnd | undefined;
  /** The time of the latest event. */
  latestMs = 0;

  readonly #options: ViewOptions;
  readonly #bodies = new RequestBodies();
  readonly #calls = new CallIndex((n) => readWholeCall(this.tape, n));
  readonly #open = new Map<number, OpenStep>();
  #lastStarted = 0;

  constructor(tape: Tape, options: ViewOptions = {}) {
    this.tape = tape;
    this.#options = options;
  }

  /** The step that this event ends, if any. */
  push(event: TapeEvent): ScannedStep | undefined {
    this.latestMs = Math.max(this.latestMs, event.t);
    if (event.type === "run.end") {
      this.runEnd = event;
    } else if (event.type === "run.input") {
      this.input = { kind: event.kind, value: event.value };
    } else if (event.type === "run.output") {
      this.output = { kind: event.kind, value: event.value };
    } else if (event.type === "step.start") {
      this.#start(event);
    } else if (event.type === "files" && event.step !== undefined) {
      const step = this.#open.get(event.step);
      if (step) addToRecord(this.tape, step.record, event);
    } else if (isStepEvent(event)) {
      const step = this.#open.get(event.n);
      if (step) addToRecord(this.tape, step.record, event);
      if (step && event.type === "step.send" && event.end) this.#decodeStreamedBody(step);
      if (step && event.type === "step.end") return this.#end(step);
    } else {
      this.annotations.add(event, this.#lastStarted);
    }
    return undefined;
  }

  /** The steps that have not ended, as far as they have been read. */
  openSteps(): ScannedStep[] {
    return Array.from(this.#open.values(), (step) => this.#scanned(step));
  }

  /** Every step, in the order in which they started. Throws at damage, after all that comes before it. */
  *steps(): Generator<ScannedStep> {
    const waiting = new Map<number, { offset: number; step?: ScannedStep | undefined }>();
    const inOrder = new Queue<number>();
    let damage: unknown;
    try {
      for (const { event, offset } of this.tape.entries()) {
        const step = this.push(event);
        if (event.type === "step.start") {
          waiting.set(event.n, { offset });
          inOrder.push(event.n);
        } else if (step) {
          waiting.set(step.view.n, { offset, step });
        }
        for (let n = inOrder.first; n !== undefined; n = inOrder.next()) {
          const first = waiting.get(n);
          if (!first) continue;
          if (!first.step && offset - first.offset > MAX_WAITING_BYTES) {
            first.step = this.#finishAhead(n);
            first.offset = Number.POSITIVE_INFINITY;
          }
          if (!first.step) break;
          waiting.delete(n);
          yield first.step;
        }
      }
    } catch (error) {
      if (!isDamage(error)) throw error;
      damage = error;
    }
    for (const step of this.openSteps()) waiting.set(step.view.n, { offset: 0, step });
    for (const { step } of waiting.values()) if (step) yield step;
    if (damage) throw damage;
  }

  /** Reads ahead to the end of a long step, such as a sub-agent, so that the steps inside it need no buffering. */
  #finishAhead(n: number): ScannedStep | undefined {
    const step = this.#open.get(n);
    if (!step) return undefined;
    try {
      this.#decodeStreamedBody(step);
      const record = readRecord(this.tape, step.record.start, step.call !== undefined);
      return this.#finish({ ...step, record }, record.end ? undefined : readRunEnd(this.tape));
    } catch (error) {
      // The tape is damaged further on. The scan throws when it reaches that line.
      if (isDamage(error)) return this.#finish(step);
      throw error;
    }
  }

  #start(start: StepStart): void {
    const awaitsBody = hasStreamedBody(start) && mayHoldModelCall(start);
    const call = awaitsBody ? undefined : this.#beginCall(start);
    const record = openViewRecord(start, awaitsBody || call !== undefined);
    const verdicts = "name" in start ? this.annotations.startCall(start) : [];
    this.#open.set(start.n, { record, awaitsBody, call, verdicts });
    this.#lastStarted = start.n;
  }

  #decodeStreamedBody(step: OpenStep): void {
    if (!step.awaitsBody) return;
    step.awaitsBody = false;
    step.call = this.#beginCall(step.record.start);
  }

  #beginCall(start: StepStart): OpenStep["call"] {
    if (!mayHoldModelCall(start)) return undefined;
    const body = this.#bodies.read(this.tape, start);
    const decoded = decodeStart(start, body?.json);
    if (!decoded) return undefined;
    const newCall = { n: start.n, parent: start.parent ?? null, request: decoded.request };
    // A program may act on a stream's last event without reading on to its end, so the step is still open.
    if (continuedId(decoded.request) !== undefined) this.#noteOpenReplies();
    const { call, changes } = isConversational(decoded)
      ? this.#calls.begin(newCall, body?.length ?? 0)
      : placeFirst(newCall);
    return { ...decoded, changes, messageCount: call.messageCount, tools: call.tools };
  }

  #noteOpenReplies(): void {
    for (const { record, call } of this.#open.values()) {
      if (!call?.protocol || record.chunks.length === 0) continue;
      const reply = readReply(this.tape, record, call.protocol);
      if (reply.complete) this.#noteReply(record.start.n, { ...call, reply });
    }
  }

  /** A background call stays open while its reply is not on the tape, since a live tape may still get it. */
  #end(step: OpenStep): ScannedStep | undefined {
    this.#decodeStreamedBody(step);
    const scanned = this.#scanned(step);
    return scanned.call?.reply.isPending ? undefined : this.#close(scanned);
  }

  #finish(step: OpenStep, runEnd = this.runEnd): ScannedStep {
    this.#decodeStreamedBody(step);
    return this.#close(this.#scanned(step, runEnd));
  }

  #close(scanned: ScannedStep): ScannedStep {
    const { n } = scanned.view;
    this.#open.delete(n);
    this.annotations.endCall(n);
    if (scanned.call) this.#noteReply(n, scanned.call);
    return scanned;
  }

  #noteReply(n: number, { protocol, request, reply }: ScannedCall): void {
    const held = request.link && !reply.error ? [reply.id, request.link.conversation] : [];
    const ids = protocol ? held.filter((id) => typeof id === "string") : [importedReplyId(n)];
    this.#calls.end(n, reply, ids);
  }

  #scanned({ record, call, verdicts }: OpenStep, runEnd = this.runEnd): ScannedStep {
    const { tape } = this;
    const facts: RunFacts = { createdAt: tape.header.createdAt, prices: this.#options.prices, runEnd };
    const shown = (view: StepView) => withBlobs(tape, view, this.#options);
    if (call) {
      const reply = readReply(tape, record, call.protocol);
      return { view: shown(modelStep(record, call, reply, facts)), call: { ...call, reply } };
    }
    return { view: shown(plainStep(record, verdicts, facts)), fileDigests: record.fileDigests };
  }
}

/** Every step of a tape in order, in bounded memory. Throws at damage, after all that comes before it. */
export function scanSteps(tape: Tape, options: ViewOptions = {}): Generator<ScannedStep> {
  return new Scanner(tape, options).steps();
}

export function isDamage(error: unknown): error is RetakeError {
  return error instanceof RetakeError && error.code === "damaged_tape";
}

/** Used in place of an array, because `Array.shift` copies a long array each time. */
class Queue<Item> {
  #items: Item[] = [];
  #taken = 0;

  get first(): Item | undefined {
    return this.#items[this.#taken];
  }

  push(item: Item): void {
    this.#items.push(item);
  }

  /** Drops the first item, and gives the one after it. */
  next(): Item | undefined {
    if (++this.#taken === this.#items.length) [this.#items, this.#taken] = [[], 0];
    return this.first;
  }
}
