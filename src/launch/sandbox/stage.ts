import {
  chmodSync,
  chownSync,
  constants,
  copyFileSync,
  existsSync,
  mkdirSync,
  readlinkSync,
  realpathSync,
  type Stats,
  symlinkSync,
  utimesSync,
  writeFileSync,
} from "node:fs";
import { dirname, join } from "node:path";
import { attempt } from "../../base/attempt.ts";
import { readMounts, terminalPath } from "./host.ts";
import { type Entry, isOwn, may } from "./layout.ts";
import type { SandboxRequest } from "./sandbox.ts";

/** Away from the project, the home folder and the temporary ones, so that no clean-up of those reaches it. */
export const STORE_PATH = "/dev/retake/store";

const KERNEL_SETTINGS = ["/proc/sys", "/proc/sysrq-trigger"];
const DEVICES = ["null", "zero", "full", "random", "urandom", "tty"];
const DEVICE_LINKS = {
  fd: "/proc/self/fd",
  stdin: "/proc/self/fd/0",
  stdout: "/proc/self/fd/1",
  stderr: "/proc/self/fd/2",
  ptmx: "pts/ptmx",
};

type Table = "fstab" | "optional";

/**
 * The memory file system in which a sandbox's files are put together. `root` becomes its `/`, once the mounts in
 * `fstab` are made, and those in `optional` that still can be.
 */
export class Stage {
  /** The path by which this process reaches the stage. */
  readonly #outside: string;
  /** The path at which it is mounted. */
  readonly #inside: string;
  readonly #isPrivileged: boolean;
  readonly #tables = { fstab: "", optional: "" };
  #overlays = 0;

  constructor(paths: { outside: string; inside: string }, { isPrivileged }: { isPrivileged: boolean }) {
    this.#outside = paths.outside;
    this.#inside = paths.inside;
    this.#isPrivileged = isPrivileged;
  }

  write(entries: Entry[], { workDir, store }: SandboxRequest): void {
    this.#mount(join(this.#inside, "root"), "/", "none", "bind");
    for (const entry of entries) {
      if (entry.mayVanish) attempt(() => this.#add(entry));
      else this.#add(entry);
    }
    this.#addSystem();
    this.#mount(workDir, realpathSync(workDir), "none", "bind");
    if (store !== undefined) {
      this.#makeFolder(STORE_PATH);
      this.#mount(store, STORE_PATH, "none", "rbind");
    }
    // Last, since a folder that may not be written could not have been filled.
    for (const entry of entries.toReversed()) {
      if (entry.type === "folder") this.#imitate(this.#rooted(entry.path), entry);
    }
    for (const [name, table] of Object.entries(this.#tables)) writeFileSync(join(this.#outside, name), table);
  }

  #add(entry: Entry): void {
    const { path } = entry;
    const table = entry.mayVanish ? "optional" : "fstab";
    switch (entry.type) {
      case "folder":
        return this.#makeFolder(path);
      case "link":
        return symlinkSync(readlinkSync(path), this.#rooted(path));
      case "copy":
        copyFileSync(path, this.#rooted(path));
        return this.#imitate(this.#rooted(path), entry);
      case "overlay":
        return this.#addOverlay(entry, table);
      case "read-only":
        if (entry.stats.isDirectory()) this.#makeFolder(path);
        else this.#makeFile(path);
        return this.#mount(path, path, "none", ["bind", "ro", ...entry.restrictions].join(), table);
      case "socket":
        this.#makeFile(path);
        return this.#mount(path, path, "none", "bind", "optional");
    }
  }

  #addOverlay(entry: { path: string; stats: Stats }, table: Table): void {
    const name = String(this.#overlays++);
    const layers = join(this.#outside, name);
    for (const folder of ["upper", "work"]) mkdirSync(join(layers, folder), { recursive: true });
    // Through a link, the commas and colons of a path stay out of the mount's options.
    symlinkSync(entry.path, join(layers, "lower"));
    this.#imitate(join(layers, "upper"), entry);
    this.#makeFolder(entry.path);
    const features = this.#isPrivileged ? "redirect_dir=on,index=off" : "userxattr";
    const options = `lowerdir=${name}/lower,upperdir=${name}/upper,workdir=${name}/work,${features}`;
    this.#mount(`overlay-${name}`, entry.path, "overlay", options, table);
  }

  #addSystem(): void {
    for (const folder of ["/proc", "/dev/pts", "/sys/devices/system"]) this.#makeFolder(folder);
    this.#mount("proc", "/proc", "proc", "nosuid,nodev,noexec");
    // Root needs no capability to change the kernel's settings.
    for (const path of process.getuid?.() === 0 ? KERNEL_SETTINGS.filter(existsSync) : [])
      this.#mount(join(this.#inside, "root", path), path, "none", "bind,ro,nosuid,nodev,noexec");
    // Runtimes count the processors there.
    const sys = readMounts().findLast(({ path }) => path === "/sys");
    if (sys) {
      const options = ["rbind", "ro", ...sys.restrictions].join();
      this.#mount("/sys/devices/system", "/sys/devices/system", "none", options);
    }
    this.#mount("devpts", "/dev/pts", "devpts", "newinstance,ptmxmode=0666");
    for (const path of DEVICES.map((name) => `/dev/${name}`)) {
      this.#makeFile(path);
      this.#mount(path, path, "none", "bind");
    }
    // The machine's other terminals stay out of reach, and `ttyname` finds this one here.
    const terminal = terminalPath();
    if (terminal !== undefined) {
      this.#makeFile("/dev/console");
      this.#mount(terminal, "/dev/console", "none", "bind");
    }
    for (const [name, target] of Object.entries(DEVICE_LINKS))
      symlinkSync(target, this.#rooted(`/dev/${name}`));
  }

  /** Gives a stand-in the rights and times of the real file. */
  #imitate(standIn: string, { path, stats }: { path: string; stats: Stats }): void {
    if (this.#isPrivileged) chownSync(standIn, stats.uid, stats.gid);
    // The user owns the stand-in, and must not gain the right to write by that.
    const isClosed = !this.#isPrivileged && !isOwn(stats) && !may(constants.W_OK, path);
    chmodSync(standIn, isClosed ? stats.mode & ~0o222 : stats.mode);
    utimesSync(standIn, stats.atime, stats.mtime);
  }

  #makeFolder(path: string): void {
    mkdirSync(this.#rooted(path), { recursive: true });
  }

  #makeFile(path: string): void {
    this.#makeFolder(dirname(path));
    writeFileSync(this.#rooted(path), "");
  }

  #rooted(path: string): string {
    return join(this.#outside, "root", path);
  }

  #mount(source: string, path: string, type: string, options: string, table: Table = "fstab"): void {
    const fields = [source, join(this.#inside, "root", path), type, options];
    this.#tables[table] += `${fields.map(escapeField).join(" ")}\n`;
  }
}

function escapeField(field: string): string {
  return field.replace(
    /[ \t\n\r\\]/g,
    (character) => `\\${character.charCodeAt(0).toString(8).padStart(3, "0")}`,
  );
}
