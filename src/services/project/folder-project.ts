import { loadConfig, loadConfigForWriting } from "../../storage/config.ts";
import { type FolderCatalog, FolderRunStore } from "../../storage/folder-run-store.ts";
import { FolderSpanLogs } from "../../storage/folder-span-logs.ts";
import { keyedPatterns } from "../../storage/pseudonym-key.ts";
import type { Store } from "../../storage/store.ts";
import { traceBuilder } from "./ingest.ts";
import { Project, type ProjectOptions } from "./project.ts";

interface FolderProjectOptions extends Pick<ProjectOptions, "onIngest"> {
  /** Allows forks and replays. */
  canExecute?: boolean;
  /** By default the folder is indexed in the calling thread. */
  catalog?: FolderCatalog;
}

/** The project that a store's folder holds. */
export function folderProject(
  folder: Store,
  { canExecute, catalog, onIngest }: FolderProjectOptions = {},
): Project {
  const patterns = () => keyedPatterns(loadConfigForWriting().redact, folder);
  return new Project({
    store: new FolderRunStore(folder, catalog),
    spanLogs: new FolderSpanLogs(
      folder,
      traceBuilder(() => ({ redact: patterns() })),
    ),
    config: () => ({
      prices: loadConfig().prices,
      // A setting that may hold lost patterns refuses an upload, and does not keep the project from opening.
      get redact() {
        return patterns();
      },
    }),
    executeFrom: canExecute ? folder : undefined,
    onIngest,
  });
}
