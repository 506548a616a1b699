import { setTimeout as sleep } from "node:timers/promises";
import { createOpenAI } from "@ai-sdk/openai";
import { decide, subscribe } from "retake";
import { createAgent } from "retake/agent";

const print = (value) => console.log(JSON.stringify(value));
subscribe(print);

function sideEffect(name) {
  process.stderr.write(`effect: ${name}\n`);
  return true;
}

const agent = createAgent({
  model: createOpenAI().chat("main"),
  parallel: true,
  timeouts: { firstEventMs: 1000 },
  tools: {
    read: { concurrencySafe: true, execute: ({ ms }) => sleep(ms, ms) },
    pay: { execute: () => sideEffect("paid") },
  },
  hooks: [{ before: ({ name }) => (name === "pay" ? { action: "ask", message: "Pay?" } : undefined) }],
  ask: () => sideEffect("asked"),
  observers: [{ onEvent: print }],
});
print(await agent.run("Go"));
print(decide({ options: ["stop"], chosen: "stop" }));
