// Uses most of postgres.js, in each of its builds, and prints what it gets.
import { createRequire } from "node:module";
import { inspect } from "node:util";
import { eq } from "drizzle-orm";
import { integer, pgTable, text, timestamp } from "drizzle-orm/pg-core";
import { drizzle } from "drizzle-orm/postgres-js";
import postgres4 from "postgres";
import postgres3 from "postgres-3";

const url = process.env.DATABASE_URL;
const builds = { 4: postgres4, 3: postgres3, "3 cjs": createRequire(import.meta.url)("postgres-3") };

class Point {
  #parts;
  constructor(text) {
    this.#parts = text.slice(1, -1).split(",").map(Number);
  }
  sum() {
    return this.#parts[0] + this.#parts[1];
  }
}

class Row {
  constructor(fields) {
    Object.assign(this, fields);
  }
  greet() {
    return `hello ${this.fullName}`;
  }
}

for (const [build, postgres] of Object.entries(builds)) {
  const show = (label, value) =>
    console.log(`${build} ${label}: ${inspect(value, { depth: 5, breakLength: Infinity, compact: true })}`);
  const failure = (error) => [error instanceof postgres.PostgresError, error.code ?? error.message];
  const sql = postgres(url, { max: 2, onnotice() {} });

  await sql`drop table if exists notes`;
  await sql`create table notes (id int primary key, body text, tags text[], at timestamptz, data jsonb, bytes bytea)`;
  const note = { id: 1, body: process.env.BODY ?? "one", at: new Date(0), bytes: Buffer.from([255, 0]) };
  const inserted = await sql`insert into notes ${sql(note)}`;
  show("insert", [inserted, inserted.count, inserted.command]);
  await sql`update notes set ${sql({ tags: ["a", "b"] })}, data = ${sql.json({ a: [1] })} where id in ${sql([1, 2])}`;
  const rows = await sql`select * from ${sql("notes")} ${sql`where id = ${1}`}`;
  show("select", [rows, rows.count, rows.columns.map(({ name, type }) => `${name} ${type}`)]);
  show("unsafe", await sql.unsafe("select $1::int8 as big, 'NaN'::float8 as nan", [5]));
  show("values", await sql`select 1 as a, 2 as a`.values());
  await sql`select 'correct' || ' horse battery' as password`.values();
  show("raw", await sql`select 12`.raw());
  show("simple", await sql`select 1 as a; select 2 as b`.simple());
  const described = await sql`delete from notes where id = ${1} returning body`.describe();
  show("describe", [described.string, described.types, described.columns[0].name]);
  show("file", await sql.file("query.sql", [7]));
  show("at once", await Promise.all([1, 2, 3, 4].map(async (n) => (await sql`select ${n}::int as n`)[0].n)));

  const duplicate = await sql`insert into notes (id) values (${1})`.catch((error) => error);
  show("error", [...failure(duplicate), duplicate.constraint_name, duplicate.query]);
  show("undefined", await sql`select ${undefined}`.catch(failure));
  const slow = sql`select pg_sleep(20)`.execute();
  setTimeout(() => slow.cancel(), 150);
  show("cancel", await slow.catch(failure));

  const series = (from = sql) => from`select generate_series(1, 5) as n`;
  const pages = [];
  for await (const page of series().cursor(2)) pages.push(page.map(({ n }) => n));
  for await (const page of series().cursor(2)) if (pages.push(page.length)) break;
  await series().cursor(5, (page) => void pages.push(page.length));
  await series().cursor(1, () => pages.push("closed") && sql.CLOSE);
  show("cursors", pages);
  const seen = [];
  show("forEach", [(await series().forEach(({ n }) => void seen.push(n))).count, seen.splice(0)]);
  const divided = sql`select 2 / (2 - n) as n from generate_series(0, 3) n`.forEach(
    ({ n }) => void seen.push(n),
  );
  show("forEach error", [await divided.catch(failure), seen]);

  const committed = await sql.begin("isolation level serializable", async (tx) => {
    await tx`insert into notes (id) values (2)`;
    const inner = await tx.savepoint((sp) => sp`insert into notes (id) values (2)`).catch(failure);
    const ids = await Promise.all([3, 4].map((id) => tx`insert into notes (id) values (${id}) returning id`));
    let count = 0;
    for await (const page of series(tx).cursor(3)) count += page.length;
    return [inner, ids.flat(), count, await tx.file("query.sql", [8])];
  });
  show("begin", committed);
  const caught = sql.begin(async (tx) => {
    await tx`delete from notes`;
    await tx`select 1 / 0`.catch(() => {});
  });
  show("rollback", [await caught.catch(failure), await sql`select count(*)::int from notes`]);
  const pair = (n) => sql.begin((tx) => [tx`select ${n}::int as n`, tx`select ${-n}::int as n`]);
  show("queued transactions", (await Promise.all([1, 2, 3].map(pair))).flat(2));

  const reserved = await sql.reserve();
  await reserved`set application_name = 'mine'`;
  show("reserve", await reserved.unsafe("show application_name"));
  reserved.release();
  if (sql.batch) show("batch", await sql.batch([sql`select 1 as a`, sql`select ${"b"}::text as b`]));

  const last = sql`select 'last' as word`.execute();
  await sql.end();
  show("end", [await last, await sql`select 1`.catch(failure)]);

  const custom = postgres(url, {
    types: { point: { to: 600, from: [600], serialize: String, parse: (text) => new Point(text) } },
    transform: { ...postgres.camel, row: (row) => new Row(row) },
  });
  const [row] = await custom`select 'ann' as full_name, point(1, 2) as one, array[point(3, 4)] as many`;
  show("custom", [row.greet(), row.one.sum(), row.many[0].sum()]);
  await custom.end();

  const down = postgres(process.env.DOWN_URL);
  show("down", [await down`select 1`.catch(failure), await down.begin(() => {}).catch(failure)]);
  await down.end();

  const client = postgres(url);
  const notes = pgTable("notes", { id: integer(), body: text(), at: timestamp({ withTimezone: true }) });
  const db = drizzle(client);
  await db.transaction((tx) => tx.update(notes).set({ body: "new" }).where(eq(notes.id, 1)));
  show("drizzle", await db.select().from(notes).where(eq(notes.id, 1)));
  await client.end();
}
