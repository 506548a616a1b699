// A route on a host that allows no preload, and that ends its process as soon as the promised work is done.
import { serve } from "@hono/node-server";
import { currentRunId, flush, label, recorded } from "retake";
import { chat } from "./chat.js";

const POST = recorded(async (request) => {
  const body = await request.json();
  label({ user: `user-of-${body.id}` });
  if (request.headers.has("x-last") && !process.env.REPLAYING)
    flush().then(() => process.kill(process.pid, "SIGKILL"));
  const stream = (await chat(body)).pipeThrough(new TextEncoderStream());
  return new Response(stream, { headers: { "x-run": currentRunId() } });
});

serve({ fetch: POST, port: 0, hostname: "127.0.0.1" }, ({ port }) =>
  console.log(`listening on http://127.0.0.1:${port}`),
);
