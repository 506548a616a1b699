import { describe, expect, test } from "vitest";
import { awsFrame } from "../../src/providers/aws-event-stream.ts";
import { decodeReply, frameError, frameReply, protocolOf } from "../../src/providers/index.ts";
import { reasoningOf, textOf, toolCallsOf } from "../../src/tape/messages.ts";
import { decodeEvents, decodeFramed, decodeJson, PLAIN, STREAMED, TWO_CALLS, WHOLE } from "./support.js";

const TEXT = "Looking up both 🌦 cities now.";

describe.each([...WHOLE, ...STREAMED])("%s", (label, protocol, url, body) => {
  test("two tool calls keep their own ids and arguments", () => {
    const usage = { inputTokens: 30, outputTokens: 7 };
    const framed = frameReply(
      protocol,
      { url, body },
      { text: TEXT, reasoning: "Hm.", toolCalls: TWO_CALLS, usage },
    );
    const reply = decodeFramed(protocol, framed);
    expect(toolCallsOf(reply.parts)).toEqual(TWO_CALLS);
    expect([textOf(reply.parts), reasoningOf(reply.parts)]).toEqual([TEXT, "Hm."]);
    const streamed = STREAMED.some(([name]) => name === label);
    expect(reply).toMatchObject({ usage, finishReason: "tool_calls", complete: true, streamed });
  });

  test("an error response gives its message and no usage", () => {
    const reply = decodeFramed(protocol, frameError(protocol, 429, "Slow down"));
    expect(reply).toMatchObject({ parts: [], usage: null, error: { message: "Slow down" } });
  });
});

test.each(STREAMED)("%s, cut at any byte, keeps its text and has no usage", (_label, protocol, url, body) => {
  const framed = frameReply(
    protocol,
    { url, body },
    { text: TEXT, usage: { inputTokens: 30, outputTokens: 7 } },
  );
  const bytes = Buffer.concat(framed.chunks);
  const partialTexts = new Set();
  for (let length = 0; length < bytes.length; length++) {
    const reply = decodeFramed(protocol, { ...framed, chunks: [bytes.subarray(0, length)] });
    const text = textOf(reply.parts);
    expect(TEXT.startsWith(text)).toBe(true);
    if (text !== TEXT) partialTexts.add(text);
    if (text !== TEXT || !reply.complete) expect([reply.complete, reply.usage]).toEqual([false, null]);
  }
  expect(partialTexts.size).toBe(3);
});

test.each(PLAIN)("%s is read with its text and usage", (_label, protocol, url, body) => {
  expect(protocolOf("POST", url, body)).toBe(protocol);
  const usage = { inputTokens: 30, outputTokens: 7 };
  const reply = decodeFramed(protocol, frameReply(protocol, { url, body }, { text: TEXT, usage }));
  expect([textOf(reply.parts), reply.finishReason, reply.complete, reply.usage]).toMatchObject([
    TEXT,
    "stop",
    true,
    usage,
  ]);
});

