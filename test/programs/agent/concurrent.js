import { createOpenAI } from "@ai-sdk/openai";
import { decide, record, replay } from "retake";
import { createAgent } from "retake/agent";
import { budget } from "retake/hooks";

const hooks = [budget({ calls: 1 })];
const decisions = [];

async function handle() {
  const agent = createAgent({
    model: createOpenAI().chat("main"),
    tools: { echo: { execute: () => "ok" } },
    hooks,
  });
  const result = await agent.run("Go");
  const decision = decide({ options: ["close"], chosen: "close" });
  decisions.push(decision);
  return { result, session: agent.sessionId, decision: decision.id };
}

const [{ runId }] = await Promise.all([record({}, handle), record({}, handle)]);
for (const decision of decisions) decision.setOutcome("reopened later");
await replay(runId, handle);
console.log(runId);
