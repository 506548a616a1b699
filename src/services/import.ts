import { discoverLogs, type LogFolder } from "../interop/discover.ts";
import { type FileOutcome, type FilesOptions, importFiles } from "../interop/import-files.ts";
import { findFormat, IMPORTERS } from "../interop/registry.ts";
import { loadConfig } from "../storage/config.ts";
import { keyedPatterns } from "../storage/pseudonym-key.ts";
import type { Store } from "../storage/store.ts";

export interface ImportRequest extends Pick<FilesOptions, "format" | "onFile" | "onProgress" | "onWarning"> {
  /** Also import what is new in the coding agents' usual folders. */
  discover?: boolean | undefined;
  /** Called with those folders, before any file is read. */
  onDiscovered?: (folders: LogFolder[]) => void;
  /** Called, and awaited, after each file. */
  onOutcome?: (outcome: FileOutcome) => unknown;
}

export interface ImportReport {
  /** The id of each run that was read, once. */
  ids: string[];
  /** What folders held besides runs. */
  skipped: { path: string; reason: string }[];
  /** How many files were imported, could not be, or had not changed since they were discovered. */
  files: Record<"imported" | "failed" | "unchanged", number>;
}

/** Imports files, folders and `-` for standard input, with the project's redaction. A failure does not stop it. */
export async function importPaths(
  folder: Store,
  paths: string[],
  { discover, onDiscovered, onOutcome, ...options }: ImportRequest = {},
): Promise<ImportReport> {
  // An unknown format is one error here, and not one for each file.
  if (options.format !== undefined) findFormat(IMPORTERS, options.format);
  const discovered = discover ? discoverLogs() : [];
  onDiscovered?.(discovered);
  const sources = [...paths, ...discovered.flatMap(({ files }) => files)];

  const redact = keyedPatterns(loadConfig().redact, folder);
  const ids = new Set<string>();
  const report: Omit<ImportReport, "ids"> = { skipped: [], files: { imported: 0, failed: 0, unchanged: 0 } };
  for await (const outcome of importFiles(folder, sources, { ...options, redact })) {
    if (outcome.status === "skipped") report.skipped.push(outcome);
    else report.files[outcome.status]++;
    if (outcome.status === "imported") for (const { header } of outcome.runs) ids.add(header.id);
    await onOutcome?.(outcome);
  }
  return { ids: [...ids], ...report };
}
