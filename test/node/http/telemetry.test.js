import { afterEach, expect, test, vi } from "vitest";
import { isTelemetry, isTelemetrySocket } from "../../../src/node/http/telemetry.ts";

afterEach(() => vi.unstubAllEnvs());

/** No address here is contacted. */
const post = (address, { body, ...headers } = {}) => ({
  method: "POST",
  url: new URL(address, "http://service.test").href,
  headers: Object.entries(headers),
  body,
});

test.each([
  ["/v1/logs", { "user-agent": "shop OTel-OTLP-Exporter-JavaScript/0.223.3" }],
  ["/v1/traces", { "content-type": "application/x-protobuf" }],
  ["/v1/metrics", { body: Buffer.from('{"resourceMetrics":[]}') }],
  ["/v1/traces/ingest", { "openai-beta": "traces=v1" }],
  ["/payroll/runs/batch", { "user-agent": "langsmith-js/0.4.0" }],
  ["/api/public/ingestion", { authorization: `Basic ${btoa("pk-lf-1:sk-lf-2")}` }],
  ["/api/7/envelope/", { "x-sentry-auth": "Sentry sentry_version=7" }],
])("POST %s is telemetry only with %o", (path, signs) => {
  expect([post(path, signs), post(path, { body: '{"amount":10}' })].map(isTelemetry)).toEqual([true, false]);
});

test.each([
  ["https://api.smith.langchain.com/runs/multipart", true],
  ["https://api.smith.langchain.com/runs/query", false],
  ["https://api.smith.langchain.com/datasets", false],
  ["https://us.i.posthog.com/batch/", true],
  ["https://us.posthog.com/api/projects/1/query", false],
  ["https://api.honeycomb.io/1/batch/shop", true],
  ["https://api.honeycomb.io/1/markers/shop", false],
  ["https://api.anthropic.com/api/event_logging/v2/batch", true],
  ["https://api.anthropic.com/api/oauth/profile", false],
  ["https://chatgpt.com/backend-api/codex/analytics-events/events", true],
  ["https://play.googleapis.com/log?format=json", true],
])("of a known service, %s is telemetry: %s", (url, expected) => {
  expect(isTelemetry(post(url))).toBe(expected);
});

test("a configured collector takes telemetry only at its own address", () => {
  vi.stubEnv("OTEL_EXPORTER_OTLP_ENDPOINT", "http://service.test/otel");
  expect(["/otel/v1/logs", "/v1/logs"].map((path) => isTelemetry(post(path)))).toEqual([true, false]);
});

test("the gRPC port is a collector's only for a program that uses OpenTelemetry", () => {
  expect(isTelemetrySocket("127.0.0.1:4317")).toBe(false);
  vi.stubEnv("OTEL_EXPORTER_OTLP_ENDPOINT", "http://service.test:4317");
  expect(["127.0.0.1:4317", "127.0.0.1:5432"].map(isTelemetrySocket)).toEqual([true, false]);
});
