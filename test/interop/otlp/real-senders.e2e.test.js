import { expect, test } from "vitest";
import { sdk } from "../../providers/support.js";
import { serveModel } from "../../support/model.js";
import { createProject } from "../../support/project.js";
import { serveUi } from "../../support/ui.js";
import { shown } from "../support.js";
import { chat, runsIn } from "./support.js";

const api = sdk("@opentelemetry/api");
const { BasicTracerProvider, InMemorySpanExporter, SimpleSpanProcessor } = sdk(
  "@opentelemetry/sdk-trace-base",
);
const { LoggerProvider } = sdk("@opentelemetry/sdk-logs");
const serializers = sdk("@opentelemetry/otlp-transformer");

function createTracing() {
  const spans = new InMemorySpanExporter();
  return {
    spans,
    tracerProvider: new BasicTracerProvider({ spanProcessors: [new SimpleSpanProcessor(spans)] }),
  };
}

/** One call whose messages are log records, as OpenTelemetry's own SDK encodes it. */
function loggedCall(encoding) {
  const { spans, tracerProvider } = createTracing();
  const records = [];
  const processor = { onEmit: (record) => records.push(record), async forceFlush() {}, async shutdown() {} };
  const logger = new LoggerProvider({ processors: [processor] }).getLogger("shop");
  const span = tracerProvider.getTracer("shop").startSpan("chat gpt-4o", { attributes: chat(12) });
  const context = api.trace.setSpan(api.ROOT_CONTEXT, span);
  logger.emit({ context, eventName: "gen_ai.user.message", body: { content: "Any stock?" } });
  logger.emit({ context, eventName: "gen_ai.choice", body: { message: { content: "Three left." } } });
  span.end();
  return {
    logs: serializers[`${encoding}LogsSerializer`].serializeRequest(records),
    traces: serializers[`${encoding}TraceSerializer`].serializeRequest(spans.getFinishedSpans()),
  };
}

test("the server joins log records to their span, in either encoding", async () => {
  const project = createProject();
  const ui = await serveUi(project);
  for (const [encoding, type] of Object.entries({
    Json: "application/json",
    Protobuf: "application/x-protobuf",
  })) {
    for (const [signal, body] of Object.entries(loggedCall(encoding))) {
      const response = await fetch(`${ui.url}/v1/${signal}`, {
        method: "POST",
        headers: { "content-type": type },
        body,
      });
      expect(response.status).toBe(200);
    }
    expect((await shown(project, "last")).steps).toMatchObject([
      { text: "Three left.", usage: { inputTokens: 12 } },
    ]);
  }
  expect((await ui.get("/search?text=stock")).hits).toHaveLength(2);
});

test("a protobuf file may hold both signals", async () => {
  const { logs, traces } = loggedCall("Protobuf");
  expect((await runsIn(Buffer.concat([logs, traces])))[0].steps).toMatchObject([
    { request: { messages: [{ parts: [{ text: "Any stock?" }] }] }, reply: { usage: { inputTokens: 12 } } },
  ]);
});

test("the Anthropic SDK's spans give its calls and its tool runs", async () => {
  const usage = { inputTokens: 100, cacheReadTokens: 40, outputTokens: 10 };
  const model = await serveModel(({ turn }) =>
    turn === 0
      ? { toolCalls: [{ name: "stock", args: { item: "tea" } }], usage }
      : { text: "Three left.", usage },
  );
  const { spans, tracerProvider } = createTracing();
  const { Anthropic } = sdk("@anthropic-ai/sdk");
  const client = new Anthropic({
    apiKey: "test",
    baseURL: model.env.ANTHROPIC_BASE_URL,
    openTelemetry: { tracerProvider, traces: { contentMode: "content" } },
  });
  await client.beta.messages.toolRunner({
    model: "claude-sonnet-4-6",
    max_tokens: 99,
    messages: [{ role: "user", content: "Any stock?" }],
    tools: [{ name: "stock", input_schema: { type: "object" }, parse: (input) => input, run: () => "3" }],
  });
  const runs = await runsIn(serializers.ProtobufTraceSerializer.serializeRequest(spans.getFinishedSpans()));
  expect(runs.flatMap(({ steps }) => steps)).toMatchObject([
    { reply: { usage, finishReason: "tool_calls" } },
    { name: "stock", args: { item: "tea" }, result: "3" },
    { reply: { usage, parts: [{ text: "Three left." }] } },
  ]);
});
