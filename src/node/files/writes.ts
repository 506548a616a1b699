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
  rename: (from, to) => [...removed(from), ...changed(to)],
  link: (_existing, path) => changed(path),
  symlink: (_target, path) => changed(path),
  copyFile: (_source, path) => changed(path),
  cpSyncOverrideFile: (_source, path) => changed(path),
  cpSyncCopyDir: changedLike,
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

/** `target`, and below it each name that lies below `source`. */
function changedLike(source: unknown, target: unknown): Write[] {
  const [from, to] = [pathText(source), pathText(target)];
  return [...changed(to), ...namesIn(from).flatMap((name) => changedLike(join(from, name), join(to, name)))];
}

function namesIn(path: string): string[] {
  try {
    return lstatSync(path).isDirectory() ? readdirSync(path) : [];
  } catch {
    // The program's own call will meet the same error.
    return [];
  }
}
