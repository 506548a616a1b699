import { describe, expect, test } from "vitest";
import { costOf } from "../../../src/providers/prices.ts";
import { chat, keyValues, outline, request, runOf, runsIn, span, toolRun } from "./support.js";

const ARGS = { city: "Lima" };
const ARGS_TEXT = JSON.stringify(ARGS);
const event = (name, attributes) => ({ name, attributes: keyValues(attributes) });

/** The same call and tool run, as `[model span, tool span]`. */
const DIALECTS = {
  GenAI: [
    {
      attributes: chat(9, {
        "gen_ai.system_instructions": [{ type: "text", content: "Be brief" }],
        "gen_ai.input.messages": [{ role: "user", parts: [{ type: "text", content: "Weather?" }] }],
        "gen_ai.output.messages": [
          { role: "assistant", parts: [{ type: "tool_call", id: "c", name: "weather", arguments: ARGS }] },
        ],
      }),
    },
    {
      name: "execute_tool weather",
      attributes: {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.call.arguments": ARGS,
        "gen_ai.tool.call.result": "Sunny",
      },
    },
  ],
  "GenAI with an event for each message": [
    {
      attributes: {
        "gen_ai.system": "openai",
        "gen_ai.request.model": "gpt-4o",
        "gen_ai.usage.prompt_tokens": 9,
      },
      events: [
        event("gen_ai.system.message", { content: "Be brief" }),
        event("gen_ai.user.message", { content: [{ text: "Weather?" }] }),
        event("gen_ai.choice", { message: [{ toolUse: { toolUseId: "c", name: "weather", input: ARGS } }] }),
      ],
    },
    {
      attributes: { "gen_ai.tool.name": "weather" },
      events: [event("gen_ai.tool.message", { content: ARGS }), event("gen_ai.choice", { message: "Sunny" })],
    },
  ],
  OpenInference: [
    {
      attributes: {
        "openinference.span.kind": "LLM",
        "llm.model_name": "gpt-4o",
        "llm.token_count.prompt": 9,
        "llm.input_messages.10.message.role": "user",
        "llm.input_messages.10.message.contents.0.message_content.type": "text",
        "llm.input_messages.10.message.contents.0.message_content.text": "Weather?",
        "llm.input_messages.9.message.role": "system",
        "llm.input_messages.9.message.content": "Be brief",
        "llm.output_messages.0.message.tool_calls.0.tool_call.id": "c",
        "llm.output_messages.0.message.tool_calls.0.tool_call.function.name": "weather",
        "llm.output_messages.0.message.tool_calls.0.tool_call.function.arguments": ARGS_TEXT,
      },
    },
    {
      attributes: {
        "openinference.span.kind": "TOOL",
        "tool.name": "weather",
        "input.value": ARGS,
        "output.value": "Sunny",
      },
    },
  ],
  OpenLLMetry: [
    {
      attributes: {
        "llm.request.type": "chat",
        "gen_ai.request.model": "gpt-4o",
        "gen_ai.usage.prompt_tokens": "9",
        "gen_ai.prompt.0.role": "system",
        "gen_ai.prompt.0.content": "Be brief",
        "gen_ai.prompt.1.role": "user",
        "gen_ai.prompt.1.content": [{ type: "text", text: "Weather?" }],
        "gen_ai.completion.0.tool_calls.0.id": "c",
        "gen_ai.completion.0.tool_calls.0.name": "weather",
        "gen_ai.completion.0.tool_calls.0.arguments": ARGS_TEXT,
      },
    },
    {
      name: "weather.tool",
      attributes: { "traceloop.span.kind": "tool", "traceloop.entity.output": '"Sunny"' },
    },
  ],
  "AI SDK": [
    {
      name: "ai.streamText.doStream",
      attributes: {
        "ai.model.id": "gpt-4o",
        "ai.usage.inputTokens": 9,
        "ai.prompt.messages": [
          { role: "system", content: "Be brief" },
          { role: "user", content: [{ type: "text", text: "Weather?" }] },
        ],
        "ai.response.toolCalls": [{ toolCallId: "c", toolName: "weather", input: ARGS_TEXT }],
      },
    },
    {
      name: "ai.toolCall",
      attributes: {
        "ai.toolCall.name": "weather",
        "ai.toolCall.args": ARGS,
        "ai.toolCall.result": '"Sunny"',
      },
    },
  ],
  ADK: [
    {
      name: "call_llm",
      attributes: {
        "gen_ai.request.model": "gpt-4o",
        "gen_ai.usage.input_tokens": 9,
        "gcp.vertex.agent.llm_request": {
          config: { system_instruction: "Be brief" },
          contents: [{ role: "user", parts: [{ text: "Weather?" }] }],
        },
        "gcp.vertex.agent.llm_response": {
          content: { role: "model", parts: [{ function_call: { id: "c", name: "weather", args: ARGS } }] },
        },
      },
    },
    {
      attributes: {
        "gen_ai.tool.name": "weather",
        "gcp.vertex.agent.tool_call_args": ARGS,
        "gcp.vertex.agent.tool_response": "Sunny",
      },
    },
  ],
};

