import type { IncomingMessage, ServerResponse } from "node:http";
import type { Server } from "node:net";
import { EXIT, messageOf } from "../../base/errors.ts";
import { warnOnce } from "../../base/warn.ts";
import { LoadedTape } from "../../engine/replay/loaded-tape.ts";
import type { Mismatch } from "../../engine/replay/mismatch.ts";
import type { Replayer } from "../../engine/replay/replayer.ts";
import { CLIENT_LEFT, recordedRequest } from "../../engine/replay/response.ts";
import { Restorer } from "../../engine/replay/restorer.ts";
import { inScope, unobserved } from "../../node/scope.ts";
import type { ResponseEnd } from "../../node/servers/exchange.ts";
import { listenPrivately, type ServerName, watchServers } from "../../node/servers/listen.ts";
import { watchExchange } from "../../node/servers/node-exchange.ts";
import { type RequestToSend, sendRequest } from "../../node/servers/send-request.ts";
import { systemClock } from "../../node/system-clock.ts";
import { openTapeIn } from "../../tape/linked.ts";
import type { StoredRequest, StoredResponse } from "../../tape/request-events.ts";
import { type StartedRun, startRun } from "../lifecycle.ts";
import { goingLive } from "../process/going-live.ts";
import type { ThreadStart } from "../process/process-run.ts";
import { TapeAssignment } from "../process/tape-assignment.ts";
import { recordedEnv } from "../recorded-env.ts";
import type { RunSpec } from "../spec.ts";
import { WorkDir } from "../work-dir.ts";
import { adoptChildren } from "./adopt-children.ts";
import { ExchangeLog, hasFailed } from "./exchange-log.ts";
import { QuietWatch } from "./quiet.ts";
import { StartupReplay } from "./startup-replay.ts";
import { restoreCredentials, restoredRequest } from "./stored-request.ts";

/** How long a run may do nothing before it counts as over: with its response, and without one. */
const REPLAY_WAITS = { responded: 100, unanswered: 5000, patienceMs: 1000 };
const FORK_WAITS = { responded: 500, unanswered: 30_000, patienceMs: 5000 };
/** How long a server that is not the recorded one, such as a front end's, leaves the request to that one. */
const RECORDED_SERVER_WAIT_MS = 10_000;

/**
 * Replays or forks the run of a request. Every process of the command has one, which serves its start-up. The first
 * whose server listens like the recorded one sends the request to itself, and reports when all its work is over.
 */
export class RequestReplay {
  readonly #spec: RunSpec & Required<Pick<RunSpec, "replay">>;
  readonly #workDir: WorkDir;
  readonly #startup: StartupReplay;
  readonly #servers = new Map<Server, ServerName>();
  #tape: LoadedTape | undefined;
  #sent: { started: StartedRun; replayer: Replayer; quiet: QuietWatch } | undefined;
  #exchange: ExchangeLog | undefined;
  #response: StoredResponse | undefined;
  #hasClaimed = false;
  #isPastTape = false;
  #hasEnded = false;
  #stopWaiting: (() => void) | undefined;

