import { rmSync, statSync } from "node:fs";
import { basename, join } from "node:path";
import { removeIfUnshared } from "./files/kept-files.ts";
import { readHeader } from "./find-run.ts";
import type { Store } from "./store.ts";
import { tryListing } from "./temporary-folders.ts";

/** The folders in which a file is written under a temporary name, and then renamed. */
const FOLDERS = ["runs", "sidecars", "local", "spans"];
/** Far longer than storing the largest tape takes. */
const ABANDONED_AFTER_MS = 60 * 60_000;

/**
 * Removes what killed processes left in a store: old temporary files, all those of the runs `ids`, and file contents
 * that no run keeps. It also removes the old scores of runs that were never stored.
 */
export function removeAbandonedFiles(store: Store, ids: ReadonlySet<string> = new Set()): void {
  for (const folder of FOLDERS.map((name) => join(store.dir, name))) {
    for (const name of tryListing(folder).filter((name) => name.endsWith(".tmp"))) {
      const path = join(folder, name);
      const writtenAt = statSync(path, { throwIfNoEntry: false })?.mtimeMs ?? 0;
      const isOfRun = ids.has(name.slice(0, name.indexOf("."))) || ids.has(idInHeader(path));
      if (isOfRun || Date.now() - writtenAt > ABANDONED_AFTER_MS) rmSync(path, { force: true });
    }
  }
  for (const name of tryListing(join(store.dir, "sidecars"))) {
    const path = join(store.dir, "sidecars", name);
    if (!name.endsWith(".json") || store.has(basename(name, ".json"))) continue;
    const writtenAt = statSync(path, { throwIfNoEntry: false })?.mtimeMs ?? 0;
    if (Date.now() - writtenAt > ABANDONED_AFTER_MS) rmSync(path, { force: true });
  }
  for (const name of tryListing(store.commonFilesDir)) removeIfUnshared(join(store.commonFilesDir, name));
}

/** A tape that waits for `Store.adopt` has a random name. Empty for a file that is no tape. */
function idInHeader(path: string): string {
  try {
    return readHeader(path).id;
  } catch {
    return "";
  }
}
