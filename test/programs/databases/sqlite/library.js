// Records and replays a function, with no preload. All that it uses was opened before the first run.
import { createClient } from "@libsql/client";
import { listRuns, record, replay } from "retake";

const { default: Database } = await import(process.env.DRIVER);
const db = new Database("app.db");
db.exec("create table notes (text)");
const earlier = db.prepare("insert into notes values ('earlier')");
const client = createClient({ url: "file:app.db" });
const count = () => db.prepare("select count(*) as n from notes").get().n;

async function work(text) {
  db.pragma("user_version = 3");
  db.transaction(() => db.prepare("insert into notes values (?)").run(text))();
  await client.batch([{ sql: "insert into notes values (?)", args: [text] }], "write");
  await client.batch(["insert into notes values (1)", "select * from absent"]).catch(() => {});
  await listRuns();
  return count();
}

async function trial(label, recorded, replayed = recorded) {
  const { value, runId } = await record({}, recorded);
  const again = await replay(runId, replayed).then(
    (result) => result.value,
    (error) => error.code,
  );
  console.log(label, value, again, count(), db.inTransaction);
}
await trial("same", () => work("a"));
await trial(
  "changed",
  () => work("a"),
  () => work("b"),
);
await trial(
  "stopped at BEGIN",
  count,
  db.transaction(() => {}),
);
await trial("earlier", () => earlier.run().changes);
