import { constants, readdirSync, readlinkSync } from "node:fs";
import { isAbsolute, parse, resolve, sep } from "node:path";
import { compilerFolders } from "../../tooling-work.ts";
import { callNative } from "../binding.ts";
import { isWithin } from "../paths.ts";
import { fail } from "./system-error.ts";
import { keyOf, type Source, type Tree, type TreeNode } from "./tree.ts";

/** The kernel's limit on the links in one path. */
const MAX_LINKS = 40;
const SEPARATORS = process.platform === "win32" ? /[\\/]/ : "/";

export type Kind = "file" | "folder" | "link" | "device" | "other" | "missing";

/** A name in the view, which may be missing from its folder. */
export interface Entry extends Source {
  /** Absolute, and with no link above its last name. */
  path: string;
  kind: Kind;
  parent: Entry | undefined;
  node: TreeNode | undefined;
  /** It lies in a folder that is written in place. */
  isInPlace: boolean;
}

/** An entry, and how its path ended: in a name, in a name and a slash, or in `.` or `..`. */
export interface Found extends Entry {
  ending: "name" | "slash" | "." | "..";
  /** Nothing on the way to it differs from the disk, so the real call finds the same. */
  isUnchanged: boolean;
}

/** Which link at the end of a path is followed: any, one with a slash after it, or none. */
export type Follow = "always" | "if slash" | "never";

export interface Folders {
  /** Real folders that are written in place. */
  passThrough: string[];
  /** By real folder, the folder of `passThrough` that takes its place. */
  aliases: Map<string, string>;
}

/** Finds paths in the view as the kernel finds them on disk: name by name, following links. */
export class Lookup {
  readonly #tree: Tree;
  readonly #folders: Folders;

  constructor(tree: Tree, folders: Folders) {
    this.#tree = tree;
    this.#folders = folders;
  }

  /** Fails unless the last name's folder exists. */
  find(path: string, follow: Follow): Found {
    if (path === "") fail("ENOENT");
    const absolute = this.absolute(path);
    const pending = namesOf(absolute).reverse();
    let entry = this.#root(absolute);
    let ending: Found["ending"] = "name";
    let endsInSlash = absolute.endsWith(sep);
    let isUnchanged = true;
    let links = 0;

    for (let name = pending.pop(); name !== undefined; name = pending.pop()) {
      if (entry.kind !== "folder") fail(entry.kind === "missing" ? "ENOENT" : "ENOTDIR");
      ending = name === "." || name === ".." ? name : "name";
      if (ending === "..") entry = entry.parent ?? entry;
      if (ending !== "name") continue;

      const folder = entry;
      entry = this.child(folder, name);
      isUnchanged &&= !entry.node?.source && entry.path === childPath(folder.path, name);
      const isLast = pending.length === 0;
      const isFollowed = !isLast || follow === "always" || (follow === "if slash" && endsInSlash);
      if (entry.kind !== "link" || !isFollowed) continue;

      if (++links > MAX_LINKS) fail("ELOOP");
      const target = readlinkSync(entry.backing);
      // In `/proc`, the link to an open pipe or socket names no path.
      if (entry.path.startsWith("/proc/") && !isAbsolute(target) && target.includes(":")) {
        entry = { ...entry, kind: "other" };
        continue;
      }
      endsInSlash ||= isLast && target.endsWith(sep);
      pending.push(...namesOf(target).reverse());
      entry = isAbsolute(target) ? this.#root(target) : folder;
    }
    return { ...entry, isUnchanged, ending: ending === "name" && endsInSlash ? "slash" : ending };
  }

  /** Like `find`, and fails unless the entry exists. */
  existing(path: string, follow: Follow): Found {
    const found = this.find(path, follow);
    if (found.kind === "missing") fail("ENOENT");
    if (found.ending === "slash" && found.kind !== "folder") fail("ENOTDIR");
    return found;
  }

  child(parent: Entry, name: string): Entry {
    const path = childPath(parent.path, name);
    const alias = this.#folders.aliases.get(path);
    if (alias !== undefined) return { ...this.find(alias, "always"), parent };

    const node = parent.node?.child(name);
    const source = typeof node?.source === "object" ? node.source : at(childPath(parent.base, name));
    const kind = node?.source === "removed" ? "missing" : kindOf(source.backing);
    const isInPlace = !node?.source && this.isInPlace(source.backing);
    const entry = { ...source, path, kind, parent, node, isInPlace };
    return isInPlace && kind === "link" ? this.#skipLinkToOriginal(entry) : entry;
  }

  /** The names in a folder, in the order in which Node lists them. */
  names({ base, node }: Entry): string[] {
    const names = new Map(readdirSync(base).map((name) => [keyOf(name), name]));
    for (const [key, { name, source }] of node?.children ?? []) {
      if (source === "removed") names.delete(key);
      else if (source) names.set(key, name);
    }
    const encoded = [...names.values()].map((name) => Buffer.from(name));
    return encoded.sort(Buffer.compare).map(String);
  }

  isInPlace(diskPath: string): boolean {
    return [...this.#folders.passThrough, ...compilerFolders].some((folder) => isWithin(folder, diskPath));
  }

  /** A copy may link to the part of its original that it leaves out. Through the alias, that link would be a loop. */
  #skipLinkToOriginal(link: Entry): Entry {
    for (const [original, copy] of this.#folders.aliases) {
      const target = original + link.backing.slice(copy.length);
      if (isWithin(copy, link.backing) && readlinkSync(link.backing) === target)
        return { ...link, ...at(target), kind: kindOf(target), isInPlace: false };
    }
    return link;
  }

  /** The working folder may be one that the view has made or moved. */
  absolute(path: string): string {
    // Windows removes `..` from a path before it follows any link.
    if (process.platform !== "win32" && isAbsolute(path)) return path;
    const cwd = this.#tree.pathOf(process.cwd()) ?? fail("ENOENT");
    return process.platform === "win32" ? resolve(cwd, path) : childPath(cwd, path);
  }

  #root(path: string): Entry {
    const { root } = parse(path);
    const node = this.#tree.top.child(root);
    const source = typeof node?.source === "object" ? node.source : at(root);
    return { ...source, path: root, kind: "folder", parent: undefined, node, isInPlace: false };
  }
}

export function at(diskPath: string): Source {
  return { backing: diskPath, base: diskPath };
}

function childPath(folder: string, name: string): string {
  return folder.endsWith(sep) ? folder + name : folder + sep + name;
}

function namesOf(path: string): string[] {
  return path.slice(parse(path).root.length).split(SEPARATORS).filter(Boolean);
}

const KINDS: Record<number, Kind> = {
  [constants.S_IFREG]: "file",
  [constants.S_IFDIR]: "folder",
  [constants.S_IFLNK]: "link",
  [constants.S_IFCHR]: "device",
};

/** This runs for each name of each path, so it reads the mode without building a `Stats`. */
export function kindOf(diskPath: string): Kind {
  const fields = callNative("lstat", diskPath, true, undefined, false) as BigInt64Array | undefined;
  return fields ? (KINDS[Number(fields[1]) & constants.S_IFMT] ?? "other") : "missing";
}
