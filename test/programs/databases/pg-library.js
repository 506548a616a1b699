// Three runs share a pool of one client, which was loaded and connected before Retake.
import pg from "pg";

const pool = new pg.Pool({ connectionString: process.env.DATABASE_URL, max: 1 });
await pool.query("CREATE TABLE t (n int)");
const { record, replay } = await import("retake");

const work = (from, n) => () =>
  new Promise((resolve, reject) => {
    from.query("INSERT INTO t VALUES ($1) RETURNING n", [n], (error, first) => {
      if (error) return reject(error);
      from.query("SELECT $1::int + 1 AS next", [first.rows[0].n], (_error, second) =>
        resolve(second.rows[0].next),
      );
    });
  });
const runs = await Promise.all([10, 20, 30].map((n) => record({}, work(pool, n))));
const cold = new pg.Pool({ connectionString: process.env.DATABASE_URL });
const replayed = [];
for (const [index, { runId }] of runs.entries())
  replayed.push((await replay(runId, work(cold, 10 * (index + 1)))).value);
const other = await replay(runs[0].runId, work(pool, 20)).catch((error) => error.code);
// The client that only pretended to connect now serves code in no run.
await work(cold, 40)();
console.log(
  JSON.stringify({
    replayed,
    other,
    rows: (await pool.query("SELECT n FROM t ORDER BY n")).rows.map(({ n }) => n),
  }),
);
await Promise.all([pool.end(), cold.end()]);
