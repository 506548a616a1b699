import { Agent, applyPatchTool, computerTool, MCPServerStdio, run, shellTool, tool } from "@openai/agents";
import { tool as retakeTool } from "retake";
import { lookup, parameters } from "../tools.js";
import { prompt, runScenarios } from "./scenarios.js";

const lookupTool = (options) => tool({ description: "Finds", parameters, execute: lookup, ...options });
const agent = (name, options) => new Agent({ name, model: "gpt-4o", ...options });

async function report(agent, decide = "approve") {
  let result = await run(agent, prompt);
  while (result.interruptions.length > 0) {
    for (const interruption of result.interruptions) {
      console.log(`${decide} ${interruption.name}`);
      result.state[decide](interruption);
    }
    result = await run(agent, result.state);
  }
  console.log(result.lastAgent.name, result.finalOutput, result.state.usage.requests);
}

const scenarios = {
  handoff: () => report(agent("Desk", { handoffs: [agent("Stock", { tools: [lookupTool()] })] })),
  approval: () => report(agent("Shop", { tools: [lookupTool({ needsApproval: true })] })),
  refusal: () => report(agent("Shop", { tools: [lookupTool({ needsApproval: true })] }), "reject"),

  agentInTool() {
    const stock = agent("Stock", { tools: [lookupTool({ needsApproval: true })] });
    return report(agent("Desk", { tools: [stock.asTool({ toolName: "delegate", parameters })] }));
  },

  async guardrail() {
    const execute = async () => ({ tripwireTriggered: Boolean(await run(agent("Guard"), "verdict")) });
    const shop = agent("Shop", { tools: [lookupTool()], inputGuardrails: [{ name: "guard", execute }] });
    await run(shop, prompt).catch((error) => console.log(error.name));
  },

  async wrapped() {
    const memory = [];
    const execute = retakeTool("remember", ({ item }) => memory.push(item), { replay: "run" });
    await report(agent("Shop", { tools: [lookupTool({ execute })] }));
    console.log(memory);
  },

  handWritten() {
    const invoke = (_context, text) => lookup(JSON.parse(text));
    return report(agent("Shop", { tools: [{ ...lookupTool(), invoke }] }));
  },

  builtIn() {
    const find = (item) => lookup({ item });
    const outcome = { type: "exit", exitCode: 0 };
    const shell = {
      run: async ({ commands }) => ({ output: [{ stdout: await find(commands[0]), stderr: "", outcome }] }),
    };
    const editor = { deleteFile: async ({ path }) => ({ status: "completed", output: await find(path) }) };
    const computer = { environment: "browser", dimensions: [800, 600], type: find, screenshot: () => "aGk=" };
    for (const unused of ["click", "doubleClick", "drag", "keypress", "move", "scroll", "wait"])
      computer[unused] = () => {};
    const tools = [
      shellTool({ shell, needsApproval: true }),
      applyPatchTool({ editor }),
      computerTool({ computer }),
    ];
    return report(agent("Shop", { tools }));
  },

  async mcp() {
    const server = new MCPServerStdio({ command: process.execPath, args: ["mcp-server.js"] });
    await server.connect();
    await report(agent("Shop", { mcpServers: [server] }));
    await server.close();
  },
};

await runScenarios(scenarios);
