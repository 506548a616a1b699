import childProcess from "node:child_process";
import fs from "node:fs";
import { join } from "node:path";
import { sleepSync } from "../../base/sleep.ts";
import type { Output } from "../../engine/boundary.ts";
import type { Scope } from "../../engine/run.ts";
import { monotonicNow, realSetTimeout } from "../platform.ts";
import { inScope, unobserved } from "../scope.ts";

/**
 * Output that a command writes straight to one of the program's descriptors. It must get there as it would
 * have, also while the program is blocked or after it has ended, so it never passes through this process.
 */

/** By a descriptor of the command, the program's descriptor that it stands for. */
export type Redirects = Map<number, number>;

export const OUTPUT_CHUNK_BYTES = 65_536;
const LAST_STANDARD_FD = 2;
/** A process that the command leaves behind keeps its `tee` running. The copy is whole once it is this still. */
const STILL_MS = 300;

/** A file that grows by what the command writes. */
interface Copy {
  fd: number;
  reader: number;
  position: number;
  /** Set where a `tee` writes the file. It removes `folder` when it is done. */
  tee?: { input: number; folder: string };
}

/** Finds out what a real command writes to its redirects. A terminal is left alone, unless that is asked for. */
export class RedirectCapture {
  /** By a descriptor of the command, the one to give it in place of the program's. */
  readonly replacements = new Map<number, number>();
  readonly #copies: Copy[] = [];
  #lastGrowth = { size: -1, at: 0 };

  constructor(redirects: Redirects, { capturesTerminal = false } = {}) {
    // Descriptors with one destination share a copy, which keeps their output in order.
    const byDestination = new Map<string | undefined, Copy | undefined>();
    for (const [fd, target] of redirects) {
      const destination = identityOf(target);
      if (!capturesTerminal && process.getBuiltinModule("node:tty").isatty(target)) continue;
      if (!byDestination.has(destination)) {
        const copy = attempt(() =>
          target > LAST_STANDARD_FD ? followFile(fd, target) : startTee(fd, target),
        );
        byDestination.set(destination, copy);
        if (copy) this.#copies.push(copy);
      }
      const tee = byDestination.get(destination)?.tee;
      if (tee) this.replacements.set(fd, tee.input);
    }
  }

  /** Whether what the command writes to `fd` is captured, and apart from its other output. */
  hasAlone(fd: number): boolean {
    const input = this.replacements.get(fd);
    return input !== undefined && [...this.replacements.values()].filter((one) => one === input).length === 1;
  }

  /** Call this once the command has been given its descriptors. */
  release(): void {
    for (const { tee } of this.#copies) if (tee) attempt(() => fs.closeSync(tee.input));
  }

  /** Resolves once all that the command wrote before it exited has been copied. */
  async settled(): Promise<void> {
    while (!this.#isSettled()) await new Promise((resolve) => realSetTimeout(resolve, 1));
  }

  settleSync(): void {
    while (!this.#isSettled()) sleepSync(1);
  }

  /** What the command wrote, a piece at a time. */
  *output(): Generator<Output> {
    for (const { fd, reader, position } of this.#copies) {
      const size = sizeOf(reader);
      for (let at = position; at < size; at += OUTPUT_CHUNK_BYTES) {
        const bytes = Buffer.alloc(Math.min(OUTPUT_CHUNK_BYTES, size - at));
        attempt(() => fs.readSync(reader, bytes, 0, bytes.length, at));
        yield { type: "output", fd, bytes };
      }
      attempt(() => fs.closeSync(reader));
    }
  }

  #isSettled(): boolean {
    const running = this.#copies.filter(({ tee }) => tee && attempt(() => fs.existsSync(tee.folder)));
    const size = running.reduce((sum, { reader }) => sum + sizeOf(reader), 0);
    if (size !== this.#lastGrowth.size) this.#lastGrowth = { size, at: monotonicNow() };
    return running.length === 0 || monotonicNow() - this.#lastGrowth.at > STILL_MS;
  }
}

/** Writes served output where the command would have. The program may close its descriptor meanwhile. */
export class RedirectWriter {
  readonly #scope: Scope;
  readonly #targets = new Map<
    number,
    { target: number; identity?: string | undefined; spare?: number | undefined }
  >();

  constructor(scope: Scope, redirects: Redirects) {
    this.#scope = scope;
    for (const [fd, target] of redirects) {
      const isFile = target > LAST_STANDARD_FD && attempt(() => fs.fstatSync(target).isFile());
      const spare = isFile ? attempt(() => fs.openSync(`/dev/fd/${target}`, "a")) : undefined;
      this.#targets.set(fd, { target, identity: identityOf(target), spare });
    }
  }

  write({ fd, bytes }: Output): void {
    const { target, identity, spare } = this.#targets.get(fd) ?? {};
    if (target === undefined || bytes.length === 0) return;
    if (target <= LAST_STANDARD_FD) {
      return void unobserved(() => (target === 1 ? process.stdout : process.stderr).write(bytes));
    }
    const open = identityOf(target) === identity ? target : spare;
    if (open !== undefined) attempt(() => inScope(this.#scope, () => fs.writeSync(open, bytes)));
  }

  close(): void {
    for (const { spare } of this.#targets.values()) if (spare) attempt(() => fs.closeSync(spare));
    this.#targets.clear();
  }
}

function followFile(fd: number, target: number): Copy | undefined {
  const stats = fs.fstatSync(target);
  return stats.isFile()
    ? { fd, reader: fs.openSync(`/dev/fd/${target}`, "r"), position: stats.size }
    : undefined;
}

/** The pipe is a named one, since Node's own are sockets, on which `echo > /dev/stderr` fails. */
function startTee(fd: number, target: number): Copy | undefined {
  if (process.platform === "win32") return undefined;
  const folder = fs.mkdtempSync(join(process.getBuiltinModule("node:os").tmpdir(), "retake-"));
  const [pipe, file] = [join(folder, "pipe"), join(folder, "copy")];
  const env = { PATH: `/usr/bin:/bin:${process.env.PATH}` };
  const opened: number[] = [];
  const open = (path: string, flags: string) => opened[opened.push(fs.openSync(path, flags)) - 1] as number;
  try {
    childProcess.execFileSync("mkfifo", [pipe], { env, stdio: "ignore" });
    // With both ends held, opening either one does not block.
    open(pipe, "r+");
    const stdio = [open(pipe, "r"), target, "ignore" as const, open(file, "a")];
    const script = ["-c", 'tee -a /dev/fd/3; rmdir "$0"', folder];
    const tee = childProcess.spawn("sh", script, { env, stdio, detached: true });
    tee.on("error", () => {}).unref();
    if (tee.pid === undefined) throw new Error("No shell could be started");
    return {
      fd,
      reader: fs.openSync(file, "r"),
      position: 0,
      tee: { input: fs.openSync(pipe, "w"), folder },
    };
  } catch (error) {
    fs.rmSync(folder, { recursive: true });
    throw error;
  } finally {
    for (const path of [pipe, file]) fs.rmSync(path, { force: true });
    for (const descriptor of opened) fs.closeSync(descriptor);
  }
}

function sizeOf(fd: number): number {
  return attempt(() => fs.fstatSync(fd).size) ?? 0;
}

function identityOf(fd: number): string | undefined {
  const stats = attempt(() => fs.fstatSync(fd));
  return stats && `${stats.dev} ${stats.ino}`;
}

/** Output that cannot be captured still reaches its destination, and the program goes on. */
function attempt<Result>(work: () => Result): Result | undefined {
  try {
    return unobserved(work);
  } catch {
    return undefined;
  }
}
