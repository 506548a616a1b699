import { readFileSync } from "node:fs";
import { gunzipSync } from "node:zlib";
import { describe, expect, test } from "vitest";
import { readContext } from "../../../src/analysis/context.ts";
import { readOutline } from "../../../src/analysis/outline.ts";
import { scanSteps } from "../../../src/analysis/scanner.ts";
import { exportToFile } from "../../../src/interop/export.ts";
import { destinationOf } from "../../../src/interop/otlp/destination.ts";
import { otlpExporter } from "../../../src/interop/otlp/exporter.ts";
import { decodeTraces, encodeResponse, encodeStatus } from "../../../src/interop/otlp/intake.ts";
import { sendRequest } from "../../../src/interop/otlp/send.ts";
import { withRun } from "../../../src/services/runs.ts";
import { Store } from "../../../src/storage/store.ts";
import { serveModel } from "../../support/model.js";
import { createProject } from "../../support/project.js";
import { serve } from "../../support/server.js";
import { hasShared, sharedFiles } from "../../support/shared.js";
import { importAndShow } from "../support.js";
import { chat, request, span } from "./support.js";

/** What a trace cannot hold: a model call's address and stream, response sizes, and times below a microsecond. */
const HTTP_FIELDS = ["provider", "url", "streamed", "firstChunkMs", "responseBytes", "startMs", "durationMs"];

function reading(project, id, read) {
  const tape = new Store({ dir: project.store }).open(id);
  try {
    return read(tape);
  } finally {
    tape.close();
  }
}

function essentials(tape) {
  const steps = [];
  const { summary, notes } = readOutline(tape);
  for (const { view } of scanSteps(tape)) {
    steps.push(Object.fromEntries(Object.entries(view).filter(([field]) => !HTTP_FIELDS.includes(field))));
  }
  const { name, tags, status, messageCount, totals } = summary;
  return { name, tags, status, messageCount, totals, steps, notes: notes.map(({ atMs, ...note }) => note) };
}

/** Exports a run, imports the file, and checks that it is the same run. */
async function roundTrip(project, run, file) {
  const store = new Store({ dir: project.store });
  await withRun(store, run, (source) => exportToFile(otlpExporter, source, project.path(file)));
  const { id } = await importAndShow(project, file);
  expect(reading(project, id, essentials)).toEqual(reading(project, run, essentials));
  const encoding = file.endsWith(".pb") ? "protobuf" : "json";
  return { id, spans: decodeTraces(readFileSync(project.path(file)), encoding).spans };
}

async function imported(content) {
  const project = createProject({ "source.json": JSON.stringify(content) });
  const { id } = await importAndShow(project, "source.json");
  return { project, id };
}

const turns = (count, text) =>
  Array.from({ length: count }, (_, index) => ({
    role: index % 2 ? "assistant" : "user",
    content: `${index} ${text}`,
  }));

test("a recorded run is the same after export and import, in either encoding", async () => {
  const usage = { inputTokens: 130_213, cacheReadTokens: 128_955, cacheWriteTokens: 1253, outputTokens: 10 };
  const script = [
    { toolCalls: [{ name: "ask", args: { topic: "stock" } }], usage },
    "Three left",
    { status: 400, message: "No" },
  ];
  const model = await serveModel((_request, index) => script[index]);
  const project = createProject();
  project.copyProgram("otlp/agent.js", "agent.js");
  await project.retake(["record", "--name", "shop", "--tag", "nightly", "--", "node", "agent.js"], {
    env: model.env,
  });
  const store = new Store({ dir: project.store });
  const [id] = store.ids();
  const { steps, status } = reading(project, id, essentials);
  expect([status, steps.map(({ kind }) => kind).join()]).toEqual([
    "failed",
    "model,tool,model,http,effect,model",
  ]);

  const { spans } = await roundTrip(project, id, "run.json");
  expect(spans.map(({ name }) => name)).toEqual([
    "chat claude-sonnet-4-5",
    "execute_tool ask",
    "chat claude-sonnet-4-5",
    "GET",
    "load-orders",
    "chat claude-sonnet-4-5",
    "invoke_agent shop",
  ]);
  expect(Object.fromEntries(spans[0].attributes)).toMatchObject({
    "gen_ai.provider.name": "anthropic",
    "gen_ai.request.max_tokens": 99,
    "gen_ai.usage.input_tokens": 130_213,
    "gen_ai.usage.cache_read.input_tokens": 128_955,
    "gen_ai.usage.cache_write.input_tokens": 1253,
  });
  expect((await roundTrip(project, id, "run.pb")).spans).toEqual(spans);
  expect(store.ids()).toHaveLength(2);
});

test("a call with 70 messages keeps its model and usage within a backend's attribute limit", async () => {
  const attributes = chat(5000, { "gen_ai.input.messages": turns(70, "hello") });
  const { project, id } = await imported(request([span({ id: 1, attributes })]));
  const [call] = (await roundTrip(project, id, "run.json")).spans;
  expect(call.attributes.size).toBeLessThan(32);
  expect(JSON.parse(call.attributes.get("gen_ai.input.messages"))).toHaveLength(70);
  expect(Object.fromEntries(call.attributes)).toMatchObject({
    "gen_ai.request.model": "gpt-4o",
    "gen_ai.usage.input_tokens": 5000,
  });
});

test("a long conversation grows the export linearly, and comes back whole", async () => {
  const messages = turns(200, "lorem ipsum ".repeat(2000));
  const { project, id } = await imported(messages);
  const copy = await roundTrip(project, id, "run.json");
  expect(readFileSync(project.path("run.json")).length).toBeLessThan(1.5 * JSON.stringify(messages).length);
  const contextOf = (run) => reading(project, run, (tape) => readContext(tape, 100).messages);
  expect(contextOf(copy.id)).toEqual(contextOf(id));
});

