// Records one run for each of $RUNS requests, 20 at a time, and reports its memory after each tenth of them.
import { writeSync } from "node:fs";
import { record, tool } from "../../dist/index.js";
import { complete, workload } from "./client.js";

const RUNS = Number(process.env.RUNS);
const AT_ONCE = 20;

const runTool = tool("run", async () => workload.turns[0].result);

async function handle(ticket) {
  const message = await complete([{ role: "user", content: `${workload.system} Ticket ${ticket}` }]);
  return runTool(JSON.parse(message.tool_calls[0].function.arguments));
}

const memory = [];
for (let done = 0; done < RUNS; ) {
  const tickets = Array.from({ length: AT_ONCE }, () => ++done);
  await Promise.all(tickets.map((ticket) => record({ name: `ticket-${ticket}` }, () => handle(ticket))));
  if (done % (RUNS / 10) !== 0) continue;
  // The first collection only queues the finalizers that let go of each request.
  globalThis.gc();
  await new Promise((resolve) => setTimeout(resolve, 50));
  globalThis.gc();
  memory.push({ runs: done, ...process.memoryUsage() });
}
writeSync(3, JSON.stringify({ memory }));