  constructor(start: ThreadStart, replay: NonNullable<RunSpec["replay"]>, workDir: WorkDir) {
    this.#spec = { ...start.spec, replay };
    this.#workDir = workDir;
    this.#startup = new StartupReplay(start, workDir, {
      mayConnect: () => this.#sent?.replayer.progress.isLive === true || replay.mode.type === "live model",
      onExit: (code) => (this.#sent ? this.#conclude(code) : this.#onEarlyExit(code)),
    });
    watchServers((server, name, args) => {
      server.once("listening", () => unobserved(() => this.#onListening(server, name)));
      return listenPrivately(server, name, args);
    });
  }

  /** A watcher, such as `tsx watch` or nodemon, outlives its server, so the controller sees no exit. */
  #onEarlyExit(code: number): void {
    const [own] = this.#spec.replay.tapes;
    const hasFailedToStart =
      code !== 0 && this.#startup.process.script === own?.script && !this.#workDir.isClaimed(own.id);
    if (this.#hasClaimed || hasFailedToStart) this.#workDir.noteEarlyExit(code);
  }

  #onListening(server: Server, name: ServerName): void {
    this.#startup.noteServer(server);
    this.#servers.set(server, name);
    const { tapes } = this.#spec.replay;
    const [own] = tapes;
    if (!own || this.#workDir.isClaimed(own.id)) return;
    this.#tape ??= new LoadedTape(openTapeIn(own.path, own.id));
    const tape = this.#tape;
    const request = recordedRequest(tape);
    if (!request) return;

    const claim = () => {
      const role = { link: undefined, script: "", isTheCommand: true };
      const assignment = new TapeAssignment(tapes, this.#workDir, role);
      if (!assignment.isRoot || !assignment.isClaimed) return;
      this.#hasClaimed = true;
      this.#workDir.noteEarlyExit(undefined);
      this.#startup.whenOver(() =>
        unobserved(() =>
          this.#send(likeliest(this.#servers, request.server) ?? server, tape, request, assignment),
        ),
      );
    };
    const isOwnProcess =
      this.#startup.process.script === own.script || process.ppid === this.#spec.controller?.pid;
    if (isRecordedServer(name, request.server, { isOwnProcess })) claim();
    else systemClock.after(RECORDED_SERVER_WAIT_MS, () => unobserved(claim), { keepsAlive: true });
  }

  #send(server: Server, tape: LoadedTape, stored: StoredRequest, assignment: TapeAssignment): void {
    const spec = this.#spec;
    const { id, startup = [] } = tape.tape.header;
    // By now the program has loaded the keys that it has.
    Object.assign(process.env, recordedEnv(tape, process.env, { mayGoLive: spec.record !== undefined }));
    const origin = {
      script: this.#startup.process.script,
      follows: id,
      startup: () => startup,
      scans: false,
      serverSecrets: this.#startup.process.started.run.scrubber.secrets,
    };
    const started = startRun(spec, origin, {
      tape,
      spec: spec.replay,
      host: {
        startup: {
          // A transaction whose statements are really sent must have its own begin and end sent too.
          engineFor: (call, options) =>
            spec.hasRealFiles && run.strategy.isLive ? undefined : this.#startup.engineFor(call, options),
          read: (site) => this.#startup.read(site),
        },
        onStop: (mismatch) => this.#onStop(mismatch),
        onLive: (step, skipped) => {
          warnOnce(goingLive(step, skipped, spec, tape));
          this.#workDir.noteCut();
        },
        onEndOfTape: () => {
          this.#isPastTape = true;
          this.#waitForEnd();
        },
      },
    });
    const { run, replayer } = started;
    if (!replayer) return;
    this.#sent = { started, replayer, quiet: new QuietWatch(run) };
    adoptChildren(started, this.#startup.process, { assignment });

    restoreCredentials(tape.eventsOfType("credential"), run.scrubber.secrets, spec.files.root);
    const request = restoredRequest(
      stored,
      new Restorer(tape.tape, run.scrubber.secrets, replayer.progress.folders),
    );
    sendRequest(request, {
      onRequest: (incoming, response) => this.#deliver(server, request, incoming, response),
      onError: (error) => this.#end(unsendable(error)),
    });
  }

  #deliver(server: Server, head: RequestToSend, request: IncomingMessage, response: ServerResponse): void {
    if (!this.#sent) return;
    const { started, replayer } = this.#sent;
    const { body: _, ...withoutBody } = head;
    const exchange = new ExchangeLog(
      started.run,
      withoutBody,
      this.#spec,
      replayer.progress.tape.eventsOfType("credential"),
    );
    this.#exchange = exchange;
    exchange.keepResponse();
    exchange.beforeStep();
    exchange.onEnd = (end) => this.#onResponse(exchange, end);
    watchExchange(request, response, exchange);

    const { progress } = replayer;
    const leftAt = progress.tape.events.findIndex(
      (event) => event.type === "wake" && event.source === "client",
    );
    const leave = () =>
      progress.isLive || request.socket.destroy(Object.assign(new Error("aborted"), { code: "ECONNRESET" }));
    if (leftAt >= 0 && leftAt < progress.cut.position)
      started.run.root.wake({ ...CLIENT_LEFT, release: leave }).isDue();
    inScope(exchange.engine, () => server.emit("request", request, response));
  }

  #onResponse(exchange: ExchangeLog, end: ResponseEnd): void {
    this.#response = exchange.writeResponse(end);
    this.#waitForEnd();
  }

