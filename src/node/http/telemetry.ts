import { mayBeModelCall } from "../../providers/index.ts";

const TELEMETRY_HOST =
  /(^|\.)(posthog\.com|smith\.langchain\.com|ingest(\.\w+)?\.sentry\.io|datadoghq\.(com|eu)|honeycomb\.io)$/;

/** OTLP, OpenAI Agents, LangSmith, Langfuse, Sentry and Mastra, wherever they are hosted. */
const TELEMETRY_PATH =
  /\/v1\/(traces|metrics|logs)$|\/traces\/ingest$|\/runs\/(multipart|batch)$|\/api\/public\/(ingestion|otel\/.*)$|\/api\/\d+\/envelope\/?$|\/ai\/spans\/publish$|^\/opentelemetry\.proto\.collector\./;

const ENDPOINT_VARIABLES = [
  "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT",
  "OTEL_EXPORTER_OTLP_METRICS_ENDPOINT",
  "OTEL_EXPORTER_OTLP_LOGS_ENDPOINT",
];

/** LangSmith's client asks its server what it supports before it sends anything. */
const LANGSMITH_PATH = /\/(info|runs(\/[\w-]+)?)$/;

/** Telemetry is not part of a run. It is not recorded, and replay neither matches nor sends it. */
export function isTelemetry({ method, url: address }: { method: string; url: string }): boolean {
  // Fast path: most requests are model calls.
  if (mayBeModelCall(method, address)) return false;
  const { hostname, pathname } = new URL(address);
  if (method === "POST" && TELEMETRY_PATH.test(pathname)) return true;
  // A query to these services may be the agent's real work, so only their intake counts.
  if (TELEMETRY_HOST.test(hostname) && !/^\/(api|commits|repos)\//.test(pathname)) return true;
  if (LANGSMITH_PATH.test(pathname)) {
    const endpoint = process.env.LANGSMITH_ENDPOINT ?? process.env.LANGCHAIN_ENDPOINT;
    if (endpoint && address.startsWith(endpoint)) return true;
  }
  return ENDPOINT_VARIABLES.some((name) => process.env[name] === address);
}
