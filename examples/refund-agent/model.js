// A scripted stand-in for OpenAI's chat API. Its large model is always rate limited.
import { createServer } from "node:http";
import { json } from "node:stream/consumers";

const order = "A-1042";

/** What to do next, given the last tool result. */
function nextMove(result) {
  if (result === undefined)
    return { text: "I need the order's details.", tool: "look_up_order", args: { order } };
  if (result.item) {
    return {
      text: "It arrived broken, so a full refund is due.",
      tool: "refund",
      args: { order, usd: result.usd },
    };
  }
  if (result.needs) {
    const args = { order, summary: "Broken on arrival" };
    return { text: `This refund needs ${result.needs}.`, tool: "escalate", args };
  }
  if (result.ticket) return { text: `A manager will approve your refund. Your ticket is ${result.ticket}.` };
  return { text: result.refunded ? `I have refunded $${result.usd}.` : "I could not settle this." };
}

function chunksFor({ model, messages }) {
  const last = messages.at(-1);
  const result = last.content.startsWith("{") ? JSON.parse(last.content) : {};
  const { text, tool, args } = nextMove(last.role === "tool" ? result : undefined);
  const chunk = (delta, finish_reason = null) => ({ model, choices: [{ index: 0, delta, finish_reason }] });
  const call = { index: 0, id: `call_${messages.length}`, type: "function" };
  const calls = tool && [{ ...call, function: { name: tool, arguments: JSON.stringify(args) } }];
  return [
    chunk({ role: "assistant", content: text }),
    chunk({ tool_calls: calls }, tool ? "tool_calls" : "stop"),
    { model, choices: [], usage: { prompt_tokens: 60 * messages.length, completion_tokens: 24 } },
  ];
}

async function answer(request, response) {
  const body = await json(request);
  if (body.model === "gpt-4o") {
    response.writeHead(429, { "content-type": "application/json", "retry-after-ms": "200" });
    response.end(JSON.stringify({ error: { message: "Rate limit reached", type: "rate_limit_error" } }));
    return;
  }
  const events = [...chunksFor(body).map((chunk) => JSON.stringify(chunk)), "[DONE]"];
  response.writeHead(200, { "content-type": "text/event-stream" });
  response.end(events.map((event) => `data: ${event}\n\n`).join(""));
}

const server = createServer((request, response) => {
  answer(request, response).catch((error) => response.writeHead(400).end(error.message));
});
server.listen(Number(process.env.PORT ?? 4141), "127.0.0.1", () => {
  console.log(`http://127.0.0.1:${server.address().port}/v1`);
});
