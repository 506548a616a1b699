import { existsSync, readFileSync, readlinkSync } from "node:fs";

/** What Linux tells a process about its own mounts, sockets and rights. */

export interface Mount {
  path: string;
  type: string;
  /** Those of `nosuid`, `nodev` and `noexec` that it has. A copy of the mount must keep them. */
  restrictions: string[];
}

export const SYSTEM_PATH = "/usr/sbin:/usr/bin:/sbin:/bin";
const CAP_SYS_ADMIN = 21n;
const ALL_USERS = String(2 ** 32 - 1);
const TCP_LISTEN = "0A";

/** Oldest first, so that a later one covers an earlier one at the same path. */
export function readMounts(): Mount[] {
  return rowsOf("/proc/self/mountinfo").map((fields) => ({
    path: (fields[4] ?? "").replace(/\\([0-7]{3})/g, (_, code) =>
      String.fromCharCode(Number.parseInt(code, 8)),
    ),
    type: fields[fields.indexOf("-") + 1] ?? "",
    restrictions: (fields[5] ?? "").split(",").filter((option) => /^no(suid|dev|exec)$/.test(option)),
  }));
}

/** The paths at which Unix sockets of this network are bound. */
export function boundSocketPaths(): string[] {
  const paths = readFileSync("/proc/self/net/unix", "utf8").match(/(?<=^(\S+ +){7})\/.*/gm);
  return [...new Set(paths)];
}

export function listeningPorts(): number[] {
  const rows = ["/proc/self/net/tcp", "/proc/self/net/tcp6"].filter(existsSync).flatMap(rowsOf);
  const addresses = rows.filter((fields) => fields[3] === TCP_LISTEN).map((fields) => fields[1] ?? "");
  return [...new Set(addresses.map((address) => Number.parseInt(address.slice(-4), 16)))];
}

/** The path of the terminal that one of this process's standard streams is. */
export function terminalPath(): string | undefined {
  const paths = [0, 1, 2].map((descriptor) => readlinkSync(`/proc/self/fd/${descriptor}`));
  return paths.find((path) => /^\/dev\/(pts\/|tty)\d+$/.test(path) && existsSync(path));
}

/** Whether this process may mount without a user namespace, in which it could write only its own user's files. */
export function isPrivileged(): boolean {
  const effective = /^CapEff:\s*(\w+)/m.exec(readFileSync("/proc/self/status", "utf8"))?.[1] ?? "0";
  // In a rootless container, root has the capability but not every user.
  const hasAllUsers = rowsOf("/proc/self/uid_map")[0]?.[2] === ALL_USERS;
  return process.getuid?.() === 0 && hasAllUsers && ((BigInt(`0x${effective}`) >> CAP_SYS_ADMIN) & 1n) === 1n;
}

function rowsOf(file: string): string[][] {
  const lines = readFileSync(file, "utf8").trim().split("\n");
  return lines.map((line) => line.trim().split(/ +/));
}
