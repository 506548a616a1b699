import { appendFileSync, closeSync, existsSync, openSync, realpathSync, writeFileSync } from "node:fs";
import { syncBuiltinESMExports } from "node:module";
import { join, relative } from "node:path";
import { isMainThread, threadId } from "node:worker_threads";
import { EXIT, systemCode } from "../events/errors.ts";
import { newRunId } from "../events/ids.ts";
import { callSafely, warnOnce } from "../events/warn.ts";
import { Store } from "../store/store.ts";
import { bufferSource } from "../tape/bytes.ts";
import { openTapeIn } from "../tape/linked.ts";
import { Tape } from "../tape/tape.ts";
import { createHeader, type HeaderFields, TapeWriter } from "../tape/writer.ts";
import { watchChildren } from "./boundaries/children.ts";
import { watchStdin } from "./boundaries/stdin.ts";
import { watchStdout } from "./boundaries/stdout.ts";
import { installBoundaries } from "./install.ts";
import { describeProcess, finishTape, startTape } from "./new-tape.ts";
import {
  beforeHalt,
  type Link,
  type NewRun,
  type Plan,
  type PlannedTape,
  SIBLING_KEY,
  type ThreadReport,
  WORK_FILES,
} from "./plan.ts";
import { wrapMethod } from "./platform.ts";
import { type Divergence, outcomeOf } from "./playback/divergence.ts";
import type { Playback } from "./playback/player.ts";
import { Script } from "./playback/script.ts";
import { requirePolicy } from "./policy.ts";
import { setProcessScope } from "./scope.ts";
import { Session } from "./session.ts";
import { TapeSink } from "./tape-sink.ts";

export interface Start {
  plan: Plan;
  /** The plan as children are given it. */
  planText: string;
  link: Link | undefined;
  preload: string;
}

/** `reallyExit` is what `process.exit` ends in, after the exit handlers. */
const exitable = process as NodeJS.Process & { reallyExit(code: number): never };
const exitAtOnce = exitable.reallyExit?.bind(process);

/** The run of a whole process or worker thread: its tape, the tape that it plays, and its report. */
export class ProcessRun {
  readonly #plan: Plan;
  readonly #link: Link | undefined;
  readonly #store: Store;
  readonly #script: string;
  readonly #identity: { runId: string; parentRunId?: string | undefined };
  readonly #played: PlannedTape | undefined;
  readonly #session: Session;
  /** Whether the launcher started this very process, rather than a shell or script that may start several. */
  readonly #isTheCommand: boolean;
  #isClaimed = false;
  #hasEnded = false;

