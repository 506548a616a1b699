// A shop's support chat. Its only ties to Retake are `currentRunId` and `score` here, and `tool` in assistant.js.
import { readFileSync } from "node:fs";
import { serve } from "@hono/node-server";
import { Hono } from "hono";
import { streamText } from "hono/streaming";
import { currentRunId, score } from "retake";
import { answer } from "./assistant.js";
import { addMessage, latestMessages } from "./database.js";

const page = readFileSync(new URL("index.html", import.meta.url), "utf8");
const app = new Hono();

app.get("/", (c) => c.html(page));

app.post("/chat", async (c) => {
  // A real app would take the user from its sign-in.
  const user = c.req.header("x-user-id");
  const { chat, text } = await c.req.json();
  if (![user, chat, text].every((value) => value && typeof value === "string"))
    return c.text("Send the header x-user-id, and JSON with `chat` and `text`.", 400);

  const history = latestMessages(user, chat);
  const question = { role: "user", content: text };
  addMessage(user, chat, question);

  // The page sends this back with a thumb, so that the score lands on the run that gave the reply.
  c.header("x-run-id", currentRunId());
  return streamText(c, async (stream) => {
    let content = "";
    for await (const piece of answer(user, [...history, question])) {
      content += piece;
      await stream.write(piece);
    }
    addMessage(user, chat, { role: "assistant", content });
  });
});

app.post("/feedback", async (c) => {
  const { run, isGood } = await c.req.json();
  await score(run, { name: "thumbs", value: isGood ? 1 : 0 });
  return c.body(null, 204);
});

serve({ fetch: app.fetch, hostname: "127.0.0.1", port: Number(process.env.PORT ?? 3000) }, ({ port }) => {
  console.log(`Chat at http://127.0.0.1:${port}`);
});
