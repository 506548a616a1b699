import fs from "node:fs";
import { createRequire } from "node:module";
import { constants } from "node:os";
import tty from "node:tty";
import { attempt } from "../../base/attempt.ts";
import { systemCode } from "../../base/errors.ts";
import { realSetTimeout } from "../../node/platform.ts";
import { stty } from "../../node/process/terminal-mode.ts";

/**
 * A pseudo-terminal. It comes from node-pty, in the build that ships a binary for each platform and needs no compiler.
 * The system's `script` would not do: it cannot be resized or asked for its mode, and its options differ everywhere.
 * Only the pair of descriptors is node-pty's. Node starts the program, which so keeps any stream that is no terminal.
 */
interface Native {
  open(columns: number, rows: number): { master: number; slave: number; pty: string };
  resize(master: number, columns: number, rows: number): void;
}

const { SIGTSTP, SIGSTOP, SIGTTIN, SIGTTOU } = constants.signals;
/** What the shell prints when the program is suspended. It then waits for a line. */
export const SUSPENDED = "\x1b_retake suspended\x07";
/** Opening the terminal makes it the session's own. A shell takes charge of it only if that is so from its start. */
const TAKE_TERMINAL = 'exec 8<>"$0"; exec "$@" 9>&2 2>&8';
const STOPPED = [SIGTSTP, SIGSTOP, SIGTTIN, SIGTTOU].map((signal) => 128 + signal).join("|");
/**
 * The system ignores Ctrl-Z in a session that has no job control, so a shell stays to provide that. Its own reports,
 * such as "Stopped", are not shown. It uses no loop, since bash leaves one whenever a job stops.
 */
const JOB_CONTROL = `exec 2>/dev/null
finish() {
  case $1 in ${STOPPED}) kill -0 %1 || exit "$1";; *) exit "$1";; esac
  printf '${SUSPENDED}' >&8; read -r line <&8; fg >/dev/null; finish $?
}
(exec "$@" 2>&9 8>&- 9>&-); finish $?`;
/** Unlike bash, dash dies of Ctrl-C with its job, so that this can be told from an exit code. */
const SHELLS = ["/bin/dash", "/bin/sh"];
const RETRY_MS = 5;
/** A terminal holds less than this many reads, so more would come from a process that was left behind. */
const MAX_LAST_READS = 64;

/** Call its methods outside any recorded scope. */
export class Pty {
  /** The program's end. */
  readonly fd: number;
  readonly #native: Native;
  readonly #master: number;
  readonly #path: string;
  readonly #output: tty.ReadStream;
  readonly #onOutput: (bytes: Buffer) => void;
  readonly #nothing = fs.openSync("/dev/null", "r");
  #unwritten = Buffer.alloc(0);

  /** Throws where the platform has none. */
  constructor(columns: number, rows: number, onOutput: (bytes: Buffer) => void) {
    const require = createRequire(import.meta.url);
    const binary = `@lydell/node-pty-${process.platform}-${process.arch}/pty.node`;
    this.#native = createRequire(require.resolve("@lydell/node-pty"))(binary);
    const { master, slave, pty } = this.#native.open(columns, rows);
    this.#master = master;
    this.#path = pty;
    // The one that was given does not block, which no program expects.
    this.fd = fs.openSync(pty, fs.constants.O_RDWR | fs.constants.O_NOCTTY);
    fs.closeSync(slave);
    stty(this.fd, "iutf8");
    this.#onOutput = onOutput;
    this.#output = new tty.ReadStream(master).on("data", onOutput).on("error", () => {});
  }

  /** The command that runs `command` on this terminal. Start it in a session of its own. */
  wrap(command: readonly string[]): string[] {
    const shell = SHELLS.find(fs.existsSync) ?? "sh";
    return [shell, "-c", TAKE_TERMINAL, this.#path, shell, "-mc", JOB_CONTROL, "sh", ...command];
  }

  /** A program that inherited this end would never be hung up on, so `/dev/null` takes its place. */
  withoutMaster(stdio: readonly unknown[]): unknown[] {
    const all = Array.from(
      { length: Math.max(stdio.length, this.#master + 1) },
      (_, fd) => stdio[fd] ?? "ignore",
    );
    return all.with(this.#master, stdio[this.#master] ?? this.#nothing);
  }

  /** Node's own stream would spin while the terminal is full, and so never read the output that the program waits on. */
  write(bytes: Buffer): void {
    const isWaiting = this.#unwritten.length > 0;
    this.#unwritten = Buffer.concat([this.#unwritten, bytes]);
    if (!isWaiting) this.#flush();
  }

  resize(columns: number, rows: number): void {
    if (!this.#output.destroyed) this.#native.resize(this.#master, columns, rows);
  }

  /** Gives out what the program has printed so far. */
  drain(): void {
    for (let reads = 0; reads < MAX_LAST_READS && !this.#output.destroyed; reads++) {
      const buffer = Buffer.alloc(65_536);
      const length = attempt(() => fs.readSync(this.#master, buffer));
      if (!length) return;
      this.#onOutput(buffer.subarray(0, length));
    }
  }

  close(): void {
    this.drain();
    this.#output.destroy();
    for (const fd of [this.fd, this.#nothing]) fs.closeSync(fd);
  }

  #flush(): void {
    if (this.#output.destroyed) return;
    try {
      this.#unwritten = this.#unwritten.subarray(fs.writeSync(this.#master, this.#unwritten));
    } catch (error) {
      if (systemCode(error) !== "EAGAIN") return;
    }
    if (this.#unwritten.length > 0) realSetTimeout(() => this.#flush(), RETRY_MS);
  }
}
