import { join } from "node:path";
import { findOrInstallDatabases, startPostgres } from "../../test/support/databases.js";
import { serveModel } from "../lib/model.js";
import { bytesIn, inFolder, PRELOAD, program, startServer } from "../lib/processes.js";
import { figure, median, printTable, spread, target } from "../lib/report.js";

const WARM_UP = 500;
const PER_ROUND = 200;
const MEMORY_STEPS = [1000, 5000, 10_000];
const AT_ONCE = 20;
const TURNS_PER_CHAT = 4;
/** What counts as flat: compiled code and the connection pool still move a little. */
const FLAT = 1.1;
const REPLY = "Your order left our warehouse on Monday, and should arrive within three working days. ".repeat(
  8,
);

/** What recording adds to a streaming chat request in a warm server, and that server's memory. */
export function run({ rounds = 5 }) {
  return inFolder(async (dir) => {
    findOrInstallDatabases();
    const postgres = await startPostgres();
    const model = await serveModel({ turns: [{ text: REPLY, args: {} }] }, { streamed: true });
    const servers = [];
    async function start(...nodeArgs) {
      const [DATABASE_URL] = await postgres.createDatabase();
      const env = { DATABASE_URL, MODEL_URL: model.url };
      servers.push(await startServer(["--expose-gc", ...nodeArgs, program("chat-server.js")], { dir, env }));
      return client(servers.at(-1).url);
    }
    try {
      const [plain, recorded] = [await start(), await start("--require", PRELOAD)];
      await compare(plain, recorded, rounds);
      return await memoryOf(recorded, join(dir, "store"));
    } finally {
      await Promise.all(servers.map(({ stop }) => stop()));
      model.close();
      await postgres.stop();
    }
  });
}

function client(url) {
  const self = {
    count: 0,
    usage: async () => (await fetch(`${url}/usage`)).json(),
    health: async () => (await fetch(`${url}/health`)).text(),
    async chat() {
      const id = `chat-${Math.floor(self.count++ / TURNS_PER_CHAT)}`;
      const headers = { "content-type": "application/json", cookie: `session=${crypto.randomUUID()}` };
      const body = JSON.stringify({ id, text: `Where is order ${self.count}?` });
      const startedAt = performance.now();
      const response = await fetch(`${url}/chat`, { method: "POST", headers, body });
      const firstMs = performance.now() - startedAt;
      await response.text();
      return { firstMs, wholeMs: performance.now() - startedAt };
    },
    async chatUntil(count) {
      const lane = async () => {
        while (self.count < count) await self.chat();
      };
      await Promise.all(Array.from({ length: AT_ONCE }, lane));
    },
  };
  return self;
}

/** The two servers take turns with each request, so that whatever else the machine does slows both alike. */
async function compare(plain, recorded, rounds) {
  const both = [plain, recorded];
  for (const server of both) await server.chatUntil(WARM_UP);
  let before = await Promise.all(both.map(({ usage }) => usage()));
  async function round(send, count) {
    const times = [[], []];
    for (let sent = 0; sent < count; sent++)
      for (const side of [0, 1]) times[side].push(await send(both[side]));
    const after = await Promise.all(both.map(({ usage }) => usage()));
    const cpuMs = after.map((usage, side) => (usage.cpuMs - before[side].cpuMsAfter) / count);
    before = after;
    const medians = (name) => times.map((list) => median(list.map((time) => time[name])));
    return { cpuMs, firstMs: medians("firstMs"), wholeMs: medians("wholeMs") };
  }
  const chats = [];
  for (let done = 0; done < rounds; done++) chats.push(await round(({ chat }) => chat(), PER_ROUND));
  const other = await round(({ health }) => health(), 10 * PER_ROUND);

  const row = (Measure, values) => ({
    Measure,
    Without: spread(values.map(([without]) => without)),
    "Added by Retake": spread(values.map(([without, recorded]) => recorded - without)),
  });
  printTable(`A streaming chat request with three queries, in ms, ${rounds} rounds`, [
    row(
      "Until the first byte",
      chats.map(({ firstMs }) => firstMs),
    ),
    row(
      "Until the last byte",
      chats.map(({ wholeMs }) => wholeMs),
    ),
    row(
      "CPU",
      chats.map(({ cpuMs }) => cpuMs),
    ),
    row("CPU of a request that calls no model", [other.cpuMs]),
  ]);
}

async function memoryOf(server, store) {
  const memory = [];
  const start = server.count;
  for (const requests of MEMORY_STEPS) {
    await server.chatUntil(start + requests);
    memory.push({ requests, ...(await server.usage()) });
  }
  printTable(
    "Memory of that server, in MB after garbage collection",
    memory.map(({ requests, heapUsed, rss }) => ({
      "More requests": figure(requests),
      Heap: figure(heapUsed / 1e6),
      Resident: figure(rss / 1e6),
    })),
  );
  console.log(`\nEach request took ${figure(bytesIn(store) / server.count / 1000)} KB in the store.`);
  const growth = memory.at(-1).heapUsed / memory[0].heapUsed;
  return [target("A server's heap after 10,000 requests over that after 1,000", growth, FLAT)];
}
