// Makes a step of each kind and an event of each type. Tapes that released versions recorded of it are
// replayed by every later one, so what it does must never change: write another program instead.
import { once } from "node:events";
import { text } from "node:stream/consumers";
import { Worker } from "node:worker_threads";
import { decide, emit, step, tool } from "retake";
import { dispatch } from "retake/hooks";

const { MODEL = "http://127.0.0.1:1", SHOP_API_KEY } = process.env;
const image = `data:image/png;base64,${Buffer.from("A picture. ".repeat(400)).toString("base64")}`;
const messages = [
  { role: "system", content: `It is ${new Date().toISOString()}. Ticket ${crypto.randomUUID()}.` },
  { role: "user", content: [{ type: "image_url", image_url: { url: image } }] },
];

async function ask(stream) {
  const response = await fetch(`${MODEL}/v1/chat/completions?key=${SHOP_API_KEY}`, {
    method: "POST",
    headers: { "content-type": "application/json" },
    body: JSON.stringify({ model: "gpt-4o", messages, stream, stream_options: { include_usage: true } }),
  });
  return response.text();
}

const { message } = JSON.parse(await ask(false)).choices[0];
const tools = { stock: async () => new Map([["lamp", 2n]]), refund: async () => "refunded" };
const hooks = [
  {
    name: "no-refunds",
    before: ({ name }) => (name === "refund" ? { action: "skip", output: "no" } : undefined),
  },
];
const calls = message.tool_calls.map(({ id, function: { name } }) => ({ id, name, args: {} }));
console.log(await dispatch({ tools, calls, hooks }).then((results) => results.map(({ output }) => output)));

messages.push({ role: "assistant", content: "Checked." }, { role: "user", content: `Key: ${SHOP_API_KEY}` });
console.log((await ask(true)).split("\n\n").length, "events");

const binary = await fetch(`${MODEL}/upload`, { method: "PUT", body: new Uint8Array([0, 255]) });
console.log(binary.status, await binary.text());

const pages = tool("pages", async function* () {
  yield step("inner", () => new Date(0));
  throw new RangeError("No more pages");
});
try {
  for await (const page of pages()) console.log(page);
} catch (error) {
  console.log(error instanceof RangeError, error.message);
}

await new Promise((resolve) => setTimeout(resolve, 5));
decide({ options: ["ship", "wait"], chosen: "ship", rationale: "In stock" }).setOutcome("Shipped");
emit({
  kind: "harness_iteration",
  harness_id: "h",
  iteration: 1,
  outcome: "done",
  budget_remaining_tokens: 0,
});

const worker = `require("node:worker_threads").parentPort.postMessage(require("retake").step("far", Math.random))`;
console.log(...(await once(new Worker(worker, { eval: true }), "message")));
console.log(await text(process.stdin), Math.random());
