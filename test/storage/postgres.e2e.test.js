import { readFileSync } from "node:fs";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { openTeamDatabase } from "../../src/storage/sql/database.ts";
import { find, query, startPostgres } from "../support/databases.js";
import { postSpans, span, startReplica } from "../support/team.js";
import { testStorage } from "./sql-suite.js";

const SHAPE = `select indexdef as line from pg_indexes where schemaname = 'public'
  union select concat_ws(' ', table_name, column_name, data_type, is_nullable, column_default)
    from information_schema.columns where table_schema = 'public'
  order by 1`;

describe.skipIf(!find("postgres"))("PostgreSQL", () => {
  let postgres;
  beforeAll(async () => {
    postgres = await startPostgres();
  });
  afterAll(() => postgres?.stop());

  describe("storage", () => testStorage(() => postgres.createDatabase()));

  test("a database of schema version 1 stays usable after migration", async () => {
    const [db] = await postgres.createDatabase();
    await query(db, readFileSync(new URL("../fixtures/team/schema-1.sql", import.meta.url), "utf8"));
    // That release's index held no word for an emoji.
    await query(db, "update public.passages set text = text || ' ⭐' where text like '%walrus%'");
    // What that release counted differently is counted again.
    await query(db, "update public.calls set input_tokens = 0");
    // That release kept a trace's session in its origin alone.
    await query(
      db,
      `update public.runs set summary = replace(summary, '"spans":2', '"spans":2,"conversation":"c1"')`,
    );
    await (await openTeamDatabase(db)).close();
    expect(await query(db, "select value from public.labels where kind = 'session'")).toEqual([
      { value: "c1" },
    ]);
    const server = await startReplica(["--db", db]);
    onTestFinished(() => server.stop());
    const key = "key-of-the-schema-fixture";
    const get = async (path) => (await server.request(path, key)).json();

    expect((await get("/api/runs?tag=later")).runs).toMatchObject([{ id: "refund1", stepCount: 3 }]);
    expect((await get("/api/runs?id=refund1")).runs).toMatchObject([
      { session: null, metadata: {}, request: null },
    ]);
    expect((await get("/api/search?text=walrus")).hits).toMatchObject([{ run: "refund1", step: 2 }]);
    expect((await get("/api/search?text=⭐")).hits).toMatchObject([{ run: "refund1", step: 2 }]);
    expect((await get("/api/stats?by=model")).total).toMatchObject({ calls: 4, inputTokens: 2020 });
    expect(JSON.stringify(await get("/api/runs/refund1/steps/3"))).toContain("Refund order ORD-1042");

    await postSpans(server, key, [span({ trace: 1, id: 1, name: "late root" })]);
    const [trace] = (await get("/api/runs?name=late root")).runs;
    expect(JSON.stringify(await get(`/api/runs/${trace.id}/steps/2`))).toContain("Where is my parcel?");

    const [fresh] = await postgres.createDatabase();
    await (await openTeamDatabase(fresh)).close();
    expect(await query(db, SHAPE), "a new database is the same as a migrated one").toEqual(
      await query(fresh, SHAPE),
    );
  });

  test("a database of a later schema version is refused", async () => {
    const [db] = await postgres.createDatabase();
    await (await openTeamDatabase(db)).close();
    await query(db, "insert into retake_migrations values (1000)");
    await expect(openTeamDatabase(db)).rejects.toThrow("schema version 1000");
  });
});
