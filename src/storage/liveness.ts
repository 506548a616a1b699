import { readFileSync } from "node:fs";
import { systemCode } from "../base/errors.ts";
import type { ProcessInfo, TapeHeader } from "../tape/events.ts";

type Writer = Pick<ProcessInfo, "host" | "pid" | "startTick">;

/** Where the start time comes in `/proc/PID/stat`, counted from the state. */
const START_TICK_FIELD = 19;

export function hostName(): string {
  return process.getBuiltinModule("node:os").hostname();
}

export function thisWriter(): Writer {
  return { host: hostName(), pid: process.pid, startTick: linuxStatus(process.pid)?.startTick };
}

/** Replaces the writer in an exported tape, since a host name and process id mean nothing on another machine. */
export const NO_WRITER: Writer = { host: "", pid: 0, startTick: undefined };

/** For a tape with no `run.end`: true means running, false means interrupted. */
export function isWriterAlive({ process: writer }: TapeHeader): boolean {
  if (!writer || writer.pid <= 0 || writer.host !== hostName()) return false;
  try {
    process.kill(writer.pid, 0);
  } catch (error) {
    if (systemCode(error) !== "EPERM") return false;
  }
  const status = linuxStatus(writer.pid);
  if (!status) return true;
  // A restarted container reuses process ids, and a container without an init process keeps zombies.
  return !status.isZombie && status.startTick === (writer.startTick ?? status.startTick);
}

function linuxStatus(pid: number): { isZombie: boolean; startTick: number } | undefined {
  try {
    const stat = readFileSync(`/proc/${pid}/stat`, "latin1");
    const fields = stat.slice(stat.lastIndexOf(")") + 2).split(" ");
    return { isZombie: fields[0] === "Z", startTick: Number(fields[START_TICK_FIELD]) };
  } catch {
    return undefined;
  }
}
