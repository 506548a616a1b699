import { Worker } from "node:worker_threads";
import type { Config } from "../../storage/config.ts";
import type { Indexing } from "../../storage/sql/indexer.ts";
import { unavailable } from "../../storage/sql/postgres.ts";
import { connect } from "./worker-rpc.ts";

export interface IndexerSettings {
  /** The database's URL. */
  db: string;
  config: Pick<Config, "prices" | "redact">;
}

export interface IndexerListeners {
  writeLog(line: string): void;
  /** Called when a transaction is retried after a conflict. */
  onRetry(): void;
}

/** Runs the indexer in a thread of its own, so that reading a long tape blocks no request. */
export function startIndexerWorker(
  settings: IndexerSettings,
  listeners: IndexerListeners,
): Promise<Indexing> {
  const worker = new Worker(new URL("indexer.js", import.meta.url), { workerData: settings });
  return new Promise((resolve, reject) => {
    worker.once("error", reject);
    const indexer = connect<Indexing>(worker, {
      ...listeners,
      onReady() {
        // A later error is left unhandled. A replica without its indexer should exit, and be restarted.
        worker.off("error", reject);
        resolve({
          catchUp: (project, id) =>
            indexer.catchUp(project, id).catch((cause) => Promise.reject(unavailable(cause))),
          dropRemoved: () => indexer.dropRemoved().catch((cause) => Promise.reject(unavailable(cause))),
          async stop() {
            await indexer.stop();
            await worker.terminate();
          },
        });
      },
    });
  });
}
