import { statSync } from "node:fs";
import { isRunId } from "../base/ids.ts";
import type { Catalog } from "../storage/catalog/types.ts";
import { loadConfig } from "../storage/config.ts";
import { linkedRuns } from "../storage/linked-runs.ts";
import { isWriterAlive } from "../storage/liveness.ts";
import { loadProvenance } from "../storage/provenance.ts";
import type { Store } from "../storage/store.ts";
import { fileSource } from "../tape/bytes.ts";
import { isGzip } from "../tape/members.ts";
import { Tape } from "../tape/tape.ts";
import type { Backend, Launcher } from "./backend.ts";
import { importUpload } from "./import-upload.ts";
import { localIngest } from "./local-ingest.ts";

/** The folder of tapes as a backend. */
export function createLocalBackend(
  store: Store,
  { canExecute, catalog }: { canExecute: boolean; catalog: Catalog & { close(): Promise<void> } },
): Backend & { close(): Promise<void> } {
  const { prices, redact } = loadConfig();

  return {
    catalog,
    prices,
    launcher: canExecute ? launcherOf(store) : undefined,
    ingest: localIngest(store),
    importFile: (file, maxBytes) => importUpload(store, file, { maxBytes, redact }),
    cacheDir: (id) => store.cacheDir(id),
    open: async (id) => (store.has(id) ? store.open(id) : undefined),
    pathOf: async (id) => (store.has(id) ? store.tapePath(id) : undefined),
    linkedRuns: async (id) => () => linkedRuns(store, id),
    close: () => catalog.close(),

    async state(id) {
      const file = isRunId(id) && statSync(store.tapePath(id), { throwIfNoEntry: false });
      if (!file) return undefined;
      return {
        version: `${file.size}:${file.mtimeMs}`,
        isLive: isBeingWritten(store.tapePath(id)),
        sidecar: store.sidecar(id),
      };
    },
  };
}

function isBeingWritten(path: string): boolean {
  const file = fileSource(path);
  try {
    return !isGzip(file.read(0, 2)) && isWriterAlive(new Tape(file, path).header);
  } finally {
    file.close();
  }
}

function launcherOf(store: Store): Launcher {
  return {
    commandOf: (id) => loadProvenance(store, id)?.command,
    async replay(run, options, control) {
      const { replayProgram } = await import("../launch/replay.ts");
      return replayProgram({ store, run, capture: true, ...options, ...control });
    },
    async fork(run, options, control) {
      const { forkProgram } = await import("../launch/fork.ts");
      return forkProgram({ store, run, capture: true, ...options, ...control });
    },
  };
}
