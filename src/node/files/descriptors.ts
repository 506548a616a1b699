import { constants } from "node:fs";
import { shared } from "../../base/shared.ts";
import { callNative } from "./binding.ts";
import { isWithin } from "./paths.ts";

/** What is known of an open file descriptor. */
export interface Descriptor {
  /** Absolute, as the program names it. It is unknown where the file was opened before Retake was loaded. */
  path: string | undefined;
  flags: number;
  /** Where the file lies on disk, if a view opened it. */
  backing?: string | undefined;
  /** By view, the descriptor that takes its calls. It may be this one. */
  substitutes?: Map<object, number>;
  /** The descriptor of the real file, which takes every call once the view that opened this one is released. */
  movedTo?: number;
}

/** The descriptors of this thread. Those opened outside a run are kept too, since a run may write to them. */
export const descriptors = shared("descriptors", () => new Map<number, Descriptor>());

const { O_WRONLY, O_RDWR, O_CREAT, O_TRUNC } = constants;

export function opensForWriting(flags: number): boolean {
  return (flags & (O_WRONLY | O_RDWR | O_CREAT | O_TRUNC)) !== 0;
}

export function noteOpened(fd: number, descriptor: Descriptor): void {
  // Node closes some descriptors without the binding, so the number may still be listed.
  noteClosed(fd);
  descriptors.set(fd, descriptor);
}

export function noteClosed(fd: number): void {
  const descriptor = descriptors.get(fd);
  if (!descriptor) return;
  for (const other of [...(descriptor.substitutes?.values() ?? []), descriptor.movedTo ?? fd]) {
    if (other !== fd) callNative("close", other);
  }
  descriptors.delete(fd);
}

export function noteRenamed(from: string, to: string): void {
  for (const descriptor of descriptors.values()) {
    const { path } = descriptor;
    if (path !== undefined && isWithin(from, path)) descriptor.path = to + path.slice(from.length);
  }
}
