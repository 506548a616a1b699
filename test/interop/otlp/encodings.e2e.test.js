import { gunzipSync, gzipSync } from "node:zlib";
import fc from "fast-check";
import { describe, expect, onTestFinished, test } from "vitest";
import { RetakeError } from "../../../src/base/errors.ts";
import { decodeTraces, encodeResponse, encodeStatus, encodingOf } from "../../../src/interop/otlp/intake.ts";
import { requestToJson } from "../../../src/interop/otlp/json.ts";
import { requestToProtobuf, spanFromProtobuf } from "../../../src/interop/otlp/protobuf.ts";
import { readSpan } from "../../../src/interop/otlp/read-span.ts";
import { sdk } from "../../providers/support.js";
import { serveModel } from "../../support/model.js";
import { damagedBytes, misshapen } from "../../support/mutate.js";
import { serve } from "../../support/server.js";
import { chat, keyValues, outline, request, runsIn, span, spanId, TRACE_ID, toolRun } from "./support.js";

const { BasicTracerProvider, InMemorySpanExporter, SimpleSpanProcessor } = sdk(
  "@opentelemetry/sdk-trace-base",
);
const api = sdk("@opentelemetry/api");
const EXPORTERS = {
  protobuf: sdk("@opentelemetry/exporter-trace-otlp-proto").OTLPTraceExporter,
  json: sdk("@opentelemetry/exporter-trace-otlp-http").OTLPTraceExporter,
};

const asJson = (value) => Buffer.from(JSON.stringify(value));

function finishedSpans() {
  const memory = new InMemorySpanExporter();
  const spanProcessors = [new SimpleSpanProcessor(memory)];
  const tracer = new BasicTracerProvider({
    spanProcessors,
    spanLimits: { attributeCountLimit: 8 },
  }).getTracer("shop");
  const values = { list: ["a", "ü"], ratio: 0.5, below: -3, flag: true, dropped: 1 };
  const tool = tracer.startSpan("execute_tool ask", { attributes: toolRun("ask") });
  const inTool = api.trace.setSpan(api.ROOT_CONTEXT, tool);
  const call = tracer.startSpan("chat gpt-4o", { attributes: chat(12, values) }, inTool);
  call.recordException(new TypeError("No route"));
  call.setStatus({ code: api.SpanStatusCode.ERROR, message: "failed" }).end();
  tool.end();
  return memory.getFinishedSpans();
}

/** Sends spans with OpenTelemetry's own exporter to a server that answers with `respond`. */
async function exportWith(encoding, spans, respond) {
  const server = await serve(({ headers }, response) => {
    const [status, body] = respond();
    return response.writeHead(status, { "content-type": headers["content-type"] }).end(body);
  });
  const exporter = new EXPORTERS[encoding]({ url: `${server.url}/v1/traces` });
  const result = await new Promise((resolve) => exporter.export(spans, resolve));
  await exporter.shutdown();
  return { result, ...server.requests[0] };
}

