// Uses most of mysql2, and prints what it gets.
import { once } from "node:events";
import { inspect, promisify } from "node:util";
import { eq } from "drizzle-orm";
import { datetime, int, mysqlTable, text } from "drizzle-orm/mysql-core";
import { drizzle } from "drizzle-orm/mysql2";
import { Kysely, MysqlDialect } from "kysely";
import callbacks from "mysql2";
import mysql from "mysql2/promise";

const uri = process.env.DATABASE_URL;
const show = (label, value) =>
  console.log(`${label}: ${inspect(value, { depth: 5, breakLength: Infinity, compact: true })}`);
const failure = (error) => [error instanceof Error, error.code, error.errno, error.sqlState];

const one = await mysql.createConnection({ uri, multipleStatements: true, timezone: "Z" });
await one.query(
  "create table notes (id int auto_increment primary key, body text, at datetime, bytes blob, cost decimal(6, 2))",
);
const note = { body: process.env.BODY ?? "one", at: new Date(0), bytes: Buffer.from([255, 0]), cost: 1.5 };
show("insert", await one.query("insert into ?? set ?", ["notes", note]));
const [rows, fields] = await one.query("select * from notes where id = ?", [1]);
show("query", [rows, fields.map(({ name, table, type }) => `${table}.${name} ${type}`)]);
show("execute", (await one.execute("select * from notes where id = ?", [1]))[0]);
show("arrays", await one.query({ sql: "select 1 as a, 2 as a", rowsAsArray: true }).then(([got]) => got));
await one.query({ sql: "select concat('correct', ' horse battery') as password", rowsAsArray: true });
show("nested", (await one.query({ sql: "select id from notes", nestTables: true }))[0]);
show("named", (await one.execute({ sql: "select :n + 1 as n", namedPlaceholders: true }, { n: 1 }))[0]);
show("raw", (await one.query("select ? as n", [mysql.raw("1 + 1")]))[0]);
show("several", (await one.query("select 1 as a; do 1; select 2 as b"))[0]);
show("errors", [
  await one.query("insert into notes (id) values (1)").catch(failure),
  await one.execute("select nothing from notes").catch(failure),
  await one.prepare("select from").catch(failure),
]);
show("ping", await one.ping());

class Money {
  #cents;
  constructor(text) {
    this.#cents = text * 100;
  }
  cents() {
    return this.#cents;
  }
}
const typeCast = (field, next) => (field.type === "NEWDECIMAL" ? new Money(field.string()) : next());
const [[cast]] = await one.query({ sql: "select id, cost from notes", typeCast });
show("typeCast", [cast.id, cast.cost.cents()]);

const prepared = await one.prepare("select ? + 1 as n");
show("prepared", [(await prepared.execute([1]))[0], (await prepared.execute([2]))[0]]);
await prepared.close();
await one.beginTransaction();
await one.query("delete from notes");
await one.rollback();
await one.reset();
show("rollback", (await one.query("select count(*) as n from notes"))[0]);
await one.end();
show("ended", await one.query("select 1").catch(({ message }) => message));

const plain = callbacks.createConnection(uri);
await promisify(plain.connect).call(plain);
const SERIES =
  "with recursive s (n) as (select 1 union all select n + 1 from s where n < 50) select n from s";
let sum = 0;
for await (const { n } of plain.query(SERIES).stream({ highWaterMark: 2 })) sum += n;
show("stream", sum);
const events = [];
const emitter = plain.query("select 1 as a union select 2");
for (const name of ["fields", "result"]) emitter.on(name, (value) => events.push(value.a ?? name));
await once(emitter, "end");
show("events", [events, failure((await once(plain.query("select nothing"), "error"))[0])]);
plain.query("select 'last' as word", (error, got) => show("callback", [error, got]));
await promisify(plain.end).call(plain);

const pool = mysql.createPool({ uri, connectionLimit: 2 });
pool.on("connection", (connection) => connection.query("set @mark = 'set up'"));
const many = [1, 2, 3, 4, 5].map((n) => pool[n % 2 ? "query" : "execute"]("select ? + 0 as n, @mark", [n]));
show(
  "pool",
  (await Promise.all(many)).map(([[got]]) => got),
);
const held = await pool.getConnection();
await held.beginTransaction();
show("insertId", (await held.execute("insert into notes (body) values (?)", ["two"]))[0].insertId);
await held.commit();
held.release();

const notes = mysqlTable("notes", { id: int(), body: text(), at: datetime() });
const db = drizzle(pool);
await db.transaction((tx) => tx.update(notes).set({ body: "new" }).where(eq(notes.id, 1)));
show("drizzle", await db.select().from(notes).where(eq(notes.id, 1)));
await pool.end();

const kysely = new Kysely({ dialect: new MysqlDialect({ pool: callbacks.createPool(uri) }) });
const [added] = await kysely
  .transaction()
  .execute((tx) => tx.insertInto("notes").values({ body: "three" }).execute());
show("kysely", added.insertId);
for await (const { body } of kysely.selectFrom("notes").select("body").stream()) show("kysely stream", body);
await kysely.destroy();

const cluster = mysql.createPoolCluster();
cluster.add("down", { uri: process.env.DOWN_URL });
cluster.add("up", { uri });
show("cluster", (await cluster.of("*", "RR").query("select count(*) as n from notes"))[0]);
await cluster.end();

const down = mysql.createPool(process.env.DOWN_URL);
show("down", [
  await down.query("select 1").catch(({ code }) => code),
  await mysql.createConnection(process.env.DOWN_URL).catch(({ code }) => code),
]);
await down.end();
