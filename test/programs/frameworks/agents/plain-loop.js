import { OpenAI } from "openai";
import { tool } from "retake";
import { lookup } from "../tools.js";

const client = new OpenAI();
const wrappedLookup = tool("lookup", lookup);
const tools = [{ type: "function", function: { name: "lookup" } }];

async function answer({ id, function: call }) {
  return { role: "tool", tool_call_id: id, content: await wrappedLookup(JSON.parse(call.arguments)) };
}

export async function converse({ prompt, onText }) {
  const messages = [{ role: "user", content: prompt }];
  for (;;) {
    const [{ message }] = (await client.chat.completions.create({ model: "gpt-4o", messages, tools }))
      .choices;
    if (!message.tool_calls?.length) return onText(message.content);
    messages.push(message, ...(await Promise.all(message.tool_calls.map(answer))));
  }
}
