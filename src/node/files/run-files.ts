import { shared } from "../../base/shared.ts";
import type { Run, Scope } from "../../engine/run.ts";
import { currentScope, enteredView } from "../scope.ts";
import type { Outcome } from "./binding.ts";

/** `remove` also takes away all that lies below a folder, as moving it does. */
export type WriteKind = "write" | "append" | "remove";

/** What the code that intercepts files and commands knows of a run. */
export interface RunFiles {
  /** The operating system throws away what the run writes. */
  readonly isSandboxed: boolean;
  /** The run's view lasts only until its cut, and the user's files are then written. */
  readonly becomesReal: boolean;
  /** Takes the run's writes in place of the user's disk. Absent where the disk itself may be written. */
  readonly view: FileView | undefined;
  /** Code in `scope` is about to change, create or remove `path`, which is absolute and as the program names it. */
  beforeWrite(scope: Scope, path: string, kind: WriteKind): void;
  /** Code in `scope` is about to start a command, whose writes no boundary sees. Call the result once it has exited. */
  beforeCommand(scope: Scope): () => void;
}

export interface FileView {
  /** Runs Retake's own synchronous file calls so that they see and change the view. They are not reported to `beforeWrite`. */
  enter<Result>(work: () => Result): Result;
  /** Sends all later calls to the real disk. What only the view holds is created there, and nothing is replaced. */
  release(): void;
  readonly isReleased: boolean;
  /** Where on disk the content of `path` lies, for code that cannot see the view. `undefined` if it is missing. */
  locate(path: string): string | undefined;
  /** The reverse of `locate`. */
  pathOf(diskPath: string): string | undefined;
  /** Answers a call of Node's file binding, or gives the arguments with which the disk may take it. */
  take(name: string, args: unknown[]): Outcome | { args: unknown[] };
}

const filesByRun = shared("run-files", () => new WeakMap<Run, RunFiles>());

export function setRunFiles(run: Run, files: RunFiles): void {
  filesByRun.set(run, files);
}

export function filesOf(scope = currentScope()): RunFiles | undefined {
  return scope && filesByRun.get(scope.run);
}

/** The view that takes the file calls of the executing code. */
export function currentView(): FileView | undefined {
  return (enteredView() as FileView | undefined) ?? filesOf()?.view;
}