const STEPS = [
  {
    kind: "model",
    request: {
      model: "gpt-4o",
      messages: [
        { role: "system", parts: [{ text: "Be brief" }] },
        { role: "user", parts: [{ text: "Weather?" }] },
      ],
    },
    reply: {
      usage: { inputTokens: 9 },
      parts: [{ type: "tool_call", id: "c", name: "weather", args: ARGS }],
    },
  },
  { kind: "tool", name: "weather", callId: "c", args: ARGS, result: "Sunny", outcome: "ok" },
];

test.each(Object.entries(DIALECTS))("%s", async (_name, [model, tool]) => {
  const run = await runOf({ id: 1, ...model }, { id: 2, ...tool });
  expect(run.steps).toMatchObject(STEPS);
  expect(run.header.origin.lacks).toEqual([]);
});

describe("cached input is counted once, and priced apart", () => {
  test.each([
    [
      "inside the input",
      130_213,
      "gen_ai.usage.cache_read.input_tokens",
      "gen_ai.usage.cache_write.input_tokens",
    ],
    [
      "under its older name",
      130_213,
      "gen_ai.usage.cache_read.input_tokens",
      "gen_ai.usage.cache_creation.input_tokens",
    ],
    [
      "beside the input",
      5,
      "gen_ai.usage.cache_read_input_tokens",
      "gen_ai.usage.cache_creation_input_tokens",
    ],
  ])("%s", async (_name, input, read, write) => {
    const { steps } = await runOf({ id: 1, attributes: chat(input, { [read]: 128_955, [write]: 1253 }) });
    const { usage } = steps[0].reply;
    expect(usage).toMatchObject({ inputTokens: 130_213, cacheReadTokens: 128_955, cacheWriteTokens: 1253 });
    const cost = costOf({ model: "claude-sonnet-4-5", usage, at: new Date("2026-01-15") }).costUsd;
    expect(cost).toBeCloseTo((5 * 3 + 128_955 * 0.3 + 1253 * 3.75 + 15) / 1e6, 10);
  });

  test("beside a larger input, where the total shows it", async () => {
    const attributes = chat(100, {
      "gen_ai.usage.cache_read_input_tokens": 40,
      "llm.usage.total_tokens": 141,
    });
    expect(outline(await runOf({ id: 1, attributes }))).toEqual(["140"]);
  });
});

test.each([
  ["dropped attributes", { droppedAttributesCount: 3 }],
  [
    "messages cut by a length limit",
    { attributes: chat(9, { "gen_ai.input.messages": '[{"role":"user","par' }) },
  ],
])("%s mark the import incomplete", async (_name, fields) => {
  expect((await runOf({ id: 1, attributes: chat(9), ...fields })).header.origin.incomplete).toBe(true);
  expect((await runOf({ id: 1, attributes: chat(9) })).header.origin.incomplete).toBeUndefined();
});

test("a result that only looks like text blocks keeps its other fields", async () => {
  const hits = [{ text: "A cat", url: "/cats" }];
  const { steps } = await runOf({
    id: 1,
    attributes: toolRun("search", { "gen_ai.tool.call.result": hits }),
  });
  expect(steps[0].result).toEqual(hits);
});

test("OpenInference's completions, function calls and retrieved documents keep their content", async () => {
  const of = (id, kind, attributes) => ({
    id,
    attributes: { "openinference.span.kind": kind, ...attributes },
  });
  const spans = [
    of(1, "LLM", { "llm.prompts.0.prompt.text": "Roses are", "llm.choices.0.completion.text": "red" }),
    of(2, "LLM", {
      "llm.output_messages.0.message.role": "assistant",
      "llm.output_messages.0.message.function_call_name": "weather",
      "llm.output_messages.0.message.function_call_arguments_json": ARGS_TEXT,
    }),
    of(3, "RETRIEVER", { "retrieval.documents.0.document.content": "Sunny" }),
  ];
  const [{ steps }] = await runsIn(request(spans.map(span)));
  expect(steps).toMatchObject([
    { request: { messages: [{ parts: [{ text: "Roses are" }] }] }, reply: { parts: [{ text: "red" }] } },
    { reply: { parts: [{ name: "weather", args: ARGS }] } },
    { result: [{ document: { content: "Sunny" } }] },
  ]);
});

