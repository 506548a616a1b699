// Kysely and the pool both set up each new connection. /hold keeps one for good.
import { createServer } from "node:http";
import { CompiledQuery, Kysely, PostgresDialect, sql } from "kysely";
import pg from "pg";

const { DATABASE_URL, OPENAI_BASE_URL, PORT, SCHEMA = "shop" } = process.env;
const pool = new pg.Pool({ connectionString: DATABASE_URL });
pool.on("connect", (client) => client.query("SET TIME ZONE 'UTC'"));
const onCreateConnection = (one) => one.executeQuery(CompiledQuery.raw(`SET search_path = ${SCHEMA}`));
const db = new Kysely({ dialect: new PostgresDialect({ pool, onCreateConnection }) });
const schema = async (why) =>
  (await sql`SELECT ${why}::text, current_setting('search_path') AS path`.execute(db)).rows[0].path;

async function answer(path) {
  if (path === "/hold") return pool.connect().then(() => "held");
  const before = await schema(path);
  if (path === "/warm") return "warm";
  const body = JSON.stringify({ model: "gpt-test", messages: [{ role: "user", content: "Hello" }] });
  const headers = { "content-type": "application/json" };
  await (await fetch(`${OPENAI_BASE_URL}/chat/completions`, { method: "POST", headers, body })).json();
  return `${before} ${await schema("after")}`;
}

createServer(async (request, response) => response.end(await answer(request.url))).listen(
  PORT,
  "127.0.0.1",
  () => console.log("listening"),
);
