import {
  closeSync,
  lstatSync,
  openSync,
  readdirSync,
  readFileSync,
  readlinkSync,
  readSync,
  realpathSync,
  type Stats,
} from "node:fs";
import { basename, dirname, join, relative, resolve, sep } from "node:path";
import { attempt } from "../../base/attempt.ts";
import { isDatabaseFile } from "../../node/files/sqlite-file.ts";
import { MAX_ENTRIES_BELOW } from "../../node/files/writes.ts";
import { isInnerPath } from "../../tape/files.ts";
import { appended } from "./growing-bytes.ts";
import { IgnoreRules } from "./ignore-rules.ts";

/** A folder with more entries than this, not counting ignored ones, is not scanned. */
export const MAX_SCANNED_ENTRIES = 100_000;
/** The content of a larger file is never read. */
export const MAX_FILE_BYTES = 32 * 1024 * 1024;

/** Compilers and test runners keep caches in hidden folders of node_modules, and Next.js in its own. */
const TOOL_CACHE = /(^|\/)(node_modules\/\.|\.next(\/|$))/;

/** What a path holds on disk. A file has no `bytes` where it is too large, or cannot be read. */
export type Entry =
  | { type: "file"; mode: number; bytes: Buffer | undefined }
  | { type: "symlink"; target: string }
  | { type: "folder" };

/** Reads the folder that a run works in. Paths are relative to it, as on a tape. */
export class WorkingFolder {
  readonly root: string;
  /** Paths that count as absent, with all below them. */
  readonly #hidden: string[];
  #rules: IgnoreRules | undefined;

  constructor(root: string, store: string, credentials: readonly string[] = []) {
    this.root = realPath(root);
    this.#hidden = [store, ...credentials]
      .map((path) => relative(this.root, realPath(path)).replaceAll(sep, "/"))
      .filter(isInnerPath);
  }

  get rules(): IgnoreRules {
    this.#rules ??= new IgnoreRules(this.root);
    return this.#rules;
  }

  /** The paths that writing `absolute` may change: its own, and that of the file it links to. */
  pathsOf(absolute: string): string[] {
    const own = join(realPath(dirname(absolute)), basename(absolute));
    const paths = [...new Set([own, realPath(own)])];
    return paths
      .map((path) => relative(this.root, path).replaceAll(sep, "/"))
      .filter((path) => this.#isTracked(path));
  }

  /** `undefined` where the path holds nothing, or something other than a file, link or folder. */
  stat(path: string): Stats | undefined {
    try {
      const stats = lstatSync(join(this.root, path), { throwIfNoEntry: false });
      return stats?.isFile() || stats?.isDirectory() || stats?.isSymbolicLink() ? stats : undefined;
    } catch {
      return undefined;
    }
  }

  read(path: string, stats = this.stat(path)): Entry | undefined {
    if (!stats) return undefined;
    if (stats.isDirectory()) return { type: "folder" };
    const absolute = join(this.root, path);
    try {
      if (stats.isSymbolicLink()) return { type: "symlink", target: readlinkSync(absolute) };
      return {
        ...unreadFile(stats),
        bytes: stats.size > MAX_FILE_BYTES ? undefined : readFileSync(absolute),
      };
    } catch {
      return unreadFile(stats);
    }
  }

  /** Like `read`, for a file that has only been appended to since it held `known`. */
  readGrown(path: string, stats: Stats, known: Buffer): Entry | undefined {
    if (stats.size < known.length || stats.size > MAX_FILE_BYTES) return this.read(path, stats);
    const tail = Buffer.alloc(stats.size - known.length);
    const fd = attempt(() => openSync(join(this.root, path), "r"));
    if (fd === undefined) return unreadFile(stats);
    try {
      const length = readSync(fd, tail, 0, tail.length, known.length);
      return { ...unreadFile(stats), bytes: appended(known, tail.subarray(0, length)) };
    } finally {
      closeSync(fd);
    }
  }

  /** Every entry that is not ignored. `undefined` where there are too many. */
  scan(): Map<string, Stats> | undefined {
    return this.#walk(
      "",
      MAX_SCANNED_ENTRIES,
      (path, stats) => !this.rules.ignores(path, stats.isDirectory()),
    );
  }

  /** Every path below `folder`, ignored or not. None where there are too many. */
  below(folder: string): string[] {
    return [...(this.#walk(`${folder}/`, MAX_ENTRIES_BELOW, () => true)?.keys() ?? [])];
  }

  #walk(top: string, limit: number, includes: (path: string, stats: Stats) => boolean) {
    const found = new Map<string, Stats>();
    const folders = [top];
    for (let folder = folders.pop(); folder !== undefined; folder = folders.pop()) {
      const names = this.#namesIn(folder);
      if (names.includes(".gitignore")) this.rules.reload(folder);
      for (const name of names) {
        const path = folder + name;
        const stats = this.#isTracked(path) ? this.stat(path) : undefined;
        if (!stats || !includes(path, stats)) continue;
        if (found.set(path, stats).size > limit) return undefined;
        if (stats.isDirectory()) folders.push(`${path}/`);
      }
    }
    return found;
  }

  #namesIn(folder: string): string[] {
    try {
      return readdirSync(join(this.root, folder));
    } catch {
      return [];
    }
  }

  /** A database whose statements are steps. It may have been looked at before the program opened it. */
  isDatabase(path: string): boolean {
    return isDatabaseFile(join(this.root, path));
  }

  #isTracked(path: string): boolean {
    const isHidden = this.#hidden.some((hidden) => path === hidden || path.startsWith(`${hidden}/`));
    return isInnerPath(path) && !isHidden && !TOOL_CACHE.test(path) && !this.isDatabase(path);
  }
}

/** Resolves the links in as much of `path` as exists. */
export function realPath(path: string): string {
  try {
    return realpathSync(path);
  } catch {
    const parent = dirname(path);
    return parent === path ? resolve(path) : join(realPath(parent), basename(path));
  }
}

export function unreadFile({ mode }: Stats): Entry & { type: "file" } {
  return { type: "file", mode: mode & 0o777, bytes: undefined };
}

export function isSameEntry(a: Entry | undefined, b: Entry | undefined): boolean {
  if (a?.type === "file" && b?.type === "file")
    return a.mode === b.mode && a.bytes !== undefined && b.bytes?.equals(a.bytes) === true;
  if (a?.type === "symlink" && b?.type === "symlink") return a.target === b.target;
  return a?.type === b?.type;
}
