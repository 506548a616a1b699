// A small agent that tests can import or run. Each tool run is reported on stderr.
import OpenAI from "openai";
import { tool } from "retake";

const lookup = tool("lookup", async ({ order }) => {
  process.stderr.write(`effect: ${order}\n`);
  return { order, status: "late" };
});

export async function handle(ticket) {
  const client = new OpenAI({ maxRetries: 0 });
  const messages = [
    { role: "system", content: process.env.PROMPT ?? "Be brief." },
    { role: "user", content: `${ticket} ${crypto.randomUUID()} ${Date.now()}` },
  ];
  for (;;) {
    const stream = client.chat.completions.stream({
      model: "gpt-4o",
      messages,
      stream_options: { include_usage: true },
    });
    const { role, content, tool_calls } = (await stream.finalChatCompletion()).choices[0].message;
    if (!tool_calls?.length) return content;
    messages.push({ role, content, tool_calls });
    for (const call of tool_calls) {
      const result = await lookup(JSON.parse(call.function.arguments));
      messages.push({ role: "tool", tool_call_id: call.id, content: JSON.stringify(result) });
    }
  }
}
