import { RetakeError } from "../base/errors.ts";
import type { WireReply } from "../providers/index.ts";
import { isStepEvent, type RunEnd, type StepStart, type TapeEvent } from "../tape/events.ts";
import type { Tape } from "../tape/tape.ts";
import { Annotations } from "./annotations.ts";
import { recallCall } from "./context.ts";
import { changesBetween, messageEdits } from "./context-changes.ts";
import { Conversations, type Standing } from "./conversations.ts";
import {
  type DecodedRequest,
  decodeStart,
  importedReplyId,
  isConversational,
  mayHoldModelCall,
  readReply,
} from "./model-call.ts";
import { type ViewOptions, withBlobs } from "./options.ts";
import { RequestBodies } from "./request-bodies.ts";
import { addToRecord, openRecord, type StepRecord } from "./step-record.ts";
import { callStep, httpStep, modelStep, type RunFacts } from "./step-view.ts";
import type { StepView, Verdict } from "./types.ts";

/** How much of a tape may wait in memory behind a step that is still open. */
const MAX_WAITING_BYTES = 16_000_000;

export interface ScannedStep {
  view: StepView;
  /** Set for a model step. Its text is in stored form, with blob markers. */
  call?: ScannedCall;
}

export interface ScannedCall extends DecodedRequest, Standing {
  reply: WireReply;
}

interface OpenStep {
  record: StepRecord;
  call?: Omit<ScannedCall, "reply"> | undefined;
  verdicts: Verdict[];
}

/** Turns a tape's events into steps, holding only those that are open and each conversation's latest call. */
export class Scanner {
  /** To follow a live tape, set this to a later opening of it and carry on. */
  tape: Tape;
  readonly annotations = new Annotations();
  runEnd: RunEnd | undefined;
  /** The time of the latest event. */
  latestMs = 0;

  readonly #options: ViewOptions;
  readonly #bodies = new RequestBodies();
  readonly #conversations = new Conversations((n) => recallCall(this.tape, n));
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
    } else if (event.type === "step.start") {
      this.#start(event);
    } else if (isStepEvent(event)) {
      const step = this.#open.get(event.n);
      if (step) addToRecord(this.tape, step.record, event);
      if (step && event.type === "step.end") return this.#finish(step);
    } else {
      this.annotations.add(event, this.#lastStarted);
    }
    return undefined;
  }

  /** The steps that have not ended, as they stand. */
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

  /** Looks ahead for the end of a long step, such as a sub-agent, so that those inside it need not wait. */
  #finishAhead(n: number): ScannedStep | undefined {
    const step = this.#open.get(n);
    if (!step) return undefined;
    try {
      const record = { ...step.record, chunks: [], responseBytes: 0 };
      for (const event of this.tape.stepEvents(n)) addToRecord(this.tape, record, event);
      return this.#finish({ ...step, record });
    } catch (error) {
      // Damage further on. The scan reports it when it gets there.
      if (isDamage(error)) return this.#finish(step);
      throw error;
    }
  }

  #start(start: StepStart): void {
    const record = openRecord(start);
    const call = this.#beginCall(start);
    if (!call) record.discardsChunks = true;
    const verdicts =
      start.kind === "tool" || start.kind === "effect" ? this.annotations.startCall(start) : [];
    this.#open.set(start.n, { record, call, verdicts });
    this.#lastStarted = start.n;
  }

  #beginCall(start: StepStart): OpenStep["call"] {
    if (!mayHoldModelCall(start)) return undefined;
    const body = this.#bodies.read(this.tape, start);
    const decoded = decodeStart(start, body?.json);
    if (!decoded) return undefined;
    const { request } = decoded;
    if (!isConversational(decoded)) {
      const changes = changesBetween(undefined, request, messageEdits([], request.messages));
      return { ...decoded, changes, messageCount: request.messages.length, tools: [] };
    }
    // A program may act on a stream's last event and never read on to its end.
    if (request.link?.after ?? request.link?.conversation) this.#noteOpenReplies();
    return {
      ...decoded,
      ...this.#conversations.begin(start.n, start.parent ?? null, request, body?.length ?? 0),
    };
  }

  #noteOpenReplies(): void {
    for (const { record, call } of this.#open.values()) {
      if (!call?.protocol || record.chunks.length === 0) continue;
      const reply = readReply(this.tape, record, call.protocol);
      if (reply.complete) this.#noteReply(record.start.n, { ...call, reply });
    }
  }

  #finish(step: OpenStep): ScannedStep {
    const { n } = step.record.start;
    const scanned = this.#scanned(step);
    this.#open.delete(n);
    this.annotations.endCall(n);
    if (scanned.call) this.#noteReply(n, scanned.call);
    return scanned;
  }

  #noteReply(n: number, { protocol, request, reply }: ScannedCall): void {
    const held = request.link && !reply.error ? [reply.id, request.link.conversation] : [];
    const ids = protocol ? held.filter((id) => typeof id === "string") : [importedReplyId(n)];
    this.#conversations.end(n, reply, ids);
  }

  #scanned({ record, call, verdicts }: OpenStep): ScannedStep {
    const { tape } = this;
    const { start } = record;
    const facts: RunFacts = {
      createdAt: tape.header.createdAt,
      prices: this.#options.prices,
      runEnd: this.runEnd,
    };
    const shown = (view: StepView) => withBlobs(tape, view, this.#options);
    if (call) {
      const reply = readReply(tape, record, call.protocol);
      return { view: shown(modelStep(record, call, reply, facts)), call: { ...call, reply } };
    }
    if (start.kind === "http") return { view: shown(httpStep(record, start, facts)) };
    if (start.kind === "model") throw new Error(`Step ${start.n} is a model call without a request`);
    return { view: shown(callStep(record, start, verdicts)) };
  }
}

/** Every step of a tape in order, in bounded memory. Throws at damage, after all that comes before it. */
export function scanSteps(tape: Tape, options: ViewOptions = {}): Generator<ScannedStep> {
  return new Scanner(tape, options).steps();
}

export function isDamage(error: unknown): error is RetakeError {
  return error instanceof RetakeError && error.code === "damaged_tape";
}

/** `Array.shift` copies a long array each time. */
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
