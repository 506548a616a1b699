import { LocalCatalog } from "../../storage/catalog/local.ts";
import type { FolderCatalog } from "../../storage/folder-run-store.ts";
import { Store } from "../../storage/store.ts";
import type { TapeHeader } from "../../tape/events.ts";
import { htmlPieces } from "./html-pieces.ts";
import { type Pair, RecentDiffs } from "./recent-diffs.ts";
import type { RunOnDisk } from "./run-on-disk.ts";

export type WorkerTasks = ReturnType<typeof createWorkerTasks>;

/** The functions that a `BackgroundWorker` runs. Arguments and results are copied between the threads. */
export function createWorkerTasks() {
  const diffs = new RecentDiffs();
  let catalog: LocalCatalog | undefined;
  let page: ReturnType<typeof htmlPieces> | undefined;
  return {
    /** A worker serves one store: the `dir` of its first query. */
    queryCatalog(dir: string, method: keyof FolderCatalog, query: unknown): Promise<unknown> {
      catalog ??= new LocalCatalog(new Store({ dir }));
      return catalog[method](query as never);
    },
    diffView: (pair: Pair) => diffs.view(pair),
    difference: (pair: Pair, index: number) => diffs.difference(pair, index),
    startHtml(run: RunOnDisk, linked: TapeHeader[]): void {
      page = htmlPieces(run, linked);
    },
    /** `undefined` at the end of the page. */
    nextHtmlPiece: () => page?.next().value,
  };
}
