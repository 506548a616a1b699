import { rmSync } from "node:fs";
import { buffer } from "node:stream/consumers";
import { CompanionFiles } from "../../interop/companions.ts";
import { type ImportOptions, importRuns } from "../../interop/import.ts";
import { type InputSource, openInput } from "../../interop/input/open-input.ts";
import type { Ledger } from "../../interop/ledger.ts";
import { otlpImporter } from "../../interop/otlp/importer.ts";
import { isExportedPart } from "../../storage/copies.ts";
import { readHeader } from "../../storage/find-run.ts";
import { FolderRunStore } from "../../storage/folder-run-store.ts";
import { pushRun } from "../../storage/push.ts";
import type { RunStore } from "../../storage/run-store.ts";
import type { SpanLogs } from "../../storage/span-logs.ts";
import { Store } from "../../storage/store.ts";
import { createTemporaryFolder } from "../../storage/temporary-folders.ts";
import { startupsAmong } from "../../tape/linked.ts";
import { ingestSpans } from "./ingest.ts";
import type { ClaimResponses, Imported, Upload } from "./types.ts";

interface Destination {
  store: RunStore;
  spanLogs: SpanLogs;
  claimResponses?: ClaimResponses | undefined;
}

/** Imports every run in the file, or throws a `RetakeError` and imports none. */
export async function importUpload(
  to: Destination,
  upload: Upload,
  options: ImportOptions,
): Promise<Imported> {
  if (to.store instanceof FolderRunStore) return importIntoFolder(to.store.folder, upload, options);

  // Importers write to a folder, so the file is imported into a temporary one, and copied only if all of it is valid.
  const file = { name: upload.name, data: await buffer(upload.data) };
  const folder = new Store({ dir: createTemporaryFolder() });
  try {
    const first = new UploadLedger();
    let imported = await importIntoFolder(folder, file, { ...options, ledger: first });
    // Importers cannot wait for a database, so a log that repeats the responses of other runs is read a second time.
    const taken = await to.claimResponses?.(first.responses);
    if (taken?.size) {
      for (const { id } of imported.runs) folder.remove(id);
      imported = await importIntoFolder(folder, file, { ...options, ledger: new UploadLedger(taken) });
    }
    if (imported.format === otlpImporter.name) {
      await ingestTraces(to, file, options);
      return imported;
    }
    const startups = startupsAmong(imported.runs.map(({ id }) => readHeader(folder.tapePath(id))));
    for (const id of startups) if (folder.has(id)) await pushStartup(folder, to.store, id);
    for (const { id } of imported.runs) {
      if (startups.has(id) || (await pushUnlessShorter(folder, to.store, id))) continue;
      imported.warnings.push(`${file.name}: run ${id} is already here with more in it, and was kept`);
    }
    return imported;
  } finally {
    rmSync(folder.dir, { recursive: true, force: true });
  }
}

/** Knows the responses that it is given, and collects those that one import counts. */
class UploadLedger implements Ledger {
  responses: ReadonlyMap<string, string>;

  constructor(responses: ReadonlyMap<string, string> = new Map()) {
    this.responses = responses;
  }

  runCounting(response: string): string | undefined {
    return this.responses.get(response);
  }

  noteResponses(runs: ReadonlyMap<string, string>): void {
    this.responses = runs;
  }

  revisionOf(): undefined {}
  noteRevisions(): void {}
  close(): void {}
}

async function importIntoFolder(folder: Store, file: InputSource, options: ImportOptions): Promise<Imported> {
  const warnings: string[] = [];
  const { format, runs } = await importRuns(folder, file, {
    ...options,
    onWarning: (text) => warnings.push(text),
  });
  return { format, runs: runs.map(({ header: { id, name } }) => ({ id, name })), warnings };
}

/** Traces go through the span logs, so that they merge with spans from other files and requests. */
async function ingestTraces(
  to: Destination,
  file: InputSource,
  { maxBytes, redact }: ImportOptions,
): Promise<void> {
  const input = await openInput(file, { maxBytes });
  try {
    for (const trace of otlpImporter.read(input, new CompanionFiles(input))) {
      if ("spans" in trace) await ingestSpans(to.spanLogs, trace.spans(), { redact });
    }
  } finally {
    input.close();
  }
}

/** A start-up run that is already there gives way only if it is a shorter export of the same run. */
async function pushStartup(folder: Store, to: RunStore, id: string): Promise<void> {
  const [held, tape] = [await to.open(id), folder.open(id)];
  try {
    const isSameRun = held?.header.createdAt === tape.header.createdAt;
    if (held && !(isSameRun && isExportedPart(held) && held.bytes.size < tape.bytes.size)) return;
  } finally {
    held?.close();
    tape.close();
  }
  await pushRun(new FolderRunStore(folder), to, id, { force: held !== undefined });
}

/** An import replaces an earlier import of the same run unless that is longer. A recorded tape can only be extended. */
async function pushUnlessShorter(from: Store, to: RunStore, id: string): Promise<boolean> {
  const tape = from.open(id);
  const isImport = tape.header.origin !== undefined;
  const { size } = tape.bytes;
  tape.close();
  const held = await to.stat(id);
  if (isImport && held && held.size > size) return false;
  await pushRun(new FolderRunStore(from), to, id, { force: isImport });
  return true;
}
