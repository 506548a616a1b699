import type { Catalog } from "../../storage/catalog/types.ts";
import type { ClosableCatalog } from "../../storage/folder-run-store.ts";
import type { Store } from "../../storage/store.ts";
import { BackgroundWorker } from "./background-worker.ts";

/** A folder's catalog in a thread of its own, since indexing a long tape takes seconds. */
export function workerCatalog(folder: Store): ClosableCatalog {
  const worker = new BackgroundWorker();
  const ask = <Answer>(method: keyof Catalog, query?: unknown) =>
    worker.tasks.queryCatalog(folder.dir, method, query) as Promise<Answer>;
  return {
    runs: (query) => ask("runs", query),
    count: (filter) => ask("count", filter),
    search: (query) => ask("search", query),
    stats: (query) => ask("stats", query),
    facets: () => ask("facets"),
    revision: () => ask("revision"),
    close: () => worker.stop(),
  };
}