describe("OpenAI chat and compatibles", () => {
  const callsOf = (...pieces) => {
    const chunks = pieces.map((piece) => ({ choices: [{ delta: { tool_calls: [piece] } }] }));
    return toolCallsOf(decodeEvents("openai-chat", chunks).parts).map(({ id, name, args }) => [
      id,
      name,
      args,
    ]);
  };
  const piece = (index, id, name, args) => ({ index, id, function: { name, arguments: args } });
  const BOTH = [
    ["a", "f", { x: 1 }],
    ["b", "g", { x: 2 }],
  ];

  test.each([
    ["interleaved", [piece(0, "a", "f", '{"x"'), piece(1, "b", "g", '{"x":2}'), piece(0, null, null, ":1}")]],
    ["all at index 0", [piece(0, "a", "f", '{"x":1}'), piece(0, "b", "g", '{"x":2}')]],
    [
      "without an index",
      [piece(null, "a", "f", '{"x"'), piece(null, "", "", ":1}"), piece(null, "b", "g", '{"x":2}')],
    ],
    [
      "repeating id and name",
      [piece(0, "a", "f", '{"x"'), piece(0, "a", "f", ":1}"), piece(1, "b", "g", { x: 2 })],
    ],
  ])("call deltas %s", (_name, pieces) => {
    expect(callsOf(...pieces)).toEqual(BOTH);
  });

  test("arguments that are not JSON stay text", () => {
    expect(callsOf(piece(0, "a", "f", '{"x":'))).toEqual([["a", "f", '{"x":']]);
  });

  test("only the first choice counts, and a refusal is not text", () => {
    const choices = [
      { index: 1, message: { content: "second" } },
      { index: 0, message: { content: null, refusal: "No." }, finish_reason: "stop" },
    ];
    expect(decodeJson("openai-chat", { choices }).parts).toEqual([
      { type: "other", label: "refusal", value: "No." },
    ]);
  });

  test.each([
    ["inside the completion", 30, 20],
    ["beside it, as xAI counts", 45, 35],
  ])("reasoning %s", (_name, total_tokens, outputTokens) => {
    const details = { reasoning_tokens: 15 };
    const usage = {
      prompt_tokens: 10,
      completion_tokens: 20,
      total_tokens,
      completion_tokens_details: details,
    };
    expect(decodeJson("openai-chat", { usage }).usage).toMatchObject({ outputTokens, reasoningTokens: 15 });
  });

  test("an error inside a 200 stream keeps the text before it", () => {
    const chunks = [
      { choices: [{ delta: { content: "So" } }] },
      { error: { type: "overloaded", message: "Busy" } },
    ];
    expect(decodeEvents("openai-chat", chunks)).toMatchObject({
      parts: [{ text: "So" }],
      finishReason: "error",
      error: { name: "overloaded", message: "Busy" },
    });
  });

  test("a gateway's HTML error page is the message", () => {
    const reply = decodeReply("openai-chat", { status: 502, body: Buffer.from("<h1>Bad gateway</h1>") });
    expect(reply.error).toEqual({ name: "HTTP 502", message: "<h1>Bad gateway</h1>" });
  });
});

describe("OpenAI Responses", () => {
  test("calls that the provider ran are not the client's to run", () => {
    const output = [
      { type: "web_search_call", id: "ws" },
      { type: "custom_tool_call", call_id: "xs_call_1", name: "x_keyword_search", input: "{}" },
      { type: "shell_call", call_id: "hosted", action: { commands: ["ls"] } },
      { type: "shell_call_output", call_id: "hosted", output: [] },
      { type: "shell_call", call_id: "local", action: { commands: ["pwd"] } },
      { type: "custom_tool_call", call_id: "free", name: "sql", input: "select 1" },
    ];
    expect(toolCallsOf(decodeJson("openai-responses", { output }).parts)).toEqual([
      { id: "local", name: "shell", args: { commands: ["pwd"] } },
      { id: "free", name: "sql", args: "select 1" },
    ]);
  });

  test("a last event with no output takes it from the items", () => {
    const item = { type: "message", content: [{ type: "output_text", text: "Hi" }] };
    const response = { status: "incomplete", output: [], usage: { input_tokens: 3, output_tokens: 1 } };
    const reply = decodeEvents("openai-responses", [
      { type: "response.output_item.done", output_index: 0, item },
      { type: "response.incomplete", response },
    ]);
    expect(reply).toMatchObject({
      parts: [{ text: "Hi" }],
      finishReason: "length",
      usage: { inputTokens: 3 },
    });
  });
});

describe("Anthropic", () => {
  test("later counts replace earlier ones, and nulls do not", () => {
    const opening = { input_tokens: 5, cache_read_input_tokens: 100, output_tokens: 1 };
    const reply = decodeEvents("anthropic-messages", [
      { type: "message_start", message: { usage: opening } },
      { type: "message_delta", usage: { input_tokens: 9, cache_read_input_tokens: null, output_tokens: 40 } },
      { type: "message_stop" },
    ]);
    expect(reply.usage).toMatchObject({ inputTokens: 109, cacheReadTokens: 100, outputTokens: 40 });
  });

  test("compaction is counted with the call", () => {
    const counts = { input_tokens: 10, output_tokens: 2 };
    const iterations = [
      { type: "compaction", input_tokens: 900, output_tokens: 50 },
      { type: "message", ...counts },
    ];
    const { usage } = decodeJson("anthropic-messages", { usage: { ...counts, iterations } });
    expect(usage).toMatchObject({ inputTokens: 910, outputTokens: 52 });
  });
});

