// OTLP spans a second until they can be listed and searched, beside bare batched inserts of the same bytes into
// the same PostgreSQL (100 rows a statement, on one connection and on several), and the server's memory under that load.
// Usage: node bench/intake.js [calls in a run] [runs in a round] [rounds]
import { readdirSync, readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import pg from "pg";
import { query, startPostgres } from "../test/support/databases.js";
import { createKey, startReplica } from "../test/support/team.js";

const [CALLS = 20, RUNS = 100, ROUNDS = 7] = process.argv.slice(2).map(Number);
const CLIENTS = 4;
const ROWS_PER_INSERT = 100;

/** Real source code, since how well text compresses decides what it costs to store. */
const TEXT = readdirSync(new URL("../src", import.meta.url), { recursive: true })
  .filter((name) => name.endsWith(".ts"))
  .map((name) => readFileSync(new URL(`../src/${name}`, import.meta.url), "utf8"))
  .join("")
  .replace(/[^\n -~]/g, "");
const slice = (seed, length) => TEXT.substr((seed * 2003) % (TEXT.length - length), length);

function varint(value) {
  return value < 128 ? [value] : [(value % 128) + 128, ...varint(Math.floor(value / 128))];
}

/** A length-delimited protobuf field. */
function field(number, ...parts) {
  const bytes = Buffer.concat(parts.map((part) => Buffer.from(part)));
  return Buffer.concat([Buffer.from([...varint(number * 8 + 2), ...varint(bytes.length)]), bytes]);
}

function encodeSpan(traceId, id, name, attributes) {
  const spanId = (number) => Buffer.from(number.toString(16).padStart(16, "0"), "hex");
  const time = (number, seconds) => {
    const bytes = Buffer.alloc(9, number * 8 + 1);
    bytes.writeBigUInt64LE(BigInt(1_772_000_000 + seconds) * 1_000_000_000n, 1);
    return bytes;
  };
  const pairs = Object.entries(attributes).map(([key, value]) =>
    field(9, field(1, key), field(2, typeof value === "number" ? [24, ...varint(value)] : field(1, value))),
  );
  const ids = [field(1, traceId), field(2, spanId(id)), id === 1 ? [] : field(4, spanId(1))];
  return field(2, ...ids, field(5, name), time(7, id), time(8, id + 1), ...pairs);
}

/** One span for each call. Each resends the history: 4 KB of instructions, and a call with a 2 KB result a turn. */
function spansOfRun(run) {
  const traceId = crypto.getRandomValues(new Uint8Array(16));
  const messages = [{ role: "system", parts: [{ type: "text", content: slice(0, 4000) }] }];
  const spans = [encodeSpan(traceId, 1, "agent", { "gen_ai.operation.name": "invoke_agent" })];
  for (let turn = 0; turn < CALLS; turn++) {
    const seed = run * CALLS + turn;
    const call = {
      type: "tool_call",
      id: `call_${turn}`,
      name: "read",
      arguments: { hint: slice(seed + 7, 250) },
    };
    const reply = { role: "assistant", parts: [call] };
    spans.push(
      encodeSpan(traceId, turn + 2, "chat gpt-4o", {
        "gen_ai.operation.name": "chat",
        "gen_ai.request.model": "gpt-4o",
        "gen_ai.input.messages": JSON.stringify(messages),
        "gen_ai.output.messages": JSON.stringify([reply]),
        "gen_ai.usage.input_tokens": 1000 + 600 * turn,
        "gen_ai.usage.output_tokens": 80,
      }),
    );
    const response = `marker${run}x ${slice(seed, 2000)}`;
    messages.push(reply, { role: "tool", parts: [{ type: "tool_call_response", id: call.id, response }] });
  }
  return spans;
}

async function seconds(work) {
  const started = performance.now();
  await work();
  return (performance.now() - started) / 1000;
}

function inParallel(items, send, clients = CLIENTS) {
  const waiting = items.values();
  const work = async () => {
    for (const item of waiting) await send(item);
  };
  return Promise.all(Array.from({ length: clients }, work));
}

function insertBare(pool, spans, connections) {
  const batches = [];
  for (let start = 0; start < spans.length; start += ROWS_PER_INSERT) {
    batches.push(spans.slice(start, start + ROWS_PER_INSERT));
  }
  return inParallel(
    batches,
    (batch) =>
      pool.query(`insert into bare (span) values ${batch.map((_, index) => `($${index + 1})`)}`, batch),
    connections,
  );
}

const postgres = await startPostgres();
const [url] = await postgres.createDatabase();
const key = await createKey(url, "bench", "write");
const server = await startReplica(["--db", url], { nodeArgs: process.env.SERVER_OPTIONS?.split(" ") });
const pool = new pg.Pool({ connectionString: url, max: CLIENTS });

async function get(path, init) {
  const response = await server.request(path, key, init);
  if (!response.ok) throw new Error(`${path}: ${response.status} ${await response.text()}`);
  return response.text();
}
const metric = async (name) => Number(new RegExp(`^${name} (.*)`, "m").exec(await get("/metrics"))[1]);
const mebibytes = async () => Math.round((await metric("process_resident_memory_bytes")) / 2 ** 20);
const post = (body) =>
  get("/v1/traces", { method: "POST", body, headers: { "Content-Type": "application/x-protobuf" } });

async function untilQueryable(lastRun) {
  do await get("/api/runs?limit=1");
  while ((await metric("retake_index_backlog_runs")) > 0);
  const { hits } = JSON.parse(await get(`/api/search?text=marker${lastRun}x&limit=1`));
  if (hits.length === 0) throw new Error("The last run cannot be found");
}

try {
  await pool.query("create table bare (id bigserial primary key, span bytea)");
  await sleep(1000);
  console.log(`idle: ${await mebibytes()} MiB. A round is ${RUNS} runs of ${CALLS} calls, one request each.`);
  const rows = [];
  for (let round = 0; round < ROUNDS; round++) {
    const runs = Array.from({ length: RUNS }, (_, index) => spansOfRun(round * RUNS + index));
    const requests = runs.map((spans) => field(1, field(2, ...spans)));
    const count = RUNS * (CALLS + 1);
    const bare = await seconds(() => insertBare(pool, runs.flat(), 1));
    const bareAtOnce = await seconds(() => insertBare(pool, runs.flat(), CLIENTS));
    const cpuBefore = await metric("process_cpu_seconds_total");
    const committed = await seconds(() => inParallel(requests, post));
    const queryable = committed + (await seconds(() => untilQueryable((round + 1) * RUNS - 1)));
    rows.push({
      "bare /s": Math.round(count / bare),
      [`bare, ${CLIENTS} connections`]: Math.round(count / bareAtOnce),
      "committed /s": Math.round(count / committed),
      "queryable /s": Math.round(count / queryable),
      "of bare": Number((bare / queryable).toFixed(2)),
      "server CPU ms/span": Number(
        ((((await metric("process_cpu_seconds_total")) - cpuBefore) * 1000) / count).toFixed(2),
      ),
      MiB: await mebibytes(),
    });
  }
  console.table(rows);

  const { total } = JSON.parse(await get("/api/stats?by=model"));
  if (total.calls !== ROUNDS * RUNS * CALLS) throw new Error(`Only ${total.calls} calls were stored`);
  const sizes = `select relname, pg_total_relation_size(relid) / ${ROUNDS * RUNS * 1000} as kb
    from pg_stat_user_tables where relname in ('segments', 'passages') order by 1`;
  console.log("kB a run:", (await query(url, sizes)).map(({ relname, kb }) => `${relname} ${kb}`).join(", "));
} finally {
  await pool.end();
  await server.stop();
  await postgres.stop();
}
