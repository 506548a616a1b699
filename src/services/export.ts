import type { Writable } from "node:stream";
import { RetakeError } from "../base/errors.ts";
import { exportRun, exportToFile } from "../interop/export.ts";
import { exporterFor } from "../interop/registry.ts";
import { tapeFile } from "../interop/tape.ts";
import { FolderRunStore } from "../storage/folder-run-store.ts";
import type { RunStore } from "../storage/run-store.ts";
import type { Store } from "../storage/store.ts";
import { withRun } from "./runs.ts";

export interface ExportRequest {
  /** By default `otlp` with an endpoint, else the format that the extension of `output` names, else `tape`. */
  format?: string | undefined;
  /** The path of a file, or `-` for `stream`. */
  output?: string | undefined;
  endpoint?: string | undefined;
  /** Where the run is written if it goes to no file and no endpoint. It is left open. */
  stream: Writable;
  onWarning?: ((message: string) => void) | undefined;
}

export type Exported =
  { to: "stream" } | { to: "file"; id: string; path: string } | { to: "endpoint"; message: string };

/** Writes a run in one of the export formats, or sends it to an endpoint. */
export async function exportAs(
  folder: Store,
  run: string,
  { format, output, endpoint, stream, onWarning }: ExportRequest,
): Promise<Exported> {
  const exporter = exporterFor(format ?? (endpoint === undefined ? undefined : "otlp"), output);
  if (endpoint !== undefined && (!exporter.send || output !== undefined)) {
    throw new RetakeError("bad_usage", "--endpoint goes with --format otlp, and without --output");
  }
  return withRun(folder, run, async ({ tape, options, isInStore }): Promise<Exported> => {
    const source = { tape, options, store: isInStore ? new FolderRunStore(folder) : undefined, onWarning };
    const message = output === undefined ? await exporter.send?.(source, { endpoint }) : undefined;
    if (message !== undefined) return { to: "endpoint", message };
    if (output === undefined || output === "-") {
      await exportRun(exporter, source, stream);
      return { to: "stream" };
    }
    await exportToFile(exporter, source, output);
    return { to: "file", id: tape.header.id, path: output };
  });
}

/**
 * A run's tape file, a line at a time, for a download. The tape is not checked for damage, since that would read all
 * of it before the first line. Yields nothing if there is no such run.
 */
export async function* downloadTape(store: RunStore, id: string): AsyncIterable<string> {
  const tape = await store.open(id);
  if (!tape) return;
  try {
    yield* tapeFile(tape, store);
  } finally {
    tape.close();
  }
}
