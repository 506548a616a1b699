// The client takes the global `fetch` before Retake is loaded.
import { OpenAI } from "openai";

const client = new OpenAI();
const { record, replay } = await import("retake");

async function ask() {
  const stream = client.chat.completions.stream({
    model: "gpt-4o",
    messages: [{ role: "user", content: "Hi" }],
  });
  return stream.finalContent();
}

const { runId, value } = await record({}, ask);
await replay(runId, ask);
console.log(value);
