// Uses node-postgres in each of its forms, and prints all that it gets.
import { once } from "node:events";
import { PrismaPg } from "@prisma/adapter-pg";
import { eq } from "drizzle-orm";
import { drizzle } from "drizzle-orm/node-postgres";
import { integer, pgTable, text, timestamp } from "drizzle-orm/pg-core";
import { Kysely, PostgresDialect } from "kysely";
import pg from "pg";
import Cursor from "pg-cursor";
import QueryStream from "pg-query-stream";

const connectionString = process.env.DATABASE_URL;
const print = (name, value) =>
  console.dir({ [name]: value }, { depth: null, breakLength: Infinity, compact: true });

const pool = new pg.Pool({
  connectionString,
  max: 2,
  onConnect: (client) => client.query("SET application_name = 'forms'"),
});
pool.on("connect", async (client) => {
  console.log("a new client");
  const { rows } = await client.query("SELECT oid FROM pg_type WHERE typname = 'money'");
  client.setTypeParser(rows[0].oid, (raw) => ({ money: raw }));
});
pg.types.setTypeParser(pg.types.builtins.INT8, BigInt);

await pool.query(`
  CREATE TABLE users (id serial PRIMARY KEY, name text UNIQUE, password text, seen timestamptz);
  CREATE TABLE blobs (data bytea)`);
await pool.query("INSERT INTO users (name, password, seen) VALUES ($1, $2, $3)", [
  process.env.NAME ?? "Ada",
  ["tr0ub4dor", "and-three"].join("-"),
  new Date(86_400_000),
]);
await pool.query("INSERT INTO blobs VALUES ($1)", [Buffer.from('{"note":"inside a buffer"}')]);

const [types] = (
  await pool.query(`SELECT 9007199254740993::int8 AS big, 1.10::numeric AS exact, true AS yes, NULL AS nothing,
    '2024-02-03T04:05:06Z'::timestamptz AS moment, '1 day 02:00'::interval AS span, '\\xff00'::bytea AS bytes,
    ARRAY[[data, NULL], [''::bytea, '\\xfe']] AS nested, ARRAY[1, 2] AS list, '{"a": [1]}'::jsonb AS doc, 5::money AS price,
    'made-by-' || 'the-server-42' AS api_key FROM blobs`)
).rows;
print("types", { ...types, span: types.span.toISO(), api_key: typeof types.api_key });
print("same names", (await pool.query({ text: "SELECT 1 AS a, 2 AS a", rowMode: "array" })).rows);
print(
  "several",
  (await pool.query("SELECT 1 AS one; SELECT 2 AS two")).map(({ rows }) => rows),
);
const twice = { getTypeParser: () => (raw) => raw + raw };
print("own parser", (await pool.query({ text: "SELECT 7 AS n", types: twice })).rows);
print(
  "queued",
  await Promise.all(
    [1, 2, 3, 4, 5].map(async (n) => (await pool.query("SELECT $1::int AS n", [n])).rows[0].n),
  ),
);
await pool.query("INSERT INTO users (name) SELECT name FROM users").catch((error) => {
  print("error", [error instanceof pg.DatabaseError, error.code, error.constraint]);
});
await new Promise((resolve) => {
  pool.query("UPDATE users SET seen = seen WHERE id = $1", [1], (error, { command, rowCount }) => {
    resolve(print("callback", [error, command, rowCount]));
  });
});

const held = await pool.connect();
await held.query("BEGIN");
await held.query({ name: "find", text: "SELECT name FROM users WHERE id = $1", values: [0] });
print("prepared", (await held.query({ name: "find", values: [1] })).rows);
const cursor = held.query(new Cursor("SELECT generate_series(1, $1::int) AS n", [5]));
print("cursor", [await cursor.read(2), await cursor.read(2)]);
await cursor.close();
print(
  "stream",
  await held.query(new QueryStream("SELECT generate_series(1, 4) AS n", [], { batchSize: 2 })).toArray(),
);
await held.query("COMMIT");
await held
  .query(new QueryStream("SELECT 1 / (2 - generate_series(1, 3))"))
  .toArray()
  .catch((error) => print("stream error", error.code));
held.release();

const client = new pg.Client({ connectionString });
await client.connect();
const submitted = client.query(new pg.Query("SELECT generate_series(1, 2) AS n"));
submitted.on("row", (row) => print("row", row));
await once(submitted, "end");
await Promise.all([once(client, "end"), client.end()]);

const closed = new pg.Pool({ connectionString: process.env.CLOSED_URL });
await closed.query("SELECT 1").catch((error) => print("outage", error.code));

const users = pgTable("users", { id: integer(), name: text(), seen: timestamp({ withTimezone: true }) });
print("drizzle", await drizzle(pool).transaction((tx) => tx.select().from(users).where(eq(users.id, 1))));
const kysely = new Kysely({ dialect: new PostgresDialect({ pool, cursor: Cursor }) });
for await (const row of kysely.selectFrom("users").select("seen").stream(10)) print("kysely", row);
const prisma = await new PrismaPg(pool).connect();
print("prisma", (await prisma.queryRaw({ sql: "SELECT id, seen FROM users", args: [], argTypes: [] })).rows);
await pool.end();
