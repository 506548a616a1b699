import { expect, onTestFinished, test } from "vitest";
import { find, freePort, startPostgres, startRedis } from "../support/databases.js";
import { createProject } from "../support/project.js";
import { bundle } from "./support.js";

// test/node/databases/sql-drivers.slow.test.js replays bundles of postgres.js and mysql2.
const PROGRAM = `
import Redis6 from "ioredis";
import Redis5 from "ioredis-5";
import pg from "pg";
import * as redis6 from "redis";
import * as redis5 from "redis-5";

const { DATABASE_URL, REDIS_URL: url, KEY = "count" } = process.env;
const pool = new pg.Pool({ connectionString: DATABASE_URL });
console.log((await pool.query("select random() as n")).rows);
await pool.query("select nothing").catch((error) => console.log(error instanceof pg.DatabaseError, error.code));
await pool.end();

for (const Redis of [Redis5, Redis6]) {
  const client = new Redis(url);
  await new Promise((resolve) => client.once("ready", resolve));
  console.log(await client.incr(KEY), await client.multi().incr(KEY).get(KEY).exec());
  await client.quit();
}
for (const { createClient, createClientPool } of [redis5, redis6]) {
  for (const client of [createClient({ url }), createClientPool({ url })]) {
    await client.connect();
    console.log(await client.incr(KEY), await client.multi().incr(KEY).get(KEY).exec());
    await client.close();
  }
}
`;

test.runIf(find("postgres") && find("redis"))(
  "a minified bundle of pg and the Redis clients replays with no server, unless a key changes",
  async () => {
    const [postgres, redis] = await Promise.all([startPostgres(), startRedis()]);
    onTestFinished(() => Promise.all([postgres.stop(), redis.stop()]));
    const project = createProject({ "main.js": PROGRAM });
    await bundle(project, "main.js", { external: ["pg-native"] });
    const env = { DATABASE_URL: (await postgres.createDatabase())[0], REDIS_URL: redis.url };
    const recorded = await project.retake(["record", "--", "node", "bundle.mjs"], { env });
    expect(recorded.stdout, recorded.stderr).toMatch(/true 42703\n1 .*\n11 \[ 12, '12' \]\n$/s);

    const nowhere = `127.0.0.1:${await freePort()}`;
    const down = { DATABASE_URL: `postgres://nobody@${nowhere}`, REDIS_URL: `redis://${nowhere}` };
    const replay = (more) =>
      project.retake(["replay", "last"], { env: { ...down, RETAKE_SANDBOX: "off", ...more } });
    const replayed = await replay();
    expect(replayed, replayed.stderr).toMatchObject({ code: 0, stdout: recorded.stdout });
    expect(await replay({ KEY: "other" })).toMatchObject({
      code: 3,
      stderr: expect.stringContaining("INCR"),
    });
  },
);
