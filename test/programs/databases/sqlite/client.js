import { LibsqlError } from "@libsql/client";
import { drizzle } from "drizzle-orm/libsql";
import { integer, sqliteTable, text } from "drizzle-orm/sqlite-core";
import { SCHEMA, show } from "./show.js";

/** Uses each part of an @libsql/client, and Drizzle above it. */
export async function exercise(client) {
  const insert = (text) => ({
    sql: "insert into notes (text, data) values (?, ?)",
    args: [text, new Uint8Array([0, 255])],
  });
  await show("multiple", () => client.executeMultiple(SCHEMA));
  await show("insert", () => client.execute(insert(process.env.TEXT ?? "a")));
  await show("select", async () => {
    const result = await client.execute("select id, text as id, data from notes where id > :id", { id: 0 });
    return [result, Array.from(result.rows[0]), JSON.stringify(result)];
  });
  const outline = ({ message, code, statementIndex }) => ({ message, code, statementIndex });
  const failure = (promise) => promise.catch((error) => [error instanceof LibsqlError, outline(error)]);
  await show("error", () => failure(client.execute("select * from absent")));
  await show("batch", () => client.batch([insert("b"), "select count(*) from notes"], "write"));
  await show("failed batch", () => failure(client.batch([insert("c"), insert("b")], "write")));
  await show("migrate", () => client.migrate(["create table later (a)"]));
  for (const end of ["commit", "rollback", "close"]) {
    const transaction = await client.transaction("write");
    await show(end, async () => [await transaction.execute(insert(end)), transaction.closed]);
    await transaction[end]();
    await show("ended", () => transaction.closed);
  }

  const notes = sqliteTable("notes", { id: integer().primaryKey(), text: text() });
  const orm = drizzle(client);
  await show("drizzle", () => orm.transaction((tx) => tx.insert(notes).values({ text: "d" }).returning()));
  await show("drizzle rows", () => orm.select().from(notes));
  client.close();
}
