import { existsSync, realpathSync } from "node:fs";
import { relative } from "node:path";
import { isMainThread } from "node:worker_threads";
import { exitCodeOf } from "../../base/divergence.ts";
import { EXIT } from "../../base/errors.ts";
import { sleepSync } from "../../base/sleep.ts";
import { callSafely, warnOnce } from "../../base/warn.ts";
import { incomplete, type Mismatch } from "../../engine/replay/mismatch.ts";
import type { ReplayHost } from "../../engine/replay/replay-host.ts";
import type { Replayer } from "../../engine/replay/replayer.ts";
import type { Step } from "../../engine/run.ts";
import { packageOfMainScript, setLaunchedPackage } from "../../node/call-site.ts";
import { filesOf } from "../../node/files/run-files.ts";
import { exitAtOnce, processSignals, watchProcess } from "../../node/process/exit.ts";
import { setFamily } from "../../node/process/family.ts";
import { type Stdio, watchStdio } from "../../node/process/stdio.ts";
import { currentScope, setProcessScope, unobserved } from "../../node/scope.ts";
import type { Provenance } from "../../storage/provenance.ts";
import { LAUNCHER_KEY } from "../../tape/linked.ts";
import { hasLoadedOwnCode } from "../files/own-code.ts";
import { type Following, type StartedRun, startRun } from "../lifecycle.ts";
import { recordedEnv } from "../recorded-env.ts";
import type { Origin } from "../run-tape.ts";
import { relayLiveConnections } from "../sandbox/live-connections.ts";
import { type Link, type RunSpec, WORKER_SCRIPT } from "../spec.ts";
import { endServingThread } from "../supervisor/serve-blocking.ts";
import { SUPERVISOR, SUPERVISOR_SCRIPT } from "../supervisor/supervisor.ts";
import { type ThreadReport, WorkDir } from "../work-dir.ts";
import { goingLive } from "./going-live.ts";
import { launcherMode, linkedMode } from "./linked-modes.ts";
import { ProcessFamily } from "./process-family.ts";
import { TapeAssignment } from "./tape-assignment.ts";

export interface ThreadStart {
  spec: RunSpec;
  /** The spec as children are given it. */
  specText: string;
  link: Link | undefined;
  /** The preload's path. */
  preload: string;
  provenance?: Provenance | undefined;
  /** What the tape names as its script, where that is not the thread's own. */
  script?: string;
  /** Given where the thread serves a start-up, for the replay of a request. */
  startup?: {
    host: Pick<ReplayHost, "startup" | "ignores" | "onExtra">;
    mayGoLive: boolean;
    mayConnect(): boolean;
    onExit(code: number): void;
  };
}

/** How long a process that has asked to be killed waits for that. */
const KILL_WAIT_MS = 5000;

const NOTHING_DIFFERED =
  "every step came from the tape. A change inside a tool is not seen: to run one again, use --at N.";

const KILLED_EARLY: Mismatch = {
  step: null,
  reason: "missing",
  message: "A child was killed, or left running, before it had made all of its recorded calls",
  advice: { type: "record again" },
};

const LIVE_BEFORE_CUT: Mismatch = {
  step: null,
  reason: "extra",
  message: "The program made a call that the recording does not hold, before it had reached the cut",
  advice: { type: "fork" },
};

/** The run of a whole process or worker thread, from its start to its exit. */
export class ProcessRun {
  readonly started: StartedRun;
  readonly script: string;
  /** Called as each step of its own is created. */
  onStep: ((step: Step) => void) | undefined;
  readonly start: ThreadStart;
  readonly workDir: WorkDir | undefined;
  /** Whether the controller started this very process, rather than a shell or script that may start several. */
  readonly #isTheCommand: boolean;
  readonly #assignment: TapeAssignment | undefined;
  readonly #stdio: Stdio;
  #hasEnded = false;

