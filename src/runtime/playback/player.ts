import {
  isStepEvent,
  type Patches,
  type StepEvent,
  type TapeEvent,
  type TerminalEvent,
  type UncapturedEvent,
} from "../../events/tape-events.ts";
import { mayBeModelCall } from "../../wire/index.ts";
import { ownTurn } from "../platform.ts";
import type { Session } from "../session.ts";
import type { Step } from "../step.ts";
import * as why from "./divergence.ts";
import { type Answer, answerStep, objectionToSending, RequestPatcher } from "./going-live.ts";
import { type Asked, Matcher } from "./matcher.ts";
import { RetryWaits } from "./retry-waits.ts";
import { type Cut, type Route, routeFor } from "./route.ts";
import { type Cue, Scheduler } from "./scheduler.ts";
import { hasFailed, isInside, type RecordedStep, returnedAtOnce, type Script } from "./script.ts";
import { Restorer, Serving } from "./serving.ts";
import { type Input, type Parked, Surroundings } from "./surroundings.ts";
import { ToolLedger } from "./unaccounted.ts";

export interface PlaybackOptions {
  cut: Cut;
  /** Given to one step in place of running it. */
  answer?: (Answer & { step: number }) | undefined;
  patches?: Patches | undefined;
  ignoreFields?: string[] | undefined;
  runTools?: boolean | undefined;
  realtime?: boolean | undefined;
}

export interface Playback extends PlaybackOptions {
  script: Script;
  /** Whether this thread's standard streams, signals and children belong to the run. */
  ownsProcess: boolean;
  /** This may be another script of the same command, so it is not expected to make the recorded calls. */
  isTentative?(): boolean;
  /** The run must stop. Where the process cannot be ended, every later crossing fails. */
  onHalt(divergence: why.Divergence): void;
  /** The first step is about to go live. `skipped` names the tools that were served. */
  onLive?(step: number, skipped: string[]): void;
  /** All that the tape holds has been played. */
  onPlayedOut?(): void;
}

/** How many of the steps to come are considered when saying which one a call should have been. */
const NEAR_STEPS = 16;

/**
 * Plays a tape to a program. Each call is matched with a recorded step; a cursor walks the tape and releases
 * results in recorded order; and at the cut, if there is one, calls go live.
 */
export class Player {
  isLive = false;
  readonly terminal: TerminalEvent | undefined;

  readonly #session: Session;
  readonly #playback: Playback;
  readonly #script: Script;
  readonly #route: Route;
  readonly #matcher: Matcher;
  readonly #ledger: ToolLedger | undefined;
  readonly #surroundings: Surroundings;
  readonly #scheduler: Scheduler;
  readonly #patcher: RequestPatcher;
  readonly #retries = new RetryWaits();

  /** Recorded steps that the program has asked for. */
  readonly #claims = new Map<RecordedStep, Step>();
  readonly #servings = new Map<RecordedStep, Serving>();
  readonly #entered = new Set<RecordedStep>();
  /** Steps whose events were played outside the cursor's order. */
  readonly #playedApart = new Set<RecordedStep>();
  readonly #extraCues: Cue[] = [];
  /** Calls from after the cut that came before the last one ahead of it. */
  #early: Step[] = [];
  readonly #endings = new Map<RecordedStep, () => void>();
  #answer: PlaybackOptions["answer"];
  #cursor = 0;
  #isPlayedOut = false;
  #halt: why.Divergence | undefined;

