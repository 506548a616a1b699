// A scripted stand-in for a model, speaking OpenAI's protocol on loopback, so that the demo needs no key.
import { once } from "node:events";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";

function call(name, args) {
  return { id: `call_${name}`, type: "function", function: { name, arguments: JSON.stringify(args) } };
}

function nextMessage(messages) {
  function resultOf(name) {
    const answer = messages.find((message) => message.tool_call_id === `call_${name}`);
    return answer && JSON.parse(answer.content);
  }
  const order = resultOf("get_order");
  const refund = resultOf("refund");

  if (!order) {
    const tool_calls = [call("get_order", { id: "A-1042" }), call("get_refund_policy", {})];
    return { content: "I'll check the order and our refund policy.", tool_calls };
  }
  if (!refund) {
    const tool_calls = [call("refund", { id: order.id, dollars: order.total })];
    return { content: "It arrived damaged within 30 days, so the whole total is due.", tool_calls };
  }
  return { content: `Sorry about the lamp! I have refunded **$${refund.refunded}** to your card.` };
}

function completion({ model, messages }) {
  const message = { role: "assistant", ...nextMessage(messages) };
  const tokensIn = (value) => Math.ceil(JSON.stringify(value).length / 4);
  return {
    object: "chat.completion",
    model,
    choices: [{ index: 0, message, finish_reason: message.tool_calls ? "tool_calls" : "stop" }],
    usage: { prompt_tokens: tokensIn(messages), completion_tokens: tokensIn(message) },
  };
}

export async function startScriptedModel() {
  const server = createServer(async (request, response) => {
    const body = JSON.stringify(completion(await json(request)));
    response.writeHead(200, { "content-type": "application/json", connection: "close" }).end(body);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  return { url: `http://127.0.0.1:${server.address().port}`, close: () => server.close() };
}
