import { appendFileSync, existsSync, realpathSync } from "node:fs";
import { join, relative } from "node:path";
import { isMainThread } from "node:worker_threads";
import { EXIT } from "../base/errors.ts";
import { callSafely, warnOnce } from "../base/warn.ts";
import { type Divergence, outcomeOf } from "../engine/replay/divergence.ts";
import type { Playback } from "../engine/replay/player.ts";
import { Session } from "../engine/session.ts";
import { TapeSink } from "../engine/tape-sink.ts";
import { exitAtOnce, watchProcess } from "./boundaries/exit.ts";
import { watchStdin } from "./boundaries/stdin.ts";
import { watchStdout } from "./boundaries/stdout.ts";
import { installBoundaries } from "./install.ts";
import { Part } from "./part.ts";
import { beforeHalt, type Link, type Plan, WORK_FILES } from "./plan.ts";
import { requirePolicy } from "./policy.ts";
import { ProcessTape } from "./process-tape.ts";
import { currentScope, setProcessScope, unobserved } from "./scope.ts";

export interface Start {
  plan: Plan;
  /** The plan as children are given it. */
  planText: string;
  link: Link | undefined;
  preload: string;
}

const NOTHING_DIFFERED =
  "every step came from the tape. A change inside a tool is not seen: to run one again, use --at N.";

/** The run of a whole process or worker thread, from its start to its exit. */
export class ProcessRun {
  readonly #plan: Plan;
  readonly #link: Link | undefined;
  /** Whether the launcher started this very process, rather than a shell or script that may start several. */
  readonly #isTheCommand: boolean;
  readonly #part: Part | undefined;
  readonly #tape: ProcessTape | undefined;
  readonly #session: Session;
  #hasEnded = false;

