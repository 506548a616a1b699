import {
  chmodSync,
  lstatSync,
  mkdirSync,
  readdirSync,
  renameSync,
  rmdirSync,
  rmSync,
  type Stats,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { join } from "node:path";
import { RetakeError } from "../../base/errors.ts";
import { newRunId } from "../../base/ids.ts";
import type { Entry } from "./working-folder.ts";

/** By path, what it is to hold. Every file has its `bytes`, and `undefined` removes the path. */
export type Writes = Map<string, Entry | undefined>;

export interface FolderWrites {
  root: string;
  writes: Writes;
}

/** Writes into a private view or a new folder. A folder is removed only if it is empty. */
export function writeEntries(root: string, writes: Writes): void {
  for (const [path, entry] of inWritingOrder(writes)) {
    const absolute = join(root, path);
    if (!reachParent(root, path, entry ? (folder) => mkdirSync(folder) : undefined)) continue;
    const existing = statOf(absolute);
    if (existing?.isDirectory() && (!entry || entry.type === "folder")) {
      if (!entry) removeIfEmpty(absolute);
      continue;
    }
    // A file is written in place, so that a descriptor which the program holds sees the change.
    if (existing?.isFile() && entry?.type === "file") chmodSync(absolute, 0o600);
    else if (existing) rmSync(absolute, { recursive: true });
    if (entry) create(absolute, entry);
  }
}

/** Writes into the user's own folder. If any write fails, all that came before it are taken back. */
export function writeAllOrNothing(root: string, writes: Writes): void {
  const suffix = `.${newRunId()}.tmp`;
  const rollbacks: (() => void)[] = [];
  /** What is deleted once every write has been made. */
  let leftOver: { path: string; remove(): void }[] = [];
  function makeFolder(folder: string): void {
    mkdirSync(folder);
    rollbacks.push(() => rmdirSync(folder));
  }

  try {
    for (const [path, entry] of inWritingOrder(writes)) {
      const absolute = join(root, path);
      if (!reachParent(root, path, entry ? makeFolder : undefined)) continue;
      const existing = statOf(absolute);
      if (existing?.isDirectory() && (!entry || entry.type === "folder")) {
        if (!entry) leftOver.push({ path, remove: () => removeIfEmpty(absolute) });
        continue;
      }
      if (existing) {
        renameSync(absolute, absolute + suffix);
        rollbacks.push(() => renameSync(absolute + suffix, absolute));
        if (existing.isDirectory()) leftOver = leftOver.filter((inner) => !inner.path.startsWith(`${path}/`));
        leftOver.push({ path, remove: () => rmSync(absolute + suffix, { recursive: true, force: true }) });
      }
      if (!entry) continue;
      rollbacks.push(() => rmSync(absolute, { recursive: true, force: true }));
      create(absolute, entry);
    }
  } catch (error) {
    for (const rollBack of rollbacks.reverse()) rollBack();
    throw error;
  }
  for (const { remove } of leftOver) remove();
}

/** Removals come first and deepest first, so that a folder is empty by its turn. Parents are then made first. */
function inWritingOrder(writes: Writes): [string, Entry | undefined][] {
  const sorted = [...writes].sort(([a], [b]) => (a < b ? -1 : 1));
  return [...sorted.filter(([, entry]) => !entry).reverse(), ...sorted.filter(([, entry]) => entry)];
}

/** Whether every parent of `path` is a real folder, after `make` has made the missing ones. No link is followed. */
function reachParent(root: string, path: string, make: ((folder: string) => void) | undefined): boolean {
  let folder = root;
  for (const name of path.split("/").slice(0, -1)) {
    folder = join(folder, name);
    const stats = statOf(folder);
    if (stats?.isDirectory()) continue;
    if (!make) return false;
    if (stats) {
      const what = stats.isSymbolicLink() ? "a symbolic link" : "a file";
      throw new RetakeError("refused", `The run writes ${path}, but its folder ${name} is ${what}`, {
        hint: "Retake follows no link when it writes recorded files, since a link may lead out of the folder.",
      });
    }
    make(folder);
  }
  return true;
}

function create(absolute: string, entry: Entry): void {
  if (entry.type === "folder") return void mkdirSync(absolute);
  if (entry.type === "symlink") return symlinkSync(entry.target, absolute);
  writeFileSync(absolute, entry.bytes ?? "", { mode: 0o600 });
  chmodSync(absolute, entry.mode & 0o777);
}

function removeIfEmpty(folder: string): void {
  if (statOf(folder)?.isDirectory() && readdirSync(folder).length === 0) rmdirSync(folder);
}

function statOf(absolute: string): Stats | undefined {
  return lstatSync(absolute, { throwIfNoEntry: false });
}
