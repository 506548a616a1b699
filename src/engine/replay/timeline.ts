import { isStepEvent, type StepEvent, type StepSend, type TapeEvent } from "../../tape/events.ts";
import type { Step } from "../run.ts";
import type { AmbientReplay } from "./ambient.ts";
import type { RecordedEnding } from "./ending.ts";
import {
  hasFailed,
  isInside,
  type LoadedTape,
  type RecordedStep,
  reconnects,
  wasSynchronous,
} from "./loaded-tape.ts";
import { changed, type Mismatch, missing } from "./mismatch.ts";
import type { Progress } from "./progress.ts";
import { RetryWaits } from "./retry-waits.ts";
import { type Action, Scheduler } from "./scheduler.ts";
import { SendChecker, sentLess } from "./send-checker.ts";
import { ServedStep, type ServingContext } from "./served-step.ts";
import type { Volatile } from "./volatile/volatile.ts";

const SIGNAL_DELAY_MS = 500;

/** The decisions that the timeline leaves to the replayer. */
export interface TimelineListener {
  /** It is this step's turn to begin, and the program has asked for it. */
  admit(step: RecordedStep): void;
  /** The program has gone idle without asking for this step. */
  stalled(step: RecordedStep, state: { isExiting: boolean }): "keep waiting" | undefined;
  /** A served connection can be followed no further: it has reached the cut, or the program sent something else. */
  leftTape(served: ServedStep, mismatch: Mismatch | undefined): void;
  /** All that comes before the mode's `livePosition` has happened again. */
  goLive(): void;
  stop(mismatch: Mismatch): void;
  endOfTape(): void;
}

interface TimelineOptions extends ServingContext {
  progress: Progress;
  ambient: AmbientReplay;
  /** Given where the program must end as the recorded one did. */
  ending: RecordedEnding | undefined;
  /** Why this result must not be served, if it asks for a tool that would really run. */
  refusalFor(event: StepEvent): Mismatch | undefined;
  ignoreFields: readonly string[];
  volatile: Volatile;
  realtime: boolean;
  listener: TimelineListener;
}

/** How far past a print or a read to look for the call that followed it. */
const LOOK_AHEAD = 16;

/** Walks the tape, and serves each result once all that came before it has happened again. */
export class Timeline {
  readonly served = new Map<RecordedStep, ServedStep>();
  readonly retryWaits = new RetryWaits();
  readonly sends: SendChecker;

  readonly #options: TimelineOptions;
  readonly #tape: LoadedTape;
  readonly #progress: Progress;
  readonly #scheduler: Scheduler;
  /** Connections that have reached their first send after the cut. */
  readonly #left = new Set<ServedStep>();
  /** Events that were served, or queued, ahead of their position. */
  readonly #taken = new Set<TapeEvent>();
  readonly #queue: Action[] = [];
  /** For a step that is served out of order, the events that wait for the program's next send. */
  readonly #backlog = new Map<ServedStep, TapeEvent[]>();
  /** Tools that ran again and have their result ready. */
  readonly #results = new Map<RecordedStep, () => void>();
  readonly #lastResultPosition: number;
  #position = 0;
  #isAtEnd = false;

