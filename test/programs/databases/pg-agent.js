// Keeps its history in PostgreSQL, and has one tool that writes. An edit may add the statement EXTRA, or the script CHILD.
import { execFileSync } from "node:child_process";
import pg from "pg";
import { tool } from "retake";

const pool = new pg.Pool({ connectionString: process.env.DATABASE_URL });
const client = await pool.connect();
const refund = tool("refund", async (cents) => (await pool.query("SELECT refund($1) AS id", [cents])).rows);

await client.query("SET search_path = shop");
await client.query("BEGIN");
await client.query("INSERT INTO messages (text) VALUES ($1) RETURNING id", ["Refund me"]);
const reply = await fetch(`${process.env.OPENAI_BASE_URL}/chat/completions`, {
  method: "POST",
  headers: { "content-type": "application/json" },
  body: JSON.stringify({ model: "gpt-test", messages: [{ role: "user", content: "Refund me" }] }),
});
const { choices } = await reply.json();
const text = choices[0].message.content;
const saved = await client.query("INSERT INTO messages (text) VALUES ($1) RETURNING id", [text]);
await client.query("COMMIT");
console.log("saved", saved.rows[0].id);
console.log(
  "like it",
  (await client.query("SELECT count(*)::int FROM messages WHERE text <> $1", [text])).rows[0].count,
);
if (process.env.EXTRA) await client.query(process.env.EXTRA);
if (process.env.CHILD) execFileSync(process.execPath, ["-e", process.env.CHILD], { stdio: "inherit" });
await refund(500);
client.release();
await pool.end();
