import type { HttpCall } from "../../engine/boundary.ts";
import { mayBeModelCall } from "../../providers/index.ts";
import { headerOf } from "../../tape/events.ts";

/** Telemetry is not part of a run. It is not recorded, and replay neither matches nor sends it. */

type Request = Pick<HttpCall, "method" | "url" | "headers"> & { body?: unknown };

/** One kind of telemetry. A program's own API may use the same path, so one more of the signs must hold too. */
interface Intake {
  path: RegExp;
  host?: RegExp;
  /** Tested against each `name: value` of the request, and against its query. */
  header?: RegExp;
  /** Tested against the start of the body. */
  body?: RegExp;
  /** The variables that hold the address of such a server. */
  variables?: string[];
}

const OTLP_VARIABLES = ["TRACES_", "METRICS_", "LOGS_"].map((kind) => `OTEL_EXPORTER_OTLP_${kind}ENDPOINT`);
const OTLP_BASE_VARIABLE = "OTEL_EXPORTER_OTLP_ENDPOINT";
const OTLP_EXPORTER = /\bOTel-OTLP-Exporter/i;
const OTLP_GRPC_PORT = "4317";
const LANGSMITH = {
  host: /(^|\.)smith\.langchain\.com$/,
  variables: ["LANGSMITH_ENDPOINT", "LANGCHAIN_ENDPOINT"],
};