  constructor({ plan, planText, link, preload }: Start) {
    const { play, record: run, workDir = "" } = plan;
    const script = plan.proxy ? "[proxy]" : mainScript();
    const isTheCommand = !link && process.ppid === plan.launcher;
    this.#plan = plan;
    this.#link = link;
    this.#isTheCommand = isTheCommand;
    this.#part = play && new Part({ tapes: play.tapes, workDir, link, script, isTheCommand });
    const played = this.#part?.tape?.id;
    this.#tape = run && new ProcessTape({ plan, run, link, script, forkOf: played });

    installBoundaries();
    const playback = this.#playback(script);
    this.#session = new Session({
      identity: this.#tape ?? { runId: played ?? "none", parentRunId: link?.parent.run },
      sink: this.#tape && new TapeSink(this.#tape, playback && "pending"),
      playback,
      family: {
        plan: planText,
        preload,
        ancestors: link?.ancestors ?? [],
        children: this.#part?.children ?? [],
      },
      redact: plan.redact,
      policy: plan.policy === undefined ? undefined : requirePolicy(plan.policy),
    });

    watchStdout(this.#session);
    if (isMainThread) watchStdin(this.#session);
    watchProcess({ onSignal: (signal) => this.#noteSignal(signal), onExit: (code) => this.#end(code) });
    setProcessScope(this.#session.top);
    if (isTheCommand) this.#session.recorder?.sink.open();
  }

  get #isTentative(): boolean {
    return !this.#part?.isClaimed && !this.#session.hasCrossed;
  }

  /** Only a run of one process can tell: its children go live without a word. */
  get #foundNoDivergence(): boolean {
    const isAlone = this.#part?.isRoot === true && this.#part.children.length === 0;
    return isAlone && this.#plan.play?.cut.kind === "divergence" && !this.#session.player?.isLive;
  }

  #playback(scriptPath: string): Playback | undefined {
    const { play, record } = this.#plan;
    const part = this.#part;
    const runsLive = this.#link !== undefined && this.#link.tapes === undefined;
    if (!play || !part || (runsLive && !play.patches)) return undefined;

    const script = part.load();
    // In a fork, the other processes follow their own tapes for as long as those match.
    const followsAlong = !part.isRoot && record !== undefined && play.cut.kind !== "models";
    const endsWhereKilled = part.isRoot && script.wasKilled && play.cut.kind === "none";
    return {
      ...play,
      ...(followsAlong && { cut: { kind: "divergence" }, answer: undefined }),
      script,
      ownsProcess: true,
      hasMoved: part.tape?.script !== scriptPath,
      // What the exit handlers printed counted as the tool's.
      exit: (code) => unobserved(() => process.exit(code)),
      isTentative: () => this.#isTentative,
      onHalt: (divergence) => this.#halt(divergence),
      onLive: (step, skipped) => part.isRoot && warnOnce(goingLive(step, skipped)),
      onPlayedOut: () => {
        if (!endsWhereKilled || this.#isTentative) return;
        this.#end(EXIT.done, { playedOut: true });
        this.#exit(EXIT.done);
      },
    };
  }

  /** Ends everything before the program can react: its error handling and exit handlers may have effects too. */
  #halt(divergence: Divergence): void {
    this.#hasEnded = true;
    this.#part?.report({ divergence, halted: true, tentative: false, playedOut: false });
    this.#session.recorder?.close({ type: "run.end", status: "interrupted" });
    this.#exit(outcomeOf(divergence) === "refused" ? EXIT.refused : EXIT.different);
  }

  #exit(code: number): void {
    for (const stop of beforeHalt) stop();
    for (const pid of this.#link?.ancestors.filter((ancestor) => ancestor !== process.pid) ?? []) {
      callSafely("a parent process could not be stopped", () => process.kill(pid, "SIGKILL"));
    }
    exitAtOnce(code);
  }

  #noteSignal(signal: string): void {
    this.#session.woke(this.#session.top, "signal", signal);
    const { workDir } = this.#plan;
    if (!workDir) return;
    callSafely("a signal could not be noted", () =>
      appendFileSync(join(workDir, WORK_FILES.signals), `${signal}\n`),
    );
  }

  #end(exitCode: number, { playedOut = false } = {}): void {
    if (this.#hasEnded) return;
    this.#hasEnded = true;
    const { player, recorder, hasCrossed } = this.#session;
    // A function's tape names no script, and holds no stdout.
    const compareStdout = Boolean(this.#part?.tape?.script) && !this.#plan.play?.ignoreStdout;
    const divergence = player?.finish({ compareStdout }) ?? null;
    if (player) this.#part?.report({ divergence, halted: false, tentative: this.#isTentative, playedOut });
    if (hasCrossed) this.#part?.claim();
    if (hasCrossed && !divergence && this.#foundNoDivergence) warnOnce(NOTHING_DIFFERED);

    const mayBeTheRun = !this.#link && this.#plan.launcher !== undefined;
    if (this.#tape) this.#tape.isSpare = !hasCrossed && !this.#isTheCommand;
    if (!divergence && (hasCrossed || mayBeTheRun)) recorder?.sink.open();
    const status = exitCode === 0 ? "completed" : "failed";
    const scope = currentScope();
    const exitedIn = scope?.session === this.#session ? scope.tool?.n : undefined;
    this.#session.close({ type: "run.end", status, exitCode, exitedIn });
  }
}

function goingLive(step: number, skipped: string[]): string {
  const counts = new Map<string, number>();
  for (const name of skipped) counts.set(name, (counts.get(name) ?? 0) + 1);
  const tools = [...counts].map(([name, count]) => (count === 1 ? name : `${name} ×${count}`));
  const note = ` Skipped tools, whose effects are not redone: ${tools.join(", ")}.`;
  return `going live at step ${step}.${tools.length > 0 ? note : ""}`;
}

function mainScript(): string {
  const path = process.argv[1];
  if (!isMainThread) return "[worker]";
  if (!path) return "[eval]";
  return relative(process.cwd(), existsSync(path) ? realpathSync(path) : path).replaceAll("\\", "/");
}
