import { responseOf } from "../../analysis/step-record.ts";
import type { ResultPart, ToolResult } from "../../providers/tool-results.ts";
import type { Uncaptured } from "../../tape/events.ts";
import type { StoredResponse } from "../../tape/request-events.ts";
import type {
  Call,
  Delivery,
  Engine,
  EventSource,
  NamedCall,
  Outgoing,
  TimerSource,
  Wake,
} from "../boundary.ts";
import { dbArgsOf, isSetting } from "../kinds/db.ts";
import type { Run, Step } from "../run.ts";
import type { Strategy } from "../strategy.ts";
import { AmbientReplay } from "./ambient.ts";
import { RecordedEnding } from "./ending.ts";
import { LiveSteps } from "./live-steps.ts";
import {
  childOf,
  describeStep,
  inferenceOf,
  type LoadedTape,
  nameOf,
  type RecordedStep,
  reconnects,
  wasStreamed,
  wasSynchronous,
} from "./loaded-tape.ts";
import { Matcher, type Query } from "./matcher.ts";
import { blamedOnNotification, type Mismatch, missing, notOnTape, realFile, unsafeStep } from "./mismatch.ts";
import { modeFor } from "./modes.ts";
import { OptionalRequests } from "./optional-requests.ts";
import { blamedOnKey, isMadeFromDummy } from "./other-key.ts";
import { Progress } from "./progress.ts";
import type { ReplayHost, ReplaySpec } from "./replay-host.ts";
import { ReplyGate } from "./reply-gate.ts";
import { compareResponse } from "./response.ts";
import { Restorer } from "./restorer.ts";
import type { ServedStep } from "./served-step.ts";
import { StandingResults } from "./standing-results.ts";
import { StdioReplay } from "./stdio.ts";
import { Timeline } from "./timeline.ts";
import { ToolLedger } from "./tool-ledger.ts";
import { UncapturedGuard } from "./uncaptured-guard.ts";
import { UnsentWrites } from "./unsent-writes.ts";
import { Volatile } from "./volatile/volatile.ts";

/** The strategy of a run that follows a tape. Each call is served, goes live, or stops the run. */
export class Replayer implements Strategy<Step> {
  readonly followsTape = true;
  readonly progress: Progress;
  readonly stdio: StdioReplay;
  /** Called after each call that the program makes. */
  onCall: (() => void) | undefined;

  readonly #run: Run;
  readonly #spec: ReplaySpec;
  readonly #host: ReplayHost;
  readonly #matcher: Matcher;
  readonly #volatile: Volatile;
  readonly #optional: OptionalRequests;
  readonly #standing: StandingResults;
  readonly #writes: UnsentWrites;
  readonly #live: LiveSteps;
  readonly #guard: UncapturedGuard;
  readonly #gate: ReplyGate | undefined;
  readonly #ambient: AmbientReplay;
  readonly #ending: RecordedEnding | undefined;
  readonly #timeline: Timeline;
  /** Calls from after the cut that came before the last call ahead of it. */
  readonly #early: Step[] = [];
  /** Served connections that have reached the cut, and open again once the run is live. */
  readonly #toReconnect = new Set<Step>();
  /** Steps that the program has asked for, and that wait for their turn to begin. */
  readonly #unadmitted = new Set<RecordedStep>();

