import type { RunEnd, TapeEvent } from "../../tape/events.ts";
import type { Run } from "../run.ts";
import type { RecordedStep } from "./loaded-tape.ts";
import { type Mismatch, unfinished } from "./mismatch.ts";
import type { Progress } from "./progress.ts";
import type { Action } from "./scheduler.ts";

interface EndingOptions {
  run: Run;
  progress: Progress;
  /** Ends the process. Absent where the run is a function. */
  exit: ((code: number) => void) | undefined;
  /** Whether the process is ended at the end of the tape, where the recorded one was killed. */
  endsAtKill(): boolean;
  isSkipped(step: RecordedStep): boolean;
  stop(mismatch: Mismatch): void;
}

/** Ends a replay where its recording ended, when that was inside a tool or with steps still open. */
export class RecordedEnding {
  /** The program has ended by itself. */
  isOver = false;
  readonly #options: EndingOptions;
  /** The position of the last event that a kill does not account for. */
  readonly #lastWork: number;

  constructor(options: EndingOptions) {
    this.#options = options;
    this.#lastWork = options.progress.tape.events.findLastIndex((event) => !mayComeFromKill(event));
  }

  /**
   * Whether only the kill is left from this position: its signal, and the calls that it cut off. Those reach the tape
   * in any order, and the signal may be missing, so replay ends the program without acting them out.
   */
  isKillAt(position: number): boolean {
    return position > this.#lastWork && this.#options.endsAtKill();
  }

  /** The recorded program ended here. This one may instead be waiting for a step that never ended. */
  actionFor(end: RunEnd): Action | undefined {
    const { progress, exit, isSkipped } = this.#options;
    const { tape } = progress;
    if (tape.wasKilled || end !== tape.end) return undefined;
    // The function had ended here, but its steps went on. A request's went on until its server was stopped.
    if (end.lingering && (end !== tape.events.at(-1) || tape.tape.header.startup)) return undefined;
    const { t, exitedIn, exitCode = 0 } = end;
    const exitingTool = exitedIn === undefined ? undefined : tape.steps.get(exitedIn);
    if (exit && exitingTool && isSkipped(exitingTool)) return { t, run: () => exit(exitCode) };

    // A tool that lost a race need not have kept the process alive. Its output and exit code then decide.
    const mayExit = exit !== undefined && !this.#awaitedStep()?.kind.isConnection;
    return {
      t,
      wait: {
        isOver: () => this.isOver || this.#awaitedStep() === undefined,
        timeout: "long",
        keepsAlive: !mayExit,
        onTimeout: ({ isExiting }) => (mayExit && isExiting ? undefined : this.#stopIfWaiting()),
      },
    };
  }

  /** A synchronous call that the process ended in must not return, since the code after it never ran. */
  onSynchronousCall(recorded: RecordedStep): void {
    const { progress, exit, stop } = this.#options;
    const { steps, end, wasKilled } = progress.tape;
    const { n } = recorded.start;
    if (recorded.firstResult || steps.has(n + 1)) return;
    if (wasKilled) stop(unfinished(recorded));
    else if (end?.exitedIn === n) exit?.(end.exitCode ?? 0);
  }

  endOfTape(): void {
    const { run, progress, stop } = this.#options;
    if (!progress.tape.wasKilled) return;
    // A call that the kill cut off has an end on the tape, and may still be open here.
    const open = [...run.openSteps].flatMap((step) => (step.isIdle ? [] : (progress.recordedOf(step) ?? [])));
    const endless = open.find(({ end }) => !end || !mayComeFromKill(end));
    if (endless) stop(unfinished(endless));
  }

  #awaitedStep(): RecordedStep | undefined {
    const { run, progress } = this.#options;
    return progress.recordedOf([...run.openSteps].find((step) => progress.recordedOf(step) && !step.isIdle));
  }

  #stopIfWaiting(): void {
    const awaited = this.#awaitedStep();
    if (awaited) this.#options.stop(unfinished(awaited));
  }
}

function mayComeFromKill(event: TapeEvent): boolean {
  if (event.type === "step.end") return event.outcome === "aborted" || event.outcome === "cancelled";
  if (event.type === "wake") return event.source === "signal";
  return ["reads", "files", "files.pending", "run.end"].includes(event.type);
}
