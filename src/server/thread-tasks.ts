import { LocalCatalog } from "../catalog/local.ts";
import type { Catalog } from "../catalog/types.ts";
import { Store } from "../store/store.ts";
import { type Pair, RecentDiffs } from "./recent-diffs.ts";

const diffs = new RecentDiffs();
let catalog: LocalCatalog | undefined;

/** What a `Thread` can be asked. Arguments and results are copied between the threads. */
export const TASKS = {
  /** A thread keeps to the store that it is first asked about. */
  catalog(dir: string, method: keyof Catalog, query: unknown): Promise<unknown> {
    catalog ??= new LocalCatalog(new Store({ dir }));
    return catalog[method](query as never);
  },
  diffView: (pair: Pair) => diffs.view(pair),
  difference: (pair: Pair, index: number) => diffs.difference(pair, index),
};
