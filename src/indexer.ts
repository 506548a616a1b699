// The worker thread that indexes a team server's runs. See server/team/sql/indexer-thread.ts.
import { parentPort, workerData } from "node:worker_threads";
import { openTeamDatabase } from "./server/team/database.ts";
import { Log } from "./server/team/log.ts";
import { Indexer } from "./server/team/sql/indexer.ts";
import type { FromThread, ThreadSettings, ToThread } from "./server/team/sql/indexer-thread.ts";

const { db, config } = workerData as ThreadSettings;
const send = (message: FromThread) => parentPort?.postMessage(message);

const database = await openTeamDatabase(db, () => send({ type: "retried" }));
const indexer = new Indexer(database, config, new Log((line) => send({ type: "log", line })));

parentPort?.on("message", async (message: ToThread) => {
  if (message.type === "stop") {
    await indexer.stop();
    await database.close();
    process.exit();
  }
  const failed = await indexer.catchUp(message.project, message.id).then(
    () => false,
    () => true,
  );
  send({ type: "caughtUp", call: message.call, failed });
});
send({ type: "ready" });
