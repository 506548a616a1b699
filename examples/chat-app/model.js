// A scripted stand-in for a model, speaking OpenAI's protocol on loopback, so that the app needs no key.
import { once } from "node:events";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { setTimeout } from "node:timers/promises";

/** Like a real model, it takes "it" for the item that the customer named last. */
function reply(messages) {
  const orders = JSON.parse(messages.at(-1).content);
  const said = messages.filter(({ role }) => role === "user").map(({ content }) => content.toLowerCase());
  const named = said.flatMap((text) => orders.filter(({ item }) => text.includes(item)));
  const order = named.at(-1);
  if (order) return `Your ${order.item} is ${order.status}, and arrives ${order.arrives}.`;
  if (orders.length === 0) return "I cannot find any order of yours.";
  return `Do you mean your ${orders.map(({ item }) => item).join(" or your ")}?`;
}

function deltasFor(messages) {
  if (messages.at(-1).role === "tool")
    return reply(messages)
      .split(/(?= )/)
      .map((content) => ({ content }));
  const call = {
    index: 0,
    id: "call_1",
    type: "function",
    function: { name: "list_orders", arguments: "{}" },
  };
  return [{ tool_calls: [call] }];
}

/** Resolves to its base URL. */
export async function startScriptedModel() {
  const server = createServer(async (request, response) => {
    const { model, messages } = await json(request);
    const send = (choices, usage) =>
      response.write(
        `data: ${JSON.stringify({ object: "chat.completion.chunk", model, choices, usage })}\n\n`,
      );
    const deltas = deltasFor(messages);

    response.writeHead(200, { "content-type": "text/event-stream" });
    for (const delta of deltas) {
      send([{ index: 0, delta }]);
      await setTimeout(30);
    }
    send([{ index: 0, delta: {}, finish_reason: deltas[0].tool_calls ? "tool_calls" : "stop" }]);
    send([], {
      prompt_tokens: Math.ceil(JSON.stringify(messages).length / 4),
      completion_tokens: deltas.length,
    });
    response.end("data: [DONE]\n\n");
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  return `http://127.0.0.1:${server.address().port}/v1`;
}
