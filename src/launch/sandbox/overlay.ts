import { spawnSync } from "node:child_process";
import { shellLine } from "../../base/shell.ts";
import { findExecutable } from "../../node/commands/executables.ts";
import { isWithin } from "../../node/files/paths.ts";
import { isPrivileged, readMounts, SYSTEM_PATH } from "./host.ts";

/** Makes one folder private to a command, at its own path. Unlike the sandbox, it leaves all else real. */

/** All paths are real ones, with no link in them. */
interface Overlay {
  root: string;
  /** Stays real, also where it lies below `root`. */
  store: string;
  /** An empty folder, over which the changes are held in memory. */
  layers: string;
  /** A command that runs first, on the private folder. */
  prepare: string[];
  cwd: string;
}

/** A shell's exit code for a command that it could not execute. */
const NOT_RUNNABLE = 126;

/** `command` as it is to be started, or `undefined` where this machine or folder allows no overlay. */
export function overOverlay(command: string[], overlay: Overlay): string[] | undefined {
  const { root, store, layers, prepare, cwd } = overlay;
  const unshare = findExecutable("unshare", { cwd: "/", path: SYSTEM_PATH });
  if (process.platform !== "linux" || unshare === undefined) return undefined;
  const isBelow = (path: string) => path !== root && isWithin(root, path);
  // An overlay would show such a mount as an empty folder.
  if (readMounts().some(({ path }) => isBelow(path) && path !== store)) return undefined;

  const [asRoot, asUser, features] = isPrivileged()
    ? [[], [], "redirect_dir=on,index=off"]
    : [
        ["--map-root-user"],
        [unshare, `--map-user=${process.getuid?.()}`, `--map-group=${process.getgid?.()}`, "--"],
        "userxattr",
      ];
  const ifStoreIsBelow = (words: string[]) => (isBelow(store) ? [words] : []);
  const mounts = [
    ["mount", "-nt", "tmpfs", "retake", layers],
    ["cd", layers],
    ["mkdir", "upper", "work", "store"],
    // Through a link, the commas and colons of a path stay out of the mount's options.
    ["ln", "-s", root, "lower"],
    ...ifStoreIsBelow(["mount", "-n", "--bind", store, "store"]),
    [
      "mount",
      "-nt",
      "overlay",
      "-o",
      `lowerdir=lower,upperdir=upper,workdir=work,${features}`,
      "retake",
      root,
    ],
    ...ifStoreIsBelow(["mount", "-n", "--bind", "store", store]),
  ];
  function argumentsFor(setUp: string[][], last: string[]): string[] {
    const script = `(PATH=${SYSTEM_PATH} && ${setUp.map(shellLine).join(" && ")}) </dev/null && ${shellLine(["cd", cwd])} || exit ${NOT_RUNNABLE}; exec "$@"`;
    return ["--mount", ...asRoot, "/bin/sh", "-c", script, "sh", ...asUser, ...last];
  }

  // Mounting is the only test of whether the machine allows it.
  const { status } = spawnSync(unshare, argumentsFor(mounts, ["/bin/sh", "-c", ":"]), { stdio: "ignore" });
  if (status !== 0) return undefined;
  return [unshare, ...argumentsFor([...mounts, ["env", "-i", ...prepare]], command)];
}
