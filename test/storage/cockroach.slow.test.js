import { afterAll, beforeAll, describe, test } from "vitest";
import { find, startCockroach } from "../support/databases.js";
import { surviveOutages } from "./outage-suite.js";
import { testStorage } from "./sql-suite.js";

describe.skipIf(!find("cockroach"))("three nodes of CockroachDB", () => {
  let cockroach;
  beforeAll(async () => {
    cockroach = await startCockroach();
  });
  afterAll(() => cockroach?.stop());

  describe("storage", () => testStorage(() => cockroach.createDatabase()));

  test("each event is stored once when a replica is killed, and then a node for ten seconds", async () => {
    await cockroach.replicated();
    await surviveOutages(await cockroach.createDatabase(), cockroach.nodes[2]);
  }, 300_000);
});
