import { attempt } from "../../base/attempt.ts";
import { newRunId } from "../../base/ids.ts";
import { callSafely } from "../../base/warn.ts";
import type { Call, Delivery } from "../../engine/boundary.ts";
import { CLIENT_LEFT } from "../../engine/replay/response.ts";
import type { Run, Step } from "../../engine/run.ts";
import { unobserved } from "../../node/scope.ts";
import type { RequestHead, ResponseEnd } from "../../node/servers/exchange.ts";
import type { Secrets } from "../../redaction/secrets.ts";
import { journalSize } from "../../storage/journal.ts";
import { linkedRuns } from "../../storage/linked-runs.ts";
import type { Store } from "../../storage/store.ts";
import type { RunEnd, Untimed } from "../../tape/events.ts";
import { activityOf } from "../launched-run.ts";
import { type StartedRun, startRun } from "../lifecycle.ts";
import type { NewRun, RunSpec } from "../spec.ts";
import { ExchangeLog, hasFailed } from "./exchange-log.ts";
import type { LazySetup, SetupWatch } from "./lazy-setup.ts";
import { QuietWatch } from "./quiet.ts";
import type { StartupCredentials } from "./startup-credentials.ts";

/** What the runs of one server share. */
export interface Server {
  /** It has no controller, since each run finishes its own tape. */
  readonly spec: RunSpec & { record: NewRun };
  readonly store: Store;
  readonly script: string | null;
  readonly setup: LazySetup;
  /** Those of the environment, and those that the start-up learned. */
  readonly secrets: Secrets;
  /** Absent where the start-up is not recorded. */
  readonly startupCredentials: StartupCredentials | undefined;
  /** Makes the run's children part of it. `onChild` is called before each starts. */
  adopt(started: StartedRun, onChild: () => void): void;
  /** The runs that hold the start-up. Asking for them shows that the process is a server. */
  startup(): string[];
  onClosed(run: HeldRun): void;
}

