// Uses what postgres.js streams: a notification, and COPY in both directions.
import { Readable } from "node:stream";
import { text } from "node:stream/consumers";
import { pipeline } from "node:stream/promises";

for (const driver of process.env.DRIVERS.split(",")) {
  const sql = (await import(driver)).default(process.env.DATABASE_URL, { onnotice() {} });
  await sql.begin(async (tx) => {
    await tx`create temporary table lines (n int) on commit drop`;
    await pipeline(Readable.from(["1\n2\n"]), await tx`copy lines from stdin`.writable());
    console.log(JSON.stringify(await text(await tx`copy lines to stdout`.readable())));
  });
  let hear;
  const heard = new Promise((resolve) => {
    hear = resolve;
  });
  await sql.listen("news", (payload) => hear(sql`select upper(${payload}) as word`));
  await sql.notify("news", "hello");
  console.log((await heard)[0].word);
  await sql.end();
}
