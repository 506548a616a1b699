import { type Dirent, readdirSync, realpathSync, statSync } from "node:fs";
import { join } from "node:path";
import { messageOf } from "../base/errors.ts";
import { UUID } from "./values.ts";

export interface FoundFile {
  path: string;
  /** Changes when the file does. A file that has one is not read again at the same revision. */
  revision?: string;
  /** Set for an entry of a folder that is passed over unopened. */
  unreadBecause?: string;
}

const byName = new Intl.Collator("en", { numeric: true }).compare;

/**
 * Every entry under a folder, by name. Files that are named by a UUID go oldest first, so that a session comes
 * before the forks that copy it.
 */
export function* walk(folder: string): Generator<FoundFile> {
  const entries = readdirSync(folder, { withFileTypes: true }).map((entry) => {
    const path = join(folder, entry.name);
    const createdAt = UUID.test(entry.name.split(".")[0] ?? "") ? statOf(path)?.birthtimeMs : 0;
    return { entry, path, createdAt: createdAt ?? 0 };
  });
  entries.sort((a, b) => a.createdAt - b.createdAt || byName(a.entry.name, b.entry.name));
  for (const { entry, path } of entries) {
    try {
      const unreadBecause = reasonToPassOver(entry, path);
      if (unreadBecause !== undefined) yield { path, unreadBecause };
      else if (entry.isDirectory()) yield* walk(path);
      else yield { path };
    } catch (error) {
      yield { path, unreadBecause: messageOf(error) };
    }
  }
}

/** A pipe has no real path. */
export function realPath(path: string): string {
  try {
    return realpathSync(path);
  } catch {
    return path;
  }
}

export function statOf(path: string) {
  return statSync(path, { throwIfNoEntry: false });
}

/** Links to folders are not followed, because they may form a cycle. */
function reasonToPassOver(entry: Dirent, path: string): string | undefined {
  if (entry.name.startsWith(".")) return "it is hidden";
  if (entry.name === "node_modules") return "it holds packages";
  if (entry.isDirectory() || entry.isFile()) return undefined;
  const target = statOf(path);
  if (target?.isFile()) return undefined;
  return target?.isDirectory() ? "it is a link to a folder" : "it is not a regular file";
}
