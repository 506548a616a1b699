import type { AddressInfo, Server } from "node:net";
import type { Allowance } from "../../base/divergence.ts";
import type { Call, Engine } from "../../engine/boundary.ts";
import { changesSchema, dbArgsOf } from "../../engine/kinds/db.ts";
import { LoadedTape } from "../../engine/replay/loaded-tape.ts";
import type { Mismatch } from "../../engine/replay/mismatch.ts";
import type { ReplayHost } from "../../engine/replay/replay-host.ts";
import { unobserved } from "../../node/scope.ts";
import { systemClock } from "../../node/system-clock.ts";
import { afterServerStart } from "../../node/tooling-work.ts";
import { openTapeIn } from "../../tape/linked.ts";
import { type StartedRun, startRun } from "../lifecycle.ts";
import { ProcessRun, type ThreadStart } from "../process/process-run.ts";
import type { RunSpec } from "../spec.ts";
import { STARTUP_REPORT, type WorkDir } from "../work-dir.ts";
import { QuietWatch } from "./quiet.ts";

interface Listener {
  mayConnect(): boolean;
  onExit(code: number): void;
}

/** A program may listen first, and then connect. So the request waits for a pause, which is longer if calls are missing. */
const PAUSES = { allAsked: 10, someMissing: 300, maxMs: 10_000 };
const LISTEN_AFTER_FAILURE_MS = 10_000;

/** Serves all that a server does outside the request that is replayed, from the tapes of its start-up and set-up. */
export class StartupReplay {
  readonly process: ProcessRun;
  readonly #spec: RunSpec & Required<Pick<RunSpec, "replay">>;
  readonly #workDir: WorkDir;
  readonly #serverScript: string | null | undefined;
  readonly #ownPorts = new Set<string>();
  readonly #allowed = new Map<string, Allowance>();
  /** A run for each tape that this process does not follow itself. */
  #others: StartedRun[] | undefined;
  #isOver = false;
  #hasFailedCall = false;

  constructor(start: ThreadStart, workDir: WorkDir, listener: Listener) {
    const { record, replay } = start.spec;
    const { startup: tapes = [], ignoreFields, runTools } = replay ?? {};
    this.#workDir = workDir;
    this.#serverScript = replay?.tapes[0]?.script;
    this.#spec = {
      ...start.spec,
      record: undefined,
      policy: undefined,
      replay: { mode: { type: "startup" }, tapes, ignoreFields, runTools },
    };
    this.process = new ProcessRun({
      ...start,
      spec: this.#spec,
      startup: {
        ...listener,
        mayGoLive: record !== undefined,
        host: {
          startup: { engineFor: (call) => this.#engineAmong(this.#otherRuns, call) },
          ignores: (call) => this.#isToSelf(call),
          onExtra: (call, mismatch) => this.#onExtra(call, mismatch),
        },
      },
    });
  }

  get allowed(): Allowance[] {
    return [...this.#allowed.values()];
  }

  noteServer(server: Server): void {
    this.#ownPorts.add(String((server.address() as AddressInfo | null)?.port));
  }

  whenOver(callback: () => void): void {
    afterServerStart(() => this.#whenQuiet(callback));
  }

  #whenQuiet(callback: () => void): void {
    const { run, replayer } = this.process.started;
    const { tape, claims } = replayer?.progress ?? {};
    const isAllAsked = [...(tape?.steps.values() ?? [])].every((step) => step.parent || claims?.has(step));
    const quietMs = isAllAsked ? PAUSES.allAsked : PAUSES.someMissing;
    new QuietWatch(run).whenQuiet(
      { quietMs, patienceMs: 0, keepsAlive: true, maxMs: PAUSES.maxMs, ignoresOpenSteps: true },
      () => {
        this.#isOver = true;
        callback();
      },
    );
  }

  /** For a call of the request. What requests set up comes first, since it is newer than the start-up. */
  engineFor(call: Call, { isAlsoOwn = false } = {}): Engine | undefined {
    const { run, replayer } = this.process.started;
    // A `BEGIN` that the start-up has made already is the request's own, which has come early.
    const isOfStartup = () => replayer?.holds(call, { reuse: !isAlsoOwn });
    return this.#engineAmong(this.#otherRuns, call) ?? (isOfStartup() ? run.root : undefined);
  }

  /** A module that the recorded server loaded as it started, or in an earlier request, may now be loaded by this one. */
  read(site: string): { value: unknown } | undefined {
    for (const { replayer } of [this.process.started, ...this.#otherRuns]) {
      const served = replayer?.read(undefined, site);
      if (served) return served;
    }
    return undefined;
  }

  #engineAmong(runs: StartedRun[], call: Call): Engine | undefined {
    return runs.find(({ replayer }) => replayer?.holds(call))?.run.root;
  }

  get #otherRuns(): StartedRun[] {
    const spec = this.#spec;
    const own = this.process.started.replayer?.progress.tape.tape.header.id;
    const host = { onStop: (mismatch: Mismatch) => this.process.stop(mismatch) };
    const serverSecrets = this.process.started.run.scrubber.secrets;
    this.#others ??= unobserved(() =>
      spec.replay.tapes
        .filter(({ id }) => id !== own)
        .toReversed()
        .map(({ id, path }) => {
          const tape = new LoadedTape(openTapeIn(path, id));
          return startRun(
            spec,
            { script: null, follows: id, isRoot: false, serverSecrets },
            { tape, spec: spec.replay, host },
          );
        }),
    );
    return this.#others;
  }

  /** A program that sends requests to its own server must wait, or it would end before the replayed one is sent. */
  #isToSelf(call: Call): boolean {
    const url = "url" in call ? URL.parse(call.url) : null;
    return (
      url !== null &&
      this.#ownPorts.has(url.port) &&
      /^(localhost|127\.|\[::1?\]|0\.0\.0\.0)/.test(url.hostname)
    );
  }

  /** Once the request is sent, a call of the background only waits, since its failure may end the process. */
  #onExtra(call: Call, mismatch: Mismatch): ReturnType<NonNullable<ReplayHost["onExtra"]>> {
    const name =
      "name" in call ? `${call.kind} ${call.name}` : `${call.method} ${URL.parse(call.url)?.pathname}`;
    const allow = (fate: string) => {
      const message = `the start-up's call ${this.process.started.run.scrubber.redact(name)} is not recorded, and ${fate}`;
      this.#allowed.set(message, { reason: "startup", step: null, message });
    };
    const hasNoRecord = this.process.started.replayer?.progress.tape.tape.header.process?.script == null;
    if (changesSchema(call) || (hasNoRecord && dbArgsOf(call) && !this.#isOver)) {
      allow("was given an empty result");
      return "has no result";
    }
    if (this.#isOver) return "waits";
    if (!this.#hasFailedCall) {
      const report = { tape: STARTUP_REPORT, mismatch, allowed: [], wasStopped: false, endedAtKill: false };
      this.#workDir.addReport({ ...report, isTentative: true });
      this.#giveUpUnlessListening();
    }
    this.#hasFailedCall = true;
    allow("failed");
    return "fails";
  }

  /** A server that retries a call for good would otherwise be waited for. Another process, such as a build, may go on. */
  #giveUpUnlessListening(): void {
    if (this.process.script !== this.#serverScript) return;
    const giveUp = () => this.#ownPorts.size === 0 && this.#workDir.noteDone();
    systemClock.after(LISTEN_AFTER_FAILURE_MS, giveUp, { keepsAlive: false });
  }
}
