import { jwtPrefix } from "../redaction/jwt.ts";
import { isPublicKey } from "../redaction/key-shapes.ts";
import { Scrubber } from "../redaction/scrubber.ts";
import { Secrets } from "../redaction/secrets.ts";
import type { Patterns } from "../redaction/user-patterns.ts";
import type { Annotation, Labels, RunEnd, UncapturedEvent, Untimed, WakeEvent } from "../tape/events.ts";
import type {
  Attempt,
  Call,
  Delivery,
  Engine,
  Outgoing,
  PatchedRequest,
  Site,
  StepHandle,
  StepHandler,
  TimerSource,
  Wake,
  WakeSource,
} from "./boundary.ts";
import type { Clock } from "./clock.ts";
import type { CredentialChecks } from "./credential-checks.ts";
import type { FileHooks } from "./file-hooks.ts";
import { endingOf, type InferredCall, InferredTools, resultOf } from "./inferred-tools.ts";
import { mayChangeRows } from "./kinds/db.ts";
import type { StepKind } from "./kinds/step-kind.ts";
import { Recorder } from "./recorder.ts";
import { kindOf } from "./step-kinds.ts";
import { RECORDING, type Strategy } from "./strategy.ts";
import type { TapeSink } from "./tape-sink.ts";
import { Upload } from "./upload.ts";

export interface RunOptions {
  clock: Clock;
  /** Scanned for secrets before each step, since programs also set keys after start-up. */
  env: Record<string, string | undefined>;
  /** Given where the run writes a tape. */
  sink?: TapeSink | undefined;
  redact?: Patterns | undefined;
  /** For the run of a request, the secrets that its server knows. They include those of `env`. */
  serverSecrets?: Secrets | undefined;
  /** Called as each step is created. The function that it returns sees each result before the program does. */
  observe?: ((step: Step) => ((delivery: Delivery) => void) | undefined) | undefined;
}

/** A tool's reads matter only if it runs again, which needs inner steps. Until it has one, this many are kept. */
const MAX_DEFERRED_EVENTS = 256;
const ALWAYS_DUE: Wake = { isDue: () => true };

/** One run, inside its process. It numbers and records steps. Its strategy decides whether they are live. */
export class Run {
  readonly options: RunOptions;
  readonly scrubber: Scrubber;
  readonly recorder: Recorder | undefined;
  /** The scope of the run's code that is in no tool. */
  readonly root: Scope = new Scope(this, undefined);
  readonly openSteps = new Set<Step>();
  readonly inferred: InferredTools<Step>;
  /** A `Replayer` replaces this before the program starts. */
  strategy: Strategy<Step> = RECORDING;
  files: FileHooks<Step> | undefined;
  /** False once a recording has ended. What it left running is then not intercepted. */
  isActive = true;
  /** Whether the program has made a step, a decision or a child. Only then does its thread need a tape. */
  hasActivity = false;
  stepCount = 0;
  /** How many pieces of results the steps have had. */
  deliveryCount = 0;
  /** Called whenever the last open step ends. */
  onIdle: (() => void) | undefined;
  /** Called with each timer that the application sets. */
  onTimer: ((timer: TimerSource) => void) | undefined;
  /** Called with each value that is read outside tools. */
  onRead: ((site: string, value: unknown) => void) | undefined;
  /** Gives the scope of what the run has left running, once it is no longer active. */
  successor: (() => Scope | undefined) | undefined;
  /** Set in the run of a request that may have credentials. */
  checks: CredentialChecks | undefined;
  /** What the program has said of the run. */
  readonly labels: Pick<Labels, "session" | "user"> = {};

