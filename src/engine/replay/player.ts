import { mayBeModelCall } from "../../providers/index.ts";
import type { Patches, RunEnd, UncapturedEvent } from "../../tape/events.ts";
import type { Session } from "../session.ts";
import type { Step } from "../step.ts";
import { Cursor } from "./cursor.ts";
import { changed, type Divergence, extra, missing, uncapturedCrossing, unfinished } from "./divergence.ts";
import { type Answer, answerStep, objectionToSending, RequestPatcher } from "./going-live.ts";
import { type Asked, Matcher } from "./matcher.ts";
import { Progress } from "./progress.ts";
import { recordedEnv } from "./recorded-env.ts";
import { type Cut, routeFor } from "./route.ts";
import type { Cue, Wait } from "./scheduler.ts";
import { type RecordedStep, returnedAtOnce, type Script } from "./script.ts";
import { Serving } from "./serving.ts";
import { Surroundings } from "./surroundings.ts";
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
  onHalt(divergence: Divergence): void;
  /** The first step is about to go live. `skipped` names the tools that were served. */
  onLive?(step: number, skipped: string[]): void;
  /** All that the tape holds has been played. */
  onPlayedOut?(): void;
  /** Ends the process, in place of a skipped tool that did. */
  exit?(code: number): void;
  /** The script's path is not the recorded one, so the working folder may not be either. */
  hasMoved?: boolean;
}

/** Decides what becomes of each call of a program that follows a tape: served, live, or the end of the run. */
export class Player {
  readonly cursor: Cursor;
  readonly surroundings: Surroundings;

  readonly #session: Session;
  readonly #playback: Playback;
  readonly #mode: Cut["kind"];
  readonly #script: Script;
  readonly #progress: Progress;
  readonly #matcher: Matcher;
  readonly #patcher: RequestPatcher;
  /** Calls from after the cut that came before the last one ahead of it. */
  readonly #early: Step[] = [];
  #answer: PlaybackOptions["answer"];
  #halt: Divergence | undefined;
  #hasFinished = false;
  /** Whether a timer has been kept past its time, or none is kept any more. */
  #timers: "on time" | "overdue" | "released" = "on time";