  constructor(session: Session, playback: Playback) {
    const { script } = playback;
    this.#session = session;
    this.#playback = playback;
    this.#script = script;
    this.#answer = playback.answer;
    this.#patcher = new RequestPatcher(playback.patches);
    this.#route = routeFor(script, playback.cut);
    this.#matcher = new Matcher(script, session.scrubber, playback.ignoreFields ?? []);
    this.#ledger = playback.runTools ? undefined : new ToolLedger(script);
    this.#surroundings = new Surroundings(script, session, new Restorer(script, session));
    this.terminal = script.eventsOfType("terminal")[0];
    this.#scheduler = new Scheduler(
      () => this.#nextCue(),
      () => this.#playedOut(),
      playback,
    );
    if (playback.cut.kind === "models") session.recorder?.sink.cutAt(1);
    this.poke();
  }

  // What the boundaries ask.

  offer(step: Step): void {
    if (this.#halt) return this.#refuse(step, this.#halt);
    const within = step.parent?.recorded;
    const isInLiveTool = step.parent !== undefined && !(within && this.#entered.has(within));
    const isPastDivergence = this.isLive && this.#playback.cut.kind === "divergence";
    if (isInLiveTool || isPastDivergence || this.#isRehearsedModelCall(step)) return this.#launch(step);

    const asked = this.#matcher.ask(step.crossing);
    const recorded = this.#matcher.take(asked, within, { reuse: this.#playback.cut.kind === "models" });
    if (!recorded) return this.#unmatched(step, asked);
    step.recorded = recorded;
    this.#claims.set(recorded, step);

    if (recorded.position >= this.#route.horizon) this.#beyondHorizon(step, recorded, asked);
    else if (returnedAtOnce(recorded) || runsAgain(step) || this.#isUnfinishedTool(recorded))
      this.#admit(recorded);
    this.poke();
  }

  poke(): void {
    if (!this.#isPlayedOut || this.#extraCues.length > 0) this.#scheduler.poke();
  }

  read(tool: Step | undefined, site: string): { value: unknown } | undefined {
    if (tool && !tool.recorded) return undefined;
    const { kind } = this.#playback.cut;
    // Steps past the horizon may still be served in these modes, and their requests hold what was read.
    const horizon = kind === "resume" || kind === "models" ? Number.POSITIVE_INFINITY : this.#route.horizon;
    this.poke();
    return this.#surroundings.read(tool?.recorded?.start.n, site, horizon);
  }

  expectsWake(tool: Step | undefined, key: string): boolean {
    if (tool && !tool.recorded) return false;
    return this.#surroundings.hasTurn(tool?.recorded?.start.n, key, this.#route.horizon);
  }

  park(tool: Step | undefined, key: string, parked: Parked): void {
    this.#surroundings.park(tool?.recorded?.start.n, key, parked);
    this.poke();
  }

  /** Whether a timer whose real time has come must wait: for its turn, or for results that came before it. */
  holdsBackTimer(tool: Step | undefined, key: string): boolean {
    return !this.#halt && (this.expectsWake(tool, key) || (!this.isLive && this.#scheduler.isFlowing));
  }

  get mayBeRetryWait(): boolean {
    return this.#retries.isAfterFailure && !this.#playback.realtime;
  }

  offerRetryWait(ms: number, fire: () => void): void {
    this.#retries.offer(ms, fire);
  }

  /** Resolves when a tool that has run again may hand over its result. */
  turnToEnd({ recorded }: Step): Promise<void> {
    const position = recorded?.end && this.#entered.has(recorded) ? recorded.lastPosition : undefined;
    const hasTurn = position !== undefined && position < this.#route.horizon && !this.#isPlayedOut;
    if (!recorded || !hasTurn || recorded.events.length > 1 || position < this.#cursor - 1) return ownTurn();
    this.poke();
    return new Promise((resolve) => this.#endings.set(recorded, resolve));
  }

  printed(bytes: Buffer): void {
    this.#surroundings.printed(bytes);
    this.poke();
  }

  set input(input: Input) {
    this.#surroundings.input = input;
  }

  get servesInput(): boolean {
    return !this.#isPlayedOut || !this.#mayGoLive;
  }

  allowUncaptured(what: UncapturedEvent["what"], target: string): boolean {
    if (!this.#halt && (this.isLive || this.#playback.runTools)) return true;
    this.#stop(why.uncapturedCrossing(what, target));
    return false;
  }

  /** The program has ended. Says how it differed from its recording, if it did. */
  finish({ compareStdout }: { compareStdout: boolean }): why.Divergence | undefined {
    this.#scheduler.stop();
    const { cut } = this.#playback;
    const [missed] = this.#stillExpected();
    if (this.#halt || cut.kind === "models") return this.#halt;
    if (cut.kind === "divergence" || cut.kind === "resume") {
      if (missed && cut.kind === "resume" && !this.isLive) return why.missing(missed);
      this.#session.recorder?.sink.cutAt(this.#route.cutAt ?? missed?.start.n ?? this.#script.steps.size + 1);
      return undefined;
    }
    if (cut.kind === "step") {
      const unreached = this.#script.steps.get(this.#answer?.step ?? cut.at);
      const fellShort = !this.isLive || this.#answer !== undefined;
      return fellShort && unreached ? why.missing(missed ?? unreached) : undefined;
    }
    if (missed) return why.missing(missed);
    if (!compareStdout) return undefined;

    const { recorded, actual } = this.#surroundings.stdout();
    // A process that was killed may have printed more than it lived to record.
    const wasKilled = (this.#script.end?.status ?? "interrupted") === "interrupted";
    const isSame = wasKilled ? actual.startsWith(recorded) : actual === recorded;
    return isSame ? undefined : why.differentStdout(recorded, actual);
  }

  // Deciding what becomes of a call.

  get #mayGoLive(): boolean {
    return this.#playback.cut.kind !== "none" && this.#playback.cut.kind !== "models";
  }

  #isRehearsedModelCall({ crossing }: Step): boolean {
    const isModelCall = crossing.kind === "http" && mayBeModelCall(crossing.method, crossing.url);
    return isModelCall && this.#playback.cut.kind === "models";
  }

  /** Nothing says whether such a tool is synchronous, so it cannot be made to wait. */
  #isUnfinishedTool(recorded: RecordedStep): boolean {
    return recorded.start.kind !== "http" && !recorded.end && this.#mayGoLive;
  }

  #unmatched(step: Step, asked: Asked): void {
    const expected = this.#stillExpected();
    if (this.#playback.cut.kind === "divergence") {
      this.#cutHere();
      this.#launch(step);
    } else if (this.#mayGoLive && (this.isLive || expected.length === 0)) {
      this.#admitClaimed();
      this.#launch(step);
    } else {
      const pool = this.#playback.cut.kind === "models" ? [...this.#script.steps.values()] : expected;
      const near = pool.filter((recorded) => recorded.parent === step.parent?.recorded);
      const nearest = this.#matcher.nearest(asked, this.#couldComeNow(near));
      this.#stop(nearest ? why.changed(this.#matcher, nearest, asked) : why.extra(this.#script, asked));
    }
  }

  /** The steps that began before any of them had a result, which makes them siblings rather than successors. */
  #couldComeNow(steps: RecordedStep[]): RecordedStep[] {
    if (this.#playback.cut.kind === "models") return steps;
    const firstResult = steps[0]?.firstResult ?? Number.POSITIVE_INFINITY;
    return steps.filter(({ position }) => position < firstResult);
  }

  #beyondHorizon(step: Step, recorded: RecordedStep, asked: Asked): void {
    const isServed = this.#playback.cut.kind !== "divergence" && this.#route.roleOf(recorded) !== "live";
    if (isServed) this.#admit(recorded);
    else if (this.isLive || returnedAtOnce(recorded) || this.#stillExpected().length === 0)
      this.#unmatched(step, asked);
    else this.#early.push(step);
  }

  /** Lets a claimed step begin, in the role that the route gives it. */
  #admit(recorded: RecordedStep): void {
    const step = this.#claims.get(recorded);
    if (!step || (step.n > 0 && step.isOpen)) return;
    const role = this.#route.roleOf(recorded);
    if (role === "live") {
      this.#launch(step);
    } else if (role === "enter" || runsAgain(step)) {
      this.#entered.add(recorded);
      if (this.#answer?.step === recorded.start.n) this.#launch(step);
      else step.goLive();
    } else if (step.n === 0) {
      this.#serve(step, recorded);
    }
  }

  #serve(step: Step, recorded: RecordedStep): void {
    const serving = new Serving(step, recorded, this.#session, this.#script);
    this.#servings.set(recorded, serving);
    if (recorded.end?.injected)
      this.#patcher.noteInjected(step.crossing, this.#script.responseBody(recorded));
    const [first] = recorded.events;
    const isAsyncIterator = first?.type === "step.iterator" && first.async;
    if (recorded.position < this.#route.horizon && !returnedAtOnce(recorded)) return;
    if (recorded.position < this.#route.horizon && isAsyncIterator) return serving.play(first);

    this.#playedApart.add(recorded);
    const events = this.#script.timeline
      .slice(recorded.position + 1, recorded.lastPosition + 1)
      .filter((event) => {
        const owner = this.#script.stepOf(event);
        return owner === recorded || isInside(owner, recorded);
      });
    for (const event of events) {
      if (returnedAtOnce(recorded) && (!isAsyncIterator || event === first)) serving.play(event);
      else this.#extraCues.push(this.#servedCue(event, serving));
    }
  }

  /** Steps that the program has asked for begin now, so that they are numbered before the first live one. */
  #admitClaimed(): void {
    for (const recorded of this.#claims.keys())
      if (recorded.position < this.#route.horizon) this.#admit(recorded);
  }

  #cutHere(): void {
    const [first] = this.#stillExpected();
    this.#route.horizon = first?.position ?? this.#route.horizon;
    this.#route.cutAt = first?.start.n ?? this.#script.steps.size + 1;
    this.#admitClaimed();
    this.#beginLive();
    for (const [recorded, step] of this.#claims) {
      if (recorded.position >= this.#route.horizon && step.n === 0) this.#launch(step);
    }
    this.poke();
  }

  #launch(step: Step): void {
    if (!step.isOpen) return;
    const answer = this.#takeAnswer(step);
    const n = this.isLive ? this.#session.stepCount + 1 : (step.recorded?.start.n ?? this.#route.cutAt ?? 1);
    const objection = answer ? undefined : objectionToSending(step.crossing, n);
    if (objection) return this.#stop(objection);
    if (this.#mayGoLive) {
      this.#route.cutAt ??= n;
      this.#beginLive();
    }
    if (!answer) return step.goLive(this.#patcher.patch(step.crossing));
    const replaced = this.#script.steps.get(answer.step);
    answerStep(step, answer, {
      sync: replaced !== undefined && returnedAtOnce(replaced),
      patcher: this.#patcher,
    });
  }

  /** The answer goes to the call that matches its step, or else to the first of that kind that matches none. */
  #takeAnswer({ recorded, crossing }: Step): PlaybackOptions["answer"] {
    const answer = this.#answer;
    const start = answer && this.#script.steps.get(answer.step)?.start;
    if (!start) return undefined;
    const isAlike =
      "name" in start && "name" in crossing ? start.name === crossing.name : start.kind === crossing.kind;
    if (recorded ? recorded.start !== start : !isAlike) return undefined;
    this.#answer = undefined;
    return answer;
  }

  #beginLive(): void {
    if (this.isLive) return;
    this.isLive = true;
    const cutAt = this.#route.cutAt ?? 1;
    const served = [...this.#servings.keys()].map(({ start }) => start);
    this.#playback.onLive?.(
      cutAt,
      served.flatMap((start) => ("name" in start ? [start.name] : [])),
    );
    this.#session.recorder?.sink.cutAt(cutAt);
    if (this.#session.hasCrossed) this.#session.noteCrossing();
  }

  #stop(divergence: why.Divergence): void {
    if (this.#halt) return;
    this.#halt = divergence;
    this.isLive = false;
    this.#scheduler.stop();
    this.#playback.onHalt(divergence);
    for (const step of this.#session.openSteps) this.#refuse(step, divergence);
  }

  #refuse(step: Step, { message }: why.Divergence): void {
    answerStep(
      step,
      { fail: message },
      { sync: step.recorded !== undefined && returnedAtOnce(step.recorded) },
    );
  }

  /** The steps before the horizon that the program has yet to ask for. */
  #stillExpected(): RecordedStep[] {
    const expected: RecordedStep[] = [];
    for (const recorded of this.#script.steps.values()) {
      if (recorded.position >= this.#route.horizon || expected.length >= NEAR_STEPS) break;
      const isReached = !recorded.parent || this.#entered.has(recorded.parent);
      if (isReached && !this.#claims.has(recorded)) expected.push(recorded);
    }
    return expected;
  }

  // Walking the tape.

  #nextCue(): Cue | undefined {
    const { timeline } = this.#script;
    while (this.#extraCues.length === 0 && this.#cursor < timeline.length) {
      if (this.#cursor >= this.#route.horizon && this.#early.length > 0) return this.#releaseEarly();
      const position = this.#cursor++;
      const cue = this.#cueFor(timeline[position] as TapeEvent, position);
      if (cue) return cue;
    }
    return this.#extraCues.shift();
  }

  #releaseEarly(): Cue {
    const early = this.#early;
    this.#early = [];
    const fire = () => {
      for (const step of early) this.#launch(step);
    };
    return { t: 0, fire, wakesProgram: true };
  }

  #cueFor(event: TapeEvent, position: number): Cue | undefined {
    const owner = this.#script.stepOf(event);
    const serving = owner && this.#servingOver(owner);
    if (serving && (serving.recorded !== owner || event.type !== "step.start")) {
      this.#surroundings.skip(event);
      const isPlayed = this.#playedApart.has(serving.recorded) && position <= serving.recorded.lastPosition;
      const wasReturned = event === serving.recorded.events[0] && returnedAtOnce(serving.recorded);
      return isPlayed || wasReturned ? undefined : this.#servedCue(event, serving);
    }

    const isRehearsedInput = event.type === "stdin" && this.#playback.cut.kind === "models";
    const enclosing = isStepEvent(event) ? owner?.parent : owner;
    const isReached = !enclosing || this.#entered.has(enclosing);
    if (!isReached || (position >= this.#route.horizon && !isRehearsedInput)) {
      this.#surroundings.skip(event);
      return undefined;
    }
    if (isStepEvent(event)) return owner && this.#stepCue(event, owner);
    if (event.type === "run.end") return this.#endCue(event.t);

    const isOfProcess =
      event.type === "stdout" ||
      event.type === "stdin" ||
      (event.type === "wake" && event.source !== "timer");
    if (isOfProcess && !this.#playback.ownsProcess) return undefined;
    const cue = this.#surroundings.cueFor(event, () => this.#hasOvertaken(position));
    if (!cue?.wait || !isRehearsedInput) return cue;
    // A person types once the agent has answered, and a live model takes as long as it takes.
    const { isOver } = cue.wait;
    const isAsking = () => this.#session.openSteps.size === 0 && isOver();
    return { ...cue, wait: { ...cue.wait, isOver: isAsking, onTimeout: () => "keep waiting" } };
  }

  #servingOver(step: RecordedStep): Serving | undefined {
    return this.#servings.get(step) ?? (step.parent && this.#servingOver(step.parent));
  }

  #stepCue(event: StepEvent, recorded: RecordedStep): Cue | undefined {
    if (event.type === "step.start") {
      const wait = {
        isOver: () => this.#claims.has(recorded) || recorded.position >= this.#route.horizon,
        patience: "long",
        keepsAlive: false,
        onBlocked: () => this.#retries.hurry(recorded),
        onTimeout: () => this.#stalled(recorded),
      } as const;
      const fire = () => recorded.position < this.#route.horizon && this.#admit(recorded);
      return { t: event.t, wait, fire, wakesProgram: this.#route.roleOf(recorded) !== "serve" };
    }

    const step = this.#claims.get(recorded);
    if (event.type !== "step.end" || !step || !this.#entered.has(recorded) || recorded.events.length > 1)
      return undefined;
    const isOver = () => this.#endings.has(recorded) || !step.isOpen;
    const wait = { isOver, patience: "long", keepsAlive: false } as const;
    return { t: event.t, wait, fire: () => this.#endings.get(recorded)?.(), wakesProgram: true };
  }

  #servedCue(event: TapeEvent, serving: Serving): Cue {
    const { step, recorded } = serving;
    const play = () => serving.play(event);
    if (!isStepEvent(event) || event.n !== recorded.start.n) return { t: event.t, fire: play };

    // The program itself broke these off, and has to do so again.
    if (
      event.type === "step.end" &&
      step.crossing.kind === "http" &&
      event.outcome !== "ok" &&
      event.outcome !== "error"
    ) {
      const onTimeout = () =>
        this.#mayGoLive ? play() : this.#stop(why.missing(recorded, "did not abort this call, as it had"));
      const isOver = () => !step.isOpen || event.outcome === "cancelled";
      return { t: event.t, wait: { isOver, patience: "long", keepsAlive: true, onTimeout } };
    }

    const fire = () => {
      const objection = event.type === "step.response" ? this.#ledger?.objectionTo(recorded) : undefined;
      if (objection) return this.#stop(objection);
      this.#retries.delivering(hasFailed(recorded) ? recorded : undefined, event.t);
      play();
    };
    return { t: event.t, fire, wakesProgram: true };
  }

  /** The recorded program ended with these steps in flight. This one may be waiting for them instead. */
  #endCue(t: number): Cue | undefined {
    if (this.#script.end?.status === "interrupted" || this.#mayGoLive || !this.#waitedFor()) return undefined;
    const onTimeout = () => this.#stopIfWaiting();
    return { t, wait: { isOver: () => !this.#waitedFor(), patience: "long", keepsAlive: true, onTimeout } };
  }

  #waitedFor(): RecordedStep | undefined {
    return [...this.#session.openSteps].find((step) => step.recorded && !step.isUnread)?.recorded;
  }

  #stopIfWaiting(): void {
    const open = this.#waitedFor();
    if (open) this.#stop(why.unfinished(open));
  }

  /** Whether the program has already made the call that followed this event, with no result in between. */
  #hasOvertaken(position: number): boolean {
    const { timeline } = this.#script;
    for (let next = position + 1; next < Math.min(timeline.length, position + NEAR_STEPS); next++) {
      const event = timeline[next] as TapeEvent;
      const owner = isStepEvent(event) ? this.#script.stepOf(event) : undefined;
      if (owner) return event.type === "step.start" && (this.#claims.has(owner) || this.isLive);
    }
    return false;
  }

  #stalled(expected: RecordedStep): "keep waiting" | undefined {
    if (this.#playback.isTentative?.()) return "keep waiting";
    if (this.#playback.cut.kind === "divergence") this.#cutHere();
    else if (!this.isLive) this.#stop(why.missing(expected));
    return undefined;
  }

  #playedOut(): void {
    if (this.#isPlayedOut) return;
    this.#isPlayedOut = true;
    this.#surroundings.releaseParked();
    for (const end of this.#endings.values()) end();
    const { kind } = this.#playback.cut;
    const hasNoStepToRedo = kind === "resume" && !this.#script.steps.has(this.#route.cutAt ?? 0);
    if (hasNoStepToRedo) this.#beginLive();
    if (this.#mayGoLive) this.#surroundings.input?.release();
    if (kind === "none" && (this.#script.end?.status ?? "interrupted") === "interrupted")
      this.#stopIfWaiting();
    if (!this.#halt) this.#playback.onPlayedOut?.();
  }
}

function runsAgain({ crossing }: Step): boolean {
  return crossing.kind !== "http" && crossing.replay === "run";
}