  constructor(options: TimelineOptions) {
    this.#options = options;
    this.#tape = options.tape;
    this.#progress = options.progress;
    this.#lastResultPosition = lastResultPosition(options.tape);
    this.sends = new SendChecker(options, { position: () => this.#position, isAtEnd: () => this.#isAtEnd });
    const source = { next: () => this.#nextAction(), drained: () => this.#reachEnd() };
    this.#scheduler = new Scheduler(source, options.run.options.clock, options);
  }

  get isBusy(): boolean {
    return this.#scheduler.isBusy;
  }

  /** The program did something that the next event may be waiting for. */
  notify(): void {
    if (!this.#isAtEnd || this.#queue.length > 0) this.#scheduler.notify();
  }

  stop(): void {
    this.#scheduler.stop();
  }

  /** Begins to serve a step. A synchronous result, or a step from after the cut, cannot wait for its position. */
  serve(step: Step, recorded: RecordedStep): void {
    const served = new ServedStep(step, recorded, this.#options);
    this.served.set(recorded, served);
    const isInOrder = this.#progress.isBeforeCut(recorded);
    if (!isInOrder || wasSynchronous(recorded)) this.#serveAhead(served, isInOrder);
    this.compareSends(served);
  }

  /** Serves once more a step from before the cut, whose first serving may still be under way. */
  serveAgain(step: Step, recorded: RecordedStep): void {
    const served = new ServedStep(step, recorded, this.#options);
    this.#serveAhead(served, false);
    this.compareSends(served);
  }

  /** Compares what the program has sent on a served step with the tape. */
  compareSends(served: ServedStep): void {
    const mismatch = this.sends.compare(served);
    if (mismatch) return this.#options.listener.leftTape(served, mismatch);
    this.#queueBacklog(served);
    this.notify();
  }

  /** True where the result of a tool that ran again must wait for its recorded position. */
  holdsResult(recorded: RecordedStep, deliver: () => void): boolean {
    if (!this.#hasTurnToEnd(recorded) || recorded.lastPosition < this.#position - 1) return false;
    this.#results.set(recorded, deliver);
    this.notify();
    return true;
  }

  /** The served step that this one is, or is skipped with. */
  servedOver(step: RecordedStep | undefined): ServedStep | undefined {
    return step && (this.served.get(step) ?? this.servedOver(step.parent));
  }

  #nextAction(): Action | undefined {
    const { events } = this.#tape;
    while (this.#queue.length === 0 && this.#position < events.length) {
      const position = this.#position++;
      if (position === this.#progress.mode.livePosition) this.#options.listener.goLive();
      const action = this.#actionFor(events[position] as TapeEvent, position);
      if (action) return action;
    }
    return this.#queue.shift();
  }

  #actionFor(event: TapeEvent, position: number): Action | undefined {
    const { ambient, ending, listener } = this.#options;
    const { cut, mode } = this.#progress;
    if (ending?.isKillAt(position)) return undefined;
    const owner = this.#tape.stepOf(event);
    const served = this.servedOver(owner);
    if (served && event !== served.recorded.start) {
      ambient.skip(event);
      if (this.#taken.has(event) || this.#left.has(served) || served.step.origin === "live") return undefined;
      // Messages that arrive before the first send after the cut answer what was sent before it.
      const isNewTraffic = position >= cut.position && isProgramsDoing(event, served.recorded);
      if (!isNewTraffic || !reconnects(served.recorded)) return this.#servedAction(event, served);
      this.#left.add(served);
      listener.leftTape(served, undefined);
      return undefined;
    }

    // A run that never goes live has no input but the tape's.
    const isInPlay = position < cut.position || (event.type === "stdin" && !mode.mayGoLive);
    if (!isInPlay || !this.#progress.isRunning(isStepEvent(event) ? owner?.parent : owner)) {
      ambient.skip(event);
      return undefined;
    }
    if (owner && this.#progress.optional.has(owner)) return undefined;
    if (event.type === "run.end") return ending?.actionFor(event);
    if (event.type === "step.start") return owner && this.#startAction(owner);
    if (event.type === "step.end") return owner && this.#ownResultAction(event, owner);
    if (isStepEvent(event)) return undefined;
    // With no result left to hold back, waiting would only revive the event loop of a program that is ending.
    if (position > this.#lastResultPosition) return undefined;
    return ambient.actionFor(event, () => this.#hasOvertaken(position));
  }

  #startAction(recorded: RecordedStep): Action {
    const { listener } = this.#options;
    const progress = this.#progress;
    return {
      t: recorded.start.t,
      wait: {
        isOver: () => progress.claims.has(recorded) || !progress.isBeforeCut(recorded),
        timeout: "long",
        keepsAlive: false,
        onStart: () => this.#options.realtime || this.retryWaits.skipBefore(recorded),
        onTimeout: (state) => listener.stalled(recorded, state),
      },
      run: () => progress.isBeforeCut(recorded) && listener.admit(recorded),
      wakesProgram: progress.mode.roleOf(recorded) !== "serve",
    };
  }

  /** The end of a tool or a child that runs again. */
  #ownResultAction({ t }: StepEvent, recorded: RecordedStep): Action | undefined {
    if (!this.#hasTurnToEnd(recorded)) return undefined;
    const isOver = () => this.#results.has(recorded) || !this.#progress.claims.get(recorded)?.isOpen;
    const run = () => {
      const deliver = this.#results.get(recorded);
      this.#results.delete(recorded);
      deliver?.();
    };
    return { t, wait: { isOver, timeout: "long", keepsAlive: false }, run, wakesProgram: true };
  }

  /** Ctrl-C reaches a command and its supervisor at once, so the abort that it causes may be on the tape ahead of it. */
  #precedesSignal(t: number): boolean {
    for (let position = this.#position; position < this.#progress.cut.position; position++) {
      const event = this.#tape.events[position];
      if (!event || event.t > t + SIGNAL_DELAY_MS) break;
      if (event.type === "wake" && event.source === "signal") return true;
    }
    return false;
  }

  #servedAction(event: TapeEvent, served: ServedStep): Action {
    const { listener, refusalFor } = this.#options;
    const { step, recorded } = served;
    const { t } = event;
    if (!isStepEvent(event) || event.n !== recorded.start.n) return { t, run: () => served.serve(event) };
    if (event.type === "step.send") return this.#sendAction(event, served);

    // The program itself ended these, and has to do so again.
    const mayStayOpen = recorded.kind.isConnection || recorded.use !== undefined;
    const outcome = event.type === "step.end" && mayStayOpen ? event.outcome : undefined;
    if (outcome === "cancelled" || (outcome === "aborted" && this.#precedesSignal(t))) return { t };
    if (outcome === "aborted") {
      const onTimeout = () => {
        if (this.#progress.mode.mayGoLive) served.serve(event);
        else listener.stop(missing(recorded, "did not abort this call, as it had"));
      };
      return { t, wait: { isOver: () => !step.isOpen, timeout: "long", keepsAlive: true, onTimeout } };
    }

    const run = () => {
      if (step.origin === "live") return;
      const diff = event.type === "step.end" ? this.sends.finish(served) : undefined;
      const mismatch = diff === undefined ? refusalFor(event) : changed(recorded, diff);
      if (mismatch) return listener.stop(mismatch);
      this.retryWaits.serving(hasFailed(recorded) ? recorded : undefined, t);
      const skipped = event.type === "step.receive" && this.servedOver(this.#toolOf(event));
      if (skipped) served.serveAnswer(event, skipped.step.n);
      else served.serve(event);
    };
    return { t, run, wakesProgram: true };
  }

  /** Results that came after a send wait until the program has sent it again. */
  #sendAction(event: StepSend, served: ServedStep): Action {
    const { step, recorded } = served;
    const isOver = () => !step.isOpen || step.origin === "live" || this.sends.hasReached(served, event);
    const onTimeout = () => {
      const mayDiffer = recorded.use === "one input" && this.#progress.isLive;
      if (!mayDiffer) this.#options.listener.leftTape(served, sentLess(recorded));
    };
    // A command that the program did not wait for kept no process alive.
    const keepsAlive = recorded.use === undefined || recorded.end?.outcome !== "cancelled";
    const skipped = this.servedOver(this.#toolOf(event));
    const run = () => skipped && served.copySend(event, skipped.step.n);
    // Node's own timer may be what stops a command, and it counts from the command's start.
    const since = recorded.use && recorded.start.t;
    return { t: event.t, wait: { isOver, timeout: "long", since, keepsAlive, onTimeout }, run };
  }

  #serveAhead(served: ServedStep, isInOrder: boolean): void {
    const { recorded } = served;
    const first = recorded.firstResult?.event;
    const yieldsLater = first?.type === "step.iterator" && first.async;
    const backlog: TapeEvent[] = [];
    for (const event of this.#tape.events.slice(recorded.position + 1, recorded.lastPosition + 1)) {
      const owner = this.#tape.stepOf(event);
      if (owner !== recorded && !isInside(owner, recorded)) continue;
      const isNow = wasSynchronous(recorded) && (!yieldsLater || event === first);
      if (isNow) served.serve(event);
      else if (isInOrder) continue;
      else backlog.push(event);
      if (this.served.get(recorded) === served) this.#taken.add(event);
    }
    if (backlog.length > 0) this.#backlog.set(served, backlog.reverse());
  }

  /** Queues events up to the next send that the program has not made, so that the queue never waits for one. */
  #queueBacklog(served: ServedStep): void {
    const backlog = this.#backlog.get(served) ?? [];
    for (let event = backlog.at(-1); event; event = backlog.at(-1)) {
      const isOwnSend = event.type === "step.send" && event.n === served.recorded.start.n;
      if (isOwnSend && !this.sends.hasReached(served, event as StepSend)) return;
      this.#queue.push(this.#servedAction(event, served));
      backlog.pop();
    }
  }

  #toolOf({ tool }: { tool?: number }): RecordedStep | undefined {
    return tool === undefined ? undefined : this.#tape.steps.get(tool);
  }

  #hasTurnToEnd(recorded: RecordedStep): boolean {
    const { entered, cut } = this.#progress;
    const isPlainResult = (recorded.use ? recorded.end : recorded.firstResult?.event)?.type === "step.end";
    return !this.#isAtEnd && entered.has(recorded) && isPlainResult && recorded.lastPosition < cut.position;
  }

  /** Whether the program has already made the call that followed this event, with no result in between. */
  #hasOvertaken(position: number): boolean {
    const next = this.#tape.events.slice(position + 1, position + LOOK_AHEAD).find(isStepEvent);
    const owner = next?.type === "step.start" ? this.#tape.stepOf(next) : undefined;
    return owner !== undefined && (this.#progress.claims.has(owner) || this.#progress.isLive);
  }

  #reachEnd(): void {
    if (this.#isAtEnd) return;
    this.#isAtEnd = true;
    this.#options.ambient.endOfTape();
    for (const deliver of this.#results.values()) deliver();
    this.#options.listener.endOfTape();
  }
}

/** A command that ends by itself is served to its end, so that it is never started twice. */
function isProgramsDoing(event: TapeEvent, { use }: RecordedStep): boolean {
  return event.type === "step.send" || (event.type === "step.end" && (!use || event.outcome === "cancelled"));
}

/** The position of the last event that reaches the program. An abrupt end counts, since replay brings it about. */
function lastResultPosition({ events, wasKilled, end }: LoadedTape): number {
  if (wasKilled || end?.exitedIn !== undefined) return events.length;
  return events.findLastIndex(
    (event) => isStepEvent(event) || event.type === "wake" || event.type === "stdin",
  );
}
