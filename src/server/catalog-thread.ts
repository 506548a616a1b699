import type { Catalog } from "../storage/catalog/types.ts";
import type { Store } from "../storage/store.ts";
import { Thread } from "./thread.ts";

/** A store's catalog on a thread of its own, since indexing a long tape takes seconds. */
export function catalogOnThread(store: Store): Catalog & { close(): Promise<void> } {
  const thread = new Thread();
  const ask = <Value>(method: keyof Catalog, query?: unknown) =>
    thread.call("catalog", store.dir, method, query) as Promise<Value>;
  return {
    runs: (query) => ask("runs", query),
    count: (filter) => ask("count", filter),
    search: (query) => ask("search", query),
    stats: (query) => ask("stats", query),
    facets: () => ask("facets"),
    revision: () => ask("revision"),
    close: () => thread.stop(),
  };
}
