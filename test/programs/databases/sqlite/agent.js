// A small agent with its history in a database. DRIVER names the package, and DATABASE the place.
import { step, tool } from "retake";

const { DRIVER, DATABASE } = process.env;
const query = await connect();

async function connect() {
  if (DRIVER === "@libsql/client") {
    const client = (await import(DRIVER)).createClient({ url: DATABASE });
    process.once("beforeExit", () => client.close());
    return async (sql, ...args) => (await client.execute(sql, args)).rows;
  }
  const db = new (await import(DRIVER)).default(DATABASE);
  return async (sql, ...args) => {
    const statement = await db.prepare(sql);
    return statement.reader ? statement.raw().all(...args) : [statement.run(...args)];
  };
}

const first = async (sql) => Array.from((await query(sql))[0]).join();
await query("pragma foreign_keys = off");
await query("create table if not exists notes (text, password)");
await query("insert into notes (text, password) values ('before', ?)", "tr0ub4dor-and-more");
await step("cut", async () => 1);
await query("insert into notes values (?, null)", process.env.TEXT ?? "after");
if (process.env.ATTACH) await tool("attach", () => query("attach 'other.db' as other"))();
if (process.env.NEW_WRITE) await query("delete from notes");
console.log(
  await first("select count(*), query_only, foreign_keys from notes, pragma_query_only, pragma_foreign_keys"),
);
await query("select text, password from notes");
const add = tool("add", async () => {
  await query("insert into notes values ('tool', null)");
  return first("select count(*) from notes");
});
if (!process.env.NO_TOOL) console.log(await add());
