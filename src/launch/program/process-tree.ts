import { execFileSync } from "node:child_process";
import { existsSync, readdirSync, readFileSync } from "node:fs";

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
