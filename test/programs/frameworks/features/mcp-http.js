import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import { McpError } from "@modelcontextprotocol/sdk/types.js";

const client = new Client({ name: "shop", version: "1.0.0" });
const transport = new StreamableHTTPClientTransport(new URL(process.env.MCP_URL));
await client.connect(transport);
console.log(client.getServerVersion().name, transport.sessionId !== undefined);
for (const item of ["tea", "milk"])
  console.log(await client.callTool({ name: "lookup", arguments: { item } }));
await client
  .callTool({ name: "missing" })
  .catch((error) => console.log(error instanceof McpError, error.code));
await transport.terminateSession();
await client.close();