describe("OpenTelemetry's own exporters", () => {
  test("give the same spans in protobuf, and in gzipped JSON with a charset and unknown fields", async () => {
    const spans = finishedSpans();
    const binary = await exportWith("protobuf", spans, () => [200]);
    const text = await exportWith("json", spans, () => [200, "{}"]);
    const padded = gzipSync(text.body.replaceAll('"name":', '"novel":{"x":[1]},"name":'));

    const decoded = decodeTraces(binary.bytes, encodingOf(binary.headers["content-type"]));
    expect(decodeTraces(gunzipSync(padded), encodingOf("application/json; charset=utf-8"))).toEqual(decoded);
    expect(decoded.spans.map((each) => each.spanId)).toEqual(spans.map((each) => each.spanContext().spanId));
    expect(Object.fromEntries(decoded.spans[0].attributes)).toEqual(spans[0].attributes);

    const runs = await runsIn(binary.bytes);
    expect(await runsIn(padded)).toEqual(runs);
    expect(outline(runs[0])).toEqual(["ask", "12 in 1"]);
    expect(runs[0].steps[1].error).toMatchObject({ name: "TypeError", message: "No route" });
    expect(runs[0].header.origin.incomplete).toBe(true);
  });

  test("carry the spans of Anthropic's tool runner to a run", async () => {
    const usage = { inputTokens: 100, cacheReadTokens: 60, outputTokens: 5 };
    const model = await serveModel(({ turn }) =>
      turn === 0 ? { toolCalls: [{ id: "c", name: "look" }], usage } : { text: "A cat", usage },
    );
    const memory = new InMemorySpanExporter();
    const { NodeTracerProvider } = sdk("@opentelemetry/sdk-trace-node");
    const tracerProvider = new NodeTracerProvider({ spanProcessors: [new SimpleSpanProcessor(memory)] });
    tracerProvider.register();
    onTestFinished(() => {
      for (const registry of [api.context, api.trace, api.propagation]) registry.disable();
    });
    const openTelemetry = { tracerProvider, traces: { contentMode: "content" } };
    const client = new (sdk("@anthropic-ai/sdk").Anthropic)({
      baseURL: model.url,
      apiKey: "key",
      openTelemetry,
    });
    const look = {
      name: "look",
      input_schema: { type: "object" },
      parse: (input) => input,
      run: () => "fur",
    };
    await client.beta.messages.toolRunner({
      model: "m",
      max_tokens: 9,
      messages: [{ role: "user", content: "Look" }],
      tools: [look],
    });

    const [run] = await runsIn((await exportWith("protobuf", memory.getFinishedSpans(), () => [200])).bytes);
    expect(run.steps).toMatchObject([
      { reply: { usage, parts: [{ type: "tool_call", id: "c" }] } },
      { name: "look", callId: "c", result: "fur" },
      { reply: { usage, parts: [{ text: "A cat" }] } },
    ]);
  });

  test.each(["protobuf", "json"])("read our responses in %s", async (encoding) => {
    const warnings = [];
    const warn = (...words) => warnings.push(words.join(" "));
    api.diag.setLogger({ warn, error: warn }, api.DiagLogLevel.WARN);
    const partial = encodeResponse({ rejected: 2, reason: "bad ids" }, encoding);
    const accepted = await exportWith(encoding, finishedSpans(), () => [200, partial]);
    api.diag.disable();
    expect(accepted.result.code).toBe(0);
    expect(warnings.join()).toMatch(/"rejectedSpans":"?2"?,"errorMessage":"bad ids"/);

    const refused = await exportWith(encoding, finishedSpans(), () => [
      401,
      encodeStatus(401, "No key", encoding),
    ]);
    expect(refused.result.error.data).toBe(
      encoding === "json" ? '{"code":16,"message":"No key"}' : "\b\x10\x12\x06No key",
    );
  });
});

const nested = {
  key: "deep",
  value: {
    kvlistValue: {
      values: [{ key: "a", value: { arrayValue: { values: [{ intValue: "9007199254740993" }] } } }],
    },
  },
};
const messages = [{ role: "assistant", parts: [{ type: "tool_call", name: "t", arguments: {} }] }];
const SAMPLE = request([
  span({
    id: 1,
    attributes: chat(9, { "gen_ai.output.messages": messages }),
    status: { code: 2, message: "No" },
  }),
  {
    ...span({ id: 2, parent: 1, events: [{ name: "e" }] }),
    attributes: [nested, ...keyValues(toolRun("t"))],
  },
]);
const { spans: SPANS } = decodeTraces(asJson(SAMPLE), "json");
const SAMPLE_PROTOBUF = Buffer.from(requestToProtobuf(SPANS, SPANS[0].source));

test("spans survive being written in either encoding", () => {
  expect(SPANS[1].attributes.get("deep")).toEqual({ a: ["9007199254740993"] });
  expect(decodeTraces(SAMPLE_PROTOBUF, "protobuf").spans).toEqual(SPANS);
  expect(
    decodeTraces(Buffer.from([...requestToJson(SPANS, SPANS[0].source)].join("")), "json").spans,
  ).toEqual(SPANS);
});

test("base64 ids, enum names and Tempo's keys are read", () => {
  const base64 = (hex) => Buffer.from(hex, "hex").toString("base64");
  const odd = { traceId: base64(TRACE_ID), spanId: base64(spanId(1)), status: { code: "STATUS_CODE_ERROR" } };
  const { spans } = decodeTraces(
    asJson({ batches: [{ instrumentationLibrarySpans: [{ spans: [odd] }] }] }),
    "json",
  );
  expect(spans).toMatchObject([{ traceId: TRACE_ID, spanId: spanId(1), failure: "" }]);
});

const mixed = request([span({ id: 1 }), span({ id: 0 }), span({ id: 2, traceId: "abc" })]);

test("a request loses only its spans with an invalid id", () => {
  expect(decodeTraces(asJson(mixed), "json")).toMatchObject({ spans: [{ spanId: spanId(1) }], rejected: 2 });
});

