import { execFileSync } from "node:child_process";
import fs from "node:fs";
import tty from "node:tty";
import { attempt } from "../../base/attempt.ts";
import { type Look, terminalVariables } from "../../engine/terminal/terminal.ts";
import { stty } from "../../node/process/terminal-mode.ts";
import { unobserved } from "../../node/scope.ts";

/** The terminal of the person who runs Retake, while a program is on a pseudo-terminal. */

const DEFAULT_SIZE = { columns: 80, rows: 24 };

/** A job in the background would be suspended for taking the keyboard. */
export function hasKeyboard(): boolean {
  if (process.platform === "win32" || !tty.isatty(0)) return false;
  // A replay may only be imitating a terminal.
  if (stty(0, "-g") === "") return false;
  const [group, foreground] = attempt(processGroups) ?? [];
  // A terminal that is not the process's own has no job control.
  return group === foreground || Number(foreground) < 0;
}

function processGroups(): (string | undefined)[] {
  if (process.platform !== "linux") {
    return (
      execFileSync("ps", ["-o", "pgid=,tpgid=", "-p", String(process.pid)], { encoding: "utf8" }).match(
        /\S+/g,
      ) ?? []
    );
  }
  const fields = fs.readFileSync("/proc/self/stat", "utf8").split(") ").at(-1)?.split(" ") ?? [];
  return [fields[2], fields[5]];
}

export function windowSize(): { columns: number; rows: number } {
  const { columns, rows } = [process.stdout, process.stderr].find(({ isTTY }) => isTTY) ?? {};
  return columns && rows ? { columns, rows } : DEFAULT_SIZE;
}

/** `inherited` says which of the first three descriptors the program shares with this process. */
export function currentLook(inherited: readonly boolean[], env: NodeJS.ProcessEnv): Look {
  const [, stdoutIsTty = false, stderrIsTty] = inherited.map((isShared, fd) => isShared && tty.isatty(fd));
  return {
    pty: true,
    stdinIsTty: true,
    stdoutIsTty,
    stderrIsTty,
    ...windowSize(),
    variables: terminalVariables(env),
  };
}

/**
 * Shows a pseudo-terminal's output. The user's terminal goes on adding a carriage return to each line feed, for the
 * sake of Retake's messages and of others in a pipeline. So a line feed that is to have none becomes an index.
 */
export function show(output: Buffer, stream: NodeJS.WriteStream): void {
  const lineFeed = stream.isTTY ? "\x1bD" : "\n";
  const text = output.toString("latin1").replace(/\r?\n/g, (end) => (end === "\n" ? lineFeed : "\n"));
  if (text !== "") unobserved(() => stream.write(text, "latin1"));
}

/** Passes on every key as it is, until it is closed. */
export class UserKeyboard {
  readonly #keys = new tty.ReadStream(0);
  readonly #onResize: () => void;

  constructor(listener: { onKeys(keys: Buffer): void; onResize(): void }) {
    // Node's streams have the new size only once their own listeners have run.
    this.#onResize = () => process.nextTick(listener.onResize);
    this.#keys
      .on("error", () => {})
      .on("data", listener.onKeys)
      .setRawMode(true);
    process.on("SIGWINCH", this.#onResize);
  }

  /** Suspends the user's whole job, as Ctrl-Z would have. Returns once the shell has resumed it. */
  suspend(): void {
    this.#keys.setRawMode(false);
    process.kill(0, "SIGTSTP");
    this.#keys.setRawMode(true);
    process.emit("SIGWINCH", "SIGWINCH");
  }

  close(): void {
    process.off("SIGWINCH", this.#onResize);
    this.#keys.setRawMode(false).destroy();
  }
}
