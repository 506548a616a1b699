import {
  appendFileSync,
  existsSync,
  readdirSync,
  readFileSync,
  rmSync,
  statSync,
  writeFileSync,
} from "node:fs";
import { join } from "node:path";
import { threadId } from "node:worker_threads";
import type { Allowance } from "../base/divergence.ts";
import { RetakeError } from "../base/errors.ts";
import type { Mismatch } from "../engine/replay/mismatch.ts";
import { hasSeenBundle } from "../node/patching/bundle-seen.ts";
import { unobserved } from "../node/scope.ts";
import { createTemporaryFolder, removeTemporaryFolder } from "../storage/temporary-folders.ts";
import type { RunSpec } from "./spec.ts";

/** How one thread's replay went. */
export interface ThreadReport {
  tape: string;
  mismatch: Mismatch | null;
  allowed: Allowance[];
  /** It was stopped at once, rather than found different at its end. */
  wasStopped: boolean;
  /** It counts only if no other does: the thread had not ended, or may have been another script of the command. */
  isTentative: boolean;
  /** It was ended at the point where the recorded process had been killed. */
  endedAtKill: boolean;
  /** For a request, what the command is taken to have exited with. */
  exitCode?: number;
}

/** In place of a tape's id, marks the report of a start-up's first call that no tape holds. */
export const STARTUP_REPORT = "[start-up]";

/** A private temporary folder, through which the controller and the threads of its program talk to each other. */
export class WorkDir {
  readonly path: string;

  constructor(path: string) {
    this.path = path;
  }

  /** `undefined` where the disk has no room for one. */
  static create(): WorkDir | undefined {
    try {
      return new WorkDir(unobserved(createTemporaryFolder));
    } catch {
      return undefined;
    }
  }

  remove(): void {
    unobserved(() => removeTemporaryFolder(this.path));
  }

  /** Returns the file's path, or `undefined` where the disk has no room for it. */
  writeSpec(spec: RunSpec): string | undefined {
    const path = join(this.path, "spec.json");
    try {
      unobserved(() => writeFileSync(path, JSON.stringify(spec)));
      return path;
    } catch {
      return undefined;
    }
  }

  /** True for the one thread that claims a tape first. */
  claim(tapeId: string): boolean {
    try {
      unobserved(() => writeFileSync(join(this.path, `claim-${tapeId}`), "", { flag: "wx" }));
      return true;
    } catch {
      return false;
    }
  }

  isClaimed(tapeId: string): boolean {
    return existsSync(join(this.path, `claim-${tapeId}`));
  }

  addReport(report: ThreadReport): void {
    const mismatch = report.mismatch && { ...report.mismatch, isBundled: hasSeenBundle() };
    unobserved(() => writeFileSync(this.#newPath("report"), JSON.stringify({ ...report, mismatch })));
  }

  /** Oldest first. */
  reports(): ThreadReport[] {
    return this.#paths("report").map((path) => JSON.parse(readFileSync(path, "utf8")) as ThreadReport);
  }

  /** For the tape of a process that made no step, which is used only if no other process makes one. */
  newSparePath(): string {
    return this.#newPath("spare");
  }

  lastSparePath(): string | undefined {
    return this.#paths("spare").at(-1);
  }

  /** For a file that the controller never reads. */
  newScratchPath(): string {
    return this.#newPath("scratch");
  }

  noteOwnCode(): void {
    writeFileSync(join(this.path, "own-code"), "");
  }

  /** Whether a thread of the program has loaded code from the working folder. */
  hasOwnCode(): boolean {
    return existsSync(join(this.path, "own-code"));
  }

  addSecret(encrypted: Buffer): void {
    appendFileSync(join(this.path, "secrets"), `${encrypted.toString("base64")}\n`);
  }

  secrets(): Buffer[] {
    const path = join(this.path, "secrets");
    const lines = existsSync(path) ? readFileSync(path, "utf8").split("\n").slice(0, -1) : [];
    return lines.map((line) => Buffer.from(line, "base64"));
  }

  noteSignal(signal: string): void {
    unobserved(() => appendFileSync(join(this.path, "signals"), `${signal}\n`));
  }

  /** How often the program has handled this signal. */
  signalCount(signal: string): number {
    const path = join(this.path, "signals");
    return existsSync(path)
      ? readFileSync(path, "utf8")
          .split("\n")
          .filter((line) => line === signal).length
      : 0;
  }

  /** The controller is about to pass on a signal that it alone was sent. */
  noteForwarded(signal: string): void {
    unobserved(() => writeFileSync(join(this.path, `forwarded-${signal}`), ""));
  }

  takeForwarded(signal: string): boolean {
    const path = join(this.path, `forwarded-${signal}`);
    const isNoted = existsSync(path);
    unobserved(() => rmSync(path, { force: true }));
    return isNoted;
  }

  /** A shell gives one status for a process that exits with 130 and for one that SIGINT ends. This tells them apart. */
  noteExit(code: number): void {
    unobserved(() => writeFileSync(join(this.path, `exit-${code}`), ""));
  }

  hasExitedWith(code: number): boolean {
    return existsSync(join(this.path, `exit-${code}`));
  }

  /** From now on, a fork that has a network of its own lets every connection out. */
  noteCut(): void {
    unobserved(() => writeFileSync(join(this.path, "cut"), ""));
  }

  /** Asks the controller to kill the program, since the replay of a request is over. */
  noteDone(): void {
    unobserved(() => writeFileSync(join(this.path, "done"), ""));
  }

  get isDone(): boolean {
    return existsSync(join(this.path, "done"));
  }

  /** The server's process has exited before it was sent the request. Without a code, another has taken its place. */
  noteEarlyExit(code: number | undefined): void {
    unobserved(() => writeFileSync(join(this.path, "early-exit"), String(code ?? "")));
  }

  get earlyExit(): number | undefined {
    const path = join(this.path, "early-exit");
    const code = existsSync(path) ? readFileSync(path, "utf8") : "";
    return code === "" ? undefined : Number(code);
  }

  /** A request has called a model, so the command's own run is a start-up. */
  noteServer(): void {
    unobserved(() => writeFileSync(join(this.path, "server"), ""));
  }

  get isServer(): boolean {
    return existsSync(join(this.path, "server"));
  }

  /** When the fork went live, by the clock of the file system. */
  get cutAt(): number | undefined {
    return statSync(join(this.path, "cut"), { throwIfNoEntry: false })?.mtimeMs;
  }

  get isPastCut(): boolean {
    return existsSync(join(this.path, "cut"));
  }

  #newPath(prefix: string): string {
    return join(this.path, `${prefix}-${process.hrtime.bigint()}-${threadId}`);
  }

  #paths(prefix: string): string[] {
    const names = readdirSync(this.path).filter((name) => name.startsWith(`${prefix}-`));
    return names.sort().map((name) => join(this.path, name));
  }
}

export function noTemporaryFolder(): RetakeError {
  return new RetakeError("unavailable", "No temporary file could be written", {
    hint: "Free some space, or set TMPDIR.",
  });
}
