import { systemCode } from "../events/errors.ts";
import type { TapeHeader } from "../events/tape-events.ts";

export function hostName(): string {
  return process.getBuiltinModule("node:os").hostname();
}

/** For a tape with no `run.end`: true means running, false means interrupted. */
export function isWriterAlive({ process: writer }: TapeHeader): boolean {
  if (!writer || writer.pid <= 0 || writer.host !== hostName()) return false;
  try {
    process.kill(writer.pid, 0);
    return !isZombie(writer.pid);
  } catch (error) {
    return systemCode(error) === "EPERM";
  }
}

/** In a container without an init process, an orphan that was killed is never reaped and still takes signals. */
function isZombie(pid: number): boolean {
  try {
    const stat = process.getBuiltinModule("node:fs").readFileSync(`/proc/${pid}/stat`, "latin1");
    return stat[stat.lastIndexOf(")") + 2] === "Z";
  } catch {
    return false;
  }
}
