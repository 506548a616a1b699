// Uses most of ioredis, and prints all that it gets. DRIVER names the package.
import { once } from "node:events";
import { inspect } from "node:util";

const { default: Redis } = await import(process.env.DRIVER);
const { REDIS_URL, CLUSTER_PORT, SENTINEL_PORT, EDIT = "" } = process.env;
const describe = (error) => [error.constructor.name, error instanceof Redis.ReplyError, error.message];
const plain = (value) =>
  value instanceof Error ? describe(value) : Array.isArray(value) ? value.map(plain) : value;
const show = (label, value) => console.log(label, inspect(plain(value), { depth: 5, breakLength: Infinity }));

const redis = new Redis(`${REDIS_URL}/2`, { keyPrefix: "app:", connectionName: "agent" });
show("status", redis.status);
redis.on("connect", () => show("connect", redis.status));
// What a listener does belongs to the run.
await new Promise((resolve) => redis.once("ready", () => redis.flushall().then(resolve)));
show("status", redis.status);
await redis.script("flush");

show("set", await redis.set("name", `Ada${EDIT}`, "EX", 100));
show("callback", await new Promise((resolve) => redis.get("name", (...given) => resolve(given))));
await redis.set("bytes", Buffer.of(0, 255, 1));
show("buffer", await redis.getBuffer("bytes"));
await redis.hset("login", "password", "tr0ub4dor-and-3");
show("missing", await redis.get("none"));
await redis.hset("user", { id: 1, plan: "pro" });
show("hash", [await redis.hgetall("user"), await redis.hgetallBuffer("user")]);
await redis.zadd("scores", 1.5, "a");
show("scores", await redis.zrange("scores", 0, -1, "WITHSCORES"));
show("error", await redis.incr("name").catch(describe));
show("raw", await redis.call("STRLEN", "app:name"));
show("wrong password", await redis.auth("nobody", "guess-0123").catch(describe));

const inner = (error, value) => show("inner callback", [error, value]);
show("pipeline", await redis.pipeline().incr("n").get("n", inner).incr("name").hgetall("user").exec());
show("multi", await redis.multi().incr("n").hgetall("user").getBuffer("name").incr("name").exec());
show("nested", await redis.pipeline().get("n").multi().incr("n").exec().get("n").exec());
show(
  "aborted",
  await redis
    .multi()
    .set("only a key")
    .exec()
    .catch((error) => [error, error.previousErrors]),
);
await redis.multi({ pipeline: false });
show("queued", [await redis.get("n"), await redis.exec()]);

const other = redis.duplicate({ lazyConnect: true, enableAutoPipelining: true });
show("lazy", other.status);
await redis.watch("n");
show("auto", await Promise.all([other.incr("n"), other.get("n"), other.hgetall("user")]));
show("lazy", other.status);
show("watched", await redis.multi().incr("n").exec());

for (const client of [redis, other]) {
  client.defineCommand("add", { numberOfKeys: 1, lua: "return redis.call('incrby', KEYS[1], ARGV[1])" });
  show("script", [await client.add("n", 10), await client.add("n", 10)]);
  await client.script("flush");
  show("lost script", await client.add("n", 10));
}
await redis.sadd(
  "set",
  Array.from({ length: 5 }, (_, index) => index),
);
show("scan", (await redis.sscanStream("set").toArray()).flat());

const subscriber = redis.duplicate();
show("subscribe", [await subscriber.subscribe("news"), await subscriber.psubscribe("log.*")]);
const heard = Promise.all([once(subscriber, "message"), once(subscriber, "pmessageBuffer")]);
await Promise.all([redis.publish("news", "hello"), redis.publish("log.a", "line")]);
show("messages", await heard);
show("unsubscribe", await subscriber.unsubscribe("news"));
subscriber.disconnect();

const down = new Redis(process.env.DOWN_URL, { lazyConnect: true, retryStrategy: null });
show(
  "down",
  await down
    .on("error", () => {})
    .connect()
    .catch(describe),
);

const cluster = new Redis.Cluster([{ host: "127.0.0.1", port: Number(CLUSTER_PORT) }], { lazyConnect: true });
show("cluster multi", await cluster.multi().set("{a}1", "x").get("{a}1").exec());
show("cluster", [await cluster.get("{a}1"), await cluster.pipeline().get("{a}1").exec(), cluster.status]);
const master = new Redis({
  sentinels: [{ host: "127.0.0.1", port: Number(SENTINEL_PORT) }],
  name: "main",
});
show("sentinel", [await master.set("via", "sentinel"), await master.get("via")]);
await Promise.all([cluster.quit(), master.quit(), other.quit()]);

redis.get("name").then((name) => show("before quit", name));
const ended = once(redis, "end");
show("quit", await redis.quit());
await ended;
show("closed", [redis.status, await redis.get("name").catch(describe)]);
