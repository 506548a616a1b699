// A hand-written loop whose tools are all on an MCP server.
import { OpenAI } from "openai";
import { load } from "../load.js";

const { Client } = await load("@modelcontextprotocol/sdk/client/index.js");
const { StdioClientTransport } = await load("@modelcontextprotocol/sdk/client/stdio.js");

const openai = new OpenAI();
const client = new Client({ name: "shop", version: "1.0.0" });
await client.connect(new StdioClientTransport({ command: process.execPath, args: ["mcp-server.js"] }));
const tools = (await client.listTools()).tools.map(({ name, description, inputSchema }) => ({
  type: "function",
  function: { name, description, parameters: inputSchema },
}));

async function answer({ id, function: { name, arguments: args } }) {
  const { content } = await client.callTool({ name, arguments: JSON.parse(args) });
  return { role: "tool", tool_call_id: id, content: content[0].text };
}

export async function converse({ system, prompt, onText }) {
  const messages = [
    { role: "system", content: `${system} ${client.getInstructions()}` },
    { role: "user", content: prompt },
  ];
  for (;;) {
    const stream = openai.chat.completions.stream({ model: "gpt-4o", messages, tools });
    const reply = await stream.on("content", (text) => onText(text)).finalMessage();
    if (!reply.tool_calls?.length) return;
    messages.push(reply, ...(await Promise.all(reply.tool_calls.map(answer))));
  }
}

export const close = () => client.close();
