import type { Stats } from "node:fs";
import { count } from "../../base/format.ts";
import { warnOnce } from "../../base/warn.ts";
import { wallClock } from "../../node/platform.ts";
import { cleanFiles, readBlobs } from "./git-files.ts";
import {
  type Entry,
  isSameEntry,
  MAX_SCANNED_ENTRIES,
  unreadFile,
  type WorkingFolder,
} from "./working-folder.ts";

/** How much content is held in memory, to be the `before` of a later change. What git has needs none. */
const MAX_HELD_BYTES = 256 * 1024 * 1024;
/** File times are coarse. A file that was read this soon after a change may change again with the same times. */
export const TIME_GRAIN_MS = 20;

export interface FoundChange {
  path: string;
  before: Entry | undefined;
  after: Entry | undefined;
}

interface Known {
  /** Equal for as long as the path is untouched. */
  stamp: string;
  isRecent: boolean;
  inode: number | undefined;
  isOnlyAppended?: boolean;
  entry: Entry | undefined;
  /** Set where git has the content. */
  blob?: string | undefined;
}

/** Knows what each path held when it was last looked at, and finds what has changed since. */
export class ChangeTracker {
  readonly #folder: WorkingFolder;
  readonly #known = new Map<string, Known>();
  #heldBytes = 0;
  #scans: "none yet" | "working" | "too large" = "none yet";

  constructor(folder: WorkingFolder) {
    this.#folder = folder;
  }

  /** Notes what `path` holds now. */
  note(path: string): void {
    this.#refresh(path, this.#folder.stat(path));
  }

  /** Until `path` is next taken, it is only appended to if `isAppend` has been true each time. */
  expectWrite(path: string, isAppend: boolean): void {
    const known = this.#known.get(path);
    if (known) known.isOnlyAppended = isAppend && known.isOnlyAppended !== false;
  }

