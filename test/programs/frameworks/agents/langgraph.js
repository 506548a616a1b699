import { load } from "../load.js";
import { tools } from "../tools.js";

const { tool } = await load("@langchain/core/tools");
const { createReactAgent } = await load("@langchain/langgraph/prebuilt");
const { ChatOpenAI } = await load("@langchain/openai");

export async function converse({ system, prompt, onText }) {
  const llm = new ChatOpenAI({ model: "gpt-4o" });
  // Streaming counts tokens with a tokenizer that it would download.
  llm.getNumTokens = async () => 1;
  const agent = createReactAgent({
    llm,
    prompt: system,
    tools: tools.map(({ execute, parameters, ...fields }) =>
      tool(execute, { ...fields, schema: parameters }),
    ),
  });
  const input = { messages: [{ role: "user", content: prompt }] };
  for await (const [message] of await agent.stream(input, { streamMode: "messages", recursionLimit: 60 })) {
    if (message.getType() === "ai" && message.text) onText(message.text);
  }
}
