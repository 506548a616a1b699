// A plain tool loop on the openai client. Each tool run is reported on stderr, and gives a fresh random number.
import OpenAI from "openai";
import { tool } from "retake";

const client = new OpenAI();
const wrap = process.env.UNWRAPPED ? (_name, run) => run : tool;
const lookup = wrap("lookup", async ({ key }) => {
  process.stderr.write(`effect: ${key}\n`);
  if (process.env.DIE_IN === key) process.kill(process.pid, "SIGKILL");
  return { key, value: process.hrtime.bigint().toString() };
});

const messages = [
  { role: "system", content: `${process.env.PROMPT ?? "Be brief."} It is ${new Date().toISOString()}.` },
  { role: "user", content: `Ticket ${crypto.randomUUID()}` },
];
for (;;) {
  const request = { model: "gpt-4o", messages };
  const completion = process.env.STREAM
    ? await client.chat.completions.stream(request).finalChatCompletion()
    : await client.chat.completions.create(request);
  const { role, content, tool_calls } = completion.choices[0].message;
  messages.push({ role, content, tool_calls });
  if (!tool_calls?.length) {
    console.log(content);
    break;
  }
  const results = await Promise.all(
    tool_calls.map((call) => lookup(JSON.parse(call.function.arguments)).catch((error) => error.message)),
  );
  for (const [index, result] of results.entries()) {
    console.log(JSON.stringify(result));
    messages.push({ role: "tool", tool_call_id: tool_calls[index].id, content: JSON.stringify(result) });
  }
}
