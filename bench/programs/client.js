// What the measured agents share: their workload, their model client, and their report of the CPU time spent.
import { readFileSync, writeSync } from "node:fs";

export const workload = JSON.parse(readFileSync(process.env.WORKLOAD, "utf8"));

/** Sends the whole history, as agents do, and gives the assistant's message. */
export async function complete(messages) {
  const response = await fetch(`${process.env.MODEL_URL}/v1/chat/completions`, {
    method: "POST",
    headers: {
      "content-type": "application/json",
      authorization: `Bearer ${process.env.OPENAI_API_KEY}`,
      "x-agent": process.env.AGENT,
    },
    body: JSON.stringify({ model: "gpt-4o", stream: workload.streamed, tools: workload.tools, messages }),
  });
  return workload.streamed ? readStream(response.body) : (await response.json()).choices[0].message;
}

async function readStream(body) {
  const message = { role: "assistant", content: null, tool_calls: [] };
  const decoder = new TextDecoder();
  let rest = "";
  for await (const chunk of body) {
    const events = (rest + decoder.decode(chunk, { stream: true })).split("\n\n");
    rest = events.pop();
    for (const event of events) {
      if (event !== "data: [DONE]")
        addDelta(message, JSON.parse(event.slice("data: ".length)).choices[0].delta);
    }
  }
  return message;
}

function addDelta(message, { content, tool_calls: [call] = [] }) {
  if (content) message.content = (message.content ?? "") + content;
  if (call?.id) message.tool_calls.push({ id: call.id, type: call.type, function: call.function });
  else if (call) message.tool_calls[0].function.arguments += call.function.arguments;
}

/** Reports the CPU time of all threads from now until the exit handlers are done, Retake's compression included. */
export function startMeter() {
  // Node loads its HTTP client on first use, which is no part of any call.
  new Headers();
  const start = process.cpuUsage();
  const emit = process.emit;
  process.emit = function (event, ...args) {
    const result = emit.call(this, event, ...args);
    if (event === "exit") {
      const { user, system } = process.cpuUsage(start);
      writeSync(3, JSON.stringify({ cpuMs: (user + system) / 1000 }));
    }
    return result;
  };
}
