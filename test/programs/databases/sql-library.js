// With no preload: records overlapping runs that wait for one connection, and replays each by itself.
import mysql from "mysql2";
import postgres4 from "postgres";
import postgres3 from "postgres-3";
import { fork, record, replay } from "retake";

const { DATABASE_URL, DOWN_URL, DRIVERS } = process.env;

/** `ask` makes its second statement from the driver's callback. */
function open(driver, url) {
  if (driver === "mysql2") {
    const pool = mysql.createPool({ uri: url, connectionLimit: 1 });
    const ask = (word) =>
      new Promise((resolve, reject) => {
        pool.query("select ? as word", [word], (error, first) => {
          if (error) return reject(error);
          pool.execute("select upper(?) as word", [first[0].word], (error, second) =>
            error ? reject(error) : resolve(second[0].word),
          );
        });
      });
    return {
      ask,
      run: async (text) => (await pool.promise().query(text))[0],
      end: () => pool.promise().end(),
    };
  }
  const sql = (driver === "postgres" ? postgres4 : postgres3)(url, { max: 1 });
  async function ask(word) {
    let second;
    await sql`select ${word}::text as word`.forEach((row) => {
      second = sql`select upper(${row.word}) as word`.execute();
    });
    return (await second)[0].word;
  }
  return { ask, run: sql.unsafe, end: () => sql.end() };
}

for (const driver of DRIVERS.split(",")) {
  const [up, down] = [open(driver, DATABASE_URL), open(driver, DOWN_URL)];
  const words = ["a", "b", "c"];
  const runs = await Promise.all(words.map((word) => record({ name: word }, () => up.ask(word))));
  const forked = (text) => fork(runs[0].runId, { at: 1 }, async () => (await up.run(text))[0].n);
  const live = [
    (await forked("select 7 as n")).value,
    await forked("select refund() as n").catch(({ message }) => /tried to write/.exec(message)?.[0]),
  ];
  await up.end();
  const replayed = [];
  for (const [at, { runId }] of runs.entries())
    await replay(runId, async () => replayed[replayed.push(await down.ask(words[at])) - 1]);
  const other = await replay(runs[0].runId, () => down.ask("b")).catch(() => "diverged");
  console.log(driver, runs.map(({ value }) => value).join(), replayed.join(), other, ...live);
  await down.end();
}
