import { afterAll, beforeAll, describe, test } from "vitest";
import { find, startPostgres } from "../support/databases.js";
import { surviveOutages } from "./outage-suite.js";
import { testStorage } from "./storage-suite.js";

describe.skipIf(!find("postgres"))("PostgreSQL", () => {
  let postgres;
  beforeAll(async () => {
    postgres = await startPostgres();
  });
  afterAll(() => postgres?.stop());

  describe("storage", () => testStorage(() => postgres.createDatabase()));

  test("killing a replica, then the database for ten seconds, loses and repeats nothing", async () => {
    await surviveOutages(await postgres.createDatabase(), postgres.nodes[0]);
  }, 300_000);
});
