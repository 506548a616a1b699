import { gzipSync } from "node:zlib";
import { expect, test } from "vitest";
import { createProject } from "../support/project.js";
import { PATIENCE, serveUi } from "../support/ui.js";

const TRACE = "5b8efff798038103d269b633813fc60c";
const JSON_TYPE = { "Content-Type": "application/json" };

function span(id, name, { parent, attributes = {}, traceId = TRACE } = {}) {
  return {
    traceId,
    spanId: id.padStart(16, "0"),
    parentSpanId: parent?.padStart(16, "0"),
    name,
    startTimeUnixNano: `170000000${id}000000000`,
    endTimeUnixNano: "1700000009000000000",
    attributes: Object.entries(attributes).map(([key, stringValue]) => ({ key, value: { stringValue } })),
  };
}

const toolSpan = (id, name, parent) =>
  span(id, name, {
    parent,
    attributes: { "gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": name },
  });
const batch = (...spans) => JSON.stringify({ resourceSpans: [{ scopeSpans: [{ spans }] }] });
const post = (ui, body, headers = JSON_TYPE) =>
  fetch(`${ui.url}/v1/traces`, { method: "POST", body, headers, duplex: "half" });

test("the OpenTelemetry exporters deliver traces that appear, as plain JSON and as gzipped protobuf", async () => {
  const project = createProject();
  project.copyProgram("web/send-trace.js", "send.js");
  const ui = await serveUi(project);
  const ways = ["http none", "proto gzip"];
  for (const way of ways) {
    const [exporter, compression] = way.split(" ");
    const env = { OTEL_EXPORTER_OTLP_ENDPOINT: ui.url, OTEL_EXPORTER_OTLP_COMPRESSION: compression };
    expect(await project.node(["send.js", exporter, way], { env })).toMatchObject({ code: 0, stderr: "" });
  }

  const { runs } = await ui.get("/runs");
  expect(runs.map(({ name }) => name).sort()).toEqual(ways.toSorted());
  for (const { id, totals } of runs) {
    expect(totals).toMatchObject({ modelCalls: 1, toolCalls: 1, inputTokens: 120, outputTokens: 7 });
    expect(JSON.stringify(await ui.get(`/runs/${id}/steps/1`))).toContain("Is it raining in Bergen?");
  }
});

test("repeated and late spans make one run, across a restart", async () => {
  const project = createProject();
  const first = await serveUi(project);
  const child = toolSpan("3", "search", "2");
  for (const body of [batch(child), batch(child, child)]) expect((await post(first, body)).status).toBe(200);
  const [{ id }] = (await first.get("/runs")).runs;
  const shapeOn = async (ui) =>
    (await ui.get(`/runs/${id}/steps`)).steps.map(({ label, parent }) => [label, parent]);
  expect(await shapeOn(first)).toEqual([["search", null]]);
  await first.stop();

  const second = await serveUi(project);
  expect(await shapeOn(second)).toHaveLength(1);
  await post(second, batch(toolSpan("2", "research", "1"), child, span("1", "agent")));
  await expect
    .poll(() => shapeOn(second), PATIENCE)
    .toEqual([
      ["research", null],
      ["search", 1],
    ]);
  expect((await second.get("/runs")).runs).toMatchObject([{ id, name: "agent" }]);
});

test("each outcome has the status and the body that the specification gives it", async () => {
  const ui = await serveUi(createProject());
  const outcome = async (...request) => {
    const response = await post(ui, ...request);
    const type = response.headers.get("content-type");
    return [response.status, type === "application/json" ? await response.json() : type];
  };
  const protobuf = { "Content-Type": "application/x-protobuf" };
  const gzipped = { "Content-Type": "application/json; charset=utf-8", "Content-Encoding": "gzip" };
  const status = (code) => ({ code, message: expect.any(String) });
  const overLimit = Buffer.alloc(64 * 1024 ** 2 + 1, " ");

  expect(await outcome("{}")).toEqual([200, {}]);
  expect(await outcome("", protobuf)).toEqual([200, "application/x-protobuf"]);
  expect(await outcome(gzipSync(batch(toolSpan("1", "a"))), gzipped)).toEqual([200, {}]);
  expect(await outcome(batch(toolSpan("2", "b"), span("3", "c", { traceId: "00" })))).toEqual([
    200,
    { partialSuccess: { rejectedSpans: "1", errorMessage: expect.any(String) } },
  ]);
  expect(await outcome("{ not json")).toEqual([400, status(3)]);
  expect(await outcome("not gzip", gzipped)).toEqual([400, status(3)]);
  expect(await outcome(Buffer.from([0x0a, 0x7f, 1]), protobuf)).toEqual([400, "application/x-protobuf"]);
  expect(await outcome("{}", { ...JSON_TYPE, "Content-Encoding": "br" })).toEqual([415, status(3)]);
  expect(await outcome(gzipSync(overLimit), gzipped)).toEqual([413, status(8)]);
  expect(await outcome(new Blob([overLimit]).stream())).toEqual([413, status(8)]);
  expect((await fetch(`${ui.url}/v1/traces`)).status).toBe(405);
  expect((await ui.get("/runs")).runs).toMatchObject([{ totals: { toolCalls: 2 } }]);
});
