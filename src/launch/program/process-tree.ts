import { execFileSync } from "node:child_process";
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { attempt } from "../../base/attempt.ts";
import { sleepSync } from "../../base/sleep.ts";
import { monotonicNow } from "../../node/platform.ts";

const POLL_MS = 2;
/** A process finishes a `fork` that it is in before it stops. */
const MAX_STOP_MS = 1000;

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

/** Each process is stopped before its children are listed, since one that it started after that would live on. */
export function killTree(pid: number): void {
  signalAll([pid], "SIGSTOP");
  const deadline = monotonicNow() + MAX_STOP_MS;
  while (isRunning(pid) && monotonicNow() < deadline) sleepSync(POLL_MS);
  for (const child of childrenOf(pid)) killTree(child);
  signalAll([pid], "SIGKILL");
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
  return /[RD]/.test(threadStates(pid));
}

/** Whether the process is suspended, as by Ctrl-Z. Only Linux tells. */
export function isStopped(pid: number): boolean {
  return threadStates(pid).includes("T");
}

/** Returns once no process of the tree is running, or after about `limitMs`. */
export function blockUntilIdle(pid: number | undefined, limitMs: number): void {
  const deadline = monotonicNow() + limitMs;
  // One look can miss a process that starts or wakes another meanwhile.
  for (let idleLooks = 0; idleLooks < 3 && monotonicNow() < deadline; ) {
    idleLooks = processTree(pid).some(isRunning) ? 0 : idleLooks + 1;
    sleepSync(POLL_MS);
  }
}

/** One letter for each thread, as `ps` shows it. */
function threadStates(pid: number): string {
  const threads = `/proc/${pid}/task`;
  const stateOf = (thread: string) =>
    /\) (\w) [^)]*$/.exec(readFileSync(`${threads}/${thread}/stat`, "utf8"))?.[1];
  return attempt(() => readdirSync(threads).map(stateOf).join("")) ?? "";
}
