import { onTestFinished, test } from "vitest";
import { find, startPostgres } from "../support/databases.js";
import { surviveOutages } from "./outage-suite.js";

test.skipIf(!find("postgres"))(
  "each event is stored once when a replica is killed, and then PostgreSQL for ten seconds",
  async () => {
    const postgres = await startPostgres();
    onTestFinished(() => postgres.stop());
    await surviveOutages(await postgres.createDatabase(), postgres.nodes[0]);
  },
  300_000,
);
