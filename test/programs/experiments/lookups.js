// A tool loop on plain fetch, which starts faster than an SDK. Each tool run is reported on stderr.
import { tool } from "retake";

const lookup = tool("lookup", async ({ key }) => {
  process.stderr.write(`effect: ${key}\n`);
  return { key, value: process.hrtime.bigint().toString() };
});

const messages = [{ role: "user", content: "Look these up." }];
for (;;) {
  const response = await fetch(`${process.env.OPENAI_BASE_URL}/chat/completions`, {
    method: "POST",
    headers: { "content-type": "application/json" },
    body: JSON.stringify({ model: "gpt-4o", messages }),
  });
  const { role, content, tool_calls: calls } = (await response.json()).choices[0].message;
  messages.push({ role, content, tool_calls: calls });
  if (!calls?.length) break;
  const results = await Promise.all(
    calls.map((call) => lookup(JSON.parse(call.function.arguments)).catch((error) => error.message)),
  );
  for (const [index, result] of results.entries()) {
    console.log(JSON.stringify(result));
    messages.push({ role: "tool", tool_call_id: calls[index].id, content: JSON.stringify(result) });
  }
}
