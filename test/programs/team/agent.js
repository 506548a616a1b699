// Asks a model, charges a card through a worker, and with WAIT set goes on only when its input ends.
import { once } from "node:events";
import { isMainThread, parentPort, Worker } from "node:worker_threads";
import { record, tool } from "retake";

const charge = tool("charge", (cents) => {
  process.stderr.write(`effect: ${cents}\n`);
  return { id: Math.random() };
});

async function work() {
  const response = await fetch(`${process.env.OPENAI_BASE_URL}/chat/completions`, {
    method: "POST",
    headers: { "content-type": "application/json" },
    body: JSON.stringify({ model: "gpt-4o", messages: [{ role: "user", content: "How much?" }] }),
  });
  console.log((await response.json()).choices[0].message.content, charge(500).id);
  if (process.env.WORKER) console.log(await once(new Worker(new URL(import.meta.url)), "message"));
  if (process.env.WAIT) await once(process.stdin.resume(), "end");
}

if (!isMainThread) parentPort.postMessage(charge(7).id);
else if (process.env.LIBRARY) await record({ name: "checkout" }, work);
else await work();