  constructor(run: Run, tape: LoadedTape, spec: ReplaySpec, host: ReplayHost) {
    const { ignoreFields = [], profiles = [], realtime = false, rerunsTools = false } = spec;
    const { process } = host;
    const progress = new Progress(tape, modeFor(spec.mode, tape), host.folders ?? []);
    const volatile = new Volatile(progress, profiles, () => run.options.clock.date(), host.programTexts);
    const restorer = new Restorer(tape.tape, run.scrubber.secrets, progress.folders);
    const stop = (mismatch: Mismatch) => this.stop(mismatch);
    const notify = () => this.#timeline.notify();
    const ledger = spec.runTools ? undefined : new ToolLedger(tape, host.captures);

    const seesEveryRequest = ![...tape.steps.values()].some(({ hasInnerSteps }) => hasInnerSteps);
    run.scrubber.secrets.followTape({ seesEveryRequest });

    this.#run = run;
    this.#spec = spec;
    this.#host = host;
    this.#volatile = volatile;
    this.progress = progress;
    this.stdio = new StdioReplay(run, progress, restorer, volatile, { notify, stop });
    this.#guard = new UncapturedGuard(run, progress, spec, stop);
    this.#optional = new OptionalRequests(progress, profiles, { run, tape, restorer });
    this.#standing = new StandingResults(progress, run.scrubber, volatile, { isStrict: spec.runTools });
    this.#matcher = new Matcher(progress, run.scrubber, ignoreFields, volatile, this.#standing);
    if (ledger && progress.mode.isModelOnly)
      this.#gate = new ReplyGate(ledger, stop, { isContained: rerunsTools });
    this.#writes = new UnsentWrites(spec.sentWrites ?? "none", progress, run.scrubber, host);
    this.#live = new LiveSteps(run, progress, spec, this.#standing, this.#writes, {
      canServe: (step) => this.#claimAfterCut(step, this.#matcher.query(step.call))?.end !== undefined,
      stop,
      goLive: () => this.#goLive(),
      serve: (step) => this.#whenMatchable(step, () => this.#serveAfterCut(step)),
      refuses: (step, reply) => this.#gate?.refuses(step, reply) ?? false,
    });
    this.#ambient = new AmbientReplay({
      progress,
      restorer,
      process: process && { stdio: this.stdio, signals: process.signals },
      hasMoved: process?.hasMoved ?? false,
      isLoaded: host.isLoadedChunk ?? (() => true),
      notify,
      isServing: () => !this.progress.isLive && this.#timeline.isBusy,
    });
    const isSkipped = (step: RecordedStep) => this.#timeline.servedOver(step) !== undefined;
    if (progress.mode.endsAsRecorded) {
      const endsAtKill = () => process?.endsAtKill?.() ?? false;
      this.#ending = new RecordedEnding({ run, progress, exit: process?.exit, endsAtKill, isSkipped, stop });
    }
    this.#timeline = new Timeline({
      run,
      tape,
      restorer,
      progress,
      ignoreFields,
      volatile,
      realtime,
      ambient: this.#ambient,
      ending: this.#ending,
      refusalFor(event) {
        const { livePosition = Infinity } = progress.mode;
        const isLive = (tape.stepOf(event)?.firstResult?.position ?? 0) >= livePosition;
        return ledger?.refusalFor(event, { mayRun: rerunsTools || isLive });
      },
      listener: {
        admit: (step) => this.#admit(step),
        stalled: (step, state) => this.#stalled(step, state),
        leftTape: (served, mismatch) => this.#leftTape(served, mismatch),
        endOfTape: () => this.#endOfTape(),
        goLive: () => this.#goLive(),
        stop,
      },
    });
    if (!progress.mode.isOrdered) run.recorder?.sink.cutAt(progress.firstUnserved());
    notify();
  }

  get tapeFormat(): number {
    return this.progress.tape.tape.header.version;
  }

  get isLive(): boolean {
    return this.progress.isLive && !this.progress.mode.isModelOnly;
  }

  expectsNewKinds(linkedChild?: string): boolean {
    const { steps } = this.progress.tape;
    if (this.isLive) return true;
    // A fork of a format 1 tape has children with a tape and no step.
    if (linkedChild !== undefined) return [...steps.values()].some((step) => childOf(step) === linkedChild);
    return this.tapeFormat > 1;
  }

  withholdsWrites(tool: Step | undefined): boolean {
    return this.#writes.withholds(tool);
  }

  expects(tool: Step | undefined, description: string): boolean {
    if (!this.progress.mode.isOrdered) return false;
    return this.progress.candidates(tool).some((step) => describeStep(step) === description);
  }

  /** Whether the tape has a step for this call, outside tools. */
  holds(call: Call, { reuse = true } = {}): boolean {
    return this.#matcher.find(this.#matcher.query(call), undefined, { reuse, isStrict: true }) !== undefined;
  }

  /** Set-up may repeat a call of the run's own, such as `BEGIN`. So the run keeps only a call whose turn has come. */
  delegate(call: Call, tool: Step | undefined): Engine | undefined {
    const { progress } = this;
    if (!this.#host.startup || progress.stoppedBy || this.#bypassesTape({ parent: tool, call }))
      return undefined;
    if (dbArgsOf(call) && !isSetting(call)) this.#skipSettingsBefore(call, tool);
    const other = this.#host.startup.engineFor(call);
    if (!other) return undefined;
    const { isOrdered } = progress.mode;
    const own = this.#matcher.find(this.#matcher.query(call), progress.recordedOf(tool), {
      reuse: !isOrdered,
    });
    if (!own) return other;
    const isDue = progress.isBeforeCut(own) ? progress.candidates(tool).includes(own) : progress.isAtCut();
    return isDue || !isOrdered ? undefined : this.#host.startup.engineFor(call, { isAlsoOwn: true });
  }

  /**
   * An ORM sets up each new connection, and which request opens one depends on the load. So a request need not repeat
   * the settings that came before its next statement.
   */
  #skipSettingsBefore(call: Call, tool: Step | undefined): void {
    const { progress } = this;
    const settings = progress.stillExpected().filter(({ start }) => isSetting(start));
    if (settings.length === 0) return;
    const own = this.#matcher.find(this.#matcher.query(call), progress.recordedOf(tool), { reuse: false });
    for (const setting of settings.filter(({ lastPosition }) => own && lastPosition < own.position)) {
      progress.optional.add(setting);
      const { n } = setting.start;
      progress.allow({ reason: "startup", step: n, message: `the setting of step ${n} was not made again` });
    }
  }

  compareResponse(actual: StoredResponse | undefined, exitCode: number | undefined): Mismatch | undefined {
    const { ignoreFields = [] } = this.#spec;
    const context = {
      progress: this.progress,
      volatile: this.#volatile,
      scrubber: this.#run.scrubber,
      ignoreFields,
    };
    return compareResponse(actual, exitCode, context);
  }

  offer(step: Step): void {
    if (this.#host.ignores?.(step.call)) return;
    if (this.progress.stoppedBy) return this.#live.refuse(step, this.progress.stoppedBy);
    if ("inferred" in step.call && step.call.inferred) this.#offerInferred(step, step.call);
    else if (this.#bypassesTape(step)) this.#live.start(step);
    else if (this.#hasNothingToMatch) this.#startLive([step]);
    else if (step.call.transport && this.tapeFormat === 1) this.#guard.runUnrecorded(step);
    else this.#whenMatchable(step, () => this.#match(step));
    this.onCall?.();
  }

  infers(call: NamedCall, reply: Step): boolean {
    if (this.progress.stoppedBy) return false;
    if (this.isLive || reply.origin !== "served") return true;
    // A call that the tape has no step for is left to its request, which is then compared whole.
    const recorded = this.progress.recordedOf(reply);
    return recorded !== undefined && this.progress.tape.hasInferredStep(call.name, recorded);
  }

  inferred(step: Step, carried: ResultPart, result: ToolResult): void {
    this.#standing.note(step, carried, result);
  }

  /** The program has ended. Returns how it fell short of what its mode asks, if it did. */
  finish(): Mismatch | undefined {
    if (this.progress.stoppedBy) return this.progress.stoppedBy;
    const { progress } = this;
    const { isLive } = progress;
    if (this.#ending) this.#ending.isOver = true;
    this.#timeline.notify();
    this.#optional.finish();
    const [missed] = progress.stillExpected();
    const hasUnusedAnswer = this.#live.answeredStep !== undefined;
    const mismatch =
      progress.mode.shortfall({ missed, isLive, hasUnusedAnswer }) ??
      this.#timeline.sends.unmatched(this.#timeline.served.values());
    if (!mismatch) this.#run.recorder?.sink.cutAt(progress.firstUnserved());
    return mismatch && this.#withLikelyCause(mismatch);
  }

  sent(step: Step): void {
    const recorded = this.progress.recordedOf(step);
    const served = recorded && this.#timeline.served.get(recorded);
    if (served && !this.progress.stoppedBy && !this.#toReconnect.has(step))
      this.#timeline.compareSends(served);
    else if (served && this.progress.isAtCut()) this.#goLive();
  }

  maySend(step: Step, outgoing: Outgoing): boolean {
    // A child that runs again follows a tape of its own, so a dummy key that it is sent goes no further.
    const recorded = this.progress.recordedOf(step);
    return (recorded && this.progress.entered.has(recorded)) || this.#live.maySend(step, outgoing);
  }

  withholds(step: Step, delivery: Delivery): boolean {
    return this.#gate?.withholds(step, delivery) ?? false;
  }

  holdsResult(step: Step, deliver: () => void): boolean {
    const recorded = this.progress.recordedOf(step);
    return recorded !== undefined && this.#timeline.holdsResult(recorded, deliver);
  }

  ended(): void {
    this.#timeline.notify();
  }

  read(tool: Step | undefined, site: string): { value: unknown } | undefined {
    const { startup } = this.#host;
    if (startup?.read && !tool && !this.isLive && !this.#ambient.hasSite(site)) return startup.read(site);
    return this.#ambient.read(tool, site);
  }

  upcoming(tool: Step | undefined, site: string): unknown[] {
    return this.#ambient.upcoming(tool, site);
  }

  timer(tool: Step | undefined, key: string, source: TimerSource, record: () => void): Wake {
    return this.#ambient.timer(tool, key, source, record);
  }

  usesKey(key: string | ArrayBufferView): void {
    if (this.#run.scrubber.secrets.hasGivenDummy && isMadeFromDummy(key)) this.progress.otherKey = "dummy";
  }

  libraryTimer(source: TimerSource): void {
    this.#timeline.retryWaits.add(source);
  }

  event(source: EventSource, record: () => void): Wake {
    return this.#ambient.event(source, record);
  }

  blocks(attempt: Uncaptured, tool?: Step): boolean {
    return this.#guard.blocks(attempt, tool);
  }

  refuseWrite(path: string): void {
    this.stop(realFile(path));
  }

  refuseStep(step: Step, reason: string): void {
    const { kind, start } = this.#matcher.query(step.call);
    const toAllowWrite = this.#spec.retriesOnlyReads ? "rerun" : "send writes";
    const type = step.isReadOnly ? toAllowWrite : "fork before transaction";
    this.stop(unsafeStep(step.n, kind.describe(start), reason, { type }));
  }

  repeats(tool: Step): boolean {
    return this.#guard.repeats(tool);
  }

  close(): void {
    this.#timeline.stop();
    this.#ambient.stop();
  }

  /** Fast path: a fork that is live, and expects nothing more, has no use for a match. */
  get #hasNothingToMatch(): boolean {
    const { isLive, mode } = this.progress;
    if (!isLive || mode.servesAfterCut || this.#live.answeredStep !== undefined) return false;
    return this.progress.stillExpected().length === 0;
  }

  #bypassesTape({ parent, call }: Pick<Step, "parent" | "call">): boolean {
    const tool = this.progress.recordedOf(parent);
    const isInLiveTool = parent !== undefined && !(tool && this.progress.isRunning(tool));
    if (this.isLive && "mustBeSent" in call && call.mustBeSent) return true;
    return isInLiveTool || this.progress.mode.bypassesTape(call, this.progress.isLive);
  }

  /** A two-way request never ends its body first. It gets one turn to do so, unless the tape has a whole one. */
  #whenMatchable(step: Step, then: () => void): void {
    if (!step.isGathering) return then();
    const next = this.#matcher.peek(this.#matcher.query(step.call), this.progress.recordedOf(step.parent));
    const expectsWhole = next ? !wasStreamed(next) : step.kind.callsModel?.(step.call);
    let isMatched = false;
    const match = () => {
      if (isMatched || this.progress.stoppedBy) return;
      isMatched = true;
      then();
    };
    step.whenGathered(match);
    if (!expectsWhole) this.#run.options.clock.nextTurn(match);
  }

  #take(step: Step, query: Query, options: { reuse: boolean }): RecordedStep | undefined {
    const tool = this.progress.recordedOf(step.parent);
    const take = (query: Query) => this.#matcher.take(query, tool, options);
    const next = this.#matcher.peek(query, tool);
    const expectsPieces = next && wasStreamed(next);
    return (
      take(query) ?? (expectsPieces && step.restream() ? take(this.#matcher.query(step.call)) : undefined)
    );
  }

  #match(step: Step): void {
    const { progress } = this;
    const query = this.#matcher.query(step.call);
    const optional = this.#optional.nameOf(query);
    if (optional) return this.#answerOptional(step, optional, query);
    const recorded = this.#take(step, query, { reuse: !progress.mode.isOrdered });
    if (!recorded) return this.#unmatched(step, query);
    progress.claim(recorded, step);
    if (progress.isBeforeCut(recorded)) this.#unadmitted.add(recorded);

    if (!recorded.end && this.#live.isSynchronous(step)) this.#ending?.onSynchronousCall(recorded);
    if (this.progress.stoppedBy) return;
    if (!progress.isBeforeCut(recorded)) this.#matchedAfterCut(step, recorded, query);
    else if (this.#cannotWait(step, recorded)) this.#admit(recorded);
    if (this.#early.length > 0 && progress.isAtCut()) this.#startLive(this.#early.splice(0));
    this.#timeline.notify();
  }

  /** An optional request is never a divergence, and never takes the answer that a fork has for another step. */
  #answerOptional(step: Step, name: string, query: Query): void {
    const { progress } = this;
    const { isModelOnly, cutsAtMismatch } = progress.mode;
    const isPastCut = cutsAtMismatch ? progress.isLive : progress.isAtCut();
    const next = this.#optional.peek(name, query);
    const { answeredStep } = this.#live;
    const isAnswered = next !== undefined && next.start.n === answeredStep;
    const mayBeLive = !isModelOnly && answeredStep === undefined && !(next && progress.isBeforeCut(next));
    if (!isPastCut || !(isAnswered || mayBeLive)) return this.#optional.answer(step, name, query);
    if (isAnswered) progress.claim(next, step);
    this.#startLive([step]);
  }

  /** The tool has already run, so its step cannot wait for any other. */
  #offerInferred(step: Step, { name }: NamedCall): void {
    const { progress } = this;
    const { mode, tape } = progress;
    // A live model's call gets this far only if its tool may run, or is captured and was answered without a run.
    const isModelLive = mode.isModelOnly && (progress.isLive || !mode.isOrdered);
    if (isModelLive && (this.#spec.runTools || !tape.hasInferredStep(name))) return step.runLive();
    if (this.#bypassesTape(step)) return this.#live.start(step);
    const query = this.#matcher.query(step.call);
    const recorded = this.#take(step, query, { reuse: !mode.isOrdered });
    if (recorded) progress.claim(recorded, step);
    const isAnswered = recorded !== undefined && this.#live.answeredStep === recorded.start.n;
    if (recorded && !isAnswered && mode.roleOf(recorded) === "serve") this.#admit(recorded);
    else if (!mode.isOrdered) this.#serveAfterCut(step);
    else if (progress.isAtCut() || !recorded) this.#unmatched(step, query);
    // Another conversation has yet to reach the cut, so this tool was contained.
    else if (isAnswered) this.#startLive([step]);
    else this.#timeline.serve(step, recorded);
    if (this.#early.length > 0 && progress.isAtCut()) this.#startLive(this.#early.splice(0));
    this.#timeline.notify();
  }

  /** A call that is synchronous, or may be, cannot be kept until the timeline reaches it. */
  #cannotWait(step: Step, recorded: RecordedStep): boolean {
    const willRun = !recorded.end && !recorded.kind.isConnection && this.progress.mode.mayGoLive;
    return wasSynchronous(recorded) || runsAgain(step, recorded) || willRun;
  }

  #unmatched(step: Step, query: Query): void {
    if (this.progress.mode.cutsAtMismatch) this.cutHere();
    const { isOrdered, isModelOnly } = this.progress.mode;
    const isStatementOfLiveTest = isModelOnly && !isOrdered && dbArgsOf(step.call) !== undefined;
    if (this.progress.isAtCut() || isStatementOfLiveTest) return this.#startLive([step]);
    const mismatch = this.#matcher.explain(query, this.progress.candidates(step.parent));
    const fate = this.#host.onExtra?.(step.call, mismatch);
    if (!fate) this.stop(mismatch);
    else if (fate === "fails") this.#live.refuse(step, mismatch);
    else if (fate === "has no result") this.#live.acknowledge(step);
  }

  #matchedAfterCut(step: Step, recorded: RecordedStep, query: Query): void {
    if (this.progress.mode.roleOf(recorded) !== "live") this.#admit(recorded);
    else if (this.progress.isAtCut() || wasSynchronous(recorded)) this.#unmatched(step, query);
    else this.#early.push(step);
  }

  /** Lets a claimed step begin, in the role that the mode gives it. */
  #admit(recorded: RecordedStep): void {
    const { claims, mode, entered, tape } = this.progress;
    const step = claims.get(recorded);
    this.#unadmitted.delete(recorded);
    if (!step || step.n > 0 || step.origin) return;
    const role = mode.roleOf(recorded);
    if (role === "live" || this.#live.answeredStep === recorded.start.n) return this.#live.start(step);
    if (role === "enter" || runsAgain(step, recorded)) {
      entered.add(recorded);
      return step.runLive();
    }
    const responseBody = () => responseOf(tape.tape, recorded.chunks);
    if (recorded.end?.injected) this.#live.patcher.noteInjected(step.call, responseBody());
    else if (mode.mayGoLive) this.#live.patcher.noteServed(step.call, responseBody);
    if (this.#run.recorder) step.patched = this.#live.patcher.asServed(step.call);
    // The body may have ended between the match and this turn.
    if (wasStreamed(recorded)) step.restream();
    this.#timeline.serve(step, recorded);
  }

  /** In a fork whose model alone is live, any finished step with the same name and arguments answers a call. */
  #serveAfterCut(step: Step): void {
    const { progress } = this;
    const query = this.#matcher.query(step.call);
    const recorded = this.#claimAfterCut(step, query);
    // A connection that was served up to the cut cannot go on without its server.
    if (!recorded?.end || step.origin) {
      const diff = recorded
        ? undefined
        : this.#matcher.explain(query, [...progress.tape.steps.values()]).diff;
      return this.stop(notOnTape(step.n || this.#run.stepCount + 1, query.kind.describe(query.start), diff));
    }
    if (runsAgain(step, recorded)) {
      progress.entered.add(recorded);
      step.runLive();
    } else if (progress.isBeforeCut(recorded)) this.#timeline.serveAgain(step, recorded);
    else this.#timeline.serve(step, recorded);
  }

  #claimAfterCut(step: Step, query: Query): RecordedStep | undefined {
    const recorded = this.progress.recordedOf(step) ?? this.#take(step, query, { reuse: true });
    if (recorded) this.progress.claim(recorded, step);
    return recorded;
  }

  /** Steps from before the cut begin first, so that they are numbered as on the tape. */
  #startLive(steps: Step[]): void {
    for (const recorded of [...this.#unadmitted].sort((a, b) => a.position - b.position)) {
      if (this.progress.isBeforeCut(recorded)) this.#admit(recorded);
    }
    for (const step of steps) this.#live.start(step);
  }

  /** Leaves the tape at the first step that the program has not asked for. */
  cutHere(): void {
    this.progress.cutHere();
    this.#startLive([]);
    this.#goLive();
    const overtaken = [...this.#unadmitted].flatMap((recorded) => this.progress.claims.get(recorded) ?? []);
    this.#startLive(overtaken.filter((step) => step.n === 0 && !step.origin));
    this.#timeline.notify();
  }

  #goLive(): void {
    if (this.progress.stoppedBy) return;
    if (!this.progress.hasLeftTape) {
      this.progress.hasLeftTape = true;
      const cutAt = this.progress.firstUnserved();
      const tools = [...this.#timeline.served.keys()].filter(
        ({ kind, start }) => !kind.isSafeToRetry && !dbArgsOf(start),
      );
      const skipped = tools.filter((tool) => !inferenceOf(tool)).flatMap((tool) => nameOf(tool) ?? []);
      this.#host.onLive?.(cutAt, skipped);
      this.#run.recorder?.sink.cutAt(cutAt);
      if (this.#run.hasActivity) this.#run.noteActivity();
    }
    for (const step of this.#toReconnect) {
      this.#toReconnect.delete(step);
      this.#live.start(step);
    }
  }

  #leftTape(served: ServedStep, mismatch: Mismatch | undefined): void {
    const { step, recorded } = served;
    const { progress } = this;
    const { cutsAtMismatch } = progress.mode;
    const isTheDivergence = mismatch && cutsAtMismatch && !progress.isLive && served.restart();
    if (mismatch && !isTheDivergence && !(reconnects(recorded) && (cutsAtMismatch || progress.isLive)))
      return this.stop(mismatch);
    this.#toReconnect.add(step);
    if (mismatch && cutsAtMismatch) this.cutHere();
    else if (this.progress.isLive || (step.nextUnsent && progress.isAtCut())) this.#goLive();
  }

  #stalled(expected: RecordedStep, { isExiting }: { isExiting: boolean }): "keep waiting" | undefined {
    if (this.#host.process?.isTentative()) return "keep waiting";
    if (this.#ambient.releaseTimers()) {
      this.#timeline.notify();
      return "keep waiting";
    }
    // An exit handler may yet make the call. If none does, `finish` reports that.
    if (isExiting && this.#host.process && mayBeInExitHandler(expected, this.progress.tape))
      return "keep waiting";
    if (this.progress.mode.cutsAtMismatch) this.cutHere();
    else if (!this.progress.isLive) this.stop(missing(expected));
    return undefined;
  }

  #endOfTape(): void {
    const { mode } = this.progress;
    for (const served of mode.mayGoLive ? this.#timeline.served.values() : []) {
      const { step, recorded } = served;
      if (reconnects(recorded) && step.isOpen && step.origin === "served") this.#leftTape(served, undefined);
    }
    if (mode.isLiveAfterTape) this.#goLive();
    this.#ending?.endOfTape();
    if (!this.progress.stoppedBy) this.#host.onEndOfTape?.();
  }

  #withLikelyCause(mismatch: Mismatch): Mismatch {
    const { tape, otherKey } = this.progress;
    return blamedOnKey(blamedOnNotification(mismatch, tape), otherKey);
  }

  /** Ends the replay. Every open call fails, and so does every later one. */
  stop(found: Mismatch): void {
    if (this.progress.stoppedBy) return;
    const mismatch = this.#withLikelyCause(found);
    this.progress.stoppedBy = mismatch;
    this.close();
    this.#host.onStop(mismatch);
    for (const step of this.#run.openSteps) this.#live.refuse(step, mismatch);
  }
}

/** No asynchronous result reaches a program once it is exiting. */
function mayBeInExitHandler({ position }: RecordedStep, { steps }: LoadedTape): boolean {
  const isAwaitedLater = (step: RecordedStep) =>
    step.lastPosition > position && step.firstResult && step.end?.outcome !== "cancelled";
  return [...steps.values()].every((step) => wasSynchronous(step) || !isAwaitedLater(step));
}

/** Only a call that ran can run again: not one that a fork answered, or that a policy stopped. */
function runsAgain(step: Step, { end, wasStopped }: RecordedStep): boolean {
  return step.runsOnReplay && !end?.injected && !wasStopped;
}