  constructor({ plan, planText, link, preload }: Start) {
    this.#plan = plan;
    this.#script = plan.proxy ? "[proxy]" : mainScript();
    this.#link = link;
    this.#store = new Store({ dir: plan.store });
    this.#isTheCommand = !link && process.ppid === plan.launcher;
    this.#played = this.#chooseTape();
    const ownId = link ? newRunId() : plan.record?.id;
    this.#identity = {
      runId: (plan.record ? ownId : this.#played?.id) ?? newRunId(),
      parentRunId: link?.parent.run,
    };

    const playback = this.#playback();
    const session = new Session({
      identity: this.#identity,
      sink: plan.record && this.#sink(plan.record, playback !== undefined),
      playback,
      redact: plan.redact,
      policy: plan.policy === undefined ? undefined : requirePolicy(plan.policy),
    });
    this.#session = session;

    watchStdout(session);
    if (isMainThread) watchStdin(session);
    const children = plan.play?.tapes.filter(({ parent }) => parent && parent.run === this.#played?.id) ?? [];
    watchChildren({ plan: planText, preload, ancestors: link?.ancestors ?? [], children });
    this.#watchProcessEvents();
    installBoundaries();
    syncBuiltinESMExports();
    setProcessScope(session.top);
    if (this.#isTheCommand) session.recorder?.sink.open();
  }

  // Recording.

  #sink(run: NewRun, isFork: boolean): TapeSink {
    const open = (createdAt: string, cutAt: number | undefined) => this.#openTape(run, createdAt, cutAt);
    // The launcher finishes the tapes, since only it knows how the command ended.
    const closed = () => this.#plan.launcher === undefined && finishTape(this.#store, this.#identity.runId);
    return new TapeSink({ open, closed }, isFork ? "pending" : undefined);
  }

  #openTape({ timeZone, ...run }: NewRun, createdAt: string, cutAt: number | undefined): TapeWriter {
    const played = this.#played;
    const fields: HeaderFields = {
      ...run,
      createdAt,
      process: describeProcess(
        this.#plan.proxy ? "proxy" : "program",
        this.#script,
        process.env.TZ ?? timeZone,
      ),
      forkedFrom: played && cutAt !== undefined ? { run: played.id, step: cutAt } : undefined,
      patches: this.#plan.play?.patches,
    };
    const linked = (parent: Link["parent"]) => {
      this.#identity.runId = this.#link ? this.#identity.runId : newRunId();
      this.#identity.parentRunId = parent.run;
      return startTape(this.#store, { ...fields, id: this.#identity.runId, name: this.#script, parent });
    };
    if (this.#link) return linked(this.#link.parent);

    const { workDir } = this.#plan;
    if (this.#hasEnded && !this.#session.hasCrossed && !this.#isTheCommand && workDir) {
      return TapeWriter.create(
        join(workDir, `${WORK_FILES.spare}${process.hrtime.bigint()}`),
        createHeader(fields),
      );
    }
    try {
      return startTape(this.#store, fields);
    } catch (error) {
      if (systemCode(error) !== "EEXIST" || !this.#store.has(run.id)) throw error;
      return linked({ run: run.id, key: SIBLING_KEY });
    }
  }

  // Playing.

  /** The first unclaimed tape that was recorded from this script, or failing that the first unclaimed one. */
  #chooseTape(): PlannedTape | undefined {
    const tapes = this.#plan.play?.tapes ?? [];
    const link = this.#link;
    const candidates = tapes.filter((tape, index) =>
      link ? link.tapes?.includes(tape.id) : index === 0 || tape.parent?.key === SIBLING_KEY,
    );
    const exact = candidates.find(
      (tape) => (this.#isTheCommand || tape.script === this.#script) && this.#claim(tape),
    );
    return exact ?? candidates.find((tape) => !existsSync(this.#workFile(WORK_FILES.claim + tape.id)));
  }

  #claim(tape: PlannedTape): boolean {
    try {
      closeSync(openSync(this.#workFile(WORK_FILES.claim + tape.id), "wx"));
      this.#isClaimed = true;
      return true;
    } catch {
      return false;
    }
  }

  get #isTentative(): boolean {
    return !this.#isClaimed && !this.#session.hasCrossed;
  }

  #playback(): Playback | undefined {
    const { play, record } = this.#plan;
    const runsLive = this.#link !== undefined && this.#link.tapes === undefined;
    if (!play || (runsLive && !play.patches)) return undefined;

    const played = this.#played;
    const script = new Script(played ? openTapeIn(played.path, played.id) : emptyTape());
    const isRoot = played !== undefined && played === play.tapes[0];
    // In a fork, the other processes follow their own tapes for as long as those match.
    const followsAlong = !isRoot && record !== undefined && play.cut.kind !== "models";
    return {
      ...play,
      ...(followsAlong && { cut: { kind: "divergence" }, answer: undefined }),
      script,
      ownsProcess: true,
      isTentative: () => this.#isTentative,
      onHalt: (divergence) => this.#halt(divergence),
      onLive: (step, skipped) => isRoot && warnOnce(goingLive(step, skipped)),
      onPlayedOut: () => {
        if (isRoot && script.wasKilled && play.cut.kind === "none" && !this.#isTentative)
          this.#endWhereKilled();
      },
    };
  }

  /** Ends everything before the program can react: its error handling and exit handlers may have effects too. */
  #halt(divergence: Divergence): void {
    this.#hasEnded = true;
    this.#report({ divergence, halted: true });
    this.#session.recorder?.close({ type: "run.end", status: "interrupted" });
    for (const stop of beforeHalt) stop();
    for (const pid of this.#link?.ancestors ?? []) {
      if (pid !== process.pid)
        callSafely("a parent process could not be stopped", () => process.kill(pid, "SIGKILL"));
    }
    if (isMainThread) exitAtOnce(outcomeOf(divergence) === "refused" ? EXIT.refused : EXIT.different);
    process.kill(process.pid, "SIGKILL");
  }

  #endWhereKilled(): void {
    this.#end(EXIT.done, { playedOut: true });
    for (const stop of beforeHalt) stop();
    exitAtOnce(EXIT.done);
  }

  #report(fields: Partial<ThreadReport>): void {
    const tape = this.#played?.id ?? "";
    const report: ThreadReport = {
      tape,
      divergence: null,
      halted: false,
      tentative: this.#isTentative,
      playedOut: false,
      ...fields,
    };
    const name = `${WORK_FILES.report}${process.hrtime.bigint()}-${threadId}`;
    callSafely("the replay could not be reported", () =>
      writeFileSync(this.#workFile(name), JSON.stringify(report)),
    );
  }

  // Ending.

  #watchProcessEvents(): void {
    wrapMethod(process, "emit", (original) => (event: unknown, ...args: unknown[]) => {
      if (typeof event === "string" && /^SIG[A-Z\d]+$/.test(event)) this.#noteSignal(event);
      if (event !== "exit") return original.call(process, event, ...args);
      try {
        return original.call(process, event, ...args);
      } finally {
        // After the program's own handlers, which may print and change the exit code.
        this.#end(Number(process.exitCode ?? args[0] ?? 0));
      }
    });
    if (!isMainThread) return;
    wrapMethod(exitable, "reallyExit", (original) => (code: number) => {
      this.#end(code);
      return original.call(process, code);
    });
  }

  #noteSignal(signal: string): void {
    // The size of a window is the terminal's doing, and has no effect that could be replayed.
    if (signal === "SIGWINCH") return;
    this.#session.woke(this.#session.top, "signal", signal);
    if (!this.#plan.workDir) return;
    callSafely("a signal could not be noted", () =>
      appendFileSync(this.#workFile(WORK_FILES.signals), `${signal}\n`),
    );
  }

  #end(exitCode: number, fields: Partial<ThreadReport> = {}): void {
    if (this.#hasEnded) return;
    this.#hasEnded = true;
    const { player, recorder, hasCrossed } = this.#session;
    const isRecordedProgram = this.#played !== undefined && this.#played.script !== null;
    const divergence = player?.finish({ compareStdout: isRecordedProgram && !this.#plan.play?.ignoreStdout });
    if (player) this.#report({ ...fields, divergence: divergence ?? null });
    if (hasCrossed && this.#played) this.#claim(this.#played);

    const mayBeTheRun = !this.#link && this.#plan.launcher !== undefined;
    if (!divergence && (hasCrossed || mayBeTheRun)) recorder?.sink.open();
    this.#session.close({ type: "run.end", status: exitCode === 0 ? "completed" : "failed", exitCode });
  }

  #workFile(name: string): string {
    return join(this.#plan.workDir ?? "", name);
  }
}

function goingLive(step: number, skipped: string[]): string {
  const counts = new Map<string, number>();
  for (const name of skipped) counts.set(name, (counts.get(name) ?? 0) + 1);
  const tools = [...counts].map(([name, count]) => (count === 1 ? name : `${name} ×${count}`));
  const note = ` Skipped tools, whose effects are not redone: ${tools.join(", ")}.`;
  return `going live at step ${step}.${tools.length > 0 ? note : ""}`;
}

/** For a process that the recording has no tape of: whatever it asks for is a divergence. */
function emptyTape(): Tape {
  const header = createHeader({ id: "none", createdAt: new Date(0).toISOString() });
  const end = { type: "run.end", t: 0, status: "completed" };
  return new Tape(
    bufferSource(Buffer.from(`${JSON.stringify(header)}\n${JSON.stringify(end)}\n`)),
    "no tape",
  );
}

function mainScript(): string {
  const path = process.argv[1];
  if (!path || !isMainThread) return isMainThread ? "[eval]" : "[worker]";
  return relative(process.cwd(), existsSync(path) ? realpathSync(path) : path).replaceAll("\\", "/");
}
