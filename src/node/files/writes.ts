import { constants, lstatSync, readdirSync } from "node:fs";
import { join, resolve } from "node:path";
import { pathText } from "./binding.ts";
import { descriptors, opensForWriting } from "./descriptors.ts";
import type { WriteKind } from "./run-files.ts";

/** Which paths a call of the binding is about to change. Times and owners are no part of a file's recorded state. */

export interface Write {
  path: string;
  kind: WriteKind;
}

/** A folder that is moved or removed is followed file by file, unless it has more entries than this. */
export const MAX_ENTRIES_BELOW = 10_000;

type FindWrites = (...args: unknown[]) => Write[];

export const WRITES: Record<string, FindWrites> = {
  open: opened,
  openFileHandle: opened,
  readFileUtf8: (file, flags) => (typeof file === "number" ? [] : opened(file, flags)),
  writeFileUtf8: (file, _data, flags) => (typeof file === "number" ? written(file) : opened(file, flags)),
  writeBuffer: written,
  writeBuffers: written,
  writeString: written,
  ftruncate: (fd) => changed(descriptors.get(fd as number)?.path),
  fchmod: (fd) => changed(descriptors.get(fd as number)?.path),
  chmod: changed,
  mkdir: changed,
  rmdir: removed,
  unlink: removed,
  rename: (from, to) => [...removed(from), ...changedLike(from, to, MAX_ENTRIES_BELOW)],
  link: (_existing, path) => changed(path),
  symlink: (_target, path) => changed(path),
  copyFile: (_source, path) => changed(path),
  cpSyncOverrideFile: (_source, path) => changed(path),
  cpSyncCopyDir: (source, target) => changedLike(source, target, Number.POSITIVE_INFINITY),
  rmSync: removed,
};

function changed(path: unknown): Write[] {
  return path === undefined ? [] : [{ path: resolve(pathText(path)), kind: "write" }];
}

function removed(path: unknown): Write[] {
  return [{ path: resolve(pathText(path)), kind: "remove" }];
}

function opened(path: unknown, flags: unknown): Write[] {
  if (!opensForWriting(flags as number)) return [];
  const isAppend = ((flags as number) & (constants.O_APPEND | constants.O_TRUNC)) === constants.O_APPEND;
  return [{ path: resolve(pathText(path)), kind: isAppend ? "append" : "write" }];
}

function written(fd: unknown): Write[] {
  const { path, flags = 0 } = descriptors.get(fd as number) ?? {};
  if (path === undefined || !opensForWriting(flags)) return [];
  return [{ path, kind: flags & constants.O_APPEND ? "append" : "write" }];
}

/** `target`, and below it each name that lies below `source`, unless those are more than `limit`. */
function changedLike(source: unknown, target: unknown, limit: number): Write[] {
  const [from, to] = [pathText(source), pathText(target)];
  const paths = [""];
  for (const path of paths) {
    for (const name of namesIn(join(from, path))) paths.push(join(path, name));
    if (paths.length - 1 > limit) return changed(to);
  }
  return paths.flatMap((path) => changed(join(to, path)));
}

function namesIn(path: string): string[] {
  try {
    return lstatSync(path).isDirectory() ? readdirSync(path) : [];
  } catch {
    // The program's own call will meet the same error.
    return [];
  }
}
