import { once } from "node:events";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import Database from "libsql";
import { onTestFinished } from "vitest";
import { WebSocketServer } from "ws";

/**
 * Serves a SQLite file over version 2 of Hrana, the protocol of remote libSQL databases, since neither Debian nor
 * conda-forge has their server. `statements` lists the SQL that it was sent, and `contacts` counts its clients' approaches.
 */
export async function serveHrana(file) {
  const seen = { statements: [], contacts: 0 };
  const streams = new Map();

  function answer(request, stream, texts) {
    const sqlOf = ({ sql, sql_id }) => sql ?? texts.get(sql_id);
    const run = (stmt) => execute(streams.get(stream), sqlOf(stmt), stmt, seen);
    const { type } = request;
    if (type === "open_stream") streams.set(stream, new Database(file));
    if (type === "store_sql") texts.set(request.sql_id, request.sql);
    if (type === "sequence") streams.get(stream).exec(sqlOf(request));
    if (type === "execute") return { type, result: run(request.stmt) };
    if (type === "batch") return { type, result: runBatch(request.batch.steps, run) };
    if (type === "close" || type === "close_stream") {
      const database = streams.get(stream);
      if (database.inTransaction) database.exec("rollback");
      database.close();
    }
    return { type };
  }

  const textsByBaton = new Map();
  const server = createServer(async (request, response) => {
    const { baton: given, requests } = await json(request);
    const baton = given ?? String(++seen.contacts);
    if (!given) textsByBaton.set(baton, new Map());
    if (!given) answer({ type: "open_stream" }, baton);
    const results = requests.map((one) => {
      const outcome = outcomeOf(() => answer(one, baton, textsByBaton.get(baton)));
      return { type: outcome.error ? "error" : "ok", ...outcome };
    });
    response.end(JSON.stringify({ baton: requests.at(-1)?.type === "close" ? null : baton, results }));
  });
  new WebSocketServer({ server, handleProtocols: () => "hrana2" }).on("connection", (socket) => {
    const [id, texts] = [++seen.contacts, new Map()];
    socket.on("message", (data) => {
      const { request, request_id } = JSON.parse(data);
      if (!request) return socket.send('{"type":"hello_ok"}');
      const outcome = outcomeOf(() => answer(request, `${id} ${request.stream_id}`, texts));
      socket.send(
        JSON.stringify({ type: outcome.error ? "response_error" : "response_ok", request_id, ...outcome }),
      );
    });
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close());
  return Object.assign(seen, { address: `127.0.0.1:${server.address().port}` });
}

function outcomeOf(work) {
  try {
    return { response: work() };
  } catch ({ message, code }) {
    return { error: { message, code } };
  }
}

function runBatch(steps, run) {
  const outcomes = [];
  const holds = ({ type, step, cond }) =>
    type === "not" ? !holds(cond) : outcomes[step].response !== undefined;
  for (const { condition, stmt } of steps)
    outcomes.push(!condition || holds(condition) ? outcomeOf(() => run(stmt)) : {});
  return {
    step_results: outcomes.map(({ response }) => response ?? null),
    step_errors: outcomes.map(({ error }) => error ?? null),
  };
}

function execute(database, sql, { args = [], named_args = [] }, seen) {
  seen.statements.push(sql);
  if (sql.endsWith("READONLY")) database.exec("pragma query_only = 1");
  const named = named_args.map(({ name, value }) => [name.replace(/^[:@$]/, ""), fromWire(value)]);
  const params = named.length > 0 ? Object.fromEntries(named) : args.map(fromWire);
  const statement = database.prepare(sql).safeIntegers();
  if (statement.reader) {
    const cols = statement.columns().map(({ name, type }) => ({ name, decltype: type }));
    const rows = statement.raw().all(params);
    return { cols, rows: rows.map((row) => row.map(toWire)), affected_row_count: 0 };
  }
  const { changes, lastInsertRowid } = statement.run(params);
  return { cols: [], rows: [], affected_row_count: changes, last_insert_rowid: String(lastInsertRowid) };
}

function fromWire({ type, value = null, base64 }) {
  if (type === "blob") return Buffer.from(base64, "base64");
  return type === "integer" ? BigInt(value) : value;
}

function toWire(value) {
  if (value === null) return { type: "null" };
  if (typeof value === "bigint") return { type: "integer", value: String(value) };
  if (typeof value === "object") return { type: "blob", base64: Buffer.from(value).toString("base64") };
  return { type: typeof value === "number" ? "float" : "text", value };
}
