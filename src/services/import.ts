import type { ImportOptions } from "../interop/import.ts";
import { type FileOutcome, importFiles } from "../interop/import-files.ts";
import { findFormat, IMPORTERS } from "../interop/registry.ts";
import { loadConfigForWriting } from "../storage/config.ts";
import type { Store } from "../storage/store.ts";

export interface ImportRequest extends Pick<ImportOptions, "format" | "onProgress" | "onWarning"> {
  /** Called before each file is read. */
  onFile?: (index: number, count: number) => void;
  /** Called, and awaited, after each file. */
  onOutcome?: (outcome: FileOutcome) => unknown;
}

export interface ImportReport {
  /** The id of each run that was read, once. */
  ids: string[];
  /** The files in folders that hold no runs. */
  skipped: string[];
  /** The files that could not be imported. */
  failed: string[];
}

/** Imports files, folders and `-` for standard input, with the project's redaction. A failure does not stop it. */
export async function importPaths(
  folder: Store,
  paths: string[],
  { onOutcome, ...options }: ImportRequest = {},
): Promise<ImportReport> {
  // An unknown format is one error here, and not one for each file.
  if (options.format !== undefined) findFormat(IMPORTERS, options.format);
  const ids = new Set<string>();
  const notImported: Pick<ImportReport, "skipped" | "failed"> = { skipped: [], failed: [] };
  for await (const outcome of importFiles(folder, paths, {
    ...options,
    redact: loadConfigForWriting().redact,
  })) {
    if (outcome.status === "imported") for (const { header } of outcome.runs) ids.add(header.id);
    else notImported[outcome.status].push(outcome.path);
    await onOutcome?.(outcome);
  }
  return { ids: [...ids], ...notImported };
}
