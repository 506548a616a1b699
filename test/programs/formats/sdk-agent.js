import Anthropic from "@anthropic-ai/sdk";
import { tool } from "retake";

const client = new Anthropic();
const stock = tool("stock", async ({ item }) => ({ item, left: item.length }));
const image = { type: "base64", media_type: "image/png", data: "QUJDabcd".repeat(1000) };
const messages = [
  {
    role: "user",
    content: [
      { type: "text", text: "Is this in stock?" },
      { type: "image", source: image },
    ],
  },
];

for (;;) {
  const request = { model: "claude-sonnet-4-5", max_tokens: 100, system: "Be brief.", messages };
  const { content } = await client.messages.stream(request).finalMessage();
  const calls = content.filter(({ type }) => type === "tool_use");
  if (calls.length === 0) break;
  const results = calls.map(async ({ id, input }) => ({
    type: "tool_result",
    tool_use_id: id,
    content: JSON.stringify(await stock(input)),
  }));
  messages.push({ role: "assistant", content }, { role: "user", content: await Promise.all(results) });
}
