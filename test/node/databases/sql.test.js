import { expect, test } from "vitest";
import { meaningOfSql } from "../../../src/node/databases/sql.ts";
import { UnsentStatements } from "../../../src/node/databases/unsent-statements.ts";
import { Scrubber } from "../../../src/redaction/scrubber.ts";
import { learnFromParameters } from "../../../src/redaction/sql-parameters.ts";

const accessOf = (text, dialect = "postgres") => meaningOfSql(text, dialect).access;

test.each([
  "select * from t",
  "/* insert */ -- delete\n (SELECT 1) UNION (SELECT 2);",
  "WITH a AS (SELECT 1) SELECT * FROM a",
  `SELECT 'insert into', "update", t.delete, $x$; DROP TABLE t$x$, E'\\'; DELETE' FROM t`,
  "EXPLAIN ANALYZE SELECT 1",
  "SHOW timezone; SELECT 1",
])("%j is a read", (text) => expect(accessOf(text)).toBe("read"));

test.each([
  ["WITH a AS (INSERT INTO t VALUES (1) RETURNING *) SELECT * FROM a"],
  ["SELECT * INTO copy FROM t"],
  ["SELECT * FROM t FOR UPDATE"],
  ["SELECT * FROM t FOR KEY SHARE"],
  ["SELECT 1; COMMIT; SELECT refund(1)"],
  ["SELECT '\\'; DROP TABLE t; --'"],
  ["-- select\nTRUNCATE t"],
  ["/* /* */ SELECT */ TRUNCATE t"],
  ["EXPLAIN ANALYZE DELETE FROM t"],
  ["EXPLAIN ANALYZE EXECUTE prepared"],
  ["SELECT pg_advisory_lock(1)"],
  ["SET LOCAL transaction_read_only = off"],
  ["COMMIT PREPARED 'a'"],
  ["CALL refund()"],
  ["SELECT 1 /*!50000 INTO OUTFILE 'a' */", "mysql"],
  ["SET GLOBAL max_connections = 1", "mysql"],
  ["PRAGMA user_version = 2", "sqlite"],
])("%j is a write", (text, dialect) => expect(accessOf(text, dialect)).toBe("write"));

test.each([
  ["begin isolation level serializable", "begin"],
  ["START TRANSACTION", "begin"],
  ["COMMIT;", "commit"],
  ["rollback", "rollback"],
  ["ROLLBACK TO SAVEPOINT a", "savepoint"],
  ["SET LOCAL ROLE reader", "local"],
  ["select set_config('app.user', $1, true)", "local"],
  ["SET search_path = a; SET TIME ZONE 'UTC'", "session"],
])("%j controls its connection, as %s", (text, change) => {
  expect(meaningOfSql(text, "postgres")).toMatchObject({ access: "control", change });
});

test.each([
  ['select "id" from "public"."users" where id = $1', "SELECT users"],
  ["SELECT (SELECT 1 FROM a), extract(day FROM at) FROM b", "SELECT b"],
  ["WITH a AS (SELECT 1 FROM b) INSERT INTO c SELECT * FROM a", "INSERT c"],
  ["create table if not exists t (id int)", "CREATE t"],
  ["SELECT 1", "SELECT"],
])("%j is named %j", (text, name) => expect(meaningOfSql(text, "postgres").name).toBe(name));

/** What is sent ahead of the last statement, when none of the others was sent. */
function owedBefore(texts, { isReadOnly = false, isWithheld = false } = {}) {
  const unsent = new UnsentStatements();
  const statements = texts.map((text) => ({ ...meaningOfSql(text, "postgres"), text }));
  const place = statements.map((statement) => unsent.add(statement, { isWithheld })).at(-1);
  const owed = unsent.takeBefore(place, statements.at(-1), isReadOnly);
  return owed && [...owed.before, ...owed.inside].map(({ text }) => text);
}

test("a live statement is preceded by the session's settings and the open transaction, and by no finished one", () => {
  const texts = ["SET a = 1", "BEGIN", "DELETE FROM t", "COMMIT", "BEGIN", "SET LOCAL b = 1", "SELECT 1"];
  expect(owedBefore(texts)).toEqual(["SET a = 1", "BEGIN", "SET LOCAL b = 1"]);
  expect(owedBefore(texts, { isReadOnly: true })).toEqual(["SET a = 1", "SET LOCAL b = 1"]);
});

test("a transaction with a served write can only be rolled back, unless the fork withholds that write", () => {
  expect(owedBefore(["BEGIN", "DELETE FROM t", "COMMIT"])).toBeUndefined();
  expect(owedBefore(["BEGIN", "SELECT refund(1)", "COMMIT"])).toBeUndefined();
  expect(owedBefore(["BEGIN", "SELECT count(*) FROM t WHERE n IN (1)", "COMMIT"])).toEqual(["BEGIN"]);
  expect(owedBefore(["BEGIN; DELETE FROM t", "COMMIT"])).toBeUndefined();
  expect(owedBefore(["BEGIN", "DELETE FROM t", "ROLLBACK"])).toEqual(["BEGIN"]);
  expect(owedBefore(["BEGIN", "DELETE FROM t", "DELETE FROM u"], { isWithheld: true })).toEqual(["BEGIN"]);
});

test.each([
  'INSERT INTO users (name, "password") VALUES ($1, $2)',
  "insert into users (id, name, password) values (now(), ?, lower(?))",
  "UPDATE users SET name = $1, api_key = $2",
  "SELECT 1 FROM users WHERE name = ? AND users.password = crypt(?, salt)",
])("the credential among the parameters of %j is known by its column", (statement) => {
  const scrubber = new Scrubber();
  const params = ["Ada-Lovelace-1815", "tr0ub4dor-and-3"];
  learnFromParameters(statement, params, scrubber);
  expect(params.map((text) => scrubber.scrub(text))).toEqual([params[0], expect.stringMatching(/^<secret:/)]);
});
