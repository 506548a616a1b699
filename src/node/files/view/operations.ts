import * as fs from "node:fs";
import { dirname } from "node:path";
import { systemCode } from "../../../base/errors.ts";
import { opensForWriting } from "../descriptors.ts";
import { isWithin } from "../paths.ts";
import type { Entry, Found } from "./lookup.ts";
import type { Overlay } from "./overlay.ts";
import { fail } from "./system-error.ts";

/** The system calls that change files, done on a view. Each makes its checks in the order in which Linux does. */

const { O_CREAT, O_EXCL, O_TRUNC, O_NOFOLLOW = 0, W_OK, R_OK, COPYFILE_EXCL } = fs.constants;

export interface OpenFile {
  fd: number;
  backing: string;
}

/** `undefined` where the real call is right: for a device, and for reading what the view has not changed. */
export function open(view: Overlay, path: string, flags: number, mode: number): OpenFile | undefined {
  const isExclusive = (flags & O_CREAT) !== 0 && (flags & O_EXCL) !== 0;
  const follow = isExclusive ? "never" : flags & O_NOFOLLOW ? "if slash" : "always";
  const openAt = (backing: string, how: number) => ({ fd: fs.openSync(backing, how, mode), backing });

  if (flags & O_CREAT && view.lookup.find(path, "never").ending === "slash") fail("EISDIR");
  const entry = flags & O_CREAT ? view.lookup.find(path, follow) : view.lookup.existing(path, follow);
  if (entry.kind === "missing") {
    if (entry.ending === "slash") fail("EISDIR");
    let file: OpenFile | undefined;
    try {
      view.create(entry, (backing) => {
        file = openAt(backing, flags);
      });
    } catch (error) {
      if (file) fs.closeSync(file.fd);
      throw error;
    }
    return file;
  }
  if (isExclusive) fail("EEXIST");
  if (!opensForWriting(flags) || entry.kind === "device") {
    return entry.isUnchanged ? undefined : openAt(entry.backing, flags);
  }
  const backing = writableFile(view, entry, { keepsContent: !(flags & O_TRUNC) });
  return openAt(backing, flags & ~O_CREAT);
}

export function copyFile(view: Overlay, from: string, to: string, mode: number): void {
  const source = view.lookup.existing(from, "always");
  fs.accessSync(source.backing, R_OK);
  if (view.lookup.find(to, "never").ending === "slash") fail("EISDIR");
  const target = view.lookup.find(to, mode & COPYFILE_EXCL ? "never" : "always");
  const copyTo = (backing: string) => fs.copyFileSync(source.backing, backing, mode);
  if (target.kind === "missing") {
    if (target.ending === "slash") fail("EISDIR");
    view.create(target, copyTo);
    return;
  }
  if (mode & COPYFILE_EXCL) fail("EEXIST");
  if (source.kind === "folder") fail("EISDIR");
  if (target.kind === "device") copyTo(target.backing);
  else if (source.backing !== target.backing) copyTo(writableFile(view, target, { keepsContent: false }));
}

function writableFile(view: Overlay, entry: Entry, options: { keepsContent: boolean }): string {
  if (entry.kind === "folder") fail("EISDIR");
  if (entry.kind === "link") fail("ELOOP");
  // A named pipe, a socket or a disk would carry the write out of the view.
  if (entry.kind === "other" && !entry.isInPlace) fail("EACCES");
  fs.accessSync(entry.backing, W_OK);
  return view.writable(entry, options);
}

export function mkdir(view: Overlay, path: string, mode: number | undefined): void {
  const entry = view.lookup.find(path, "never");
  if (entry.kind !== "missing") fail("EEXIST");
  view.create(entry, (backing) => fs.mkdirSync(backing, { mode }));
}

/** Returns the first folder that it made. */
export function mkdirRecursive(view: Overlay, path: string, mode: number | undefined): string | undefined {
  try {
    mkdir(view, path, mode);
    return path;
  } catch (error) {
    const code = systemCode(error);
    if (code === "EEXIST" && view.lookup.existing(path, "always").kind === "folder") return undefined;
    if (code !== "ENOENT" || path === "" || dirname(path) === path) throw error;
  }
  const first = mkdirRecursive(view, dirname(path), mode);
  const last = mkdirRecursive(view, path, mode);
  return first ?? last;
}

export function unlink(view: Overlay, path: string): void {
  const entry = view.lookup.existing(path, "never");
  if (entry.kind === "folder") fail(process.platform === "linux" ? "EISDIR" : "EPERM");
  view.remove(entry);
}

export function rmdir(view: Overlay, path: string): void {
  const entry = view.lookup.existing(path, "never");
  if (entry.ending === ".") fail("EINVAL");
  if (entry.kind !== "folder") fail("ENOTDIR");
  if (entry.ending === ".." || view.lookup.names(entry).length > 0) fail("ENOTEMPTY");
  view.remove(entry);
}

export function rename(view: Overlay, fromPath: string, toPath: string): void {
  const [from, to] = [view.lookup.find(fromPath, "never"), view.lookup.find(toPath, "never")];
  if (from.ending.startsWith(".") || to.ending.startsWith(".")) fail("EBUSY");
  if (from.kind === "missing") fail("ENOENT");
  if (from.kind !== "folder" && (from.ending === "slash" || to.ending === "slash")) fail("ENOTDIR");
  if (from.path === to.path) return;
  if (isWithin(from.path, to.path)) fail("EINVAL");
  if (isWithin(to.path, from.path)) fail("ENOTEMPTY");
  // Where case is ignored, two paths may name one entry.
  const isRespelled = from.path.toLowerCase() === to.path.toLowerCase() && isSameFile(from, to);
  if (to.kind !== "missing" && !isRespelled) {
    if (isSameFile(from, to)) return;
    if (from.kind === "folder" && to.kind !== "folder") fail("ENOTDIR");
    if (from.kind !== "folder" && to.kind === "folder") fail("EISDIR");
    if (to.kind === "folder" && view.lookup.names(to).length > 0) fail("ENOTEMPTY");
  }
  view.move(from, to);
}

export function symlink(view: Overlay, target: string, path: string, make: (backing: string) => void): void {
  if (target === "") fail("ENOENT");
  view.create(newName(view, path), make);
}

export function link(view: Overlay, existingPath: string, path: string): void {
  const existing = view.lookup.existing(existingPath, "if slash");
  const entry = newName(view, path);
  if (existing.kind === "folder") fail("EPERM");
  // A hard link between the view and the disk would let writes to one reach the other.
  if (existing.isInPlace !== entry.isInPlace) copyFile(view, existingPath, path, COPYFILE_EXCL);
  else view.create(entry, (backing) => fs.linkSync(view.writable(existing), backing));
}

function newName(view: Overlay, path: string): Found {
  const entry = view.lookup.find(path, "never");
  if (entry.kind !== "missing") fail("EEXIST");
  if (entry.ending === "slash") fail("ENOENT");
  return entry;
}

export function isSameFile(first: Entry, second: Entry): boolean {
  if (first.kind === "missing" || second.kind === "missing") return false;
  const [a, b] = [first, second].map(({ backing }) => fs.lstatSync(backing, { bigint: true }));
  return a?.ino === b?.ino && a?.dev === b?.dev;
}
