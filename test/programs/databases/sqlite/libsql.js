// Uses each part of libsql, libsql/promise and a local @libsql/client, and Drizzle and Kysely above them.
import { createClient } from "@libsql/client";
import { Kysely, SqliteDialect } from "kysely";
import Database from "libsql";
import AsyncDatabase from "libsql/promise";
import { exercise } from "./client.js";
import { COUNT_TO, SCHEMA, show } from "./show.js";

for (const db of [new Database("data/app.db"), new AsyncDatabase("data/async.db")]) {
  const { SqliteError } = Database;
  await show("opened", () => [db.memory, db.open, db.inTransaction]);
  await show("pragma", () => db.pragma("journal_mode = wal"));
  await show("too early", () => db.prepare("select * from notes"), SqliteError);
  await show("schema", () => db.exec(SCHEMA));

  const insert = await db.prepare("insert into notes (text, data, big) values (?, ?, ?)");
  const select = () => db.prepare("select * from notes");
  await show("run", () => insert.run(process.env.TEXT ?? "a", Buffer.from([0, 255]), 2n ** 60n));
  await show("named", async () => (await db.prepare("select :a as a")).get({ a: 1.5 }));
  await show("duplicate", () => db.exec("insert into notes (id) values (1)"), SqliteError);
  await show("get", async () => [(await select()).get(), (await db.prepare("select 1 where 0")).get()]);
  await show("pluck", async () => (await select()).pluck().all());
  await show("raw", async () => (await select()).raw().safeIntegers().all());
  await show("no rows", () => insert.raw());
  await show("columns", async () => [insert.reader, (await select()).columns()]);
  await show("iterate", async () => {
    for (const { i } of await (await db.prepare(COUNT_TO)).iterate()) if (i === 250) return i;
  });
  const add = db.transaction((text) => [insert.run(text, null, null).changes, db.inTransaction]);
  await show("transaction", () => add.immediate("b"));
  await show("rolled back", () => add("b"), SqliteError);
  await show("extension", () => db.loadExtension("./absent-extension"));
  await show("backup", () => db.backup("copy.db"));
  db.close();
}
await show("absent", () => new Database("absent/app.db"));

const kysely = new Kysely({ dialect: new SqliteDialect({ database: new Database("data/app.db") }) });
await show("kysely", () => kysely.insertInto("notes").values({ text: "e" }).executeTakeFirst());
await show("kysely rows", () => kysely.selectFrom("log").selectAll().execute());

for (const url of ["file:data/client.db", ":memory:"])
  await exercise(createClient({ url, intMode: "bigint" }));
