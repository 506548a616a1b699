import { once } from "node:events";
import { MessageChannel, type MessagePort, parentPort, Worker, workerData } from "node:worker_threads";
import type { Catalog } from "../catalog/types.ts";
import { type ErrorCode, RetakeError } from "../events/errors.ts";
import { Store } from "../store/store.ts";

/**
 * The catalog on a thread of its own. Indexing a tape does not pause, and a long one takes seconds, during which
 * the server must still show runs and take in traces.
 */

const WORKER = new URL("catalog-worker.js", import.meta.url);

interface Call {
  method: keyof Catalog;
  query: unknown;
  replyTo: MessagePort;
}

type Reply =
  | { value: unknown }
  | { refusal: { code: ErrorCode; message: string; hint: string | undefined } }
  | { fault: unknown };

export function catalogOnThread(store: Store): Catalog & { close(): Promise<void> } {
  let worker: Worker | undefined;

  function start(): Worker {
    const started = new Worker(WORKER, { workerData: store.dir });
    // Waiting calls learn of it as their ports close, and the next call starts another.
    started
      .on("error", () => {})
      .on("exit", () => {
        worker = undefined;
      });
    return started;
  }

  async function call<Value>(method: keyof Catalog, query?: unknown): Promise<Value> {
    worker ??= start();
    const { port1, port2: replyTo } = new MessageChannel();
    worker.postMessage({ method, query, replyTo } satisfies Call, [replyTo]);
    const [reply]: (Reply | undefined)[] = await Promise.race([
      once(port1, "message"),
      once(port1, "close").then(() => []),
    ]);
    port1.close();
    if (!reply) throw new RetakeError("unavailable", "The index of runs stopped", { hint: "Try again." });
    if ("refusal" in reply) throw new RetakeError(reply.refusal.code, reply.refusal.message, reply.refusal);
    if ("fault" in reply) throw reply.fault;
    return reply.value as Value;
  }

  return {
    runs: (query) => call("runs", query),
    count: (filter) => call("count", filter),
    search: (query) => call("search", query),
    stats: (query) => call("stats", query),
    facets: () => call("facets"),
    revision: () => call("revision"),
    close: async () => void (await worker?.terminate()),
  };
}

/** The thread's side. */
export async function serveCatalog(): Promise<void> {
  const { LocalCatalog } = await import("../catalog/local.ts");
  const catalog = new LocalCatalog(new Store({ dir: workerData }));
  parentPort?.on("message", async ({ method, query, replyTo }: Call) => {
    const reply = await catalog[method](query as never).then((value): Reply => ({ value }), failure);
    replyTo.postMessage(reply);
  });
}

function failure(error: unknown): Reply {
  return error instanceof RetakeError
    ? { refusal: { code: error.code, message: error.message, hint: error.hint } }
    : { fault: error };
}