  constructor(session: Session, playback: Playback) {
    const { script, cut, ownsProcess } = playback;
    if (ownsProcess && cut.kind !== "none") {
      Object.assign(process.env, recordedEnv(script, process.env, { mayGoLive: true }));
      session.scanSecrets({ late: false });
    }
    this.#session = session;
    this.#playback = playback;
    this.#mode = cut.kind;
    this.#script = script;
    this.#answer = playback.answer;
    this.#progress = new Progress(script, routeFor(script, cut));
    this.#matcher = new Matcher(script, session.scrubber, playback.ignoreFields ?? []);
    this.#patcher = new RequestPatcher(playback.patches, session.scrubber.secrets);
    this.surroundings = new Surroundings(this.#progress, session, {
      ownsProcess,
      hasMoved: playback.hasMoved ?? false,
      poke: () => this.cursor.poke(),
    });
    this.cursor = new Cursor({
      progress: this.#progress,
      surroundings: this.surroundings,
      ledger: playback.runTools ? undefined : new ToolLedger(script),
      realtime: playback.realtime ?? false,
      hasBusyChildren: () => session.runningChildren > 0,
      director: {
        admit: (step) => this.#admit(step),
        stalled: (step) => this.#stalled(step),
        endCue: (end) => this.#endCue(end),
        stop: (divergence) => this.#stop(divergence),
        playedOut: () => this.#playedOut(),
      },
    });
    if (cut.kind === "models") session.recorder?.sink.cutAt(1);
    this.cursor.poke();
  }

  get isLive(): boolean {
    return this.#progress.isLive;
  }

  get hasHalted(): boolean {
    return this.#halt !== undefined;
  }

  offer(step: Step): void {
    if (this.#halt) return this.#refuse(step, this.#halt);
    if (this.#isPastTheTape(step)) return this.#launch(step);

    const asked = this.#matcher.ask(step.crossing);
    const recorded = this.#matcher.take(asked, step.parent?.recorded, { reuse: this.#mode === "models" });
    if (!recorded) return this.#unmatched(step, asked);
    step.recorded = recorded;
    this.#progress.claims.set(recorded, step);

    if (this.#mode === "none" && !recorded.end) this.#endIfItNeverReturned(step, recorded);
    if (this.#halt) return;
    if (!this.#progress.isBeforeHorizon(recorded)) this.#beyondHorizon(step, recorded, asked);
    else if (this.#cannotWait(step, recorded)) this.#admit(recorded);
    if (this.#early.length > 0 && this.#isCutReached()) this.#goLive(this.#early.splice(0));
    this.cursor.poke();
  }

  /** Whether a timer whose real time has come must wait: for its turn, or for results that came before it. */
  holdsBackTimer(tool: Step | undefined, key: string): boolean {
    if (this.#halt) return false;
    if (!this.isLive && this.cursor.isFlowing) return true;
    if (this.#timers === "released" || !this.surroundings.hasTurn(tool, key)) return false;
    this.#timers = "overdue";
    return true;
  }

  allowUncaptured(what: UncapturedEvent["what"], target: string): boolean {
    if (!this.#halt && (this.isLive || this.#playback.runTools)) return true;
    this.#stop(uncapturedCrossing(what, target));
    return false;
  }

  /** The program has ended. Says how it fell short of its recording, if it did. */
  finish({ compareStdout }: { compareStdout: boolean }): Divergence | undefined {
    if (this.#halt) return this.#halt;
    this.#hasFinished = true;
    this.cursor.poke();
    const { cut } = this.#playback;
    const [missed] = this.#progress.stillExpected();

    if (cut.kind === "none") {
      if (missed) return missing(missed);
      return compareStdout ? this.surroundings.differentStdout() : undefined;
    }
    if (cut.kind === "step") {
      const unreached = !this.isLive || this.#answer ? this.#script.steps.get(cut.at) : undefined;
      return unreached && missing(missed ?? unreached);
    }
    if (cut.kind === "resume" && missed && !this.isLive) return missing(missed);
    this.#session.recorder?.sink.cutAt(this.#progress.firstUnserved());
    return undefined;
  }

  #isPastTheTape({ parent, crossing }: Step): boolean {
    if (parent && !(parent.recorded && this.#progress.isRunning(parent.recorded))) return true;
    if (this.#mode === "divergence") return this.isLive;
    return (
      this.#mode === "models" && crossing.kind === "http" && mayBeModelCall(crossing.method, crossing.url)
    );
  }

  /** A tool that is synchronous, or may be, cannot be kept until the cursor reaches it. */
  #cannotWait(step: Step, recorded: RecordedStep): boolean {
    const isUnfinishedTool =
      recorded.start.kind !== "http" && !recorded.end && this.#progress.route.mayGoLive;
    return returnedAtOnce(recorded) || runsAgain(step) || isUnfinishedTool;
  }

  #isCutReached(): boolean {
    return this.#progress.route.mayGoLive && (this.isLive || this.#progress.stillExpected().length === 0);
  }

  #unmatched(step: Step, asked: Asked): void {
    if (this.#mode === "divergence") this.#cutHere();
    if (this.#isCutReached()) return this.#goLive([step]);

    const isUnordered = this.#mode === "models";
    const pool = isUnordered ? [...this.#script.steps.values()] : this.#progress.stillExpected();
    const siblings = pool.filter(({ parent }) => parent === step.parent?.recorded);
    // Steps that began after the first of these had a result could not have come yet.
    const firstResult = (isUnordered ? undefined : siblings[0]?.firstResult) ?? Number.POSITIVE_INFINITY;
    const candidates = siblings.filter(({ position }) => position < firstResult);
    const nearest = this.#matcher.nearest(asked, candidates);
    this.#stop(nearest ? changed(this.#matcher, nearest, asked) : extra(this.#script, asked));
  }

  #beyondHorizon(step: Step, recorded: RecordedStep, asked: Asked): void {
    if (this.#progress.route.roleOf(recorded) !== "live") this.#admit(recorded);
    else if (this.#isCutReached() || returnedAtOnce(recorded)) this.#unmatched(step, asked);
    else this.#early.push(step);
  }

  /** Lets a claimed step begin, in the role that the route gives it. */
  #admit(recorded: RecordedStep): void {
    const { claims, route, entered, servings } = this.#progress;
    const step = claims.get(recorded);
    if (!step || step.n > 0) return;
    const role = route.roleOf(recorded);
    if (role === "live" || this.#answer?.step === recorded.start.n) return this.#launch(step);
    if (role === "enter" || runsAgain(step)) {
      entered.add(recorded);
      return step.goLive();
    }
    const serving = new Serving(step, recorded, this.#session, this.#script);
    servings.set(recorded, serving);
    if (recorded.end?.injected)
      this.#patcher.noteInjected(step.crossing, this.#script.responseBody(recorded));
    this.cursor.begin(serving);
  }

  /** Steps from before the cut begin first, so that they are numbered as in the parent. */
  #goLive(steps: Step[]): void {
    for (const recorded of this.#progress.claims.keys()) {
      if (this.#progress.isBeforeHorizon(recorded)) this.#admit(recorded);
    }
    for (const step of steps) this.#launch(step);
  }

  /** Moves the horizon to the first step that the program has not asked for. */
  #cutHere(): void {
    const { route, claims } = this.#progress;
    route.cutAt = this.#progress.firstUnserved();
    route.horizon = this.#progress.stillExpected()[0]?.position ?? route.horizon;
    this.#goLive([]);
    this.#announceLive();
    const overtaken = [...claims].filter(([, step]) => step.n === 0);
    this.#goLive(overtaken.map(([, step]) => step));
    this.cursor.poke();
  }

  #launch(step: Step): void {
    if (!step.isOpen) return;
    const { route } = this.#progress;
    const n = this.#session.stepCount + 1;
    const answer = this.#takeAnswer(step);
    const sent = answer ? undefined : this.#patcher.patch(step.crossing);
    const objection = answer ? undefined : objectionToSending({ ...step.crossing, ...sent }, n);
    if (objection) return this.#stop(objection);
    if (route.mayGoLive) {
      route.cutAt ??= n;
      this.#announceLive();
    }
    if (!answer) return step.goLive(sent);
    answerStep(step, answer, { sync: this.#isSynchronous(step), patcher: this.#patcher });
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

  #announceLive(): void {
    if (this.isLive) return;
    this.#progress.isLive = true;
    const cutAt = this.#progress.firstUnserved();
    const skipped = [...this.#progress.servings.keys()].flatMap(({ start }) =>
      "name" in start ? start.name : [],
    );
    this.#playback.onLive?.(cutAt, skipped);
    this.#session.recorder?.sink.cutAt(cutAt);
    if (this.#session.hasCrossed) this.#session.noteCrossing();
  }

  #stop(divergence: Divergence): void {
    if (this.#halt) return;
    this.#halt = divergence;
    this.#progress.isLive = false;
    this.cursor.stop();
    this.#playback.onHalt(divergence);
    for (const step of this.#session.openSteps) this.#refuse(step, divergence);
  }

  #refuse(step: Step, { message }: Divergence): void {
    answerStep(step, { fail: message }, { sync: this.#isSynchronous(step) });
  }

  /** Whether a tool that is answered without running would have returned no promise. */
  #isSynchronous({ crossing, recorded }: Step): boolean {
    if (crossing.kind === "http") return false;
    const isExample = (step: RecordedStep | undefined) =>
      step?.events[0] !== undefined && "name" in step.start && step.start.name === crossing.name;
    const example = isExample(recorded) ? recorded : [...this.#script.steps.values()].find(isExample);
    return example ? returnedAtOnce(example) : crossing.isAsync === false;
  }

  #stalled(expected: RecordedStep): "keep waiting" | undefined {
    if (this.#playback.isTentative?.()) return "keep waiting";
    if (this.#timers === "overdue") {
      // A sleep that an edit has added takes the turn of a later one, which this call has to come before.
      this.#timers = "released";
      this.cursor.poke();
      return "keep waiting";
    }
    if (this.#mode === "divergence") this.#cutHere();
    else if (!this.isLive) this.#stop(missing(expected));
    return undefined;
  }

  /** The recorded program ended with steps in flight. This one may be waiting for them instead. */
  #endCue(end: RunEnd): Cue | undefined {
    if (this.#mode !== "none" || this.#script.wasKilled || end !== this.#script.end) return undefined;
    const { t, exitedIn, exitCode = 0 } = end;
    const { exit } = this.#playback;
    const exitingTool = exitedIn === undefined ? undefined : this.#script.steps.get(exitedIn);
    if (exit && this.#progress.servingOver(exitingTool)) return { t, fire: () => exit(exitCode) };
    const isOver = () => this.#hasFinished || this.#awaitedStep() === undefined;
    // A tool that lost a race need not have kept the process alive. Its output and exit code then decide.
    const mayExit = this.#playback.ownsProcess && this.#awaitedStep()?.start.kind !== "http";
    const onTimeout: Wait["onTimeout"] = ({ isExiting }) => {
      if (!(mayExit && isExiting)) this.#stopIfWaiting();
    };
    return { t, wait: { isOver, patience: "long", keepsAlive: !mayExit, onTimeout } };
  }

  /** The process ended inside a synchronous tool. Returning from it would run code that the recording never did. */
  #endIfItNeverReturned(step: Step, recorded: RecordedStep): void {
    const { steps, end, wasKilled } = this.#script;
    const { n } = recorded.start;
    if (recorded.events.length > 0 || steps.has(n + 1) || !this.#isSynchronous(step)) return;
    if (wasKilled) this.#stop(unfinished(recorded));
    else if (end?.exitedIn === n) this.#playback.exit?.(end.exitCode ?? 0);
  }

  #playedOut(): void {
    const hasNoStepToRedo =
      this.#mode === "resume" && !this.#script.steps.has(this.#progress.firstUnserved());
    if (hasNoStepToRedo) this.#announceLive();
    if (this.#mode === "none" && this.#script.wasKilled) this.#stopIfWaiting();
    if (!this.#halt) this.#playback.onPlayedOut?.();
  }

  #awaitedStep(): RecordedStep | undefined {
    return [...this.#session.openSteps].find((step) => step.recorded && !step.isUnread)?.recorded;
  }

  #stopIfWaiting(): void {
    const awaited = this.#awaitedStep();
    if (awaited) this.#stop(unfinished(awaited));
  }
}

/** Only what ran can run again: not a call that a fork answered, or that a policy stopped. */
function runsAgain({ crossing, recorded }: Step): boolean {
  const neverRan = recorded?.end?.injected || recorded?.wasStopped;
  return crossing.kind !== "http" && crossing.replay === "run" && !neverRan;
}
