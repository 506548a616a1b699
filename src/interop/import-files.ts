import { existsSync, statSync } from "node:fs";
import { join } from "node:path";
import { messageOf, RetakeError, systemCode } from "../base/errors.ts";
import { removeAbandonedFiles } from "../storage/leftovers.ts";
import type { Store } from "../storage/store.ts";
import { type FoundFile, realPath, walk } from "./find-files.ts";
import { type ImportOptions, type ImportResult, importRuns, NotRuns } from "./import.ts";
import { ImportLedger } from "./ledger.ts";
import { IMPORTERS } from "./registry.ts";

const STANDARD_INPUT = "-";

export type FileOutcome = { path: string } & (
  | ({ status: "imported" } & ImportResult)
  | { status: "failed"; error: RetakeError }
  /** Found in a folder, and not a file of runs. */
  | { status: "skipped"; reason: string }
  /** Its revision is the one that was last read. */
  | { status: "unchanged" }
);

export interface FilesOptions extends ImportOptions {
  /** Called before each file is read. */
  onFile?: (index: number, count: number) => void;
}

/**
 * Imports files, folders and standard input one file at a time. A file that fails does not stop the others. A
 * `FoundFile` is read as one found in a folder is.
 */
export async function* importFiles(
  store: Store,
  sources: (string | FoundFile)[],
  options: FilesOptions = {},
): AsyncGenerator<FileOutcome> {
  removeAbandonedFiles(store);
  const files: FoundFile[] = [];
  for (const source of sources) {
    const path = typeof source === "string" ? source : source.path;
    try {
      for (const file of typeof source === "string" ? filesAt(path) : [source]) files.push(file);
    } catch (error) {
      yield { path, status: "failed", error: asFileError(path, error) };
    }
  }
  files.sort((a, b) => Number(isCompanion(a)) - Number(isCompanion(b)));

  const named = new Set(sources);
  const read = new Set<string>();
  const ledger = new ImportLedger(store);
  try {
    for (const [index, { path, revision, unreadBecause }] of files.entries()) {
      const key = path === STANDARD_INPUT ? path : realPath(path);
      if (unreadBecause !== undefined) {
        yield { path, status: "skipped", reason: unreadBecause };
        continue;
      }
      if (revision !== undefined && ledger.revisionOf(key) === revision) {
        yield { path, status: "unchanged" };
        continue;
      }
      let outcome: FileOutcome | undefined;
      if (!read.has(key)) {
        options.onFile?.(index, files.length);
        const onlyChanged = revision !== undefined;
        outcome = await importFile(store, path, named.has(path), { ...options, ledger, onlyChanged });
        for (const each of [key, ...(outcome.status === "imported" ? outcome.companions : [])])
          read.add(each);
      }
      if (revision !== undefined && outcome?.status !== "failed")
        ledger.noteRevisions(new Map([[key, revision]]));
      if (outcome) yield outcome;
    }
  } finally {
    ledger.close();
  }
}

async function importFile(
  store: Store,
  path: string,
  isNamed: boolean,
  options: ImportOptions,
): Promise<FileOutcome> {
  const source = path === STANDARD_INPUT ? { name: "stdin", data: process.stdin } : { path };
  try {
    return { path, status: "imported", ...(await importRuns(store, source, options)) };
  } catch (error) {
    if (error instanceof NotRuns && !isNamed) return { path, status: "skipped", reason: error.reason };
    return { path, status: "failed", error: asFileError(path, error) };
  }
}

function filesAt(path: string): Iterable<FoundFile> {
  if (path === STANDARD_INPUT || !statSync(path).isDirectory()) return [{ path }];
  // In a store, read only `runs`: its span logs also look like tapes.
  const isStore = ["journal", "runs"].every((name) => existsSync(join(path, name)));
  return walk(isStore ? join(path, "runs") : path);
}

function isCompanion({ path }: FoundFile): boolean {
  return IMPORTERS.some(({ companionPath }) => companionPath?.test(path));
}

function asFileError(path: string, error: unknown): RetakeError {
  if (error instanceof RetakeError) return error;
  if (!(error instanceof Error && "syscall" in error)) throw error;
  const problem = systemCode(error) === "ENOENT" ? "there is no such file or folder" : messageOf(error);
  return new RetakeError("bad_input", `${path}: ${problem}`, {
    hint: "Check the path, its permissions and the free disk space, then try again.",
  });
}