  /** Like `note`, before an append. Only a file whose stamp has changed is read again. */
  noteLog(path: string): void {
    const stats = this.#folder.stat(path);
    if (this.#known.get(path)?.stamp !== stampOf(stats)) this.#refresh(path, stats);
  }

  /** What `path` held when it was last looked at. */
  lastSeen(path: string): Entry | undefined {
    const { entry, blob, stamp } = this.#known.get(path) ?? {};
    if (!blob || entry?.type !== "file") return entry;
    const stats = this.#folder.stat(path);
    if (stamp === stampOf(stats)) return this.#read(path, stats);
    return { ...entry, bytes: readBlobs(this.#folder.root, [blob]).get(blob) };
  }

  /** Whether `takeAll` would find a change to `path`. */
  scans(path: string): boolean {
    const isFolder = this.#folder.stat(path)?.isDirectory();
    return this.#scans === "working" && !this.#folder.rules.ignores(path, isFolder);
  }

  /** Notes the whole folder, but for the paths whose changes are still to be taken. */
  noteAll(isPending: (path: string) => boolean): void {
    const isFirst = this.#scans === "none yet";
    const scan = this.#scan();
    if (!scan) return;
    const clean = isFirst ? cleanFiles(this.#folder.root, scan)?.files : undefined;
    for (const [path, stats] of this.#withKnown(scan)) {
      if (isPending(path)) continue;
      const blob = this.#known.has(path) ? undefined : clean?.get(path)?.blob;
      if (blob && stats) this.#known.set(path, { ...knownOf(stats, unreadFile(stats)), blob });
      else this.#refresh(path, stats);
    }
  }

  /** The changes to these paths, and to all that a move has put below one of them. */
  take(paths: Iterable<string>): FoundChange[] {
    const now = new Map<string, Stats | undefined>();
    for (const path of paths) {
      const stats = this.#folder.stat(path);
      now.set(path, stats);
      if (!stats?.isDirectory() || this.#known.get(path)?.entry?.type === "folder") continue;
      for (const inner of this.#folder.below(path))
        if (!this.#known.get(inner)?.entry) now.set(inner, this.#folder.stat(inner));
    }
    const changes = this.#changesIn(now);
    for (const path of now.keys()) delete this.#known.get(path)?.isOnlyAppended;
    return changes;
  }

  /** The changes anywhere in the folder since `noteAll`, but for those that `leaves` says are another's. */
  takeAll(leaves: (path: string) => boolean): FoundChange[] {
    const scan = this.#scan();
    if (!scan) return [];
    const moved = [...this.#withKnown(scan)].filter(([path, stats]) => this.#mayDiffer(path, stats));
    return this.#changesIn(new Map(moved.filter(([path]) => !leaves(path))));
  }

  #scan(): Map<string, Stats> | undefined {
    const scan = this.#scans === "too large" ? undefined : this.#folder.scan();
    this.#scans = scan ? "working" : "too large";
    if (!scan) warnOfLargeFolder();
    return scan;
  }

  /** A known path that a scan lacks was removed, or is ignored. */
  #withKnown(scan: Map<string, Stats | undefined>): Map<string, Stats | undefined> {
    for (const [path, { entry }] of this.#known)
      if (entry && !scan.has(path)) scan.set(path, this.#folder.stat(path));
    return scan;
  }

  #changesIn(now: Map<string, Stats | undefined>): FoundChange[] {
    const moved = [...now].filter(([path, stats]) => this.#mayDiffer(path, stats));
    const blobs = readBlobs(
      this.#folder.root,
      moved.flatMap(([path]) => this.#known.get(path)?.blob ?? []),
    );
    return moved.flatMap(([path, stats]) => {
      const { entry, blob, stamp = "" } = this.#known.get(path) ?? {};
      const before = blob && entry?.type === "file" ? { ...entry, bytes: blobs.get(blob) } : entry;
      const after = this.#read(path, stats);
      const isUnread = before?.type === "file" && !before.bytes;
      const isSame = isUnread ? stamp === stampOf(stats) : isSameEntry(before, after);
      return isSame ? [] : { path, before, after };
    });
  }

  #mayDiffer(path: string, stats: Stats | undefined): boolean {
    if (this.#folder.isDatabase(path)) return false;
    const known = this.#known.get(path);
    return known ? known.isRecent || known.stamp !== stampOf(stats) : stats !== undefined;
  }

  #refresh(path: string, stats: Stats | undefined): void {
    if (!this.#mayDiffer(path, stats)) return;
    if (stats?.isFile() && this.#heldBytes + stats.size > MAX_HELD_BYTES)
      this.#set(path, stats, unreadFile(stats));
    else this.#read(path, stats);
  }

  #read(path: string, stats: Stats | undefined): Entry | undefined {
    const { entry: earlier, inode, isOnlyAppended } = this.#known.get(path) ?? {};
    const start = isOnlyAppended && inode === stats?.ino && earlier?.type === "file" && earlier.bytes;
    const entry =
      stats && (start ? this.#folder.readGrown(path, stats, start) : this.#folder.read(path, stats));
    const hasRoom = this.#heldBytes + sizeOf(entry) <= MAX_HELD_BYTES;
    this.#set(path, stats, entry?.type === "file" && !hasRoom ? { ...entry, bytes: undefined } : entry);
    return entry;
  }

  #set(path: string, stats: Stats | undefined, entry: Entry | undefined): void {
    this.#heldBytes += sizeOf(entry) - sizeOf(this.#known.get(path)?.entry);
    if (entry) this.#known.set(path, knownOf(stats, entry));
    else this.#known.delete(path);
  }
}

export function warnOfLargeFolder(): void {
  warnOnce(
    `the working folder has more than ${count(MAX_SCANNED_ENTRIES)} files that git does not ignore, so the files that commands change are not recorded. Start in a smaller folder, or add to .gitignore.`,
  );
}

function knownOf(stats: Stats | undefined, entry: Entry | undefined): Known {
  const isRecent = stats?.isFile() === true && wallClock().getTime() - stats.ctimeMs < TIME_GRAIN_MS;
  return { stamp: stampOf(stats), isRecent, inode: stats?.ino, entry };
}

export function stampOf(stats: Stats | undefined): string {
  if (!stats) return "";
  return stats.isDirectory()
    ? "folder"
    : `${stats.ino} ${stats.mode} ${stats.size} ${stats.mtimeMs} ${stats.ctimeMs}`;
}

function sizeOf(entry: Entry | undefined): number {
  return entry?.type === "file" ? (entry.bytes?.length ?? 0) : 0;
}
