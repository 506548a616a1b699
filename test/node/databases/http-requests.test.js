import { expect, test } from "vitest";
import { mayChangeRows } from "../../../src/engine/kinds/db.ts";
import { statementOfRequest } from "../../../src/node/databases/http-requests.ts";

function accessOf(method, path, header, body) {
  const headers = header ? [[header, "x"]] : [];
  const call = { kind: "http", method, url: `http://db.test${path}`, headers, body: JSON.stringify(body) };
  return statementOfRequest(call)?.access;
}
const neon = (body) => ["POST", "/sql", "neon-connection-string", body];
const libsql = (...requests) => ["POST", "/v2/pipeline", undefined, { requests }];
const upstash = (body) => ["POST", "/pipeline", "upstash-sync-token", body];

test.each([
  ["read", neon({ query: "SELECT count(*) FROM t WHERE a IN ($1)", params: [{ sql: "DROP TABLE t" }] })],
  ["write", neon({ query: "SELECT * FROM refund($1)", params: [1] })],
  ["write", neon({ query: 'SELECT "public"."refund"(1)' })],
  ["write", neon({ queries: [{ query: "SELECT 1" }, { query: "DELETE FROM t" }] })],
  ["write", neon(undefined)],
  ["write", ["POST", "/psdb.v1alpha1.Database/Execute", undefined, { query: "BEGIN" }]],
  ["read", libsql({ type: "execute", stmt: { sql: "SELECT 1" } }, { type: "close" })],
  ["write", libsql({ type: "execute", stmt: { sql_id: 1 } })],
  ["read", ["GET", "/rest/v1/messages?id=eq.1", "apikey"]],
  ["write", ["POST", "/rest/v1/rpc/refund", "apikey", {}]],
  ["read", upstash([["get", "a"]])],
  ["write", upstash(["incr", "a"])],
  [undefined, ["POST", "/v2/pipeline", undefined, { deploy: true }]],
  [undefined, upstash({ vector: [1] })],
  [undefined, ["POST", "/rest/v1/messages", undefined, { query: "DELETE FROM t" }]],
])("%s is the class of the request %j", (access, request) => expect(accessOf(...request)).toBe(access));

test("the program's own socket may change rows where a database driver opens it", () => {
  const through = (via, isInTool) => mayChangeRows({ what: "socket", target: "db.test:1", via }, isInTool);
  expect([through("mongodb", false), through("mongodb", true), through("nodemailer", false)]).toEqual([
    true,
    false,
    false,
  ]);
});
