import { describe, expect, test } from "vitest";
import { decodeLogs, decodeTraces } from "../../../src/interop/otlp/intake.ts";
import { folderProject } from "../../../src/services/project/folder-project.ts";
import { Store } from "../../../src/storage/store.ts";
import { createProject } from "../../support/project.js";
import { contextAt, shown } from "../support.js";
import { chat, keyValues, request, runsIn, span, spanId, TRACE_ID, toolRun } from "./support.js";

/** A log record at `at` milliseconds, inside the span `within` if there is one. */
function record(name, at, attributes, { within, body } = {}) {
  return {
    timeUnixNano: span({ id: 1, at: [at, at] }).startTimeUnixNano,
    ...(within && { traceId: TRACE_ID, spanId: spanId(within) }),
    attributes: keyValues({ "event.name": name, ...attributes }),
    body: body && keyValues({ body })[0].value,
  };
}

const resourceOf = (service) => ({ attributes: keyValues({ "service.name": service, "session.id": "s-1" }) });
const logs = (service, ...logRecords) => ({
  resourceLogs: [{ resource: resourceOf(service), scopeLogs: [{ logRecords }] }],
});
const traces = (service, ...spans) => ({
  resourceSpans: [{ ...request(spans.map(span)).resourceSpans[0], resource: resourceOf(service) }],
});

/** The runs that these requests make when they come over HTTP. */
async function received(...requests) {
  const project = createProject();
  const store = new Store({ dir: project.store });
  const server = folderProject(store);
  for (const each of requests) {
    const body = Buffer.from(JSON.stringify(each));
    if (each.resourceLogs) await server.ingestLogs(decodeLogs(body, "json"));
    else await server.ingest(decodeTraces(body, "json").spans);
  }
  const runs = await Promise.all(store.ids().map((id) => shown(project, id)));
  return runs.map((run) => ({ ...run, contextAt: (step) => contextAt(project, run, step) }));
}

const ORDERS = Object.entries({
  "spans first": (spans, records) => [spans, ...records],
  "records first": (spans, records) => [...records, spans],
  "records sent twice": (spans, records) => [...records, spans, ...records],
  "records alone": (_, records) => records,
});

describe.each(ORDERS)("with %s", (_, inOrder) => {
  test("a details event gives its span the messages and the usage", async () => {
    const details = {
      ...chat(10),
      "gen_ai.input.messages": [{ role: "user", parts: [{ type: "text", content: "Hi" }] }],
      "gen_ai.output.messages": [{ role: "assistant", parts: [{ type: "text", content: "Hello" }] }],
    };
    const event = record("gen_ai.client.inference.operation.details", 14, details, { within: 1 });
    const runs = await received(
      ...inOrder(traces("shop", { id: 1, attributes: chat() }), [logs("shop", event)]),
    );
    expect(runs).toMatchObject([{ totals: { inputTokens: 10 }, steps: [{ text: "Hello" }] }]);
    expect(await runs[0].contextAt(1)).toMatchObject([{ parts: [{ text: "Hi" }] }]);
  });

  test("an event for each message makes one call, however the requests part them", async () => {
    const event = (name, at, body) => record(`gen_ai.${name}`, at, {}, { within: 1, body });
    const records = [
      logs(
        "shop",
        event("system.message", 10, { content: "Be brief" }),
        event("user.message", 10, { content: "Hi" }),
      ),
      logs("shop", event("user.message", 10, { content: "Well?" })),
      logs("shop", event("choice", 15, { finish_reason: "stop", message: { content: "Hello" } })),
    ];
    const runs = await received(...inOrder(traces("shop", { id: 1, attributes: chat(10) }), records));
    expect(runs).toMatchObject([{ steps: [{ text: "Hello" }] }]);
    expect((await runs[0].contextAt(1)).map(({ parts }) => parts[0].text)).toEqual([
      "Be brief",
      "Hi",
      "Well?",
    ]);
  });

  test("Claude Code's calls count once, at the cost that it states", async () => {
    const call = { model: "claude-opus-5", input_tokens: 10, output_tokens: 20, cache_read_tokens: 5 };
    const tool = { tool_name: "Bash", tool_use_id: "t1" };
    const spans = traces(
      "claude-code",
      { id: 1, name: "claude_code.interaction", at: [0, 100] },
      { id: 2, parent: 1, name: "claude_code.llm_request", attributes: call },
      { id: 3, parent: 1, name: "claude_code.tool", attributes: tool },
      {
        id: 4,
        parent: 3,
        name: "claude_code.tool.execution",
        at: [31, 35],
        attributes: { success: "false" },
      },
      { id: 5, parent: 1, name: "claude_code.llm_request", attributes: call },
    );
    const event = (name, at, fields) => record(name, at, fields, { within: 1, body: `claude_code.${name}` });
    const records = logs(
      "claude-code",
      event("user_prompt", 1, { prompt: "List the files" }),
      event("api_request", 25, { ...call, cost_usd: "0.25", duration_ms: 5 }),
      event("tool_result", 35, { ...tool, success: "false", tool_input: { command: "ls" } }),
      event("api_request", 55, { ...call, cost_usd: "0.5", duration_ms: 5 }),
      event("assistant_response", 56, { response: "There are none." }),
    );
    expect(await received(...inOrder(spans, [records]))).toMatchObject([
      {
        name: "List the files",
        totals: { inputTokens: 30, costUsd: 0.75 },
        steps: [{}, { name: "Bash", args: { command: "ls" }, status: "error" }, { text: "There are none." }],
      },
    ]);
  });

  test("Codex's usage joins its turn though it is logged outside it, and internal traces make no run", async () => {
    const usage = { "gen_ai.usage.input_tokens": 100, "gen_ai.usage.output_tokens": 10 };
    const tool = { tool_name: "shell", call_id: "c1" };
    const spans = traces(
      "codex_exec",
      { id: 1, name: "try_run_sampling_request", at: [10, 9000], attributes: { model: "gpt-5" } },
      { id: 2, parent: 1, name: "receiving_stream", attributes: { busy_ns: 1 } },
      { id: 3, parent: 2, name: "handle_responses", attributes: usage },
      { id: 4, parent: 9, name: "shell", at: [40, 8990], attributes: tool },
      { id: 5, name: "auth", traceId: "ab".repeat(16), attributes: { busy_ns: 1 } },
    );
    const event = (name, at, fields, within) =>
      logs(
        "codex_exec",
        record(`codex.${name}`, at, { "conversation.id": "c", model: "gpt-5", ...fields }, { within }),
      );
    const records = [
      event("user_prompt", 1, { prompt: "List the files" }, 8),
      event("sse_event", 34, { input_token_count: "100", output_token_count: "10", cached_token_count: 40 }),
      event("tool_result", 8989, { ...tool, arguments: { cmd: "ls" }, output: "a.txt", success: "true" }, 4),
    ];
    expect(await received(...inOrder(spans, records))).toMatchObject([
      { totals: { inputTokens: 100, cacheReadTokens: 40 }, steps: [{ model: "gpt-5" }, { result: "a.txt" }] },
    ]);
  });

  test("Gemini CLI's session is one run, with the thinking tokens that only its records count", async () => {
    const operation = (name, more) => ({ "gen_ai.operation.name": name, ...more });
    const usage = { "gen_ai.usage.input_tokens": 100, "gen_ai.usage.output_tokens": 10 };
    const spans = traces(
      "gemini-cli",
      { id: 1, attributes: operation("llm_call", usage) },
      { id: 2, traceId: "ab".repeat(16), attributes: operation("tool_call", { "gen_ai.tool.name": "ls" }) },
    );
    const counts = { input_token_count: 100, output_token_count: 10, thoughts_token_count: 3 };
    const records = logs(
      "gemini-cli",
      record("gen_ai.client.inference.operation.details", 10, {}, { within: 1 }),
      record("gemini_cli.api_response", 14, { model: "gemini-2.5-pro", duration_ms: 4, ...counts }),
      record("gen_ai.client.inference.operation.details", 14, usage),
      record("gemini_cli.tool_call", 26, { function_name: "ls", function_args: { path: "." } }),
    );
    expect(await received(...inOrder(spans, [records]))).toMatchObject([
      { totals: { inputTokens: 100, outputTokens: 13 }, steps: [{}, { name: "ls", args: { path: "." } }] },
    ]);
  });
});