test.skipIf(!hasShared).each(["openllmetry.json", "with-subagent.jsonl", "agentcore-strands-openai.pb"])(
  "%s is the same after export and import",
  async (name) => {
    const project = createProject();
    const [{ id }] = await project.json([
      "import",
      sharedFiles("corpus").find((path) => path.endsWith(name)),
    ]);
    await roundTrip(project, id, "run.pb");
  },
);

describe("sending", () => {
  test("follows the environment, in batches", async () => {
    const collector = await serve((_request, response) => response.end());
    const { project, id } = await imported(
      request(Array.from({ length: 600 }, (_, index) => span({ id: index + 1, attributes: chat(9) }))),
    );
    const env = {
      OTEL_EXPORTER_OTLP_ENDPOINT: `${collector.url}/otel/`,
      OTEL_EXPORTER_OTLP_HEADERS: "authorization=Basic%20a2V5==, x-team=general",
      OTEL_EXPORTER_OTLP_TRACES_HEADERS: "x-team=traces",
      OTEL_EXPORTER_OTLP_COMPRESSION: "gzip",
      OTEL_SERVICE_NAME: "checkout",
    };
    const { code, stdout, stderr } = await project.retake(["export", id, "--format", "otlp"], { env });
    expect([code, stdout]).toEqual([0, ""]);
    expect(stderr).toContain(`(601 spans) to ${collector.url}/otel/v1/traces`);
    expect(collector.requests[0].headers).toMatchObject({
      authorization: "Basic a2V5==",
      "x-team": "traces",
      "content-encoding": "gzip",
      "content-type": "application/x-protobuf",
    });
    const batches = collector.requests.map(({ bytes }) => decodeTraces(gunzipSync(bytes), "protobuf").spans);
    expect(batches.map(({ length }) => length)).toEqual([512, 89]);
    expect(batches[0][0].source.resource.get("service.name")).toBe("checkout");
  });

  test("fails when spans are rejected", async () => {
    const collector = await serve(() =>
      JSON.parse(encodeResponse({ rejected: 1, reason: "too old" }, "json")),
    );
    const { project, id } = await imported(turns(2, "hello"));
    const env = { OTEL_EXPORTER_OTLP_PROTOCOL: "http/json" };
    const { code, stderr } = await project.retake(["export", id, "--endpoint", collector.url], { env });
    expect([code, collector.requests[0].json.resourceSpans.length]).toEqual([2, 1]);
    expect(stderr).toContain("rejected 1 of 2 spans: too old");
  });

  const send = (url) =>
    sendRequest(Buffer.from("spans"), destinationOf(url, { OTEL_EXPORTER_OTLP_TIMEOUT: "100000" }));

  test("retries a dropped connection and a 503", async () => {
    const answers = [
      (response) => response.destroy(),
      (response) => response.writeHead(503, { "retry-after": "0" }).end(),
    ];
    const collector = await serve((_request, response) => answers.shift()?.(response) ?? response.end());
    expect(await send(collector.url)).toEqual({ rejected: 0, message: "" });
    expect(collector.requests.map(({ body }) => body)).toEqual(["spans", "spans", "spans"]);
  });

  test.each([
    [400, {}],
    [500, {}],
    [307, { location: "/elsewhere" }],
    [429, { "retry-after": "3600" }],
  ])("gives up at once on %i %j", async (status, headers) => {
    const collector = await serve((_request, response) =>
      response
        .writeHead(status, { ...headers, "content-type": "application/x-protobuf" })
        .end(encodeStatus(status, "Not now", "protobuf")),
    );
    await expect(send(collector.url)).rejects.toThrow(`HTTP ${status}: Not now`);
    expect(collector.requests).toHaveLength(1);
  });

  test("gives up on a server that never answers", async () => {
    const collector = await serve(() => undefined);
    const destination = destinationOf(collector.url, { OTEL_EXPORTER_OTLP_TIMEOUT: "50" });
    await expect(sendRequest(Buffer.from("spans"), destination)).rejects.toThrow("did not answer in time");
  });

  const BASE = "http://127.0.0.1:1";
  test.each([
    [undefined, {}, undefined],
    [
      undefined,
      { OTEL_EXPORTER_OTLP_ENDPOINT: BASE, OTEL_EXPORTER_OTLP_TRACES_ENDPOINT: `${BASE}/in` },
      `${BASE}/in`,
    ],
    [`${BASE}/a`, { OTEL_EXPORTER_OTLP_TRACES_ENDPOINT: `${BASE}/in` }, `${BASE}/a/v1/traces`],
    ["http://user:secret@127.0.0.1:1/v1/traces?key=secret", {}, `${BASE}/v1/traces`],
  ])("--endpoint %s with %j goes to %s", (endpoint, env, label) => {
    expect(destinationOf(endpoint, env)?.label).toBe(label);
  });

  test.each([
    [{ OTEL_EXPORTER_OTLP_PROTOCOL: "grpc" }, 'protocol "grpc" is not supported'],
    [{ OTEL_EXPORTER_OTLP_TIMEOUT: "soon" }, "not a whole number"],
    [
      { OTEL_EXPORTER_OTLP_HEADERS: "key=secret%0Amore" },
      /^OTEL_EXPORTER_OTLP_HEADERS holds something that cannot be an HTTP header$/,
    ],
  ])("%j is refused", (env, message) => {
    expect(() => destinationOf(BASE, env)).toThrow(message);
  });
});
