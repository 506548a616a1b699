import type { FolderCatalog } from "../../storage/folder-run-store.ts";
import type { Store } from "../../storage/store.ts";
import { BackgroundWorker } from "./background-worker.ts";

/** A folder's catalog in a thread of its own, since indexing a long tape takes seconds. */
export function workerCatalog(folder: Store): FolderCatalog {
  const worker = new BackgroundWorker();
  const ask = <Answer>(method: keyof FolderCatalog, query?: unknown) =>
    worker.tasks.queryCatalog(folder.dir, method, query) as Promise<Answer>;
  return {
    runs: (query) => ask("runs", query),
    count: (filter) => ask("count", filter),
    search: (query) => ask("search", query),
    stats: (query) => ask("stats", query),
    facets: (text) => ask("facets", text),
    revision: () => ask("revision"),
    eraseRemoved: () => ask("eraseRemoved"),
    close: () => worker.stop(),
  };
}
