import { readFileSync } from "node:fs";
import { expect } from "vitest";
import { asksFor, openShop, testSdk } from "./support.js";

const CLI = "node_modules/@earendil-works/pi-coding-agent/dist/bundle/cli.js";
const ENV = {
  PI_CODING_AGENT_DIR: "pi-home",
  PI_OFFLINE: "1",
  PI_SKIP_VERSION_CHECK: "1",
  PI_TELEMETRY: "0",
};

async function recordPi(turns, files, flags = []) {
  const shop = await openShop(asksFor(...turns), ENV);
  const models = JSON.stringify({ providers: { anthropic: { baseUrl: shop.model.url } } });
  for (const [name, text] of Object.entries({ ...files, "pi-home/models.json": models }))
    shop.project.write(name, text);
  const options = ["--provider", "anthropic", "--model", "claude-sonnet-4-6", "--no-session", ...flags];
  return { shop, recorded: await shop.record([CLI, ...options, "-p", "Hello"]) };
}

testSdk("pi", "the bundled CLI replays without running its tools", async () => {
  const calls = [
    { name: "read", args: { path: "notes.txt" } },
    { name: "bash", args: { command: "echo shell ran | tee -a ran.log; echo $RANDOM; exit 3" } },
  ];
  const { shop, recorded } = await recordPi([calls], { "notes.txt": "colour: red" });
  expect(recorded).toMatchObject({ tools: calls, requests: 2 });
  expect(recorded.stdout).toContain("colour: red");
  // pi keeps a command's stderr to itself. With no sandbox, a command that ran again would write the real file.
  const replayed = await shop.retake(["replay", "shop"], { RETAKE_SANDBOX: "off" });
  expect(replayed).toMatchObject({ code: 0, stdout: recorded.stdout });
  expect(readFileSync(shop.project.path("ran.log"), "utf8")).toBe("shell ran\n");
});

const EXTENSION = `export default (pi) => pi.registerTool({
  name: "lookup",
  label: "Lookup",
  description: "Finds an item on the shelves",
  exposure: "deferred",
  parameters: { type: "object", properties: {} },
  async execute() {
    process.stderr.write("effect: lookup ran\\n");
    return { content: [{ type: "text", text: "On the top shelf" }] };
  },
});`;

testSdk("pi", "a tool that tool_search loaded is offered again on replay", async () => {
  const turns = [[{ name: "tool_search", args: { query: "shelves" } }], [{ name: "lookup", args: {} }]];
  const files = { "shop.js": EXTENSION, "pi-home/settings.json": '{ "defaultTools": ["tool_search"] }' };
  const { shop, recorded } = await recordPi(turns, files, ["--extension", "./shop.js"]);
  expect(recorded).toMatchObject({ tools: turns.flat(), ran: ["lookup ran"] });
  await shop.expectReplay(recorded);
});
