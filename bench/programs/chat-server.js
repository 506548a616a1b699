// A chat server: each request reads its history, streams a model's reply to its client, and saves two messages.
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import pg from "pg";

const { DATABASE_URL, MODEL_URL, OPENAI_API_KEY } = process.env;
const SYSTEM = "You answer the questions of a shop's customers. ".repeat(80);

const pool = new pg.Pool({ connectionString: DATABASE_URL });
await pool.query("create unlogged table messages (id serial, chat text, role text, content text)");
await pool.query("create index on messages (chat)");
const save = (...values) =>
  pool.query("insert into messages (chat, role, content) values ($1, $2, $3)", values);

async function chat(request, response) {
  const { id, text } = await json(request);
  await save(id, "user", text);
  const { rows } = await pool.query("select role, content from messages where chat = $1 order by id", [id]);
  const reply = await fetch(`${MODEL_URL}/v1/chat/completions`, {
    method: "POST",
    headers: { "content-type": "application/json", authorization: `Bearer ${OPENAI_API_KEY}` },
    body: JSON.stringify({
      model: "gpt-4o",
      stream: true,
      messages: [{ role: "system", content: SYSTEM }, ...rows],
    }),
  });
  response.writeHead(200, { "content-type": "text/event-stream" });
  let events = "";
  for await (const piece of reply.body.pipeThrough(new TextDecoderStream())) {
    events += piece;
    response.write(piece);
  }
  const deltas = events.match(/^data: \{.*/gm).map((line) => JSON.parse(line.slice(6)).choices[0].delta);
  await save(id, "assistant", deltas.map(({ content = "" }) => content).join(""));
  response.end();
}

/** Waits until the runs of earlier requests have closed, since that work is part of their cost. */
async function usage() {
  await sleep(4500);
  const { user, system } = process.cpuUsage();
  // The first collection only queues the finalizers that let go of each request.
  globalThis.gc();
  await sleep(50);
  globalThis.gc();
  const afterGc = process.cpuUsage();
  return {
    cpuMs: (user + system) / 1000,
    cpuMsAfter: (afterGc.user + afterGc.system) / 1000,
    ...process.memoryUsage(),
  };
}

const server = createServer({ keepAliveTimeout: 600_000 }, async (request, response) => {
  if (request.url === "/usage") response.end(JSON.stringify(await usage()));
  else if (request.url === "/health") response.end("ok");
  else await chat(request, response);
});
server.listen(0, "127.0.0.1", () => console.log(`http://127.0.0.1:${server.address().port}`));
