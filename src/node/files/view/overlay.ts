import { randomUUID } from "node:crypto";
import * as fs from "node:fs";
import { join } from "node:path";
import { isWithin } from "../paths.ts";
import { Journal } from "./journal.ts";
import { at, type Entry, type Folders, kindOf, Lookup } from "./lookup.ts";
import { Tree, type TreeChange } from "./tree.ts";

type Change = TreeChange | { type: "release" };

const { COPYFILE_EXCL, COPYFILE_FICLONE, W_OK, X_OK } = fs.constants;

/**
 * The state of a private view: the disk, with a tree of changes over it. What the program creates or changes lies
 * in the scratch folder under a random name, and the journal there says which path each has.
 */
export class Overlay {
  readonly tree = new Tree();
  readonly lookup: Lookup;
  readonly journal: Journal<Change>;
  readonly #dir: string;
  #isReleased = false;

  /** `onAdded` is told of each path that is put in the view, by any of those who share it. */
  constructor(dir: string, folders: Folders, onAdded?: (path: string) => void) {
    this.#dir = dir;
    this.lookup = new Lookup(this.tree, folders);
    this.journal = new Journal(join(dir, "journal"), (change) => {
      if (change.type === "release") this.#isReleased = true;
      else this.tree.apply(change);
      if (change.type === "put" || change.type === "move") onAdded?.(change.path);
    });
  }

  get isReleased(): boolean {
    return this.#isReleased;
  }

  isScratch(diskPath: string): boolean {
    return isWithin(this.#dir, diskPath);
  }

  newScratchPath(): string {
    return join(this.#dir, randomUUID());
  }

  /** Adds a missing entry, or replaces a file. `make` creates it at the path on disk that it is given. */
  create(entry: Entry, make: (diskPath: string) => void): void {
    if (entry.isInPlace) {
      make(entry.backing);
      return;
    }
    requireWritableParent(entry);
    const backing = this.newScratchPath();
    make(backing);
    this.journal.commit({ type: "put", path: entry.path, source: at(backing) });
  }

  /** A path on disk at which the entry may be changed. A real one is first copied, without its children. */
  writable(entry: Entry, { keepsContent = true } = {}): string {
    if (entry.isInPlace || this.isScratch(entry.backing)) return entry.backing;
    const backing = this.newScratchPath();
    copyEntry(entry, backing, { keepsContent });
    copyAttributes(entry, backing);
    this.journal.commit({ type: "put", path: entry.path, source: { backing, base: entry.base } });
    return backing;
  }

  /** Removes the entry, with all that is below it. */
  remove(entry: Entry): void {
    if (entry.isInPlace) {
      fs.rmSync(entry.backing, { recursive: true });
      return;
    }
    requireWritableParent(entry);
    this.journal.commit({ type: "remove", path: entry.path });
    this.#discard(entry);
  }

  /** `to` is missing, or is replaced. */
  move(from: Entry, to: Entry): void {
    if (from.isInPlace && to.isInPlace) {
      fs.renameSync(from.backing, to.backing);
    } else if (from.isInPlace || to.isInPlace) {
      if (to.kind !== "missing") this.remove(to);
      this.create(to, (diskPath) => this.#copyTree(from, diskPath));
      this.remove(from);
    } else {
      requireWritableParent(from);
      requireWritableParent(to);
      const source = { backing: from.backing, base: from.base };
      this.journal.commit({ type: "move", from: from.path, path: to.path, source });
      if (to.kind !== "missing" && to.backing !== from.backing) this.#discard(to);
    }
  }

  /** Creates on disk what only the view holds, and ends the view for all who share it. */
  release(): void {
    for (const { name } of this.tree.top.children.values())
      this.#createMissing(this.lookup.find(name, "never"));
    this.journal.commit({ type: "release" });
  }

  #createMissing(entry: Entry): void {
    const onDisk = kindOf(entry.path);
    if (onDisk === "missing") this.#copyTree(entry, entry.path);
    if (onDisk !== "folder" || entry.kind !== "folder") return;
    const changed = [...(entry.node?.children.values() ?? [])].map(({ name }) => name);
    for (const name of entry.base === entry.path ? changed : this.lookup.names(entry)) {
      this.#createMissing(this.lookup.child(entry, name));
    }
  }

  #copyTree(entry: Entry, diskPath: string): void {
    if (entry.kind === "missing" || entry.kind === "device" || entry.kind === "other") return;
    copyEntry(entry, diskPath, { keepsContent: true });
    for (const name of entry.kind === "folder" ? this.lookup.names(entry) : []) {
      this.#copyTree(this.lookup.child(entry, name), join(diskPath, name));
    }
    copyAttributes(entry, diskPath);
  }

  /** Frees the room of a file that has left the view. A folder stays, since it may be a process's working folder. */
  #discard({ kind, backing }: Entry): void {
    if (kind !== "folder" && this.isScratch(backing)) fs.unlinkSync(backing);
  }
}

/** The view refuses what the disk would refuse. */
function requireWritableParent({ parent }: Entry): void {
  if (parent) fs.accessSync(parent.backing, W_OK | X_OK);
}

function copyEntry(
  { kind, backing }: Entry,
  diskPath: string,
  { keepsContent }: { keepsContent: boolean },
): void {
  if (kind === "folder") fs.mkdirSync(diskPath);
  else if (kind === "link") fs.symlinkSync(fs.readlinkSync(backing), diskPath);
  else if (kind === "file" && keepsContent)
    fs.copyFileSync(backing, diskPath, COPYFILE_EXCL | COPYFILE_FICLONE);
  else fs.writeFileSync(diskPath, "", { flag: "wx" });
}

function copyAttributes({ kind, backing }: Entry, diskPath: string): void {
  const { mode, atimeMs, mtimeMs } = fs.lstatSync(backing);
  fs.lutimesSync(diskPath, atimeMs / 1000, mtimeMs / 1000);
  if (kind !== "link") fs.chmodSync(diskPath, mode);
}
