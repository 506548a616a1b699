// Serves graph.js. With the argument `lazy`, the first request creates the tables.
import { serve } from "@hono/node-server";
import { Command } from "@langchain/langgraph";
import { Hono } from "hono";
import { streamSSE } from "hono/streaming";
import { nanoid } from "nanoid";
import { checkpointer, graph } from "./graph.js";

let ready;
const setUp = () => (ready ??= checkpointer.setup());
if (process.argv[2] !== "lazy") await setUp();

async function turnOf(context) {
  await setUp();
  const { thread, text, resume } = await context.req.json();
  const input = resume ? new Command({ resume }) : { messages: [{ role: "user", content: text }] };
  return { input, config: { configurable: { thread_id: thread }, metadata: { turn: nanoid() } } };
}

const app = new Hono();

app.post("/chat", async (context) => {
  const { input, config } = await turnOf(context);
  const { messages, __interrupt__: interrupts } = await graph.invoke(input, config);
  return context.json({
    turn: config.metadata.turn,
    messages: messages.map(({ id, content }) => ({ id, content })),
    interrupts,
  });
});

app.post("/stream", async (context) => {
  const { input, config } = await turnOf(context);
  return streamSSE(context, async (stream) => {
    const events = await graph.stream(input, { ...config, streamMode: ["messages", "updates", "custom"] });
    for await (const [event, data] of events) await stream.writeSSE({ event, data: JSON.stringify(data) });
  });
});

serve({ fetch: app.fetch, hostname: "127.0.0.1", port: 0 }, ({ port }) =>
  console.log(`http://127.0.0.1:${port}`),
);
