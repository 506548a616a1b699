// Keeps its history in Redis. MODE=serve answers requests, and MODE=library needs no preload.
import { once } from "node:events";
import { createServer } from "node:http";
import { record, replay, tool } from "retake";

const { DRIVER, REDIS_URL, OPENAI_BASE_URL, MODE, EXTRA } = process.env;
const driver = await import(DRIVER);
const isIoredis = DRIVER.startsWith("ioredis");
const url = `${REDIS_URL}/3`;
const open = async () =>
  isIoredis
    ? new driver.default(url, { enableAutoPipelining: true })
    : driver.createClient({ url }).connect();
const redis = await open();
const send = (...words) => (isIoredis ? redis.call(...words) : redis.sendCommand(words));
const refund = tool("refund", () => send("INCR", "refunds"));

async function answer(user) {
  const history = await send("LRANGE", `chat:${user}`, "0", "-1");
  const body = JSON.stringify({
    model: "gpt-4o",
    messages: [{ role: "user", content: `${user}: ${history}` }],
  });
  const headers = { "content-type": "application/json" };
  const reply = await fetch(`${OPENAI_BASE_URL}/chat/completions`, { method: "POST", headers, body });
  const text = (await reply.json()).choices[0].message.content;
  await redis.multi().append(`log:${user}`, text).incr(`turns:${user}`).exec();
  if (EXTRA) await send(...EXTRA.split(" "));
  const counts = [await send("INCRBY", `a:${user}`, "1"), await send("INCRBY", `b:${user}`, "100")];
  const saved = await send("RPUSH", `chat:${user}`, text);
  return JSON.stringify({ counts, saved, refunds: await refund(), seen: await send("EXISTS", text) });
}

if (MODE === "serve") {
  const subscriber = await open();
  await subscriber.subscribe("news", ...(isIoredis ? [] : [() => console.error("effect: news")]));
  subscriber.on("message", () => console.error("effect: news"));
  const server = createServer(async (request, response) => response.end(await answer(request.url.slice(1))));
  await once(server.listen(process.env.PORT, "127.0.0.1"), "listening");
  console.log("listening");
} else {
  if (MODE === "library") {
    const { runId, value } = await record({}, () => answer("ada"));
    console.log(value, (await replay(runId, () => answer("ada"))).value === value);
    console.log(await replay(runId, () => answer("bob")).catch((error) => error.divergence.reason));
  } else console.log(await answer("ada"));
  await redis.quit();
}
