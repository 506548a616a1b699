import { GoogleGenAI, mcpToTool } from "@google/genai";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { lookup } from "../tools.js";
import { prompt, runScenarios } from "./scenarios.js";

const { models } = new GoogleGenAI({});
const request = (config) => ({ model: "gemini-2.5-flash", contents: prompt, config });

function callable(name) {
  const answer = async ({ args }) => ({
    functionResponse: { name, response: { found: await lookup(args) } },
  });
  return {
    tool: async () => ({ functionDeclarations: [{ name }] }),
    callTool: (calls) => Promise.all(calls.filter((call) => call.name === name).map(answer)),
  };
}

const scenarios = {
  async twoTools() {
    console.log(
      (await models.generateContent(request({ tools: [callable("lookup"), callable("search")] }))).text,
    );
  },

  async limit() {
    const config = {
      tools: [callable("lookup"), callable("search")],
      automaticFunctionCalling: { maximumRemoteCalls: 1 },
    };
    for await (const chunk of await models.generateContentStream(request(config))) {
      console.log(JSON.stringify(chunk.candidates?.[0].content?.parts));
    }
  },

  async mcp() {
    const client = new Client({ name: "shop", version: "1.0.0" });
    await client.connect(new StdioClientTransport({ command: process.execPath, args: ["mcp-server.js"] }));
    console.log((await models.generateContent(request({ tools: [mcpToTool(client)] }))).text);
    await client.close();
  },
};

await runScenarios(scenarios);