  /** Whether the recorded server was stopped after its response, while the request may have had work left. */
  get #wasCutOff(): boolean {
    return !this.#spec.record && this.#tape?.end?.lingering === true;
  }

  #onStop(mismatch: Mismatch): void {
    const isPastRecording =
      this.#wasCutOff && this.#isPastTape && this.#response && mismatch.reason === "extra";
    this.#end(isPastRecording ? this.#differentOutput(undefined) : mismatch);
  }

  #waitForEnd(): void {
    if (!this.#sent || !this.#isPastTape) return;
    const { record } = this.#spec;
    const { tape } = this.#sent.replayer.progress;
    const { responded, unanswered, patienceMs } = record ? FORK_WAITS : REPLAY_WAITS;
    const expectsMore = !this.#response && (record || !tape.wasKilled);
    const quietMs = expectsMore ? unanswered : responded;
    const waits = { quietMs, patienceMs, keepsAlive: true, ignoresOpenSteps: this.#wasCutOff };
    this.#stopWaiting?.();
    this.#stopWaiting = this.#sent.quiet.whenQuiet(waits, () => this.#conclude(undefined));
  }

  /** `exitCode` is given where the program is ending its process. */
  #conclude(exitCode: number | undefined): void {
    if (!this.#sent || this.#hasEnded) return;
    const shortfall = this.#sent.replayer.finish();
    this.#end(shortfall ?? (this.#spec.record ? undefined : this.#differentOutput(exitCode)), exitCode);
  }

  #differentOutput(exitCode: number | undefined): Mismatch | undefined {
    const response = this.#sent?.replayer.compareResponse(this.#response, exitCode);
    // The files that a run leaves are listed only when it ends.
    return response ?? (this.#wasCutOff ? undefined : this.#sent?.started.files.compareOutput());
  }

  #end(mismatch: Mismatch | undefined, exitCode?: number): void {
    if (!this.#sent || this.#hasEnded) return;
    this.#hasEnded = true;
    const { started, replayer } = this.#sent;
    const end = this.#exchange?.end;
    const isFailed = !end || hasFailed(end) || Boolean(exitCode);
    unobserved(() => {
      this.#exchange?.writeRequest();
      if (!mismatch) started.run.noteActivity();
      const status = mismatch ? "interrupted" : isFailed ? "failed" : "completed";
      started.run.close({ type: "run.end", status, exitCode });
    });
    const { tape, allowed } = replayer.progress;
    this.#startup.process.finish({
      tape: tape.tape.header.id,
      mismatch: mismatch ?? null,
      allowed: [...this.#startup.allowed, ...allowed.values()],
      wasStopped: mismatch !== undefined && mismatch === replayer.progress.stoppedBy,
      isTentative: false,
      endedAtKill: this.#wasCutOff || (!this.#spec.record && tape.wasKilled),
      exitCode: isFailed ? EXIT.ownFault : EXIT.done,
    });
  }
}

/** Starts this thread's part in the replay of a request. False where it follows an ordinary tape. */
export function joinRequestReplay(start: ThreadStart): boolean {
  const { replay, controller } = start.spec;
  if (!replay?.startup || controller?.workDir === undefined || start.link?.isInRequest) return false;
  new RequestReplay(start, replay, new WorkDir(controller.workDir));
  return true;
}

/** A port may come from the environment, and so differ. `recorded()` names no server. */
function isRecordedServer(
  { port, index }: ServerName,
  recorded: ServerName | undefined,
  { isOwnProcess }: { isOwnProcess: boolean },
): boolean {
  return !recorded || (port !== 0 && port === recorded.port) || (isOwnProcess && index === recorded.index);
}

/** Servers may begin to listen in another order than they did, so the port counts first. */
function likeliest(servers: Map<Server, ServerName>, recorded: ServerName | undefined): Server | undefined {
  const find = (isOwnProcess: boolean) =>
    [...servers].find(([, name]) => isRecordedServer(name, recorded, { isOwnProcess }))?.[0];
  return find(false) ?? find(true);
}

function unsendable(error: unknown): Mismatch {
  const message = `The recorded request could not be sent to the server: ${messageOf(error)}`;
  return { step: null, reason: "missing", message, advice: { type: "record again" } };
}
