import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setImmediate as nextTurn } from "node:timers/promises";
import { sql } from "kysely";
import { expect, onTestFinished, test } from "vitest";
import { openSqlite } from "../../src/storage/catalog/sql/sqlite.ts";

test.each([
  ["wal", "insert into notes values ('kept')"],
  ["wal", "insert into notes values ('kept') returning text"],
  ["delete", "insert into notes values ('kept')"],
])("in journal mode %s, a write that waited for a lock is committed: %s", async (mode, statement) => {
  const dir = mkdtempSync(join(tmpdir(), "retake-test-"));
  const open = () => openSqlite(join(dir, "test.db"), [`journal_mode = ${mode}`]);
  const [holder, waiter] = [await open(), await open()];
  onTestFinished(async () => {
    await Promise.all([holder.close(), waiter.close()]);
    rmSync(dir, { recursive: true });
  });
  await sql`create table notes (text text)`.execute(holder.db);

  let write;
  await holder.transact(async () => {
    write = sql.raw(statement).execute(waiter.db);
    await nextTurn();
  });
  await write;
  expect((await sql`select text from notes`.execute(holder.db)).rows).toEqual([{ text: "kept" }]);
});
