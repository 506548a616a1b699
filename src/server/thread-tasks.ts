import { LocalCatalog } from "../storage/catalog/local.ts";
import type { Catalog } from "../storage/catalog/types.ts";
import { Store } from "../storage/store.ts";
import type { TapeHeader } from "../tape/events.ts";
import { htmlPieces } from "./html-pieces.ts";
import { type Pair, RecentDiffs } from "./recent-diffs.ts";
import type { RunOnDisk } from "./run-on-disk.ts";

const diffs = new RecentDiffs();
let catalog: LocalCatalog | undefined;
let page: ReturnType<typeof htmlPieces> | undefined;

/** What a `Thread` can be asked. Arguments and results are copied between the threads. */
export const TASKS = {
  /** A thread keeps to the store that it is first asked about. */
  catalog(dir: string, method: keyof Catalog, query: unknown): Promise<unknown> {
    catalog ??= new LocalCatalog(new Store({ dir }));
    return catalog[method](query as never);
  },
  diffView: (pair: Pair) => diffs.view(pair),
  difference: (pair: Pair, index: number) => diffs.difference(pair, index),
  startPage(run: RunOnDisk, linked: TapeHeader[]): void {
    page = htmlPieces(run, linked);
  },
  /** `undefined` at the end. */
  nextOfPage: () => page?.next().value,
};
