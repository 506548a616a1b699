import * as fs from "node:fs";
import { attempt } from "../../../base/attempt.ts";
import { type Descriptor, descriptors } from "../descriptors.ts";
import { kindOf } from "./lookup.ts";
import type { Overlay } from "./overlay.ts";

/**
 * A descriptor cannot be pointed at another file. So where one leads to the wrong side of a view, a substitute is
 * opened on the right side, and takes its calls.
 */

const { O_APPEND, O_RDONLY, O_RDWR, O_WRONLY, O_CREAT } = fs.constants;
const STDERR_FD = 2;

/** The descriptor that takes a call on `fd`. One of a real file gets a substitute in the view at its first change. */
export function substituteFor(view: Overlay, fd: number, { isChange }: { isChange: boolean }): number {
  const known = descriptors.get(fd);
  if (!known && (fd <= STDERR_FD || !isChange)) return fd;
  const descriptor = known ?? describeInherited(fd);
  if (!descriptor) return fd;
  descriptor.substitutes ??= new Map();
  const { substitutes } = descriptor;

  if (!isChange) return substitutes.get(view) ?? fd;
  descriptors.set(fd, descriptor);
  const substitute = substitutes.get(view) ?? openInView(view, fd, descriptor);
  substitutes.set(view, substitute);
  return substitute;
}

/** Moves the descriptors of a released view's own files over to the real ones. */
export function moveDescriptorsToDisk(view: Overlay): void {
  for (const [fd, descriptor] of [...descriptors]) {
    const { backing, flags } = descriptor;
    const path = backing && view.isScratch(backing) ? view.tree.pathOf(backing) : undefined;
    // Node closes some descriptors without the binding, so this one may be gone.
    const moved = path && kindOf(path) === "file" ? attempt(() => reopen(fd, path, flags)) : undefined;
    if (moved !== undefined) descriptor.movedTo = moved;
  }
}

function openInView(view: Overlay, fd: number, descriptor: Descriptor): number {
  const stats = fs.fstatSync(fd, { bigint: true });
  if (stats.nlink === 0n || !(stats.isFile() || stats.isDirectory())) return fd;
  const diskPath = descriptor.backing ?? attempt(() => fs.realpathSync.native(descriptor.path ?? ""));
  if (diskPath && (view.isScratch(diskPath) || view.lookup.isInPlace(diskPath))) return fd;
  if (isStandardStream(stats)) return fd;

  const path = diskPath && view.tree.pathOf(diskPath);
  const entry = path ? attempt(() => view.lookup.existing(path, "never")) : undefined;
  // The file has no name in the view, so nothing can read what is written.
  if (!entry) return fs.openSync(view.newScratchPath(), O_RDWR | O_CREAT);
  return reopen(fd, view.writable(entry), descriptor.flags);
}

/** Opens `path` for the same access as `fd`, at the same position. */
function reopen(fd: number, path: string, flags: number): number {
  if (flags & O_APPEND) return fs.openSync(path, flags & (O_WRONLY | O_RDWR | O_APPEND));
  const substitute = fs.openSync(path, flags & (O_WRONLY | O_RDWR) ? O_RDWR : O_RDONLY);
  const stats = fs.fstatSync(fd);
  if (!stats.isFile()) return substitute;
  // Node cannot seek, so reading moves the position. Only Linux tells it, and most writers are at the end.
  const chunk = Buffer.allocUnsafe(1 << 16);
  for (let left = kernelField(fd, "pos", 10) ?? stats.size; left > 0; left -= chunk.length) {
    fs.readSync(substitute, chunk, 0, Math.min(left, chunk.length), null);
  }
  return substitute;
}

/** A file that was opened before Retake was loaded, or by another thread or process. Only Linux tells its path. */
function describeInherited(fd: number): Descriptor | undefined {
  const stats = fs.fstatSync(fd, { bigint: true });
  if (!stats.isFile() && !stats.isDirectory()) return undefined;
  const backing = attempt(() => fs.readlinkSync(`/proc/self/fd/${fd}`));
  return { path: undefined, backing, flags: kernelField(fd, "flags", 8) ?? O_RDWR };
}

/** `/dev/stdout` is a regular file where the shell has redirected it. */
function isStandardStream({ dev, ino }: fs.BigIntStats): boolean {
  const streams = [1, STDERR_FD].map((fd) => attempt(() => fs.fstatSync(fd, { bigint: true })));
  return streams.some((stream) => stream?.dev === dev && stream.ino === ino);
}

function kernelField(fd: number, name: string, radix: number): number | undefined {
  const text = attempt(() => fs.readFileSync(`/proc/self/fdinfo/${fd}`, "utf8"));
  const value = text?.match(`${name}:\\s+(\\d+)`)?.[1];
  return value === undefined ? undefined : Number.parseInt(value, radix);
}
