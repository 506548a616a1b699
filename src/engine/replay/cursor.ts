import { ownTurn } from "../../node/platform.ts";
import { isStepEvent, type RunEnd, type StepEvent, type TapeEvent } from "../../tape/events.ts";
import type { Step } from "../step.ts";
import { type Divergence, missing } from "./divergence.ts";
import type { Progress } from "./progress.ts";
import { RetryWaits } from "./retry-waits.ts";
import { type Cue, Scheduler, type SchedulerOptions } from "./scheduler.ts";
import { hasFailed, isInside, type RecordedStep, returnedAtOnce, type Script } from "./script.ts";
import type { Serving } from "./serving.ts";
import type { Surroundings } from "./surroundings.ts";
import type { ToolLedger } from "./unaccounted.ts";

/** The decisions that the cursor leaves to the player. */
export interface Director {
  /** It is this step's turn to begin, and the program has asked for it. */
  admit(step: RecordedStep): void;
  /** The program has gone quiet without asking for this step. */
  stalled(step: RecordedStep): "keep waiting" | undefined;
  /** The cue for the place where the recorded program ended. */
  endCue(end: RunEnd): Cue | undefined;
  stop(divergence: Divergence): void;
  playedOut(): void;
}

interface CursorOptions extends SchedulerOptions {
  progress: Progress;
  surroundings: Surroundings;
  director: Director;
  /** Absent where uncaptured tools may run. */
  ledger: ToolLedger | undefined;
}

/** How far past a print or read to look for the call that followed it. */
const LOOK_AHEAD = 16;

/** Walks the tape, and releases each result once all that came before it has happened again. */
export class Cursor {
  readonly retryWaits: RetryWaits;
  readonly #options: CursorOptions;
  readonly #progress: Progress;
  readonly #scheduler: Scheduler;
  /** Events that were played, or queued, ahead of their place. */
  readonly #taken = new Set<TapeEvent>();
  readonly #queued: Cue[] = [];
  /** Tools that ran again and have their result ready. */
  readonly #endings = new Map<RecordedStep, () => void>();
  readonly #lastResult: number;
  #position = 0;
  #isPlayedOut = false;

