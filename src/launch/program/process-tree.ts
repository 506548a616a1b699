import { execFileSync } from "node:child_process";
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { attempt } from "../../base/attempt.ts";

/** A process and all that it has started, parents first. */
export function processTree(pid: number | undefined): number[] {
  return pid === undefined ? [] : [pid, ...childrenOf(pid).flatMap(processTree)];
}

export function signalAll(pids: readonly number[], signal: NodeJS.Signals): void {
  for (const pid of pids) {
    try {
      process.kill(pid, signal);
    } catch {
      // It has ended by itself.
    }
  }
}

export function childrenOf(pid: number | undefined): number[] {
  const threads = `/proc/${pid}/task`;
  try {
    const listed = existsSync(`${threads}/${pid}/children`)
      ? readdirSync(threads).map((thread) => readFileSync(`${threads}/${thread}/children`, "utf8"))
      : execFileSync("pgrep", ["-P", String(pid)], { encoding: "utf8" });
    return (String(listed).match(/\d+/g) ?? []).map(Number);
  } catch {
    return [];
  }
}

/** Whether a thread of the process is using the processor, or waiting for it or the disk. Only Linux tells. */
export function isRunning(pid: number): boolean {
  const threads = `/proc/${pid}/task`;
  const isActive = (thread: string) =>
    /\) [RD] [^)]*$/.test(readFileSync(`${threads}/${thread}/stat`, "utf8"));
  return attempt(() => readdirSync(threads).some(isActive)) ?? false;
}
