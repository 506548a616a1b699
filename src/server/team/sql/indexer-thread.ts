import { once } from "node:events";
import { Worker } from "node:worker_threads";
import { unavailable } from "../postgres.ts";
import type { IndexContext } from "./index-batch.ts";
import type { Indexing } from "./indexer.ts";

export interface ThreadSettings {
  db: string;
  config: IndexContext["config"];
}

export type ToThread =
  { type: "catchUp"; call: number; project: string; id: string | undefined } | { type: "stop" };

export type FromThread =
  | { type: "ready" | "retried" }
  | { type: "log"; line: string }
  | { type: "caughtUp"; call: number; failed: boolean };

interface Listeners {
  writeLog(line: string): void;
  onRetry(): void;
}

/** Runs the indexer in a thread of its own, so that reading a long tape holds up no request and has its own core. */
export async function startIndexerThread(settings: ThreadSettings, listeners: Listeners): Promise<Indexing> {
  const worker = new Worker(new URL("indexer.js", import.meta.url), { workerData: settings });
  const send = (message: ToThread) => worker.postMessage(message);
  const waiting = new Map<number, (failed: boolean) => void>();
  let calls = 0;

  // Nothing listens for `error` after this. Without its indexer a replica is better ended, and started again.
  await once(worker, "message");
  worker.on("message", (message: FromThread) => {
    if (message.type === "log") listeners.writeLog(message.line);
    if (message.type === "retried") listeners.onRetry();
    if (message.type === "caughtUp") waiting.get(message.call)?.(message.failed);
  });

  return {
    async catchUp(project, id) {
      const call = ++calls;
      send({ type: "catchUp", call, project, id });
      const failed = await new Promise((resolve) => waiting.set(call, resolve));
      waiting.delete(call);
      if (failed) throw unavailable();
    },
    async stop() {
      send({ type: "stop" });
      await once(worker, "exit");
    },
  };
}
