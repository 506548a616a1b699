import { setTimeout as sleep } from "node:timers/promises";
import { openTeam, type Projects } from "../../services/project/team.ts";
import { type Listening, listen } from "../listen.ts";
import { createTeamApp } from "./app.ts";
import { Log } from "./log.ts";
import { Metrics } from "./metrics.ts";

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

/** What `retake serve` runs. All its state is in the database, and it never executes a program. */
export async function startTeamServer(options: ServeOptions): Promise<Listening> {
  const { db, host, port, maxBodyBytes, requestsPerSecond, writeLog } = options;
  const log = new Log(writeLog);
  const metrics = new Metrics();
  const team = await openTeam(db, {
    writeLog,
    onRetry: () => metrics.retries.inc(),
    onIngest: (spans) => metrics.spans.inc(spans),
  });

  let isStopping = false;
  let inFlight = 0;
  const app = createTeamApp({
    team,
    log,
    metrics,
    maxBodyBytes,
    requestsPerSecond,
    isStopping: () => isStopping,
  });
  const stopExpiring = keepExpiring(team.projects, options.retentionMs, log);

  function fetch(request: Request): Promise<Response> {
    inFlight++;
    return app.fetch(request).finally(() => inFlight--);
  }

  async function release(): Promise<void> {
    await stopExpiring();
    await team.close();
  }

  try {
    const hasKeys = (await team.keys.list()).some(({ revokedAt }) => revokedAt === null);
    const server = await listen({ fetch }, { host, port });
    log.info("listening", { host, port: server.port, engine: team.engine });
    if (!hasKeys) log.info("there is no access key yet, so nobody can get in: see `retake keys create`");
    return {
      port: server.port,
      /** Refuses new requests, and lets those in progress finish. */
      async close() {
        isStopping = true;
        const deadline = Date.now() + DRAIN_LIMIT_MS;
        while (inFlight > 0 && Date.now() < deadline) await sleep(DRAIN_POLL_MS);
        // This gives the last reply time to be sent.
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

/** Removes expired runs periodically, and returns a function that stops it. Replicas may safely do so at once. */
function keepExpiring(projects: Projects, retentionMs: number | undefined, log: Log): () => Promise<void> {
  const stopping = new AbortController();
  async function work(keepMs: number): Promise<void> {
    while (!stopping.signal.aborted) {
      try {
        const runs = await projects.expire(Date.now() - keepMs);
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