describe("Gemini", () => {
  const chunk = (parts, finishReason) => ({ candidates: [{ content: { parts }, finishReason }] });

  test("calls without ids get one each, and a signature is noted", () => {
    const call = { functionCall: { name: "f", args: {} } };
    const { parts } = decodeEvents("gemini", [
      chunk([{ ...call, thoughtSignature: "c2ln" }]),
      chunk([call], "STOP"),
    ]);
    expect(parts).toMatchObject([{ type: "reasoning", signed: true }, { id: "f#1" }, { id: "f#2" }]);
  });

  test("streamed arguments are put together", () => {
    const piece = (...partialArgs) => chunk([{ functionCall: { partialArgs, willContinue: true } }]);
    const { parts } = decodeEvents("gemini", [
      chunk([{ functionCall: { name: "book", willContinue: true } }]),
      piece({ jsonPath: "$.trip.city", stringValue: "Li" }),
      piece({ jsonPath: "$.trip.city", stringValue: "ma" }, { jsonPath: "$.seats[0]", numberValue: 4 }),
      piece({ jsonPath: "$.__proto__.polluted", boolValue: true }),
      chunk([{ functionCall: {} }], "STOP"),
    ]);
    expect(toolCallsOf(parts)).toEqual([
      { id: "book#1", name: "book", args: { trip: { city: "Lima" }, seats: [4] } },
    ]);
    expect({}.polluted).toBeUndefined();
  });

  test("a blocked prompt is a whole reply", () => {
    const blocked = { promptFeedback: { blockReason: "SAFETY" }, usageMetadata: { promptTokenCount: 8 } };
    expect(decodeEvents("gemini", [blocked])).toMatchObject({
      complete: true,
      finishReason: "content_filter",
      usage: { inputTokens: 8 },
    });
  });
});

test("a Bedrock exception frame is the reply's error", () => {
  const frame = Buffer.from(awsFrame("throttlingException", { message: "Too many tokens" }));
  // The same frame under the longer header name, which grows both of its lengths.
  const body = Buffer.from(
    frame.toString("latin1").replace("\x0b:event-type", "\x0f:exception-type"),
    "latin1",
  );
  for (const offset of [0, 4]) body.writeUInt32BE(frame.readUInt32BE(offset) + 4, offset);
  expect(decodeReply("bedrock-converse", { status: 200, body }).error).toEqual({
    name: "throttlingException",
    message: "Too many tokens",
  });
});

test("an AI Gateway reply names its model in its routing, and leaves out the calls that the provider ran", () => {
  const reply = decodeJson("ai-gateway", {
    content: [
      { type: "reasoning", text: "", providerMetadata: { anthropic: { signature: "s" } } },
      { type: "tool-call", toolCallId: "s", toolName: "search", input: "{}", providerExecuted: true },
    ],
    finishReason: { unified: "length" },
    usage: {
      inputTokens: { total: 9, cacheRead: 4, cacheWrite: 2 },
      outputTokens: { total: 3, reasoning: 1 },
    },
    providerMetadata: { gateway: { routing: { canonicalSlug: "anthropic/claude-sonnet-4.5" } } },
  });
  expect(reply).toMatchObject({
    model: "anthropic/claude-sonnet-4.5",
    parts: [{ type: "reasoning", signed: true }, { type: "other" }],
    finishReason: "length",
    usage: { inputTokens: 9, outputTokens: 3, cacheReadTokens: 4, cacheWriteTokens: 2, reasoningTokens: 1 },
  });
});

test("an injected Responses call has the form of the tool that was offered", () => {
  const tools = [
    { type: "namespace", name: "crm", tools: [{ type: "function", name: "find" }] },
    { type: "custom", name: "sql" },
    { type: "shell" },
  ];
  const toolCalls = [
    { id: "a", name: "find", args: {} },
    { id: "b", name: "sql", args: "select 1" },
    { id: "c", name: "shell", args: { commands: ["ls"] } },
  ];
  const framed = frameReply("openai-responses", { url: "/responses", body: { tools } }, { toolCalls });
  expect(JSON.parse(Buffer.concat(framed.chunks)).output).toMatchObject([
    { type: "function_call", namespace: "crm" },
    { type: "custom_tool_call" },
    { type: "shell_call" },
  ]);
  expect(toolCallsOf(decodeFramed("openai-responses", framed).parts)).toEqual(toolCalls);
});

test("a binary stream still decodes after redaction has broken a checksum", () => {
  const request = { url: "/model/m/converse-stream", body: { messages: [] } };
  const body = Buffer.concat(frameReply("bedrock-converse", request, { text: "one KEY two" }).chunks);
  body.write("***", body.indexOf("KEY"));
  const reply = decodeReply("bedrock-converse", { status: 200, body });
  expect(reply).toMatchObject({ parts: [{ text: "one *** two" }], complete: true });
});
