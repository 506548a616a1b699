import OpenAI from "openai";
import { decide, step } from "retake";
import { dispatch } from "retake/hooks";

const client = new OpenAI({ maxRetries: 1 });
const describe = (name) => ({ type: "function", function: { name, parameters: { type: "object" } } });

const limit = {
  name: "no-large-refunds",
  before: ({ name, args }) =>
    name === "refund" && args.amount > 100
      ? { action: "skip", output: "Needs approval", reason: "over the limit" }
      : { action: "continue" },
};

async function converse(messages, tools, hooks) {
  for (;;) {
    const definitions = Object.keys(tools).map(describe);
    const stream = client.chat.completions.stream({
      model: "gpt-4o",
      messages,
      tools: definitions,
      stream_options: { include_usage: true },
    });
    const { content, tool_calls: asked } = await stream.finalMessage();
    messages.push({ role: "assistant", content, tool_calls: asked });
    if (!asked?.length) return content;
    for (const { id, function: called } of asked) {
      const calls = [{ id, name: called.name, args: JSON.parse(called.arguments) }];
      const output = await dispatch({ tools, calls, hooks }).then(([result]) => result.output, String);
      messages.push({ role: "tool", tool_call_id: id, content: JSON.stringify(output) });
    }
  }
}

const search = () => "Lost parcels are refunded";
const tools = {
  lookup: ({ order }) => ({ order, status: "lost", note: "荷物は紛失しました \x1b[2J📦" }),
  research: ({ topic }) => converse([{ role: "user", content: `Research ${topic}` }], { search }, []),
  refund: () => {
    throw new TypeError("The card has expired");
  },
};

const customer = await step("load-customer", () => "Customer 7");
const answer = await converse(
  [
    { role: "system", content: "You are a refund desk.\nBe brief." },
    { role: "user", content: `${customer} asks: where is order 42?` },
  ],
  tools,
  [limit],
);
decide({ options: ["close", "escalate"], chosen: "call", rationale: "The card failed" }).setOutcome("Called");
console.log(answer);
