// One step of each kind: a tool with a sub-agent, a plain request, an effect, and a model call that fails.
import Anthropic from "@anthropic-ai/sdk";
import { decide, step, tool } from "retake";

const client = new Anthropic();
const say = (messages) => client.messages.create({ model: "claude-sonnet-4-5", max_tokens: 99, messages });

const ask = tool("ask", async ({ topic }) => {
  const { content } = await say([{ role: "user", content: `Look into ${topic}` }]);
  decide({ options: ["trust", "check"], chosen: "trust", rationale: "A plain answer" }).setOutcome("Fine");
  return { answer: content[0].text, at: new Date(0) };
});

const messages = [{ role: "user", content: "Any stock?" }];
const { content } = await say(messages);
const { answer } = await ask(content[0].input);
await (await fetch(`${process.env.ANTHROPIC_BASE_URL}/health`)).text();
await step("load-orders", () => "42");
await say([
  ...messages,
  { role: "assistant", content },
  { role: "user", content: [{ type: "tool_result", tool_use_id: content[0].id, content: answer }] },
]);