test("Gemini CLI's spans alone say which tokens they leave out", async () => {
  const [run] = await runsIn(
    traces("gemini-cli", { id: 1, attributes: chat(9, { "gen_ai.operation.name": "llm_call" }) }),
  );
  expect(run.header.origin.lacks).toContain("thinking and cached tokens");
});

test("an application's own log lines make no run", async () => {
  expect(await received(logs("shop", record("checkout", 1, {}, { within: 1, body: "Paid" })))).toEqual([]);
});

test("events of several calls inside one tool's span are several steps in that tool", async () => {
  const event = (at) => record("gen_ai.client.inference.operation.details", at, chat(at), { within: 1 });
  const [run] = await runsIn([
    traces("shop", { id: 1, attributes: toolRun("rank") }),
    logs("shop", event(11), event(12)),
  ]);
  expect(run.steps.map(({ reply, parent }) => [reply?.usage.inputTokens, parent])).toEqual([
    [undefined, undefined],
    [11, 1],
    [12, 1],
  ]);
});

describe("MLflow", () => {
  const encoded = (fields) =>
    Object.fromEntries(
      Object.entries(fields).map(([name, value]) => [`mlflow.${name}`, JSON.stringify(value)]),
    );
  const SPANS = [
    { spanType: "CHAIN", "chat.tokenUsage": { input_tokens: 10, output_tokens: 2 } },
    {
      spanType: "CHAT_MODEL",
      spanInputs: { model: "gpt-4o", messages: [{ role: "user", content: "Hi" }] },
      spanOutputs: { choices: [{ message: { role: "assistant", content: "Hello" } }] },
      "chat.tokenUsage": { input_tokens: 10, output_tokens: 2 },
    },
    { spanType: "TOOL", spanInputs: { city: "Oslo" }, spanOutputs: "Rain" },
  ].map((fields, n) => ({ id: n + 1, parent: n && 1, name: "weather", attributes: encoded(fields) }));
  const ownSpan = (each) => {
    const { traceId, spanId, ...rest } = span(each);
    return { ...rest, trace_id: traceId, span_id: spanId, attributes: each.attributes };
  };

  test.each([
    ["OTLP", traces("shop", ...SPANS)],
    ["its own file", { info: {}, data: { spans: SPANS.map(ownSpan) } }],
  ])("a trace in %s gives its calls", async (_, file) => {
    expect((await runsIn(file))[0].steps).toMatchObject([
      {
        request: { model: "gpt-4o", messages: [{}] },
        reply: { parts: [{ text: "Hello" }], usage: { inputTokens: 10 } },
      },
      { name: "weather", args: { city: "Oslo" }, result: "Rain" },
    ]);
  });
});