  constructor(start: ThreadStart) {
    const { spec, link, provenance, script = mainScript() } = start;
    const isTheCommand = !link && process.ppid === spec.controller?.pid && script !== SUPERVISOR_SCRIPT;
    const workDir = spec.controller?.workDir === undefined ? undefined : new WorkDir(spec.controller.workDir);
    this.start = start;
    this.script = script;
    this.workDir = workDir;
    this.#isTheCommand = isTheCommand;
    this.#assignment =
      spec.replay &&
      workDir &&
      new TapeAssignment(spec.replay.tapes, workDir, { link, script, isTheCommand });

    if (spec.network === "relay" && workDir) relayLiveConnections(workDir.path, () => this.#mayConnect);
    // The exit is watched before the run starts shipping, so that the tape has ended when its last piece is sent.
    watchProcess({ onSignal: (signal) => this.#noteSignal(signal), onExit: (code) => this.end(code) });
    const follows = this.#assignment?.tape?.id;
    const origin = { script, ...this.#place, parentRunId: link?.parent.run, follows, provenance };
    const role = { isRoot: this.#assignment?.isRoot, isInTool: link?.isInTool };
    const following = this.#following(script);
    // A tape names its reads by the rule that it was recorded with, and those of 0.1.0 have no launched package.
    const recorded = following?.tape.tape.header.process;
    const launchedPackage = recorded ? recorded.package : packageOfMainScript();
    setLaunchedPackage(launchedPackage);
    this.started = startRun(
      spec,
      { ...origin, ...role, launchedPackage, watch: (step) => void this.onStep?.(step) },
      following,
    );
    const { run, replayer } = this.started;
    this.#stdio = watchStdio(run, replayer?.stdio);
    const family = new ProcessFamily({
      ...start,
      started: this.started,
      workDir,
      assignment: this.#assignment,
      mayLeaveTape: () => this.#waitsForCut && this.#isPastCut,
      printed: this.#stdio.printed,
      end: () => this.end(EXIT.done),
    });
    setFamily(run, family);
    setProcessScope(run.root);
    if (this.#startsLive) replayer?.cutHere();
    if (replayer && !spec.record && !start.startup && (link || !this.#assignment?.isRoot))
      this.#reportInCaseOfKill(replayer);
    // A fork that is killed must still have the tapes of its launchers, so they do not wait for a cut.
    if (this.#assignment?.isLauncher) run.recorder?.sink.cutAt(replayer?.progress.firstUnserved() ?? 1);
    if (isTheCommand) run.recorder?.sink.open();
    if (link?.needsTape) run.noteActivity();
  }

  /** Ends the recording of a server's start-up. The process goes on. */
  endStartup(): void {
    if (this.#hasEnded) return;
    this.#hasEnded = true;
    unobserved(() => this.started.run.close({ type: "run.end", status: "completed" }));
  }

  /** Ends the replay of a request. The controller kills every process, since a server's shutdown may have effects. */
  finish(report: ThreadReport): void {
    this.#hasEnded = true;
    endServingThread();
    callSafely("the replay could not be reported", () => {
      this.workDir?.addReport(report);
      this.workDir?.noteDone();
    });
    sleepSync(KILL_WAIT_MS);
    this.#exit(EXIT.done);
  }

  /** In a fork it is known from the start which process is the run, and which is its launcher. */
  get #place(): Pick<Origin, "parent" | "launchedBy"> {
    const { spec, link } = this.start;
    const { isRoot, isLauncher } = this.#assignment ?? {};
    if (link) return isRoot ? { launchedBy: link.parent } : { parent: link.parent };
    return isLauncher && spec.record
      ? { parent: { run: spec.record.id, key: LAUNCHER_KEY, unlisted: true } }
      : {};
  }

  /** A fork at divergence may leave any tape. In other forks, what surrounds the run's process waits for its cut. */
  get #waitsForCut(): boolean {
    const type = this.start.spec.replay?.mode.type;
    return this.#assignment?.isAroundRoot === true && (type === "fork" || type === "resume");
  }

  get #startsLive(): boolean {
    const { link } = this.start;
    return link !== undefined && link.tapes === undefined;
  }

  get #isPastCut(): boolean {
    return unobserved(() => this.workDir?.isPastCut === true);
  }

  get #isTentative(): boolean {
    return !this.#assignment?.isClaimed && !this.started.run.hasActivity;
  }

  /** A test with a live model never leaves its tape, and its boundaries let nothing but model calls through. */
  get #mayConnect(): boolean {
    if (this.start.startup) return this.start.startup.mayConnect();
    const progress = this.started.replayer?.progress;
    return !progress || progress.isLive || this.start.spec.replay?.mode.type === "live model";
  }

  /** This is reliable only for a run of one process, since children do not report that they went live. */
  get #foundNoDivergence(): boolean {
    const { replayer } = this.started;
    const isAlone = this.#assignment?.isRoot === true && this.#assignment.children.length === 0;
    return isAlone && replayer?.progress.mode.cutsAtMismatch === true && !replayer.progress.isLive;
  }

  #following(script: string): Following | undefined {
    const { spec, link, startup } = this.start;
    const { replay, record } = spec;
    const assignment = this.#assignment;
    if (!replay || !assignment) return undefined;
    const sentWrites = link?.isInTool && replay.sentWrites === "tools" ? "all" : replay.sentWrites;
    // A live child follows an empty tape where its model calls must be patched, or its database writes not sent.
    const mustNotWrite = sentWrites !== "all" && script !== SUPERVISOR_SCRIPT;
    if (this.#startsLive && !replay.patches && !mustNotWrite) return undefined;

    const tape = assignment.load();
    // The controller sets a replay's dummy keys. A fork's come now, after `--env-file` has set the real ones.
    if (record || startup?.mayGoLive)
      Object.assign(process.env, recordedEnv(tape, process.env, { mayGoLive: true }));
    // In a fork, the other processes follow their own tapes for as long as those match.
    const isLinkedInFork = !assignment.isRoot && record !== undefined && replay.mode.type !== "live model";
    const endsAtKill = () =>
      assignment.isRoot && tape.wasKilled && record === undefined && !startup && !this.#isTentative;
    const mode = this.#waitsForCut ? launcherMode(replay, tape) : linkedMode(replay.mode, link);
    return {
      tape,
      spec: isLinkedInFork ? { ...replay, mode, sentWrites, answer: undefined } : replay,
      host: {
        ...startup?.host,
        ...(this.#startsLive && { tapesForAnswers: () => unobserved(() => assignment.loadAll()) }),
        process: {
          signals: processSignals,
          // In the recording, what the exit handlers printed counted as the tool's output.
          exit: (code) => unobserved(() => process.exit(code), filesOf(this.started.run.root)?.view),
          hasMoved: assignment.tape?.script !== script,
          isTentative: () => this.#isTentative,
          endsAtKill,
        },
        onStop: (mismatch) => this.stop(mismatch),
        onLive: (step, skipped) => {
          if (this.#waitsForCut && !this.#isPastCut) return this.stop(LIVE_BEFORE_CUT);
          if (assignment.isRoot) warnOnce(goingLive(step, skipped, spec, tape));
          const isTheCut = assignment.isRoot || replay.mode.type === "fork at divergence";
          if (isTheCut) this.#noteCut();
        },
        onEndOfTape: () => {
          if (!endsAtKill()) return;
          this.end(EXIT.done, { endedAtKill: true });
          this.#exit(EXIT.done);
        },
      },
    };
  }

  #noteCut(): void {
    callSafely("the cut could not be noted", () => this.workDir?.noteCut());
  }

  /** Ends everything before the program can react, since its error and exit handlers may have effects too. */
  stop(mismatch: Mismatch): void {
    const report = { mismatch, wasStopped: true, isTentative: false, endedAtKill: false };
    if (this.start.spec.replay?.startup || this.start.startup)
      return this.finish({ ...report, tape: "", allowed: [] });
    this.#hasEnded = true;
    endServingThread();
    this.#report(report);
    this.started.run.recorder?.close({ type: "run.end", status: "interrupted" });
    this.#exit(exitCodeOf(mismatch));
  }

  #exit(code: number): void {
    exitAtOnce(code, this.start.link?.ancestors ?? []);
  }

  #noteSignal(signal: string): void {
    this.started.run.root.wake({ type: "signal", key: signal, release() {} }).isDue();
    callSafely("a signal could not be noted", () => this.workDir?.noteSignal(signal));
  }

  end(exitCode: number, { endedAtKill = false } = {}): void {
    if (this.#hasEnded) return;
    this.#hasEnded = true;
    const { spec, link, startup } = this.start;
    if (startup) {
      endServingThread();
      return startup.onExit(exitCode);
    }
    const { run, tape, replayer } = this.started;
    if (spec.isSandboxed && !link && exitCode > 128)
      callSafely("the exit could not be noted", () => this.workDir?.noteExit(exitCode));
    const followed = this.#assignment?.tape;
    this.#stdio.end();
    const shortfall = replayer?.finish();
    // What a launcher does after its child depends on how that ended.
    const mismatch = this.#waitsForCut ? null : (shortfall ?? this.#differentOutput() ?? null);
    if (this.#assignment?.isRoot && link && spec.record && !mismatch) this.#noteCut();
    if (replayer) this.#report({ mismatch, wasStopped: false, isTentative: this.#isTentative, endedAtKill });
    if (run.hasActivity && followed) this.workDir?.claim(followed.id);
    if (run.hasActivity && !mismatch && this.#foundNoDivergence) warnOnce(NOTHING_DIFFERED);

    endServingThread();
    this.#noteOwnCode();
    // What Node printed without making a step is a better record than the supervisor's.
    const yieldsToNode = this.script === SUPERVISOR_SCRIPT && this.workDir?.lastSparePath() !== undefined;
    const mayBeTheRun = !link && spec.controller !== undefined && !yieldsToNode;
    if (tape) tape.isSpare = !run.hasActivity && !this.#isTheCommand;
    if (!mismatch && (run.hasActivity || mayBeTheRun)) run.recorder?.sink.open();
    const scope = currentScope();
    const exitedIn = scope?.run === run ? scope.tool?.n : undefined;
    run.close({ type: "run.end", status: exitCode === 0 ? "completed" : "failed", exitCode, exitedIn });
    if (link?.servesCommand && this.script === SUPERVISOR_SCRIPT && !followed)
      callSafely("a command's tape could not be removed", () => unobserved(() => tape?.removeUnlessAgent()));
  }

  #differentOutput(): Mismatch | undefined {
    const { record, replay } = this.start.spec;
    const { replayer, files } = this.started;
    // A function's tape names no script, and holds only what the function did.
    if (!replayer || record || !this.#assignment?.tape?.script) return undefined;
    const stdout = replayer.stdio.compareOutput();
    if (stdout && !replay?.ignoreStdout) return stdout;
    if (stdout) replayer.progress.allow({ reason: "stdout", step: null, message: "stdout differs" });
    return files.compareOutput();
  }

  /** A thread that is killed cannot report then. So it reports as it starts, and once it has asked for every step. */
  #reportInCaseOfKill(replayer: Replayer): void {
    const { progress } = replayer;
    let wasDone: boolean | undefined;
    replayer.onCall = () => {
      const isDone = progress.stillExpected().length === 0;
      if (isDone === wasDone || this.#isTentative || this.#hasEnded) return;
      wasDone = isDone;
      // Where no controller ended it, the tape of a killed child has no end.
      const gap = progress.tape.end && incomplete(progress.tape);
      const mismatch = isDone ? (gap ?? null) : KILLED_EARLY;
      this.#report({ mismatch, wasStopped: false, isTentative: true, endedAtKill: false });
    };
    replayer.onCall();
  }

  /** The controller has kept the folder as the program's input, which it is only if the program has no code there. */
  #noteOwnCode(): void {
    const { spec, link } = this.start;
    if (!spec.files.keepsFolder || link?.isInTool) return;
    callSafely("the program's own code could not be listed", () =>
      unobserved(() => hasLoadedOwnCode(spec.files.root) && this.workDir?.noteOwnCode()),
    );
  }

  #report(report: Omit<ThreadReport, "tape" | "allowed">): void {
    const allowed = [...(this.started.replayer?.progress.allowed.values() ?? [])];
    const tape = this.#assignment?.tape?.id ?? "";
    callSafely("the replay could not be reported", () =>
      this.workDir?.addReport({ ...report, tape, allowed }),
    );
  }
}

function mainScript(): string {
  const path = process.argv[1];
  if (!isMainThread) return WORKER_SCRIPT;
  if (!path) return "[eval]";
  if (path === SUPERVISOR) return SUPERVISOR_SCRIPT;
  return relative(process.cwd(), existsSync(path) ? realpathSync(path) : path).replaceAll("\\", "/");
}
