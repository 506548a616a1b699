import OpenAI from "openai";
import { decide, tool } from "retake";

const tools = {
  check_stock: tool("check_stock", () => ({ stock: 3 })),
  get_price: tool("get_price", () => ({ usd: 40 })),
};

const client = new OpenAI({ maxRetries: 0 });
const messages = [
  { role: "system", content: "You sell lamps." },
  { role: "user", content: process.env.QUESTION ?? "Can I order a desk lamp?" },
];

for (;;) {
  const stream = client.chat.completions.stream({
    model: "gpt-4o-mini",
    messages,
    tools: Object.keys(tools).map((name) => ({ type: "function", function: { name, parameters: {} } })),
    stream_options: { include_usage: true },
  });
  const { content, tool_calls: calls = [] } = await stream.finalMessage();
  if (calls.length === 0) {
    decide({ options: ["answer", "escalate"], chosen: "answer", rationale: "A routine question" });
    console.log(content);
    break;
  }
  const results = calls.map(async ({ id, function: call }) => {
    const result = await tools[call.name](JSON.parse(call.arguments));
    return { role: "tool", tool_call_id: id, content: JSON.stringify(result) };
  });
  messages.push({ role: "assistant", content, tool_calls: calls }, ...(await Promise.all(results)));
}
