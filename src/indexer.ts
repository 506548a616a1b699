// The worker thread that indexes a team server's runs. See services/project/indexer-worker.ts.
import { type MessagePort, parentPort, workerData } from "node:worker_threads";
import { Log } from "./server/team/log.ts";
import type { IndexerListeners, IndexerSettings } from "./services/project/indexer-worker.ts";
import { traceBuilder } from "./services/project/ingest.ts";
import { connect } from "./services/project/worker-rpc.ts";
import { openTeamDatabase } from "./storage/sql/database.ts";
import { Indexer, type Indexing } from "./storage/sql/indexer.ts";

const { db, config } = workerData as IndexerSettings;
const log = new Log((line) => void server.writeLog.asEvent(line));
const server = connect<IndexerListeners & { onReady(): void }, Indexing>(parentPort as MessagePort, {
  catchUp: (project, id) => indexer.catchUp(project, id),
  dropRemoved: () => indexer.dropRemoved(),
  async stop() {
    await indexer.stop();
    await database.close();
  },
});

const database = await openTeamDatabase(db, () => void server.onRetry.asEvent());
const indexer = new Indexer({
  database,
  prices: config.prices,
  buildTape: traceBuilder(() => config),
  onFault: (message, error, fields) => log.fault(message, error, fields),
});
await server.onReady.asEvent();
