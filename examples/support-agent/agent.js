// A support agent with a bug. Its only tie to Retake is `tool()`, which a framework's tools would not need.
import { tool } from "retake";
import { startScriptedModel } from "./model.js";

const ORDERS = { "A-1042": { item: "Desk lamp", totalCents: 4999, deliveredDaysAgo: 3 } };

const tools = {
  get_order: tool("get_order", async ({ id }) => {
    const { item, totalCents, deliveredDaysAgo } = ORDERS[id];
    // The bug: these are cents, and `refund` takes dollars.
    return { id, item, total: totalCents, deliveredDaysAgo };
  }),
  get_refund_policy: tool("get_refund_policy", async () => ({ damagedItems: "full refund", withinDays: 30 })),
  refund: tool("refund", async ({ id, dollars }) => {
    console.error(`[payments] $${dollars} has left the account`);
    return { id, refunded: dollars };
  }),
};

const offered = Object.keys(tools).map((name) => ({ type: "function", function: { name } }));
const messages = [
  { role: "system", content: `You are the shop's support agent. Today is ${new Date().toDateString()}.` },
  { role: "user", content: "My lamp arrived broken. The order is A-1042. Can I have my money back?" },
];

const model = await startScriptedModel();
for (;;) {
  const response = await fetch(`${model.url}/v1/chat/completions`, {
    method: "POST",
    headers: { "content-type": "application/json" },
    body: JSON.stringify({ model: "gpt-4o-mini", messages, tools: offered }),
  });
  const { message } = (await response.json()).choices[0];
  messages.push(message);
  if (!message.tool_calls) break;

  const results = message.tool_calls.map(async ({ id, function: call }) => {
    const result = await tools[call.name](JSON.parse(call.arguments));
    return { role: "tool", tool_call_id: id, content: JSON.stringify(result) };
  });
  messages.push(...(await Promise.all(results)));
}
console.log(`Agent: ${messages.at(-1).content}`);
model.close();
