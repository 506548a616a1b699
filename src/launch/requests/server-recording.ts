import type { IncomingMessage } from "node:http";
import { shared } from "../../base/shared.ts";
import { beforeShutdown, catchStopSignals } from "../../base/shutdown.ts";
import { callSafely, warnOnce } from "../../base/warn.ts";
import type { Run, Scope, Step } from "../../engine/run.ts";
import { idPools, refillIdPools } from "../../node/id-pools.ts";
import { currentScope, inScope, unobserved } from "../../node/scope.ts";
import type { ExchangeListener, RequestHead } from "../../node/servers/exchange.ts";
import { interceptRequests, type ServerName, watchServers } from "../../node/servers/listen.ts";
import { headOf, watchExchange } from "../../node/servers/node-exchange.ts";
import { runningChildren } from "../../node/system-clock.ts";
import { Scrubber } from "../../redaction/scrubber.ts";
import type { Secrets } from "../../redaction/secrets.ts";
import { Store } from "../../storage/store.ts";
import type { StartedRun } from "../lifecycle.ts";
import type { ProcessRun } from "../process/process-run.ts";
import { isFromOwnTree } from "../proxy/peers.ts";
import type { NewRun, RunSpec } from "../spec.ts";
import { adoptChildren } from "./adopt-children.ts";
import { HeldRun, type Server } from "./held-run.ts";
import { LazySetup, writesText } from "./lazy-setup.ts";
import { QuietWatch } from "./quiet.ts";
import { StartupCredentials } from "./startup-credentials.ts";

/** Start-up is over once the process's own work pauses. */
const END_OF_STARTUP = { quietMs: 500, patienceMs: 0, keepsAlive: false, maxMs: 30_000 };
const LOOPBACK = /^(::ffff:)?127\.|^::1$/;

/** The recording of this thread's requests, whichever copy of Retake began it. */
export const recording = shared("server-recording", () => ({
  current: undefined as ServerRecording | undefined,
}));

/**
 * Gives each request of a process a run. The process's own run holds its start-up, and ends soon after the first
 * request that calls a model, unless the process is an agent itself.
 */
export class ServerRecording implements Server {
  readonly spec: Server["spec"];
  readonly store: Store;
  readonly script: string | null;
  readonly setup: LazySetup;
  readonly secrets: Secrets;
  readonly startupCredentials: StartupCredentials | undefined;
  readonly open = new Set<HeldRun>();

  /** Absent where `recorded()` is used with no preload. */
  readonly #process: ProcessRun | undefined;
  #isAgent = false;
  #watchesShutdown = false;
  #startup: string[] | undefined;
  #background: HeldRun | undefined;
  #crashed: HeldRun | undefined;

  constructor(spec: RunSpec & { record: NewRun }, process?: ProcessRun) {
    this.spec = { ...spec, entry: "function", controller: undefined };
    this.store = new Store({ dir: spec.store });
    this.script = process?.script ?? null;
    this.secrets = (process?.started.run.scrubber ?? Scrubber.of(globalThis.process.env)).secrets;
    this.setup = new LazySetup(this.spec, this.script, this.secrets);
    this.startupCredentials = process && new StartupCredentials(this.store, process.started);
    this.#process = process;
    idPools.onFill = () => {
      if ([...this.open].filter((held) => !held.hasResponded).length > 1) queueMicrotask(refillIdPools);
    };
    recording.current = this;
  }

  /** Records the requests of every HTTP server that the process starts. */
  watch(): void {
    const names = new WeakMap<object, ServerName>();
    watchServers((server, name, args) => {
      const isNew = !names.has(server);
      names.set(server, name);
      if (!isNew) return args;
      interceptRequests(server, (request, response, emit) => {
        const exchange =
          !this.#isFromOwnAgent(request) && this.begin({ ...headOf(request), server: names.get(server) });
        if (!exchange) return emit();
        watchExchange(request, response, exchange);
        return inScope(exchange.engine, emit);
      });
      return args;
    });
    if (this.#process) this.#process.onStep = (step) => this.#noteOwnStep(step);
  }

  /** `undefined` where the run cannot be started. The request must go on all the same. */
  begin(head: RequestHead): ExchangeListener | undefined {
    refillIdPools();
    return this.#start(head)?.exchange;
  }

  adopt(started: StartedRun, onChild: () => void): void {
    if (!this.#process) return;
    adoptChildren(started, this.#process, {
      onChild: () => {
        // Only the child's tape shows whether it calls a model, and the server may be stopped before that is read.
        this.#watchShutdown();
        onChild();
      },
    });
  }

  startup(): string[] {
    this.#startup ??= unobserved(() => this.#becomeServer());
    return this.#startup;
  }

  onClosed(held: HeldRun): void {
    this.open.delete(held);
  }

  isBackground(run: Run): boolean {
    return run === this.#background?.run;
  }

  #start(head: RequestHead | undefined): HeldRun | undefined {
    try {
      const held = unobserved(() => new HeldRun(this, head));
      held.run.successor = () => this.#backgroundScope();
      this.open.add(held);
      return held;
    } catch (error) {
      warnOnce("requests are not being recorded", error);
      return undefined;
    }
  }

  /** The scope of work that is in no request, or has outlived its own. Its model calls must not be lost. */
  #backgroundScope(): Scope | undefined {
    if (!this.#background?.run.isActive) this.#background = this.#start(undefined);
    return this.#background?.run.root;
  }

  #watchShutdown(): void {
    if (this.#watchesShutdown) return;
    this.#watchesShutdown = true;
    beforeShutdown((signal) => this.#closeAll(signal ? undefined : Number(process.exitCode ?? 0)));
    catchStopSignals();
    process.on("uncaughtExceptionMonitor", () => {
      const held = [...this.open].find(({ run }) => run === currentScope()?.run);
      held?.noteFailure();
      if (process.listenerCount("uncaughtException") === 0) this.#crashed = held;
    });
  }

  #becomeServer(): string[] {
    this.#watchShutdown();
    const own = this.#process;
    if (!own) return [];
    const { run, active } = own.started;
    run.noteActivity();
    callSafely("the server could not be noted", () => own.workDir?.noteServer());
    new QuietWatch(run).whenQuiet(END_OF_STARTUP, () => {
      if (this.#isAgent) return;
      own.endStartup();
      unobserved(() => this.startupCredentials?.removeFromEndedTape());
      run.successor = () => this.#backgroundScope();
    });
    return [...new Set([this.spec.record.id, active.runId])];
  }

  #closeAll(exitCode: number | undefined): void {
    for (const held of [...this.open]) held.close({ exitCode, isCause: held === this.#crashed });
  }

  #noteOwnStep(step: Step): void {
    this.#isAgent ||= writesText(step);
  }

  /** An agent may serve tools to a program that it has started. That runs again on replay, and so do its requests. */
  #isFromOwnAgent({ socket }: IncomingMessage): boolean {
    const mayBe = this.#isAgent && runningChildren.size > 0 && LOOPBACK.test(socket.remoteAddress ?? "");
    return mayBe && unobserved(() => isFromOwnTree(socket));
  }
}
