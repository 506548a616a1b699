// The agent of shop.js as a program, on plain fetch so that it starts quickly. Its order is named by its tape.
import { basename } from "node:path";
import { tool } from "retake";

const lookup = tool("lookup", async ({ order }) => {
  // Only a suite sets PROMPT, and it shows the stderr of a program that fails.
  if (process.env.PROMPT) {
    process.stderr.write("The tool ran\n");
    process.exit(1);
  }
  return { order, status: "late" };
});

const messages = [
  { role: "system", content: process.env.PROMPT ?? "Be brief." },
  { role: "user", content: basename(process.env.RETAKE_TAPE, ".retake") },
];

async function ask() {
  const response = await fetch(`${process.env.OPENAI_BASE_URL}/chat/completions`, {
    method: "POST",
    headers: { "content-type": "application/json" },
    body: JSON.stringify({ model: "gpt-4o", messages }),
  });
  return (await response.json()).choices[0].message;
}

const asked = await ask();
const [call] = asked.tool_calls;
const result = await lookup(JSON.parse(call.function.arguments));
messages.push(asked, { role: "tool", tool_call_id: call.id, content: JSON.stringify(result) });
console.log((await ask()).content);
