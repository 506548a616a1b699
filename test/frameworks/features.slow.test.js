import { randomUUID } from "node:crypto";
import { expect, test } from "vitest";
import { serve } from "../support/server.js";
import { byScenario, tea } from "./scenarios.js";
import { openShop, testSdk } from "./support.js";

const mistakes = ["lookup: invalid arguments", "steal: unknown tool"];
const held = "lookup: needs approval";
const notRun = "lookup: not run by the SDK";
const stopped = "lookup: the graph stopped early";

/** What each scenario leaves on the tape: the name of each tool step and whether it failed, and each note with its reason. */
const SCENARIOS = {
  "ai-sdk": {
    generator: ["lookup"],
    wrapped: ["remember"],
    toolSearch: ["search", "lookup"],
    approval: [held, held, "lookup"],
    refusal: [held],
    mistakes,
    jsonTool: ["json: structured output"],
  },
  openai: { zodFunction: ["lookup"], unparsed: ["lookup"], mistakes: [notRun, "steal: not run by the SDK"] },
  anthropic: { toolError: ["lookup failed"], mistakes },
  "openai-agents": {
    handoff: ["transfer_to_Stock: handoff", "lookup"],
    approval: [notRun, "lookup"],
    refusal: [notRun, notRun],
    guardrail: ["lookup: a guardrail stopped the run"],
    wrapped: ["remember"],
    handWritten: ["lookup"],
    agentInTool: ["delegate", notRun, "delegate", "lookup"],
    mcp: ["lookup"],
  },
  langchain: {
    subclass: ["lookup"],
    runnable: ["lookup"],
    documents: ["lookup"],
    middleware: ["steal: unknown tool"],
    command: ["lookup"],
    message: ["lookup"],
    failure: ["lookup failed"],
    parentCommand: ["lookup", stopped],
    generator: ["lookup"],
    interrupt: ["lookup failed", stopped, "lookup"],
    pending: [stopped],
    refusal: [stopped],
    mistakes,
    outputParser: ["order: structured output"],
    outputTool: ["order: structured output"],
  },
  mastra: { refusal: [held], suspend: ["lookup", "lookup"], workflow: ["find"], mistakes },
  "google-genai": {
    twoTools: ["lookup", "search"],
    limit: ["lookup", "search: not run by the SDK"],
    mcp: ["lookup"],
  },
  "google-adk": {
    mistakes,
    approval: [held, "lookup"],
    refusal: [held, held],
    ownConfirmation: ["lookup"],
    handoffByName: ["transfer_to_agent", "lookup"],
    exitLoop: ["exit_loop"],
    modelResponse: ["set_model_response: structured output"],
    state: ["lookup"],
    failure: ["lookup failed"],
    artifact: ["lookup", "load_artifacts"],
    workflow: ["find"],
    subclass: ["lookup"],
    agentInTool: ["delegate", "lookup"],
    mcp: ["lookup"],
  },
  strands: {
    mistakes: ["lookup failed", "steal: unknown tool"],
    json: ["lookup"],
    generator: ["lookup"],
    image: ["lookup"],
    failure: ["lookup failed"],
    state: ["lookup"],
    interrupt: ["lookup", notRun, "lookup"],
    refusal: [notRun],
    pending: [notRun],
    parallelOnChat: ["lookup", "search: not run by the SDK"],
    structuredOutput: ["strands_structured_output: structured output"],
    truncation: ["truncate_context"],
    stop: ["stop"],
    direct: ["lookup"],
    agentInTool: ["delegate", "lookup"],
    mcp: ["lookup"],
  },
  pi: {
    // pi converts the number in the first call to the string that the schema asks for.
    mistakes: ["lookup", "steal: not run by the SDK"],
    refusal: [notRun],
    progress: ["lookup"],
    failure: ["lookup failed"],
    wrapped: ["remember"],
    nestedCall: ["lookup", "find"],
  },
};

for (const [agent, scenarios] of Object.entries(SCENARIOS)) {
  testSdk(agent, "every call leaves a tool step or a note that lets it replay", async () => {
    const shop = await openShop(byScenario);
    const recorded = await shop.record([`features/${agent}.js`, ...Object.keys(scenarios)]);
    const events = shop.events();
    const hasFailed = (step) =>
      events.some(({ type, n, outcome }) => type === "step.end" && n === step.n && outcome === "error");
    const left = events.flatMap((event) => {
      if (event.type === "accounted") return `${event.tools}: ${event.reason}`;
      if (event.type !== "step.start" || event.kind !== "tool") return [];
      return hasFailed(event) ? `${event.name} failed` : event.name;
    });
    expect(left).toEqual(Object.values(scenarios).flat());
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
