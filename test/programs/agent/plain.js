import OpenAI from "openai";
import { decide, emit, step, subscribe, tool } from "retake";

subscribe((envelope) => console.log(JSON.stringify(envelope)));

const client = new OpenAI();
const search = tool("search", async () => "found");
const tools = [{ type: "function", function: { name: "search" } }];
const messages = [{ role: "user", content: await step("load", async () => "Go") }];

for (;;) {
  const [{ message }] = (await client.chat.completions.create({ model: "main", messages, tools })).choices;
  if (!message.tool_calls?.length) break;
  messages.push(message);
  for (const call of message.tool_calls) {
    const content = await search(JSON.parse(call.function.arguments));
    messages.push({ role: "tool", tool_call_id: call.id, content });
  }
}
decide({ options: ["stop"], chosen: "stop" }).setOutcome("stopped");
const iteration = { harness_id: "mine", iteration: 1, outcome: "done", budget_remaining_tokens: 0 };
emit({ kind: "harness_iteration", ...iteration }, { tags: ["mine"] });