const INTAKES: Intake[] = [
  {
    path: /\/v1\/(traces|metrics|logs)$/,
    host: /(^|\.)(honeycomb\.io|langfuse\.com|smith\.langchain\.com)$/,
    header: /^content-type: application\/x-protobuf/i,
    body: /^\s*\{\s*"resource_?(spans|metrics|logs)"/i,
    variables: [OTLP_BASE_VARIABLE],
  },
  { path: /^\/opentelemetry\.proto\.collector\./, header: /^content-type: application\/grpc/i },
  { path: /\/traces\/ingest$/, host: /^api\.openai\.com$/, header: /^openai-beta: traces=/i },
  { ...LANGSMITH, path: /\/runs\/(multipart|batch)$/, header: /^user-agent: langsmith-/i },
  {
    path: /\/api\/public\/(ingestion|otel\/.*)$/,
    host: /(^|\.)langfuse\.com$/,
    // Its public keys begin with `pk-lf-`, which is this in base64.
    header: /^x[-_]langfuse[-_]|^authorization: Basic cGstbGYt/i,
    variables: ["LANGFUSE_BASE_URL", "LANGFUSE_BASEURL", "LANGFUSE_HOST"],
  },
  {
    path: /\/api\/\d+\/envelope\/?$/,
    header: /^x-sentry-auth:|^content-type: application\/x-sentry-envelope|[?&]sentry_key=/i,
  },
  {
    path: /\/ai\/spans\/publish$/,
    host: /(^|\.)mastra\.(ai|cloud)$/,
    body: /^\s*\{\s*"spans"\s*:\s*\[/,
    variables: ["MASTRA_CLOUD_TRACES_ENDPOINT", "MASTRA_CLOUD_AI_TRACES_ENDPOINT"],
  },
];

/** These take telemetry at many paths. What is under `/api` may be the agent's real work, such as a query. */
const INTAKE_HOST = /(^|\.)(posthog\.com|ingest(\.\w+)?\.sentry\.io|datadoghq\.(com|eu))$/;
const HONEYCOMB_EVENTS = /^https:\/\/[\w.]*\.honeycomb\.io\/1\/(batch|events)\//;
/** The events of Claude Code, Codex, Gemini CLI and Next.js. */
const AGENT_EVENTS =
  /^https:\/\/(api\.anthropic\.com\/api\/(event_logging\/|claude_code\/metrics)|chatgpt\.com\/backend-api\/codex\/analytics-events\/|play\.googleapis\.com\/log\b|telemetry\.nextjs\.org\/)/;
/** LangSmith's client asks its server what it supports, and may send runs one by one. */
const LANGSMITH_PATH = /\/(info|runs(\/(?!query$|stats$)[\w-]+)?)$/;
const BODY_START_LENGTH = 64;

export function isTelemetry(request: Request): boolean {
  const { method, url: address, headers } = request;
  // Fast path: most requests are model calls.
  if (mayBeModelCall(method, address)) return false;
  const url = new URL(address);
  if (INTAKE_HOST.test(url.hostname) && !url.pathname.startsWith("/api/")) return true;
  if (LANGSMITH_PATH.test(url.pathname) && isKnownServer(LANGSMITH, url)) return true;
  if (method !== "POST") return false;
  return (
    OTLP_EXPORTER.test(headerOf(headers, "user-agent") ?? "") ||
    OTLP_VARIABLES.some((name) => process.env[name] === address) ||
    HONEYCOMB_EVENTS.test(address) ||
    AGENT_EVENTS.test(address) ||
    INTAKES.some((intake) => intake.path.test(url.pathname) && showsSignOf(intake, request, url))
  );
}

/** Judges by the address alone, which may be only a path. */
export function mayBeTelemetry(address: string): boolean {
  const { hostname = "", pathname = "" } = URL.parse(address, "http://unknown") ?? {};
  return INTAKE_HOST.test(hostname) || INTAKES.some(({ path }) => path.test(pathname));
}

/** Format 1 took these requests for telemetry by their address alone, so its tapes do not hold them. */
export function wasTelemetryInFormat1({ method, url: address }: Request): boolean {
  if (mayBeModelCall(method, address)) return false;
  const { hostname, pathname } = new URL(address);
  if (method === "POST" && INTAKES.some(({ path }) => path.test(pathname))) return true;
  return (
    /(^|\.)(smith\.langchain\.com|honeycomb\.io)$/.test(hostname) &&
    !/^\/(api|commits|repos)\//.test(pathname)
  );
}

/** Whether a connection to `host:port` is an OTLP exporter's over gRPC. Its client has resolved the host already. */
export function isTelemetrySocket(target: string): boolean {
  const port = target.slice(target.lastIndexOf(":") + 1);
  const configured = [OTLP_BASE_VARIABLE, ...OTLP_VARIABLES].some((name) =>
    process.env[name]?.replace(/\/$/, "").endsWith(`:${port}`),
  );
  if (port !== OTLP_GRPC_PORT) return configured && process.env.OTEL_EXPORTER_OTLP_PROTOCOL === "grpc";
  return configured || usesOpenTelemetry();
}

/** The SDK registers itself on a global. An exporter can also be used without that. */
function usesOpenTelemetry(): boolean {
  if (Symbol.for("opentelemetry.js.api.1") in globalThis) return true;
  const { cache } = process.getBuiltinModule("node:module").createRequire(import.meta.url);
  return Object.keys(cache).some((path) => path.includes("otlp-grpc-exporter-base"));
}

function showsSignOf(intake: Intake, { headers, body }: Request, url: URL): boolean {
  const lines = [url.search, ...headers.map(([name, value]) => `${name}: ${value}`)];
  return (
    isKnownServer(intake, url) ||
    lines.some((line) => intake.header?.test(line)) ||
    (intake.body?.test(startOf(body)) ?? false)
  );
}

function isKnownServer({ host, variables = [] }: Omit<Intake, "path">, url: URL): boolean {
  return (
    (host?.test(url.hostname) ?? false) ||
    variables.some((name) => {
      const base = URL.parse(process.env[name] ?? "");
      return base?.origin === url.origin && url.pathname.startsWith(base.pathname);
    })
  );
}

function startOf(body: unknown): string {
  if (body instanceof Uint8Array) return Buffer.from(body.subarray(0, BODY_START_LENGTH)).toString();
  return typeof body === "string" ? body.slice(0, BODY_START_LENGTH) : "";
}
