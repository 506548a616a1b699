// Uses most of node-redis, and prints all that it gets. DRIVER names the package.
import { inspect } from "node:util";

const driver = await import(process.env.DRIVER);
const { createClient, createClientPool, createCluster, createSentinel, defineScript, RESP_TYPES } = driver;
const { REDIS_URL, CLUSTER_PORT, SENTINEL_PORT, EDIT = "" } = process.env;
const describe = (error) => [
  error instanceof driver[error.constructor.name],
  error.constructor.name,
  error.message,
];
const show = (label, value) => console.log(label, inspect(value, { depth: 5, breakLength: Infinity }));

const add = defineScript({
  NUMBER_OF_KEYS: 1,
  SCRIPT: "return redis.call('incrby', KEYS[1], ARGV[1])",
  parseCommand(parser, key, amount) {
    parser.pushKey(key);
    parser.push(String(amount));
  },
});
const url = `${REDIS_URL}/2`;
const redis = createClient({ url, name: "agent", keyPrefix: "app:", scripts: { add } });
for (const event of ["connect", "ready"]) redis.on(event, () => show(event, [redis.isOpen, redis.isReady]));
// What a listener does belongs to the run.
const flushed = new Promise((resolve) => redis.once("ready", () => resolve(redis.flushAll())));
show("connected", (await redis.connect()) === redis);
await flushed;
await redis.scriptFlush();

show("set", await redis.set("name", `Ada${EDIT}`, { EX: 100 }));
show("callback", await new Promise((resolve) => redis.legacy().echo("hi", (...given) => resolve(given))));
await redis.set("bytes", Buffer.of(0, 255, 1));
show("buffer", await redis.withTypeMapping({ [RESP_TYPES.BLOB_STRING]: Buffer }).get("bytes"));
await redis.hSet("login", { password: "tr0ub4dor-and-3" });
show("missing", await redis.get("none"));
await redis.hSet("user", { id: 1, plan: "pro" });
show("hash", [
  await redis.hGetAll("user"),
  await redis.withTypeMapping({ [RESP_TYPES.MAP]: Map }).hGetAll("user"),
]);
await redis.zAdd("scores", { score: Infinity, value: "a" });
show("scores", await redis.zRangeWithScores("scores", 0, -1));
show("error", await redis.incr("name").catch(describe));
show("raw", await redis.sendCommand(["ECHO", "raw"]));
show("wrong password", await redis.auth({ username: "nobody", password: "guess-0123" }).catch(describe));

show("pipeline", await redis.multi().incr("n").hGetAll("user").execAsPipeline());
show("multi", await redis.multi().incr("n").hGetAll("user").add("n", 5).exec());
const partly = await redis
  .multi()
  .incr("n")
  .incr("name")
  .exec()
  .catch((error) => error);
show("partly", [describe(partly), partly.replies[0], describe(partly.replies[1])]);

const other = await redis.duplicate({ RESP: 3, clientSideCache: { ttl: 0 } }).connect();
await redis.watch("n");
show("at once", await Promise.all([other.incr("n"), other.get("name")]));
show("cached", await other.get("name"));
show("watched", await redis.multi().incr("n").exec().catch(describe));
await redis.scriptFlush();
show("script", [await redis.add("n", 10), await redis.add("n", 10)]);
await redis.sAdd("set", ["1", "2", "3"]);
for await (const members of redis.sScanIterator("set")) show("scan", members);

const subscriber = await redis.duplicate().connect();
const messages = [];
let onBoth;
const heard = new Promise((resolve) => (onBoth = resolve));
const listener = (...message) => messages.push(message) === 2 && onBoth();
await subscriber.subscribe("news", listener);
await subscriber.pSubscribe("log.*", listener, true);
await Promise.all([redis.publish("news", "hello"), redis.publish("log.a", "line"), heard]);
await subscriber.unsubscribe("news", listener);
show("messages", [messages, await redis.publish("news", "nobody hears this")]);
subscriber.destroy();

const down = createClient({ url: process.env.DOWN_URL, socket: { reconnectStrategy: false } });
show(
  "down",
  await down
    .on("error", () => {})
    .connect()
    .catch((error) => error.code),
);

const pool = createClientPool({ url }, { maximum: 1 });
await pool.connect();
show("pool", await Promise.all([pool.incr("pooled"), pool.incr("pooled")]));
const cluster = await createCluster({ rootNodes: [{ url: `redis://127.0.0.1:${CLUSTER_PORT}` }] }).connect();
show("cluster", [await cluster.multi().set("{a}1", "x").get("{a}1").exec(), await cluster.get("{a}1")]);
const sentinelRootNodes = [{ host: "127.0.0.1", port: Number(SENTINEL_PORT) }];
const master = await createSentinel({ name: "main", sentinelRootNodes }).connect();
show("sentinel", [await master.set("via", "sentinel"), await master.get("via")]);
await Promise.all([pool.close(), cluster.close(), master.close(), other.close()]);

redis.get("name").then((name) => show("before quit", name));
let ends = 0;
await redis.on("end", () => ends++).quit();
show("closed", [ends, redis.isOpen, await redis.get("name").catch(describe)]);