  constructor(options: RunOptions) {
    this.options = options;
    this.scrubber = new Scrubber({
      patterns: options.redact,
      secrets: new Secrets({ inherited: options.serverSecrets }),
      onBlob: (hash, data) => this.recorder?.blob(hash, data),
    });
    this.recorder = options.sink && new Recorder(options.sink, this.scrubber);
    this.inferred = new InferredTools(options.clock);
    // Fast path: most requests make no step, and so never need a scan of their own.
    if (options.serverSecrets) this.#writeVariables(this.scrubber.secrets.unreported(options.env), false);
    else this.scanSecrets({ late: false });
    // A value that has been seen is restored in place of its stand-in.
    const realValues = this.scrubber.hasUserPatterns && options.env.RETAKE_REAL_VALUES;
    if (realValues) this.scrubber.redact(realValues);
  }

  noteActivity(): void {
    this.hasActivity = true;
    this.recorder?.sink.open();
  }

  scanSecrets({ late = true, env = this.options.env } = {}): void {
    this.#writeVariables(this.scrubber.secrets.scan(env), late);
  }

  #writeVariables(names: string[], late: boolean): void {
    if (names.length === 0) return;
    const keeping = (keptOf: (value: string) => string) => {
      const kept = names
        .map((name) => [name, keptOf(this.scrubber.secrets.valueOf(name) ?? "")])
        .filter(([, text]) => text);
      return kept.length > 0 ? Object.fromEntries(kept) : undefined;
    };
    const [jwts, publicKeys] = [keeping(jwtPrefix), keeping((value) => (isPublicKey(value) ? value : ""))];
    this.recorder?.write({ type: "secrets", names, jwts, publicKeys, late: late || undefined });
  }

  /** The program has given `key` to a cipher, a MAC or a key derivation. */
  noteKey(key: string | ArrayBufferView): void {
    this.recorder?.randomBytes.usedAsKey(key);
    this.recorder?.removeLateSecrets();
    if (!this.checks?.replaysKey) this.strategy.usesKey?.(key);
  }

  close(end: Untimed<RunEnd>): void {
    this.onIdle = undefined;
    this.strategy.close();
    for (const step of this.openSteps) step.abandon();
    this.files?.finish();
    this.recorder?.close(end);
    // What a replay leaves running must still not reach the outside world.
    this.isActive = !this.strategy.isLive;
  }
}

/** The engine's four operations, for the code of a run or of one tool in it. */
export class Scope implements Engine {
  readonly run: Run;
  readonly tool: Step | undefined;
  #counts: Map<string, number> | undefined;
  /** Reads and wakes that are not yet known to matter. `undefined` once they are written at once. */
  #deferred: (() => void)[] | undefined;
  #isReading = false;

  constructor(run: Run, tool: Step | undefined) {
    this.run = run;
    this.tool = tool;
    if (tool && !tool.runsOnReplay && !tool.isCommand) this.#deferred = [];
  }

  step(call: Call, handler: StepHandler): StepHandle {
    const { run } = this;
    const delegate = run.strategy.delegate?.(call, this.tool);
    if (delegate) return delegate.step(call, handler);
    run.noteActivity();
    run.scanSecrets();
    run.inferred.noteCall(call, this.tool);
    const step = new Step(this, call, handler);
    run.openSteps.add(step);
    if (!step.isGathering) this.beforeWholeCall(step);
    run.strategy.offer(step);
    return step;
  }

  /** Puts ahead of a step all that led to it: the tools whose results it carries, and the program's writes. */
  beforeWholeCall(step: Step): void {
    const { inferred, files } = this.run;
    const callsModel = step.kind.callsModel?.(step.call);
    if (callsModel && inferred.asker === undefined) files?.betweenTools(this.tool);
    const found = callsModel ? inferred.carriedBy(step) : [];
    for (const [index, one] of found.entries()) this.#inferredStep(one, found.slice(index + 1));
    // Any other request may be an uncaptured tool's own, and then so are the writes before it.
    if (callsModel || !step.kind.isConnection || inferred.asker === undefined) files?.beforeStep(this.tool);
  }

