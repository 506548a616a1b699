import { randomUUID } from "node:crypto";
import { expect, test } from "vitest";
import { serve } from "../support/server.js";
import { byScenario, leftOnTape, SCENARIOS, tea } from "./scenarios.js";
import { openShop, testSdk } from "./support.js";

for (const [agent, scenarios] of Object.entries(SCENARIOS)) {
  testSdk(agent, "every call leaves a tool step or a note that lets it replay", async () => {
    const shop = await openShop(byScenario);
    const recorded = await shop.record([`features/${agent}.js`, ...Object.keys(scenarios)]);
    expect(leftOnTape(shop.events())).toEqual(Object.values(scenarios).flat());
    await shop.expectReplay(recorded);
  });
}

for (const [agent, scenario, call] of [
  ["google-adk", "answeredByMiddleware", "that a callback answered"],
  ["google-adk", "runByProgram", "that ADK handed to the program"],
  ["strands", "answeredByMiddleware", "that middleware answered"],
  ["strands", "failedInMiddleware", "that middleware ran before it threw"],
]) {
  testSdk(agent, `replay refuses a call ${call}`, async () => {
    const shop = await openShop(tea);
    expect((await shop.record([`features/${agent}.js`, scenario])).ran).toEqual(["lookup tea"]);
    await shop.expectRefusal();
  });
}

test("langchain: show prints messages, commands and documents as their fields", async () => {
  const shop = await openShop(tea);
  await shop.record(["features/langchain.js", "message", "command", "documents"]);
  const { steps } = await shop.project.json(["show", "shop"]);
  const found = expect.stringContaining("tea is on shelf");
  const message = { "langchain:ToolMessage": { content: found, tool_call_id: expect.any(String) } };
  expect(steps.filter(({ kind }) => kind === "tool").map(({ result }) => result)).toEqual([
    message,
    { "langchain:Command": { update: { messages: [message] } } },
    ["Found", [{ "langchain:Document": { pageContent: found, metadata: {} } }]],
  ]);
});

test("OpenAI Agents: the shell, patch and computer tools do not run on replay", async () => {
  const calls = [
    { type: "shell_call", action: { commands: ["ls"] } },
    { type: "apply_patch_call", operation: { type: "delete_file", path: "old.txt" } },
    { type: "computer_call", action: { type: "type", text: "hi" }, pending_safety_checks: [] },
  ];
  const provider = await serve(({ json }) => {
    const turn = json.input.filter(({ type }) => type?.endsWith("_call_output")).length;
    const done = { type: "message", role: "assistant", content: [{ type: "output_text", text: "Done" }] };
    const item = {
      id: `item_${turn}`,
      call_id: `call_${turn}`,
      status: "completed",
      ...(calls[turn] ?? done),
    };
    return { id: `resp_${turn}`, object: "response", status: "completed", output: [item] };
  });
  const shop = await openShop(tea, { OPENAI_BASE_URL: `${provider.url}/v1` });
  const recorded = await shop.record(["features/openai-agents.js", "builtIn"]);
  expect(recorded.ran).toEqual(["lookup hi", "lookup ls", "lookup old.txt"]);
  provider.close();
  await shop.expectReplay(recorded);
});

test("openai: the tool handlers of an agent session do not run on replay", async () => {
  const asking = (item) => ({
    type: "agent.session.turn.item.added",
    item: { type: "function_call", name: "lookup", turn_id: "t", call_id: item, arguments: { item } },
  });
  const events = [asking("tea"), asking("jam"), { type: "agent.session.failed" }];
  const provider = await serve(({ method }, response) => {
    if (method === "POST") return {};
    const lines = events.map((event, id) => `data: ${JSON.stringify({ event_id: id, ...event })}\n\n`);
    return response.writeHead(200, { "content-type": "text/event-stream" }).end(lines.join(""));
  });
  const shop = await openShop(tea, { OPENAI_BASE_URL: `${provider.url}/v1` });
  const recorded = await shop.record(["features/openai.js", "session"]);
  expect(recorded.tools).toMatchObject([{ callId: "tea" }, { callId: "jam" }]);
  expect(provider.requests.slice(-2).map(({ json }) => json.events[0])).toMatchObject([
    { output: expect.stringContaining("tea is on shelf") },
    { success: false, error: "No jam in turn t" },
  ]);
  provider.close();
  await shop.expectReplay(recorded);
});

test("MCP over HTTP: replay sends nothing, and a fork opens a new session at its cut", async () => {
  const server = await serve(({ json }, response) => {
    if (json?.id === undefined) return response.writeHead(json ? 202 : 405).end();
    const answer = { jsonrpc: "2.0", id: json.id };
    if (json.params.name === "missing")
      return { ...answer, error: { code: -32602, message: "No such tool" } };
    if (json.method === "tools/call")
      return { ...answer, result: { content: [{ type: "text", text: randomUUID() }] } };
    response.setHeader("mcp-session-id", randomUUID());
    const serverInfo = { name: "depot", version: "1" };
    return {
      ...answer,
      result: { protocolVersion: json.params.protocolVersion, capabilities: { tools: {} }, serverInfo },
    };
  });
  const sent = () =>
    server.requests
      .splice(0)
      .flatMap(({ method, json }) => (method === "GET" ? [] : (json?.method ?? method)));
  const shop = await openShop(tea, { MCP_URL: server.url });

  const recorded = await shop.record("features/mcp-http.js");
  expect(recorded.stdout).toContain("true -32602");
  sent();
  await shop.expectReplay(recorded);
  expect(sent()).toEqual([]);

  const forked = await shop.retake(["fork", "shop", "--at", String(recorded.tools[1].n), "--name", "fork"]);
  expect(forked.code, forked.stderr).toBe(0);
  expect(sent()).toEqual(["initialize", "notifications/initialized", "tools/call", "tools/call", "DELETE"]);
  await shop.expectReplay(forked, "fork");
});
