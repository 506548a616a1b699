import { accessSync, constants, lstatSync, readdirSync, realpathSync, type Stats } from "node:fs";
import { dirname, join } from "node:path";
import { attempt } from "../../base/attempt.ts";
import { foldersUpward } from "../../node/commands/executables.ts";
import { isWithin } from "../../node/files/paths.ts";
import { boundSocketPaths, type Mount, readMounts } from "./host.ts";
import { type SandboxRequest, SandboxUnavailable } from "./sandbox.ts";

// Paths are read through `attempt`: what has gone meanwhile, or is closed to this user, is not in the sandbox.

/**
 * Decides how each of the machine's paths appears in the sandbox. A folder becomes an overlay, whose changes are
 * thrown away and through which no Unix socket connects. The kernel refuses that for a folder with a mount inside,
 * so such a folder is made anew, and the same is decided for each thing in it.
 */

export type Entry = (
  | { type: "overlay" | "folder" | "copy" | "link"; path: string; stats: Stats }
  | { type: "read-only"; path: string; stats: Stats; restrictions: string[] }
  | { type: "socket"; path: string }
) & {
  /** Another program may remove it at any moment, as in `/tmp`. The sandbox then does without it. */
  mayVanish?: boolean;
};

/** The sandbox has its own. */
const REPLACED = ["/dev", "/proc", "/sys"];
/** File systems that hold no files of the user's, or that may hang when they are looked at. */
const LEFT_OUT_TYPE =
  /^(autofs|binfmt_misc|bpf|cgroup2?|debugfs|devpts|devtmpfs|hugetlbfs|mqueue|nsfs|proc|rpc_pipefs|sysfs|tracefs|fuse\.(gvfsd-fuse|lxcfs|portal))$/;
/** The state of container engines, with several mounts for each container. */
const LEFT_OUT_PATH = /^\/(var\/lib|run)\/(containerd|containers|docker|kubelet)$/;
/** These cannot be overlaid, and cannot hold a socket. */
const READ_ONLY_TYPE = /^(exfat|iso9660|msdos|vfat)$/;
/** A copy is held in memory. A larger file is there to be read only. */
const MAX_COPY_BYTES = { inWorkingFolder: 256 * 2 ** 20, elsewhere: 2 ** 20 };
const MAX_ENTRIES = 5000;
const STICKY = 0o1000;

/** Parents come before what is in them. */
export function layoutFor(request: SandboxRequest, { isPrivileged }: { isPrivileged: boolean }): Entry[] {
  const { env, workDir, network } = request;
  const cwd = realpathSync(request.cwd);
  const named = [cwd, workDir, env.HOME, env.TMPDIR, env.XDG_RUNTIME_DIR, "/tmp", "/var/tmp"];
  const used = named.flatMap((path) => (path ? (attempt(() => realpathSync(path)) ?? []) : []));
  const mounts = new Map(readMounts().map((mount) => [mount.path, mount]));
  const holdMounts = new Set([...mounts.keys()].flatMap((path) => foldersUpward(dirname(path))));
  const known = [...mounts.keys(), ...used].flatMap(foldersUpward);
  const entries: Entry[] = [];

  function visit(path: string, outer: Mount | undefined): void {
    const mount = mounts.get(path) ?? outer;
    if (REPLACED.includes(path) || LEFT_OUT_TYPE.test(mount?.type ?? "")) return;
    if (LEFT_OUT_PATH.test(path) && !used.some((one) => one.startsWith(`${path}/`))) return;
    const stats = attempt(() => lstatSync(path));
    if (!stats) return;
    if (entries.length >= MAX_ENTRIES) {
      throw new SandboxUnavailable(`${dirname(path)} holds a mount, and thousands of other files beside it`);
    }

    const readOnly: Entry = { type: "read-only", path, stats, restrictions: mount?.restrictions ?? [] };
    if (stats.isSymbolicLink()) {
      entries.push({ type: "link", path, stats });
    } else if (stats.isSocket()) {
      if (network === "shared") entries.push({ type: "socket", path });
    } else if (stats.isFile()) {
      const limit = path.startsWith(`${cwd}/`) ? MAX_COPY_BYTES.inWorkingFolder : MAX_COPY_BYTES.elsewhere;
      if (may(constants.R_OK, path))
        entries.push(stats.size > limit ? readOnly : { type: "copy", path, stats });
    } else if (stats.isDirectory() && may(constants.X_OK, path)) {
      if (holdMounts.has(path)) {
        entries.push({ type: "folder", path, stats });
        const first = entries.length;
        for (const child of childrenOf(path, known)) visit(child, mount);
        if (stats.mode & STICKY)
          for (const entry of entries.slice(first))
            entry.mayVanish = !used.some((one) => isWithin(entry.path, one));
      } else {
        entries.push(READ_ONLY_TYPE.test(mount?.type ?? "") ? readOnly : { type: "overlay", path, stats });
      }
    }
  }
  visit("/", undefined);
  visit("/dev/shm", undefined);

  if (!isPrivileged) {
    assertOwnable(cwd);
    // A write copies each folder above it, up to the overlay's own, and only the user's own folders can be copied.
    const foreign = used.flatMap((path) => foldersUpward(path).find((one) => !isOwn(lstatSync(one))) ?? []);
    for (const path of foreign.sort()) {
      if (!entries.some((entry) => entry.path === path))
        entries.push({ type: "overlay", path, stats: lstatSync(path) });
    }
  }
  if (network === "shared")
    entries.push(...serviceSockets().map((path): Entry => ({ type: "socket", path })));
  return entries;
}

/** A folder that may be entered but not listed still has the children that are known by their paths. */
function childrenOf(folder: string, known: string[]): string[] {
  const listed = attempt(() => readdirSync(folder))?.map((name) => join(folder, name));
  return listed ?? [...new Set(known.filter((path) => path !== folder && dirname(path) === folder))];
}

/** A service in a container has a network of its own, so its socket is found only by looking where such sockets are. */
function serviceSockets(): string[] {
  const inside = (folder: string) =>
    (attempt(() => readdirSync(folder, { withFileTypes: true })) ?? []).map((entry) => ({
      path: join(folder, entry.name),
      entry,
    }));
  const folders = inside("/run").filter(({ entry }) => entry.isDirectory());
  const found = ["/run", ...folders.map(({ path }) => path)]
    .flatMap(inside)
    .filter(({ entry }) => entry.isSocket());
  const paths = [...boundSocketPaths(), ...found.map(({ path }) => path)];
  return [...new Set(paths.flatMap((path) => attempt(() => realpathSync(path)) ?? []))];
}

function assertOwnable(cwd: string): void {
  const stats = lstatSync(cwd);
  if (isOwn(stats) || stats.mode & STICKY || !may(constants.W_OK, cwd)) return;
  throw new SandboxUnavailable(
    `${cwd} belongs to another user or group, whose files could not be written in one`,
  );
}

export function isOwn({ uid, gid }: Stats): boolean {
  return uid === process.getuid?.() && gid === process.getgid?.();
}

export function may(access: number, path: string): boolean {
  return attempt(() => accessSync(path, access) ?? true) ?? false;
}