  read<Value>(site: Site, produce: () => Value): Value {
    // One source of randomness may call another, and replay would skip the inner call.
    const name = this.#isReading ? undefined : this.#nameOf(site);
    if (name === undefined) return produce();
    const { strategy, recorder } = this.run;
    const served = strategy.read(this.tool, name);
    const value = served ? (served.value as Value) : this.#produce(produce);
    if (!this.tool) this.run.onRead?.(name, value);
    if (!recorder) return value;
    const stored =
      recorder.randomBytes.store(value, name, { isInTool: this.tool !== undefined }) ??
      recorder.encode(value);
    this.#record(() => recorder.read(name, this.tool?.n, stored));
    return value;
  }

  /** For a boundary in another process, which cannot ask for each value. It reports those that it used to `read`. */
  upcoming(site: string): unknown[] {
    return this.run.strategy.upcoming?.(this.tool, site) ?? [];
  }

  wake(source: WakeSource): Wake {
    const { strategy } = this.run;
    if (source.type !== "timer") {
      return strategy.event(source, () => this.#recordWake(source.type, source.key));
    }
    const site = this.#nameOf(source.site);
    if (site === undefined) {
      strategy.libraryTimer(source);
      return ALWAYS_DUE;
    }
    const key = `${site}#${this.count(`timer ${site}`)}`;
    this.run.onTimer?.(source);
    return strategy.timer(this.tool, key, source, () => this.#recordWake("timer", key));
  }

  blocked(attempt: Attempt): boolean {
    const { strategy, scrubber, recorder } = this.run;
    if (attempt.what === "optional")
      return !strategy.isLive && (!("inFormat" in attempt) || attempt.inFormat === strategy.tapeFormat);
    // Inside a tool it is part of a step that replay skips whole, unless a fork's cut lies in that tool.
    const tool = this.tool?.isCommand ? undefined : this.tool;
    const mustNotWrite = strategy.withholdsWrites?.(tool) && mayChangeRows(attempt, tool !== undefined);
    if (tool && !mustNotWrite && !strategy.repeats?.(tool)) return false;
    const { what, via } = attempt;
    const target = scrubber.redact(attempt.target);
    if (strategy.blocks({ what, target, via }, tool)) return true;
    const event: Untimed<UncapturedEvent> = { type: "uncaptured", what, target, via };
    if (this.count(`${what} ${target}`) === 1) recorder?.write(event);
    return false;
  }

  /** Puts a verdict, decision or notice on the tape. */
  annotate(annotation: Annotation): void {
    this.run.checks?.prepare();
    if (annotation.type === "decision") this.run.noteActivity();
    if (annotation.type === "labels") {
      const { labels } = this.run;
      [labels.session, labels.user] = [annotation.session ?? labels.session, annotation.user ?? labels.user];
    }
    this.run.inferred.noteAnnotation(annotation, this.tool);
    this.run.recorder?.annotate(annotation, this.tool?.n);
  }

  /** Counts from 1. Each scope counts apart, so that skipping a tool does not shift the counts outside it. */
  count(what: string): number {
    this.#counts ??= new Map();
    const count = (this.#counts.get(what) ?? 0) + 1;
    this.#counts.set(what, count);
    return count;
  }

  /** Called before a step begins in this scope. */
  flushDeferred(): void {
    for (const record of this.#deferred ?? []) record();
    this.#deferred = undefined;
  }

  /** The tool has already run, so the step is synchronous, and live it only delivers what the request holds. */
  #inferredStep({ call, reply, carried }: InferredCall<Step>, others: InferredCall<Step>[]): void {
    const { strategy, openSteps, files } = this.run;
    if (!strategy.infers(call, reply)) return;
    const step: Step = new Step(this, call, {
      run: () => step.deliver(endingOf(carried)),
      receive: (delivery) => delivery.type === "end" && strategy.inferred(step, carried, resultOf(delivery)),
    });
    openSteps.add(step);
    files?.claim(
      step,
      others.map((other) => other.call),
    );
    strategy.offer(step);
  }

  #nameOf(site: Site): string | undefined {
    if (typeof site === "string") return site;
    return (this.#deferred?.length ?? 0) < MAX_DEFERRED_EVENTS ? site() : undefined;
  }

  #produce<Value>(produce: () => Value): Value {
    this.#isReading = true;
    try {
      return produce();
    } finally {
      this.#isReading = false;
    }
  }

  #recordWake(source: WakeEvent["source"], key: string): void {
    const { recorder } = this.run;
    if (recorder) this.#record(() => recorder.write({ type: "wake", source, key, step: this.tool?.n }));
  }

  #record(record: () => void): void {
    if (!this.#deferred) record();
    else if (this.#deferred.length < MAX_DEFERRED_EVENTS) this.#deferred.push(record);
  }
}

/** One step, from the program's call to its last result. */
export class Step implements StepHandle {
  readonly kind: StepKind;
  readonly parent: Step | undefined;
  /** A streamed call is replaced by a whole one if its body ends in time. */
  call: Call;
  /** 0 until it has begun. */
  n = 0;
  isOpen = true;
  /** Where its results come from. `undefined` until that is decided, and for an answer that a fork injects. */
  origin: "live" | "served" | undefined;
  /** The step is served, and the recorded call never ran, because a policy stopped it. */
  wasStopped = false;
  wasServed = false;
  isReadOnly = false;
  patched: PatchedRequest | undefined;

  readonly #scope: Scope;
  readonly #handler: StepHandler;
  readonly #observer: ((delivery: Delivery) => void) | undefined;
  /** Set while a streamed body is being gathered. The step has not begun. */
  #upload: Upload | undefined;
  #inner: Scope | undefined;
  /** What the program sent before the step had begun. */
  #unrecorded: Outgoing[] = [];
  /** What the program sent that has been neither transmitted nor matched. */
  #unsent: Outgoing[] = [];
  /** The streamed form of a call whose body was gathered. */
  #streamed: { call: Call; sent: Outgoing[] } | undefined;

  constructor(scope: Scope, call: Call, handler: StepHandler) {
    this.#scope = scope;
    this.#handler = handler;
    this.parent = scope.tool;
    this.call = call;
    this.kind = kindOf(call);
    if (this.kind.upload?.isStreamed(call)) this.#upload = new Upload(call, this.kind.upload);
    this.#observer = scope.run.options.observe?.(this);
  }

  get inner(): Scope {
    this.#inner ??= new Scope(this.#scope.run, this);
    return this.#inner;
  }

  /** False for a step in which no code of the program ran, such as a request. */
  get hasInnerScope(): boolean {
    return this.#inner !== undefined;
  }

  get isIdle(): boolean {
    return this.#handler.isIdle?.() ?? false;
  }

  get runsOnReplay(): boolean {
    return "replay" in this.call && this.call.replay === "run";
  }

  /** The code inside a command is a program of its own, and no tool. */
  get isCommand(): boolean {
    return this.kind.commandUse !== undefined;
  }

  get isGathering(): boolean {
    return this.#upload !== undefined;
  }

  /** Calls back once the body is whole, or the step has to go on without it. */
  whenGathered(callback: () => void): void {
    if (this.#upload) this.#upload.onDone = callback;
    else callback();
  }

  /** Undoes gathering, for a tape on which the server answered before the body had ended. */
  restream(): boolean {
    if (!this.#streamed) return false;
    const { call, sent } = this.#streamed;
    [this.call, this.#unrecorded, this.#unsent] = [call, [...sent], sent];
    return true;
  }

  /** Numbers the step and writes its start. */
  begin({ isReused = false } = {}): void {
    this.#stopGathering();
    if (this.n > 0) return;
    const { run } = this.#scope;
    this.#streamed = undefined;
    this.#scope.flushDeferred();
    this.n = ++run.stepCount;
    run.recorder?.start(this, isReused, this.patched);
    for (const outgoing of this.#unrecorded.splice(0)) run.recorder?.send(this, outgoing, undefined);
  }

  /** Has the boundary really do the call. A streamed one goes out at once, and begins when its body is known. */
  runLive(): void {
    if (!this.isOpen) return;
    this.origin = "live";
    if (!this.#upload) this.begin();
    const unsent = this.takeUnsent();
    this.#handler.run(this, this.call, this.patched);
    for (const outgoing of unsent) this.#transmit(outgoing);
  }

  refuse(reason: string): void {
    this.#scope.run.strategy.refuseStep?.(this, reason);
  }

  /** Removes and returns what has been neither transmitted nor matched, oldest first. */
  takeUnsent(count = this.#unsent.length): Outgoing[] {
    return this.#unsent.splice(0, count);
  }

  /** Undoes serving, for a step that has had no result. `matched` is what it had been sent. */
  unserve(matched: Outgoing[]): void {
    this.wasServed = false;
    this.#unsent = [...matched, ...this.#unsent];
  }

  get nextUnsent(): Outgoing | undefined {
    return this.#unsent[0];
  }

  send(outgoing: Outgoing, from?: Engine): void {
    const { run } = this.#scope;
    const isLive = this.origin === "live";
    const tool =
      from instanceof Scope && from.run === run && from.tool !== this.parent ? from.tool : undefined;
    // A body that reached its declared length is whole before its end is reported.
    const isAwaited = this.isOpen && (this.kind.upload?.isStreamed(this.call) ?? true);
    if (isAwaited && this.n === 0) this.#unrecorded.push(outgoing);
    else if (isAwaited) run.recorder?.send(this, outgoing, tool?.n);
    if (isAwaited && !isLive) this.#unsent.push(outgoing);

    const whole = this.#upload?.add(outgoing, isLive);
    if (whole) this.#gathered(whole);
    if (isLive) this.#transmit(outgoing);
    else if (this.origin === "served") run.strategy.sent(this);
  }

  deliver(delivery: Delivery): void {
    if (!this.isOpen) return;
    const { run } = this.#scope;
    this.begin();
    // A tool may have loaded keys, which its result may hold.
    if (delivery.type === "end" && !this.kind.isConnection) run.scanSecrets();
    run.deliveryCount++;
    if (delivery.type === "end") run.files?.beforeEnd(this, delivery);
    run.recorder?.deliver(this, delivery);
    run.inferred.noteDelivery(this, delivery);
    if (delivery.type === "end") this.isOpen = false;
    this.#observer?.(delivery);
    if (delivery.type === "end") {
      run.openSteps.delete(this);
      run.strategy.ended(this);
      if (run.openSteps.size === 0) run.onIdle?.();
    }
    this.#handler.receive(delivery);
  }

  deliverLater(delivery: Delivery): Promise<void> {
    const { strategy, options } = this.#scope.run;
    if (strategy.withholds(this, delivery)) return Promise.resolve();
    return new Promise((resolve) => {
      const deliver = () => resolve(this.deliver(delivery));
      if (delivery.type !== "end" || !strategy.holdsResult(this, deliver)) options.clock.nextTurn(deliver);
    });
  }

  /** The run is over. A step that the program was not waiting for ends; any other stays open on the tape. */
  abandon(): void {
    if (this.origin === "live") this.begin();
    else this.#handler.abandoned?.();
    if (this.isIdle) this.#scope.run.recorder?.deliver(this, { type: "end", outcome: "cancelled" });
  }

  #transmit(outgoing: Outgoing): void {
    if (this.#scope.run.strategy.maySend(this, outgoing)) this.#handler.transmit?.(outgoing);
  }

  /** `call` is either whole, or the streamed one because its body is past the limit. */
  #gathered(call: Call): void {
    if (call !== this.call) {
      if (!this.origin) this.#streamed = { call: this.call, sent: this.#unsent };
      this.call = call;
      this.#unrecorded = [];
      this.#unsent = [];
    }
    this.#scope.beforeWholeCall(this);
    if (this.origin === "live") this.begin();
    else this.#stopGathering();
  }

  #stopGathering(): void {
    const upload = this.#upload;
    this.#upload = undefined;
    upload?.onDone?.();
  }
}
