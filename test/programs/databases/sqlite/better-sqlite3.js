// Uses each part of better-sqlite3, and Drizzle and Kysely above it.
import Database from "better-sqlite3";
import { drizzle } from "drizzle-orm/better-sqlite3";
import { integer, sqliteTable, text } from "drizzle-orm/sqlite-core";
import { Kysely, SqliteDialect } from "kysely";
import { COUNT_TO, SCHEMA, show } from "./show.js";

const { SqliteError } = Database;
const db = new Database("data/app.db");
await show("opened", () => [db, db instanceof Database]);
await show("absent", () => new Database("absent.db", { fileMustExist: true }), SqliteError);
await show("pragma", () => [db.pragma("journal_mode = wal"), db.pragma("user_version", { simple: true })]);
await show("too early", () => db.prepare("select * from notes"), SqliteError);
await show("schema", () => db.transaction(() => [db.exec(SCHEMA) === db, db.inTransaction])());

const insert = db.prepare("insert into notes (text, data, big, password) values (?, ?, ?, ?)");
const select = () => db.prepare("select * from notes");
await show("statement", () => [insert.reader, insert.readonly, select().reader, insert.database === db]);
await show("run", () => insert.run(process.env.TEXT ?? "a", Buffer.from([0, 255]), 2n ** 60n, null));
await show("named", () =>
  db.prepare("insert into notes (text) values (@text) returning id").get({ text: "b" }),
);
await show("duplicate", () => insert.run("b", null, null, null), SqliteError);
await show("too few", () => insert.run("c"), RangeError);
await show("get", () => [select().get(), db.prepare("select 1 where 0").get()]);
await show("forms", () => [select().pluck().all(), select().raw().all(), select().expand().get()]);
await show("same names", () => db.prepare("select id, text as id, 7 from notes").raw().all());
await show("safe", () => select().safeIntegers().get());
await show("no rows", () => insert.raw(), TypeError);
await show("bind", () => db.prepare("select ? + 1").bind(2).pluck().get());
await show("bad bind", () => db.prepare("select ?").bind(1, 2) && "bound", RangeError);
await show("columns", () => select().columns());
await show("iterate", () => {
  for (const i of db.prepare(COUNT_TO).pluck().iterate()) if (i === 250) return i;
});

db.function("check_small", (i) => (i < 3 ? i * 2 : assertSmall()));
function assertSmall() {
  throw new RangeError("too large");
}
db.aggregate("joined", { start: "", step: (all, one) => all + one });
await show("functions", () => db.prepare("select check_small(2), joined(text) from notes").get());
await show("error midway", () => {
  for (const row of db.prepare(`select check_small(i) from (${COUNT_TO})`).iterate()) console.log(row);
});

const add = db.transaction((text) => insert.run(text, null, null, null).changes);
const addAll = db.transaction(async () => {});
await show("async transaction", addAll, TypeError);
await show("nested", () =>
  db
    .transaction(() => {
      add.deferred("c");
      try {
        add("c");
      } catch (error) {
        return [error.code, db.inTransaction];
      }
    })
    .immediate(),
);
await show(
  "rolled back",
  db.transaction(() => db.exec("insert or rollback into notes (text) values ('c')")),
);
await show("savepoint", () => [db.exec("savepoint s").inTransaction, db.exec("release s").inTransaction]);
await show("extension", () => db.loadExtension("./absent-extension"), SqliteError);
await show("backup", () => db.backup("data/copy.db"));
await show("memory", () =>
  new Database(new Database().exec("create table t (a)").serialize()).pragma("table_list"),
);

const notes = sqliteTable("notes", { id: integer().primaryKey(), text: text() });
const orm = drizzle(db);
await show("drizzle", () =>
  orm.transaction((tx) => tx.insert(notes).values({ text: "d" }).returning().all()),
);
const kysely = new Kysely({ dialect: new SqliteDialect({ database: db }) });
await show("kysely", () => kysely.insertInto("notes").values({ text: "e" }).executeTakeFirst());
await show("kysely rows", () =>
  kysely.transaction().execute((tx) => tx.selectFrom("log").selectAll().execute()),
);

await show("closed", () => db.close().open);
await show("after closing", () => insert.run("z", null, null, null), TypeError);
