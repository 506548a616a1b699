import type { ChildProcess } from "node:child_process";
import type { RunSpec } from "../spec.ts";

/** What the controller knows of a sandbox. `unshare.ts` is the one back end. */

export interface SandboxRequest {
  cwd: string;
  /** Says where the home and temporary folders are. */
  env: NodeJS.ProcessEnv;
  network: NonNullable<RunSpec["network"]>;
  /** With a `relay` network, lets programs with no first wall out too, once the cut has been reached. */
  opensAtCut: boolean;
  /** Really writable, at its own path. */
  workDir: string;
  /** Really writable, but only at `Sandbox.store`. */
  store: string | undefined;
  /** Gives the program pipes for its output and no input, in place of this process's streams. */
  capture: boolean;
}

export interface Program {
  command: readonly string[];
  cwd: string;
  env: NodeJS.ProcessEnv;
  /** A command that runs in the sandbox first, in `cwd`, with no input and no variable but `PATH`. */
  prepare?: readonly string[] | undefined;
}

/** A sandbox that is fully set up, and in which nothing runs yet. It takes one program. */
export interface Sandbox {
  /** Has the program's streams. It exits with the program's status as a shell reports it, once nothing is left inside. */
  readonly process: ChildProcess;
  /** The path by which this process reaches the sandbox's `/`, until the program has ended. */
  readonly root: string;
  /** Where the program finds the real store. */
  readonly store: string;
  /** The `process.ppid` of the program. */
  readonly parentPid: number;
  /** Rejects where `prepare` fails, and the program then never starts. */
  start(program: Program): Promise<void>;
  signal(signal: NodeJS.Signals): void;
  /** The program and all that it has started, by the ids that they have outside. */
  processes(): number[];
  /** Ends whatever is still inside. A second call does nothing. */
  close(): void;
}

/** The message completes "there is no sandbox, since…". */
export class SandboxUnavailable extends Error {}