test("other signals between the traces are passed over, but a record of another format is refused", async () => {
  const traces = request([span({ id: 1 })]);
  expect(await runsIn([traces, { resourceLogs: [] }, {}])).toHaveLength(1);
  await expect(runsIn([traces, { messages: [] }])).rejects.toThrow("not an OTLP request");
});

describe("Langfuse", () => {
  test.each([
    { usageDetails: {}, usage: { input: 12, output: 3 }, costDetails: {}, calculatedTotalCost: 0.5 },
    { promptTokens: 12, completionTokens: 3, calculatedTotalCost: 0.5 },
    { inputUsage: 12, outputUsage: 3, totalCost: 0.5 },
  ])("counts and costs are read from %j", async (amounts) => {
    const [{ steps }] = await runsIn([
      { id: "o", traceId: "t", type: "GENERATION", startTime: "", ...amounts },
    ]);
    expect(steps).toMatchObject([{ costUsd: 0.5, reply: { usage: { inputTokens: 12, outputTokens: 3 } } }]);
  });

  test("counts and costs that an export wrote as text are read", async () => {
    const observation = { id: "o", traceId: "t", type: "GENERATION", startTime: "2026-01-15T00:00:00Z" };
    const amounts = { usageDetails: { input: "12", output: "3" }, costDetails: { total: "0.5" } };
    const [{ steps }] = await runsIn([{ ...observation, ...amounts }]);
    expect(steps).toMatchObject([{ costUsd: 0.5, reply: { usage: { inputTokens: 12, outputTokens: 3 } } }]);
  });

  const common = { traceId: "t1", level: "DEFAULT" };
  const observations = [
    {
      ...common,
      id: "tool",
      type: "SPAN",
      name: "weather",
      startTime: "2026-01-15T10:00:02Z",
      input: ARGS,
      output: "Sunny",
    },
    {
      ...common,
      id: "call",
      type: "GENERATION",
      model: "gpt-4o",
      startTime: "2026-01-15T10:00:00Z",
      input: JSON.stringify(
        JSON.stringify([
          { role: "system", content: "Be brief" },
          { role: "user", content: "Weather?" },
        ]),
      ),
      output: {
        role: "assistant",
        tool_calls: [{ id: "c", function: { name: "weather", arguments: ARGS_TEXT } }],
      },
      usageDetails: { input: 2, input_cache_read: 7, output: 1, total: 10 },
    },
  ];
  const inSnakeCase = (row) =>
    Object.fromEntries(
      Object.entries(row).map(([key, value]) => [
        key.replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`),
        value,
      ]),
    );

  test.each([
    ["a downloaded trace", { trace: { id: "t1" }, observations }],
    ["a trace from the API", { id: "t1", observations }],
    ["a page of observations", { data: observations }],
    ["rows in snake case", observations.map(inSnakeCase)],
  ])("%s", async (_name, content) => {
    const [run] = await runsIn(content);
    expect(run.header.origin.format).toBe("langfuse");
    expect(run.steps).toMatchObject(STEPS);
  });
});

test("the Anthropic SDK's compaction tokens are added to their call", async () => {
  const compaction = {
    "anthropic.usage.compaction.input_tokens": 900,
    "anthropic.usage.compaction.output_tokens": 50,
  };
  const { steps } = await runOf({ id: 1, attributes: chat(100, compaction) });
  expect(steps[0].reply.usage).toMatchObject({ inputTokens: 1000, outputTokens: 51 });
});

test("a row of Langfuse's events export has flattened attributes, and reasoning inside its output", async () => {
  const row = {
    id: "a",
    traceId: "b",
    type: "GENERATION",
    startTime: "2026-07-20 13:31:26.122000",
    usageDetails: {
      input: "40",
      input_cached_tokens: "60",
      output: "30",
      reasoning_tokens: "20",
      total: "150",
    },
    metadata: { "attributes.gen_ai.provider.name": "openai" },
  };
  expect(await runsIn(row)).toMatchObject([
    {
      header: { createdAt: "2026-07-20T13:31:26.122Z" },
      steps: [
        { provider: "openai", reply: { usage: { inputTokens: 100, outputTokens: 30, reasoningTokens: 20 } } },
      ],
    },
  ]);
});
