import { isRecord, tryParseJson } from "../../base/json.ts";
import type { Call, HttpCall } from "../../engine/boundary.ts";
import type { DbArgs } from "../../engine/kinds/db.ts";
import { plainBody } from "../../engine/kinds/http-body.ts";
import { queryOfBatch } from "./redis-commands.ts";
import { type Dialect, meaningOfSql } from "./sql.ts";

/** Some databases are reached over HTTP. Their calls stay HTTP steps, and a fork asks here which of them may write. */

const SQL_PATHS: [path: RegExp, driver: string, dialect: Dialect][] = [
  [/\/psdb\.\w+\.Database\/Execute$/, "PlanetScale", "mysql"],
  [/\/v[23](-protobuf)?\/(pipeline|cursor)$/, "libSQL", "sqlite"],
  [/\/d1\/database\/[^/]+\/(query|raw)$/, "D1", "sqlite"],
];
const SOCKET_HOST = /\.(neon\.tech|turso\.io|vercel-storage\.com)$/;

/** The statement that a request or a WebSocket gives to a database. `undefined` for any other call. */
export function statementOfRequest(call: Call): DbArgs | undefined {
  if (!("url" in call)) {
    const isDatabase = call.kind === "websocket" && SOCKET_HOST.test(URL.parse(call.name)?.hostname ?? "");
    return isDatabase ? unreadable("WebSocket") : undefined;
  }
  const url = URL.parse(call.url);
  if (!url) return undefined;
  const has = (header: RegExp) => call.headers.some(([name]) => header.test(name));
  if (has(/^neon-connection-string$/i)) return sqlIn(call, "Neon", "postgres");
  if (has(/^apikey$/i) && url.pathname.startsWith("/rest/v1/")) return postgrest(call, url);
  if (url.hostname.endsWith(".upstash.io") || has(/^upstash-/i)) return upstash(call);
  const known = SQL_PATHS.find(([path]) => path.test(url.pathname));
  return known && call.method === "POST" ? sqlIn(call, known[1], known[2]) : undefined;
}

function unreadable(driver: string): DbArgs {
  return { driver, statement: "(unreadable)", access: "write" };
}

function bodyOf(call: HttpCall): unknown {
  const text = plainBody(call);
  return typeof text === "string" ? tryParseJson(text) : undefined;
}

/** No read-only transaction can be put around these, so a read that calls a function of the user's is a write. */
function sqlIn(call: HttpCall, driver: string, dialect: Dialect): DbArgs | undefined {
  const body = bodyOf(call);
  if (body === undefined) return unreadable(driver);
  const texts: string[] = [];
  const stored = new Set<unknown>();
  let usesEarlierText = false;
  function collect(value: unknown): void {
    if (Array.isArray(value)) return value.forEach(collect);
    if (!isRecord(value)) return;
    const { sql, query, params: _params, args: _args, named_args: _named, ...rest } = value;
    const text = sql ?? query;
    if (typeof text === "string") texts.push(text);
    // A libSQL client may store a text on the server, and then send only its number.
    if (value.type === "store_sql") stored.add(value.sql_id);
    else if (value.type !== "close_sql" && typeof value.sql_id === "number")
      usesEarlierText ||= !stored.has(value.sql_id);
    Object.values(rest).forEach(collect);
  }
  collect(body);
  // Another API may have such a path. A libSQL request that only closes its stream has no text either.
  if (texts.length === 0 && !usesEarlierText) return undefined;
  const meanings = texts.map((text) => meaningOfSql(text, dialect));
  const isRead = meanings.every(({ access, mayWrite }) => access !== "write" && !mayWrite);
  // A transaction that spans requests is not begun, since its writes are not sent.
  const last = meanings.findLast(({ change }) => change)?.change;
  const isWhole = !last || meanings.some(({ access }) => access === "read");
  const access = isRead && isWhole && !usesEarlierText ? "read" : "write";
  return { driver, statement: texts.join(";\n"), access };
}

/** PostgREST runs a GET in a read-only transaction. Its filters are the parameters. */
function postgrest({ method }: HttpCall, { pathname, searchParams }: URL): DbArgs {
  const statement = [method, pathname, searchParams.get("select")].filter(Boolean).join(" ");
  return { driver: "Supabase", statement, access: /^(GET|HEAD)$/.test(method) ? "read" : "write" };
}

/** Upstash's other products take no list of words. */
function upstash(call: HttpCall): DbArgs | undefined {
  if (call.streamed) return unreadable("Upstash");
  const body = bodyOf(call);
  const commands = Array.isArray(body) && Array.isArray(body[0]) ? body : [body];
  if (!commands.every((words) => Array.isArray(words) && typeof words[0] === "string")) return undefined;
  const { text, key, access } = queryOfBatch(commands);
  return { driver: "Upstash", statement: text, ...(key !== undefined && { key }), access };
}
