import { existsSync, readdirSync, statSync } from "node:fs";
import { basename, join } from "node:path";
import { messageOf, RetakeError, systemCode } from "../base/errors.ts";
import type { Store } from "../storage/store.ts";
import { type ImportOptions, type ImportResult, importRuns, NOT_RUNS, realPath } from "./import.ts";
import { IMPORTERS } from "./registry.ts";
import { removeAbandonedFiles } from "./staging.ts";

const STANDARD_INPUT = "-";

export type FileOutcome = { path: string } & (
  | ({ status: "imported" } & ImportResult)
  | { status: "failed"; error: RetakeError }
  /** Found in a folder, and not a file of runs. */
  | { status: "skipped" }
);

interface Found {
  path: string;
  isInFolder: boolean;
}

/** Imports files, folders and standard input one file at a time. A file that fails does not stop the others. */
export async function* importFiles(
  store: Store,
  paths: string[],
  options: ImportOptions & { onFile?: (index: number, count: number) => void } = {},
): AsyncGenerator<FileOutcome> {
  removeAbandonedFiles(store);
  const found: Found[] = [];
  for (const path of paths) {
    try {
      for (const file of filesAt(path)) found.push(file);
    } catch (error) {
      yield { path, status: "failed", error: asFileError(path, error) };
    }
  }
  found.sort((a, b) => Number(isCompanion(a)) - Number(isCompanion(b)));

  const read = new Set<string>();
  for (const [index, { path, isInFolder }] of found.entries()) {
    const key = path === STANDARD_INPUT ? path : realPath(path);
    if (read.has(key)) continue;
    read.add(key);
    options.onFile?.(index, found.length);
    const source = path === STANDARD_INPUT ? { name: "stdin", data: process.stdin } : { path };
    try {
      const result = await importRuns(store, source, options);
      for (const companion of result.companions) read.add(companion);
      yield { path, status: "imported", ...result };
    } catch (thrown) {
      const error = asFileError(path, thrown);
      yield isInFolder && error.cause === NOT_RUNS
        ? { path, status: "skipped" }
        : { path, status: "failed", error };
    }
  }
}

function filesAt(path: string): Found[] {
  if (path === STANDARD_INPUT || !statSync(path).isDirectory()) return [{ path, isInFolder: false }];
  // In a store, read only `runs`: its span logs also look like tapes.
  const isStore = ["journal", "runs"].every((name) => existsSync(join(path, name)));
  return Array.from(walk(isStore ? join(path, "runs") : path), (file) => ({ path: file, isInFolder: true }));
}

/** Leaves out hidden files and `node_modules`. Links to folders are not followed, because they may form a cycle. */
function* walk(folder: string): Generator<string> {
  const entries = readdirSync(folder, { withFileTypes: true });
  for (const entry of entries.sort((a, b) => a.name.localeCompare(b.name, "en", { numeric: true }))) {
    const path = join(folder, entry.name);
    if (entry.name.startsWith(".") || entry.name === "node_modules") continue;
    if (entry.isDirectory()) yield* walk(path);
    else if (statSync(path, { throwIfNoEntry: false })?.isFile()) yield path;
  }
}

function isCompanion({ path }: Found): boolean {
  return IMPORTERS.some(({ companionName }) => companionName?.test(basename(path)));
}

function asFileError(path: string, error: unknown): RetakeError {
  if (error instanceof RetakeError) return error;
  if (!(error instanceof Error && "syscall" in error)) throw error;
  const problem = systemCode(error) === "ENOENT" ? "there is no such file or folder" : messageOf(error);
  return new RetakeError("bad_input", `${path}: ${problem}`, {
    hint: "Check the path, its permissions and the free disk space, then try again.",
  });
}
