import { setTimeout as sleep } from "node:timers/promises";
import { createOpenAI } from "@ai-sdk/openai";
import { createAgent } from "retake/agent";

const controller = new AbortController();
const observers = {
  model: { onTextDelta: () => controller.abort() },
  tool: { onToolPre: () => setTimeout(() => controller.abort(), 20) },
};

const agent = createAgent({
  model: createOpenAI().chat("main"),
  tools: { wait: { execute: (_args, { abortSignal }) => sleep(60_000, "late", { signal: abortSignal }) } },
  observers: [{ onEvent: (event) => console.log(JSON.stringify(event)) }, observers[process.argv[2]] ?? {}],
});
await agent.run("Go", controller).catch(() => {});