  constructor(options: CursorOptions) {
    this.#options = options;
    this.#progress = options.progress;
    this.#lastResult = lastResultIn(options.progress.script);
    this.retryWaits = new RetryWaits({ skips: !options.realtime });
    this.#scheduler = new Scheduler(
      () => this.#nextCue(),
      () => this.#playOut(),
      options,
    );
  }

  get isPlayedOut(): boolean {
    return this.#isPlayedOut;
  }

  get isFlowing(): boolean {
    return this.#scheduler.isFlowing;
  }

  /** The program did something that the next event may be waiting for. */
  poke(): void {
    if (!this.#isPlayedOut || this.#queued.length > 0) this.#scheduler.poke();
  }

  stop(): void {
    this.#scheduler.stop();
  }

  /** Plays what cannot wait for its place: a synchronous tool's result, or a step from beyond the horizon. */
  begin(serving: Serving): void {
    const { recorded } = serving;
    const { script } = this.#progress;
    const isInOrder = this.#progress.isBeforeHorizon(recorded);
    if (isInOrder && !returnedAtOnce(recorded)) return;

    const [first] = recorded.events;
    const yieldsLater = first?.type === "step.iterator" && first.async;
    for (const event of script.timeline.slice(recorded.position + 1, recorded.lastPosition + 1)) {
      const owner = script.stepOf(event);
      if (owner !== recorded && !isInside(owner, recorded)) continue;
      const isNow = returnedAtOnce(recorded) && (!yieldsLater || event === first);
      if (isNow) serving.play(event);
      else if (isInOrder) continue;
      else this.#queued.push(this.#servedCue(event, serving));
      this.#taken.add(event);
    }
  }

  /** Resolves when a tool that has run again may hand over its result. */
  turnToEnd({ recorded }: Step): Promise<void> {
    if (!recorded || !this.#hasTurnToEnd(recorded) || recorded.lastPosition < this.#position - 1)
      return ownTurn();
    this.poke();
    return new Promise((resolve) => this.#endings.set(recorded, resolve));
  }

  #hasTurnToEnd(recorded: RecordedStep): boolean {
    const { entered, route } = this.#progress;
    const isPlainResult = recorded.events[0]?.type === "step.end";
    return (
      !this.#isPlayedOut && entered.has(recorded) && isPlainResult && recorded.lastPosition < route.horizon
    );
  }

  #nextCue(): Cue | undefined {
    const { timeline } = this.#progress.script;
    while (this.#queued.length === 0 && this.#position < timeline.length) {
      const position = this.#position++;
      const cue = this.#cueFor(timeline[position] as TapeEvent, position);
      if (cue) return cue;
    }
    return this.#queued.shift();
  }

  #cueFor(event: TapeEvent, position: number): Cue | undefined {
    const { surroundings, director } = this.#options;
    const owner = this.#progress.script.stepOf(event);
    const serving = this.#progress.servingOver(owner);
    if (serving && event !== serving.recorded.start) {
      surroundings.skip(event);
      return this.#taken.has(event) ? undefined : this.#servedCue(event, serving);
    }

    const isInPlay = position < this.#progress.route.horizon || surroundings.playsBeyondHorizon(event);
    if (!isInPlay || !this.#progress.isRunning(isStepEvent(event) ? owner?.parent : owner)) {
      surroundings.skip(event);
      return undefined;
    }
    if (event.type === "run.end") return director.endCue(event);
    if (isStepEvent(event)) return owner && this.#unservedCue(event, owner);
    // With no result left to hold back, waiting would only revive the event loop of a program that is ending.
    if (position > this.#lastResult) return undefined;
    return surroundings.cueFor(event, () => this.#hasOvertaken(position));
  }

  /** A step's start, or the end of a tool that runs again. */
  #unservedCue(event: StepEvent, recorded: RecordedStep): Cue | undefined {
    const { director } = this.#options;
    const progress = this.#progress;
    const patient = { patience: "long", keepsAlive: false } as const;
    if (event.type === "step.start") {
      return {
        t: event.t,
        wait: {
          ...patient,
          isOver: () => progress.claims.has(recorded) || !progress.isBeforeHorizon(recorded),
          onBlocked: () => this.retryWaits.hurry(recorded),
          onTimeout: () => director.stalled(recorded),
        },
        fire: () => progress.isBeforeHorizon(recorded) && director.admit(recorded),
        wakesProgram: progress.route.roleOf(recorded) !== "serve",
      };
    }

    if (!this.#hasTurnToEnd(recorded)) return undefined;
    const isOver = () => this.#endings.has(recorded) || !progress.claims.get(recorded)?.isOpen;
    return {
      t: event.t,
      wait: { ...patient, isOver },
      fire: () => this.#endings.get(recorded)?.(),
      wakesProgram: true,
    };
  }

  #servedCue(event: TapeEvent, serving: Serving): Cue {
    const { director, ledger } = this.#options;
    const { step, recorded } = serving;
    const { t } = event;
    if (!isStepEvent(event) || event.n !== recorded.start.n) return { t, fire: () => serving.play(event) };

    // The program itself broke these off, and has to do so again.
    const outcome = event.type === "step.end" && step.crossing.kind === "http" ? event.outcome : undefined;
    if (outcome === "cancelled") return { t };
    if (outcome === "aborted") {
      const onTimeout = () => {
        if (this.#progress.route.mayGoLive) serving.play(event);
        else director.stop(missing(recorded, "did not abort this call, as it had"));
      };
      return { t, wait: { isOver: () => !step.isOpen, patience: "long", keepsAlive: true, onTimeout } };
    }

    const fire = () => {
      const objection = event.type === "step.response" ? ledger?.objectionTo(recorded) : undefined;
      if (objection) return director.stop(objection);
      this.retryWaits.delivering(hasFailed(recorded) ? recorded : undefined, t);
      serving.play(event);
    };
    return { t, fire, wakesProgram: true };
  }

  /** Whether the program has already made the call that followed this event, with no result in between. */
  #hasOvertaken(position: number): boolean {
    const { script, claims, isLive } = this.#progress;
    const next = script.timeline.slice(position + 1, position + LOOK_AHEAD).find(isStepEvent);
    const owner = next?.type === "step.start" ? script.stepOf(next) : undefined;
    return owner !== undefined && (claims.has(owner) || isLive);
  }

  #playOut(): void {
    if (this.#isPlayedOut) return;
    this.#isPlayedOut = true;
    this.#options.surroundings.playedOut();
    for (const end of this.#endings.values()) end();
    this.#options.director.playedOut();
  }
}

/** The place of the last event that reaches the program. An abrupt end is one, since replay brings it about. */
function lastResultIn({ timeline, wasKilled, end }: Script): number {
  if (wasKilled || end?.exitedIn !== undefined) return timeline.length;
  return timeline.findLastIndex(
    (event) => isStepEvent(event) || event.type === "wake" || event.type === "stdin",
  );
}
