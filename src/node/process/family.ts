import { shared } from "../../base/shared.ts";
import type { Output } from "../../engine/boundary.ts";
import type { CommandExit } from "../../engine/kinds/process.ts";
import type { Run, Scope } from "../../engine/run.ts";

/** The processes above and below a run. */

/** How a new worker or process becomes part of the run. */
export interface ChildLink {
  /** Whether the recording that is being replayed has a tape of the child. */
  hasTape: boolean;
  /** Given where the recorded child called a model through the proxy, so that it has to run again. */
  recordedAgent: { compareOutput(printed: Buffer | undefined): void } | undefined;
  /** The recorded child was an agent in another language, and no Node process below it has a tape. */
  hadNoNode: boolean;
  /** The environment for a process that the program would have given `env`. */
  envFor(env: NodeJS.ProcessEnv): NodeJS.ProcessEnv;
  workerData: object;
}

export interface ChildStreams {
  hasIpc: boolean;
  /** The child writes to this process's own stdout. */
  hasStdout?: boolean;
}

/** A program that is not Node, and that is about to start. */
export interface ProgramToServe {
  /** The scope of its steps. It is asked for with each one. */
  scope(): Scope;
  command: readonly string[];
  cwd: string;
  env: NodeJS.ProcessEnv;
  /** Given for a child of the program. The supervisor's command has none. */
  link?: ChildLink | undefined;
}

export interface ServedProgram {
  /** The environment to start it in. */
  env: NodeJS.ProcessEnv;
  /** Given where its stdout also holds what its captured tools printed: the rest, which a replay prints again. */
  ownOutput?(): Uint8Array | undefined;
  close(): void;
}

/** A served program for which its parent's thread waits. */
export interface BlockingProgram {
  /** What to start in its place, where the supervisor serves it. */
  command?: string[];
  env: NodeJS.ProcessEnv;
  /** Where the program has made requests, returns a function that must be told how it ended. */
  close(): ((ending: ProgramEnding) => void) | undefined;
}

export interface ProgramEnding {
  exitCode: number;
  /** `undefined` where it went to a terminal, or was mixed with stderr. */
  stdout: Uint8Array | undefined;
}

export interface ProgramToRelay extends Pick<ProgramToServe, "command" | "cwd" | "env"> {
  /** The scope of its steps. */
  scope: Scope;
  /** Which of the first three descriptors it shares with this process. */
  inherited: readonly boolean[];
}

/** How a process is started. */
export interface Start {
  command: readonly string[];
  env: NodeJS.ProcessEnv;
  stdio: readonly unknown[];
  detached?: boolean;
}

/** Stands between this process's input and a program that is not Node, to record and serve it. */
export interface Relay {
  /** The program's stdout passes through it. */
  readonly hasStdout: boolean;
  readonly drewScreen?: boolean;
  prepare(start: Start): Start;
  started(pid: number | undefined): void;
  /** Given where the program has a session of its own, below the process that was started. */
  kill?(signal: NodeJS.Signals): void;
  /** The process that was started has ended. Returns how the program did. */
  close(exit: CommandExit): CommandExit;
  /** The lines that the program left on its stdout. */
  output(): Output[];
}

/** What the run of a whole process or thread knows. A function's children are not linked to it. */
export interface Family {
  /** A tool started this process, or one above it. */
  isInTool: boolean;
  ancestors: readonly number[];
  /** The sandbox keeps in all that a command does, so that one with no first wall may run again. */
  isContained: boolean;
  /** `key` tells the child from the others that `scope` starts. */
  link(scope: Scope, key: string, streams: ChildStreams): ChildLink;
  /** Makes the program's requests steps of this run. This thread must stay free to answer them. */
  serve(program: ProgramToServe): ServedProgram;
  /** Like `serve`, while this thread waits. The requests are then steps of a linked run. */
  serveBlocking(program: ProgramToServe, options: { takesOver: boolean }): BlockingProgram | undefined;
  /** Call this before the thread waits for a command, which may in turn wait for a program that the thread serves. */
  beforeBlocking(): void;
  /** Ends the run, in a process that will run no exit handler. */
  end(): void;
  /** Ends this process's run, since `command` is about to replace the process. Returns what to start for it. */
  endFor(command: string[], env: NodeJS.ProcessEnv): string[];
  /** `undefined` where the program is left the input that it has. */
  relayInput(program: ProgramToRelay): Relay | undefined;
  /** Counts bytes that a child has printed as this process's stdout. */
  printed(bytes: Uint8Array): void;
  /** A child has printed straight to a terminal, which a replay cannot compare. */
  printedUnseen(): void;
}

/** Signals a child, or with `isGroup` its process group. Returns 0 or a negative error number, as libuv does. */
export type Signaller = (signal: number, isGroup: boolean) => number;

/** `real`: the system knows the process by this id. `real in tool`: it does, but a replay skips its start. */
export type KnownProcess = Signaller | "real" | "real in tool";

const state = shared("families", () => ({
  families: new WeakMap<Run, Family>(),
  processes: new WeakMap<Run, Map<number, KnownProcess>>(),
}));

export function setFamily(run: Run, family: Family): void {
  state.families.set(run, family);
}

export function familyOf(run: Run): Family | undefined {
  return state.families.get(run);
}

/** The run's children, by the ids that the program was given. */
export function processesOf(run: Run): Map<number, KnownProcess> {
  const processes = state.processes.get(run) ?? new Map<number, KnownProcess>();
  state.processes.set(run, processes);
  return processes;
}
