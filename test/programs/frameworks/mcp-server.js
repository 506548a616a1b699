import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { StdioServerTransport } from "@modelcontextprotocol/sdk/server/stdio.js";
import { tools, trace } from "./tools.js";

trace("server started");
const server = new McpServer({ name: "shop", version: "1.0.0" }, { instructions: "Look before reserving." });
for (const { name, description, parameters, execute } of tools) {
  server.registerTool(name, { description, inputSchema: parameters.shape }, async (args) => ({
    content: [{ type: "text", text: await execute(args) }],
  }));
}
await server.connect(new StdioServerTransport());
