import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { attempt } from "../../base/attempt.ts";
import { linuxStatus } from "../../storage/liveness.ts";
import { tryListing } from "../../storage/temporary-folders.ts";

/** What tells the processes that may have been given a proxy from all others. */
export interface ProxyUsers {
  /** The proxy's `host:port`. */
  host: string;
  /** On Linux, those of the serving process. */
  origin: ReturnType<typeof linuxStatus>;
}

export function usersOf(host: string): ProxyUsers {
  return { host, origin: linuxStatus(process.pid) };
}

/** An orphan has no parent to be found by, so it is known by the proxy's address in its environment. */
export function isAnyAlive({ host, origin }: ProxyUsers): boolean {
  const address = `@${host}`;
  if (!origin) {
    const listing = attempt(() => execFileSync("ps", ["-xEww"], { maxBuffer: Infinity, stdio: "pipe" }));
    return listing?.includes(address) === true;
  }
  return tryListing("/proc").some((pid) => {
    const status = /^\d+$/.test(pid) && Number(pid) !== process.pid ? linuxStatus(Number(pid)) : undefined;
    if (!status || status.isZombie || status.startTick < origin.startTick) return false;
    const env = attempt(() => readFileSync(`/proc/${pid}/environ`));
    // A process shows no environment while it starts, or once it has set its title, as browsers and databases do.
    return env?.includes("PATH=")
      ? env.includes(address)
      : status.group === origin.group || env?.includes(address);
  });
}