const AFTER_RESPONSE = { quietMs: 2000, patienceMs: 60_000, keepsAlive: false };
/** A provider may fail after it has sent a status of 200. */
const ERROR_EVENT = /^(event: ?error|data: ?\{\s*("type":\s*)?"(error|response\.failed)")/m;

/**
 * The recording of one request, or of what a server does between requests. Its events are held in memory, and get a
 * tape only if it calls a model and is in the sample, fails, or is scored.
 */
export class HeldRun {
  readonly run: Run;
  readonly quiet: QuietWatch;
  /** Absent for work between requests. */
  readonly exchange: ExchangeLog | undefined;

  readonly #server: Server;
  readonly #started: StartedRun;
  readonly #setup: SetupWatch | undefined;
  readonly #isSampled: boolean;
  #callsModel = false;
  #firstModelCall: Call | undefined;
  #hasFailed = false;
  #isKept = false;
  #isClosed = false;
  /** Where the store's journal ended when the run started its first child. */
  #childrenFrom: number | undefined;
  #stopWaiting: (() => void) | undefined;

  /** Call this outside any recorded scope. */
  constructor(server: Server, head: RequestHead | undefined) {
    const { spec, script } = server;
    const { sample = 1, keepFailed = true } = spec.requests ?? {};
    const record = { ...spec.record, id: newRunId(), name: spec.record.name ?? (head ? null : "background") };
    const startup = () => [...server.startup(), ...(this.#setup?.tape(this.#firstModelCall) ?? [])];
    this.#server = server;
    this.#isSampled = Math.random() < sample;
    this.#started = startRun(
      { ...spec, record },
      {
        script: head ? script : null,
        startup: head && startup,
        onFull: () => this.#onFull(),
        watch: (step) => this.#watch(step),
        scans: false,
        serverSecrets: server.secrets,
      },
      undefined,
    );
    this.run = this.#started.run;
    this.quiet = new QuietWatch(this.run);
    this.exchange = head && new ExchangeLog(this.run, head, spec);
    if (this.exchange) this.exchange.inStartup = (parts) => server.startupCredentials?.take(parts) ?? [];
    this.#setup = this.exchange && server.setup.watch(this.exchange);
    this.run.onRead = (site, value) => this.#setup?.read(site, value);
    server.adopt(this.#started, () => {
      this.exchange?.keepResponse();
      this.#childrenFrom ??= unobserved(() => journalSize(server.store.journalPath));
    });
    // The run itself stays, since a policy applies to every request.
    if (!this.#isSampled && !keepFailed) this.run.recorder?.sink.discard();
    if (this.exchange) this.exchange.onEnd = (end) => this.#onResponse(end);
    else this.#closeWhenQuiet();
  }

  get hasResponded(): boolean {
    return !this.exchange || this.exchange.end !== undefined;
  }

  /** Resolves once the tape of a closed run is compressed. */
  get sealed(): Promise<void> | undefined {
    return this.#started.tape?.sealed;
  }

  noteFailure(): void {
    this.#hasFailed = true;
    this.#keepIfWanted();
  }

  /** `exitCode` is given where the process is ending, so that nothing can be left for later. */
  close(exit?: { exitCode: number | undefined; isCause: boolean }): void {
    if (this.#isClosed) return;
    this.#isClosed = true;
    this.#stopWaiting?.();
    const { tape, files, active } = this.#started;
    unobserved(() =>
      callSafely("a request's run could not be finished", () => {
        this.#noteChildrensModelCalls();
        if (exit?.exitCode && !this.hasResponded) this.noteFailure();
        this.#keepIfScored();
        this.#setup?.close();
        if (this.#isKept) this.exchange?.writeRequest();
        if (tape && exit) tape.finishesAtOnce = true;
        this.run.close(this.#end(exit));
        if (this.#isKept) return;
        for (const id of this.#children()) this.#server.store.remove(id);
        if (files.isUsed) this.#server.store.keptFiles(active.runId).removeAll();
      }),
    );
    this.#server.onClosed(this);
  }

  #end(exit?: { exitCode: number | undefined; isCause: boolean }): Untimed<RunEnd> {
    if (exit?.isCause) return { type: "run.end", status: "failed", exitCode: exit.exitCode };
    if (exit && !this.hasResponded) return { type: "run.end", status: "interrupted" };
    const end = this.exchange?.end;
    const lingering = (exit && this.quiet.hasWork(AFTER_RESPONSE.patienceMs)) || undefined;
    return { type: "run.end", status: end && hasFailed(end) ? "failed" : "completed", lingering };
  }

  #children(): string[] {
    const journalFrom = this.#childrenFrom;
    if (journalFrom === undefined) return [];
    return linkedRuns(this.#server.store, this.#started.active.runId, { journalFrom }).map(({ id }) => id);
  }

  #noteChildrensModelCalls(): void {
    const callsModel = (id: string) => attempt(() => activityOf(this.#server.store, id))?.callsModel;
    if (!this.#callsModel && unobserved(() => this.#children().some(callsModel))) this.#noteModelCall();
  }

  #watch(step: Step): (delivery: Delivery) => void {
    const callsModel = step.kind.callsModel?.(step.call) === true;
    this.exchange?.beforeStep();
    if (callsModel && !this.#callsModel) this.#firstModelCall = step.call;
    if (callsModel) this.#noteModelCall();
    const noteSetup = this.#setup?.step(step);
    return (delivery) => {
      noteSetup?.(delivery);
      if (!this.#isKept && isFailure(delivery, callsModel)) this.noteFailure();
    };
  }

  #noteModelCall(): void {
    this.#callsModel = true;
    this.exchange?.keepResponse();
    // A request that is not in the sample may yet crash the server, which must be watched for that by then.
    if (this.exchange) this.#server.startup();
    this.#keepIfWanted();
  }

  #keepIfWanted(isForced = false): void {
    if (this.#isKept || !this.#callsModel || !(this.#isSampled || this.#hasFailed || isForced)) return;
    const sink = this.run.recorder?.sink;
    if (!sink?.isHeld) return;
    this.#isKept = true;
    sink.keep();
    if (this.exchange?.end) this.#writeResponse(this.exchange.end);
  }

  /** The score may have come from another process, so only the store knows of it. */
  #keepIfScored(): void {
    if (this.#isKept || !this.#callsModel) return;
    const sidecar = unobserved(() => attempt(() => this.#server.store.sidecar(this.#started.active.runId)));
    if (sidecar?.scores) this.#keepIfWanted(true);
  }

  /** A request that may yet fail is kept rather than lost. Work between requests starts a new run. */
  #onFull(): void {
    this.#keepIfWanted(true);
    if (!this.#isKept && !this.exchange) queueMicrotask(() => this.close());
  }

  #onResponse(end: ResponseEnd): void {
    if (this.#isClosed) return;
    if (end.how === "abandoned") this.run.root.wake({ ...CLIENT_LEFT, release() {} }).isDue();
    if (this.#isKept) this.#writeResponse(end);
    this.#noteChildrensModelCalls();
    if (hasFailed(end)) this.noteFailure();
    this.#keepIfScored();
    this.#setup?.responded();
    this.#closeWhenQuiet();
  }

  /** The end is written now too, since the run may be read at once, or its server killed. */
  #writeResponse(end: ResponseEnd): void {
    this.exchange?.writeResponse(end);
    this.run.recorder?.write({ ...this.#end(), lingering: true });
  }

  #closeWhenQuiet(): void {
    this.#stopWaiting = this.quiet.whenQuiet(AFTER_RESPONSE, () => this.close());
  }
}

function isFailure(delivery: Delivery, callsModel: boolean): boolean {
  if (delivery.type === "response") return delivery.status >= (callsModel ? 400 : 500);
  if (delivery.type === "data") return callsModel && ERROR_EVENT.test(Buffer.from(delivery.bytes).toString());
  return delivery.type === "end" && delivery.outcome === "error";
}
