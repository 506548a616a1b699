import { shared } from "../../base/shared.ts";
import type { Run, Scope } from "../../engine/run.ts";
import { currentScope } from "../scope.ts";

/** `remove` also takes away all that lies below a folder, as moving it does. */
export type WriteKind = "write" | "append" | "remove";

/** What the code that intercepts files and commands knows of a run. */
export interface RunFiles {
  /** Takes the run's writes in place of the user's disk. Absent where the disk itself may be written. */
  readonly view: FileView | undefined;
  /** Code in `scope` is about to change, create or remove `path`, which is absolute and as the program names it. */
  beforeWrite(scope: Scope, path: string, kind: WriteKind): void;
  /** Code in `scope` is about to start a command, whose writes no boundary sees. Call the result once it has exited. */
  beforeCommand(scope: Scope): () => void;
}

export interface FileView {
  /** Runs Retake's own file calls so that they see and change the view. They are not reported to `beforeWrite`. */
  enter<Result>(work: () => Result): Result;
  /** Sends all later calls to the real disk. What only the view holds is created there, and nothing is replaced. */
  release(): void;
}

const filesByRun = shared("run-files", () => new WeakMap<Run, RunFiles>());

export function setRunFiles(run: Run, files: RunFiles): void {
  filesByRun.set(run, files);
}

export function filesOf(scope = currentScope()): RunFiles | undefined {
  return scope && filesByRun.get(scope.run);
}
