import { readFileSync, readlinkSync } from "node:fs";
import { systemCode } from "../base/errors.ts";
import type { ProcessInfo, TapeHeader } from "../tape/events.ts";

type Writer = Pick<ProcessInfo, "host" | "pid" | "startTick" | "pidNamespace">;

/** Where these come in `/proc/PID/stat`, counted from the state. */
const GROUP_FIELD = 2;
const START_TICK_FIELD = 19;

/** A writer updates its tape's modification time this often, for those who cannot see its process. */
export const TOUCH_EVERY_MS = 60 * 60_000;
/** Long enough for a paused container, a machine that sleeps overnight, and clocks that disagree. */
export const ABANDONED_TAPE_AFTER_MS = 24 * TOUCH_EVERY_MS;

export function hostName(): string {
  return process.getBuiltinModule("node:os").hostname();
}

let self: Omit<Writer, "host"> | undefined;

export function thisWriter(): Writer {
  const { pid } = process;
  self ??= { pid, startTick: linuxStatus(pid)?.startTick, pidNamespace: pidNamespace() };
  return { host: hostName(), ...self };
}

/** Replaces the writer in an exported tape, since a host name and process id mean nothing on another machine. */
export const NO_WRITER: Writer = { host: "", pid: 0, startTick: undefined, pidNamespace: undefined };

/** For a tape with no `run.end`: true means running, false means interrupted or out of sight. */
export function isWriterAlive({ process: writer }: TapeHeader): boolean {
  return writer !== undefined && writer.host === hostName() && isProcessAlive(writer);
}

/** Whether the writer is on another host or in another container, where its process id tells nothing. */
export function isWriterElsewhere({ process: writer }: TapeHeader): boolean {
  if (!writer?.host) return false;
  const own = thisWriter().pidNamespace;
  return writer.host !== hostName() || (writer.pidNamespace ?? own) !== own;
}

export function isProcessAlive({ pid, startTick }: Pick<Writer, "pid" | "startTick">): boolean {
  if (pid <= 0) return false;
  try {
    process.kill(pid, 0);
  } catch (error) {
    if (systemCode(error) !== "EPERM") return false;
  }
  const status = linuxStatus(pid);
  if (!status) return true;
  // A restarted container reuses process ids, and a container without an init process keeps zombies.
  return !status.isZombie && status.startTick === (startTick ?? status.startTick);
}

/** On Linux, identifies the processes that this one can see. Containers and cloned machines may share a host name. */
function pidNamespace(): string | undefined {
  try {
    const boot = readFileSync("/proc/sys/kernel/random/boot_id", "latin1").slice(0, 8);
    return `${boot}.${readlinkSync("/proc/self/ns/pid").replace(/\D/g, "")}`;
  } catch {
    return undefined;
  }
}

export function linuxStatus(
  pid: number,
): { isZombie: boolean; group: number; startTick: number } | undefined {
  try {
    const stat = readFileSync(`/proc/${pid}/stat`, "latin1");
    const fields = stat.slice(stat.lastIndexOf(")") + 2).split(" ");
    return {
      isZombie: fields[0] === "Z",
      group: Number(fields[GROUP_FIELD]),
      startTick: Number(fields[START_TICK_FIELD]),
    };
  } catch {
    return undefined;
  }
}