test("a file with an invalid id is refused whole", async () => {
  await expect(runsIn(mixed)).rejects.toThrow("trace:1: a span id must be 8 bytes");
});

test("an empty request has no spans", () => {
  for (const encoding of ["json", "protobuf"])
    expect(decodeTraces(Buffer.alloc(0), encoding).spans).toEqual([]);
});

test("a cut protobuf file is refused", async () => {
  await expect(runsIn(SAMPLE_PROTOBUF.subarray(0, -9))).rejects.toThrow("the file is cut short");
});

test("a protobuf string that is cut inside a character keeps the rest", () => {
  const bytes = Buffer.from(requestToProtobuf([{ ...SPANS[0], name: "caf?" }], SPANS[0].source));
  bytes[bytes.indexOf("caf?") + 3] = 0xc3;
  expect(decodeTraces(bytes, "protobuf").spans[0].name).toBe("caf\ufffd");
});

test("a protobuf value may be nested 100 deep, and no deeper", () => {
  const nest = (depth) => (depth === 0 ? 1 : { a: nest(depth - 1) });
  const decode = (depth) => {
    const events = [{ name: "e", time: 1, attributes: new Map([["deep", nest(depth)]]) }];
    return decodeTraces(requestToProtobuf([{ ...SPANS[0], events }], SPANS[0].source), "protobuf");
  };
  expect(decode(100).spans[0].events[0].attributes.get("deep")).toEqual(nest(100));
  expect(() => decode(101)).toThrow("nested more than 100 deep");
  expect(() => decode(200)).toThrow("maximum recursion depth");
});

test("a protobuf span of millions of empty attributes is refused before it is built", () => {
  const bytes = Buffer.alloc(4_100_000, "\x4a\0");
  expect(() => spanFromProtobuf({ bytes })).toThrow("more than 2000000 fields");
});

test("a large protobuf span with every type of field is read", () => {
  const attributes = new Map([
    ...SPANS[1].attributes,
    ["long", "x".repeat(4_100_000)],
    ["mixed", [0.5, true]],
  ]);
  const spans = [{ ...SPANS[1], attributes, failure: "No" }];
  expect(decodeTraces(requestToProtobuf(spans, SPANS[1].source), "protobuf").spans).toEqual(spans);
});

test("JSON nested too deep to store stays text", () => {
  const deep = `${"[".repeat(100_000)}${"]".repeat(100_000)}`;
  const [decoded] = decodeTraces(
    asJson(request([span({ id: 1, attributes: toolRun("t", { "input.value": deep }) })])),
    "json",
  ).spans;
  expect(readSpan(decoded).args).toBe(deep);
});

describe("damaged input gives a run or a clean error", () => {
  async function survives(bytes, encoding) {
    for (const read of [
      () => runsIn(bytes),
      async () => encoding && decodeTraces(bytes, encoding).spans.map(readSpan),
    ]) {
      await read().catch((error) => {
        if (!(error instanceof RetakeError)) throw new Error(`${error.stack}\nin ${bytes}`);
      });
    }
  }

  test.each([
    ["protobuf", SAMPLE_PROTOBUF],
    ["json", asJson(SAMPLE)],
  ])("bytes of %s", (encoding, bytes) =>
    fc.assert(
      fc.asyncProperty(damagedBytes(bytes), (damaged) => survives(damaged, encoding)),
      { seed: 6, numRuns: 500 },
    ),
  );

  test("a request of the wrong shape", async () => {
    for (const odd of misshapen(SAMPLE)) await survives(asJson(odd), "json");
  });

  test("messages and observations of the wrong shape", async () => {
    const call = { id: "c", function: { name: "t", arguments: "{}" } };
    const blocks = [{ type: "tool-result", output: {} }, { type: "image", image: "x" }, { toolUse: {} }];
    const input = [
      { role: "assistant", content: blocks, tool_calls: [call] },
      { role: "tool", content: "r" },
    ];
    const times = { startTime: "2026-01-15T10:00:00Z", endTime: "2026-01-15T10:00:01Z" };
    const observation = {
      id: "a",
      traceId: "t",
      type: "GENERATION",
      input,
      output: { choices: [{ message: {} }] },
      ...times,
    };
    const details = {
      usageDetails: { input: 1 },
      metadata: { attributes: { "retake.step": 1 }, tools: [call] },
    };
    const file = { trace: { name: "n", tags: ["a"] }, observations: [{ ...observation, ...details }] };
    for (const odd of misshapen(file)) await survives(asJson(odd));
  });
});
