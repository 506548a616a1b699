import { describe, expect, test } from "vitest";
import { awsFrame } from "../../src/providers/aws-event-stream.ts";
import { mayMentionTools, toolMentionsIn } from "../../src/providers/tool-shapes.ts";

const json = (value) => Buffer.from(JSON.stringify(value));
const sse = (...events) => Buffer.from(events.map((event) => `data: ${JSON.stringify(event)}\n\n`).join(""));
const lines = (...events) => Buffer.from(events.map((event) => JSON.stringify(event)).join("\n"));
const askedIn = (body, options) => toolMentionsIn(body, options).asked.map(({ name }) => name);

const call = { type: "function_call", call_id: "c1", name: "refund", arguments: "{}" };
const output = { type: "function_call_output", call_id: "c1", output: "ok" };
const chatCall = { id: "c1", type: "function", function: { name: "refund", arguments: "{}" } };
const toolUse = { type: "tool_use", id: "c1", name: "refund", input: {} };
const item = (type, fields) => ({ output: [{ type, id: "i1", call_id: "c1", ...fields }] });

const FRAMINGS = {
  json,
  sse,
  lines: (value) => lines({}, value),
  aws: (value) => Buffer.from(awsFrame("e", value)),
};

describe.each(Object.entries(FRAMINGS))("in %s", (_framing, frame) => {
  test.each([
    ["a Responses call", { output: [call] }],
    ["a custom tool's call", item("custom_tool_call", { name: "refund", input: "x" })],
    ["a chat call", { choices: [{ message: { tool_calls: [chatCall] } }] }],
    ["a call in a second choice", { choices: [{}, { message: { tool_calls: [chatCall] } }] }],
    ["a legacy chat call", { choices: [{ message: { function_call: chatCall.function } }] }],
    ["an Assistants action", { required_action: { submit_tool_outputs: { tool_calls: [chatCall] } } }],
    ["an agent session's action", { session: { required_actions: [call] } }],
    ["a ChatKit call", item("chatkit.client_tool_call", { name: "refund", output: null })],
    ["an Anthropic call", { content: [toolUse] }],
    ["a managed agent's call", { ...toolUse, type: "agent.custom_tool_use" }],
    ["a Gemini call", { candidates: [{ content: { parts: [{ functionCall: { name: "refund" } }] } }] }],
    ["a Live API call", { toolCall: { functionCalls: [{ id: "c1", name: "refund" }] } }],
    ["a Nova Sonic call", { event: { toolUse: { toolUseId: "c1", toolName: "refund" } } }],
    ["a Bedrock agent's call", { invocationInputs: [{ functionInvocationInput: { function: "refund" } }] }],
    ["an AI SDK call", { type: "tool-call", toolCallId: "c1", toolName: "refund" }],
    ["a Mistral call", { outputs: [{ type: "function.call", tool_call_id: "c1", name: "refund" }] }],
    ["a Cohere delta", { delta: { message: { tool_calls: chatCall } } }],
    ["a new call after an answered one with its id", { items: [call, output, call] }],
    ["a shell call", item("shell_call", { environment: { type: "local" } }), "shell"],
    ["a clock call", item("clock_call"), "clock"],
    ["a client's tool search", item("tool_search_call", { execution: "client" }), "tool_search"],
  ])("%s asks the client to act", (_what, reply, name = "refund") => {
    expect(askedIn(frame(reply))).toEqual([name]);
  });
});

test.each([
  ["a web search", { output: [{ type: "web_search_call", id: "i1" }] }],
  ["a server's tool search", item("tool_search_call", { execution: "server" })],
  ["a hosted shell", item("shell_call", { environment: { type: "container_reference" } })],
  ["a call between hosted agents", item("multi_agent_call")],
  ["an Anthropic server tool", { content: [{ ...toolUse, type: "server_tool_use" }] }],
  ["a Bedrock server tool", { toolUse: { toolUseId: "c1", name: "refund", type: "server_tool_use" } }],
  ["a provider's own call", { type: "tool-call", toolName: "refund", providerExecuted: true }],
  ["a list of answered items", { data: [call, output] }],
  ["such a list, newest first", { data: [output, call] }],
  ["answered chat messages", [{ tool_calls: [chatCall] }, { role: "tool", tool_call_id: "c1" }]],
  ["answered calls without ids", [{ functionCall: { name: "a" } }, { functionResponse: { name: "a" } }]],
  ["a finished Assistants step", { tool_calls: [{ id: "c1", function: { name: "refund", output: "ok" } }] }],
  ["a schema", { properties: { function_call: { type: "object" }, tool_calls: { name: {} } } }],
  ["text about a call", { text: JSON.stringify(call) }],
])("%s asks nothing of the client", (_what, reply) => {
  expect(askedIn(json(reply))).toEqual([]);
});

test("a call that several events mention counts once", () => {
  const done = { type: "response.function_call_arguments.done", item_id: "i1", name: "refund" };
  expect(askedIn(sse({ item: call }, done, { item: call }, { response: { output: [call] } }))).toEqual([
    "refund",
  ]);
});

test("a name that each delta repeats counts once", () => {
  const delta = (fields) => ({
    delta: { tool_calls: [{ index: 0, function: { name: "refund" }, ...fields }] },
  });
  expect(askedIn(sse(delta({ id: "c1" }), delta(), delta()))).toEqual(["refund"]);
});

test("equal calls without ids count separately", () => {
  const part = { functionCall: { name: "roll" } };
  expect(askedIn(json({ parts: [part, part] }))).toEqual(["roll", "roll"]);
});

test("a result later in a stream is the server's own only if the client sent nothing meanwhile", () => {
  const stream = sse({ item: call }, { item: output });
  expect([true, false].map((isOneWay) => askedIn(stream, { isOneWay }))).toEqual([[], ["refund"]]);
});

test("a call inside a base64 frame of Bedrock is found", () => {
  const frame = awsFrame("chunk", { bytes: json({ content_block: toolUse }).toString("base64") });
  expect(askedIn(Buffer.from(frame))).toEqual(["refund"]);
});

test("a plain reply does not pass the quick check", () => {
  const reply = {
    parallel_tool_calls: true,
    message: { content: "Hi", tool_calls: null, function_call: null },
  };
  expect(mayMentionTools(json(reply))).toBe(false);
});
