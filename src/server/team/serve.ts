import { setTimeout as sleep } from "node:timers/promises";
import { sql } from "kysely";
import { loadConfig } from "../../storage/config.ts";
import { Store } from "../../storage/store.ts";
import { type Listening, listen } from "../listen.ts";
import { createTeamApp } from "./app.ts";
import { openTeamDatabase } from "./database.ts";
import { Keys } from "./keys.ts";
import { Log } from "./log.ts";
import { Metrics } from "./metrics.ts";
import { startIndexerThread } from "./sql/indexer-thread.ts";
import { sqlStorage } from "./sql/sql-storage.ts";
import type { Storage } from "./storage.ts";

const DRAIN_LIMIT_MS = 10_000;
const DRAIN_POLL_MS = 50;
const EXPIRE_EVERY_MS = 10 * 60_000;

export interface ServeOptions {
  /** The database's URL. Without one, the local store is served. */
  db?: string | undefined;
  host: string;
  port: number;
  maxBodyBytes?: number | undefined;
  requestsPerSecond: number;
  /** Runs are removed this long after their last write. By default they are kept. */
  retentionMs?: number | undefined;
  writeLog(line: string): void;
}

/** What `retake serve` runs. It holds nothing that the database does not, and never executes a program. */
export async function startTeamServer(options: ServeOptions): Promise<Listening> {
  const { db, host, port, maxBodyBytes, requestsPerSecond, writeLog } = options;
  const config = loadConfig();
  const log = new Log(writeLog);
  const metrics = new Metrics();
  const onRetry = () => metrics.retries++;
  const database = await openTeamDatabase(db, onRetry);
  const keys = new Keys(database);
  const storage = await openStorage().catch(async (error) => {
    await database.close();
    throw error;
  });

  async function openStorage(): Promise<Storage> {
    if (db === undefined) return (await import("./folder-storage.ts")).folderStorage(new Store());
    return sqlStorage(database, config, await startIndexerThread({ db, config }, { writeLog, onRetry }));
  }

  let isStopping = false;
  let inFlight = 0;
  const app = createTeamApp({
    keys,
    storage,
    log,
    metrics,
    maxBodyBytes,
    requestsPerSecond,
    isStopping: () => isStopping,
    checkHealth: async () => void (await sql`select 1 from retake_migrations limit 1`.execute(database.db)),
  });
  const stopExpiring = keepExpiring(storage, options.retentionMs, log);

  function fetch(request: Request): Promise<Response> {
    inFlight++;
    return app.fetch(request).finally(() => inFlight--);
  }

  async function release(): Promise<void> {
    await app.close();
    await stopExpiring();
    await storage.close();
    await database.close();
  }

  try {
    const hasKeys = (await keys.list()).some(({ revokedAt }) => revokedAt === null);
    const server = await listen({ fetch }, { host, port });
    log.info("listening", { host, port: server.port, engine: db === undefined ? "store" : database.engine });
    if (!hasKeys) log.info("there is no access key yet, so nobody can get in: see `retake keys create`");
    return {
      port: server.port,
      /** Refuses new requests, and lets those under way finish. */
      async close() {
        isStopping = true;
        const deadline = Date.now() + DRAIN_LIMIT_MS;
        while (inFlight > 0 && Date.now() < deadline) await sleep(DRAIN_POLL_MS);
        // The last reply may still be on its way out.
        await sleep(DRAIN_POLL_MS);
        await server.close();
        await release();
        log.info("stopped");
      },
    };
  } catch (error) {
    await release();
    throw error;
  }
}

/** Returns the function that stops it. Every replica does the same, which is harmless. */
function keepExpiring(storage: Storage, retentionMs: number | undefined, log: Log): () => Promise<void> {
  const stopping = new AbortController();
  async function work(keepMs: number): Promise<void> {
    while (!stopping.signal.aborted) {
      try {
        const runs = await storage.expire(Date.now() - keepMs);
        if (runs > 0) log.info("removed runs past their retention", { runs });
      } catch (error) {
        log.fault("removing old runs failed", error);
      }
      await sleep(Math.min(keepMs, EXPIRE_EVERY_MS), undefined, { signal: stopping.signal }).catch(() => {});
    }
  }
  const working = retentionMs === undefined ? undefined : work(retentionMs);
  return async () => {
    stopping.abort();
    await working;
  };
}
