import childProcess from "node:child_process";
import type { TypingMode } from "../../tape/events.ts";
import { unobserved } from "../scope.ts";

/** Node cannot read a terminal's settings, so `stty` does. Returns nothing where that fails. */
export function stty(fd: number, ...args: string[]): string {
  const env = { PATH: `/usr/bin:/bin:${process.env.PATH}`, LC_ALL: "C" };
  const { stdout } = unobserved(() =>
    childProcess.spawnSync("stty", args, { env, stdio: [fd, "pipe", "ignore"], encoding: "utf8" }),
  );
  return stdout ?? "";
}

export interface TerminalSettings {
  mode: TypingMode;
  /** The terminal itself shows what is typed. */
  echoes: boolean;
  /** Ctrl-C is a signal and not a key. */
  hasSignals: boolean;
}

export function settingsOf(fd: number): TerminalSettings {
  const flags = new Set(stty(fd, "-a").split(/\s+/));
  const echoes = !flags.has("-echo");
  const mode = flags.has("-icanon") ? "raw" : echoes ? "line" : "hidden";
  return { mode, echoes, hasSignals: !flags.has("-isig") };
}
