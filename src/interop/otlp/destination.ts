import { RetakeError } from "../../base/errors.ts";
import { CONTENT_TYPES, type Encoding } from "./span.ts";

/** Where and how to send spans, as OpenTelemetry's `OTEL_EXPORTER_OTLP_*` variables say. */
export interface Destination {
  url: URL;
  /** The URL without its query, which may hold a key. Safe to print. */
  label: string;
  headers: Headers;
  encoding: Encoding;
  gzip: boolean;
  /** For one batch, with its retries. */
  timeoutMs: number;
}

const TRACES_PATH = "/v1/traces";
const DEFAULT_TIMEOUT_MS = 10_000;
const LONGEST_TIMER_MS = 2 ** 31 - 1;
const ENCODINGS = new Map<string, Encoding>([
  ["http/protobuf", "protobuf"],
  ["http/json", "json"],
]);

/** `undefined` where neither `endpoint` nor the environment names one. */
export function destinationOf(endpoint: string | undefined, env: NodeJS.ProcessEnv): Destination | undefined {
  const url = urlOf(endpoint, env);
  if (url === undefined) return undefined;
  const setting = (name: string) =>
    (env[`OTEL_EXPORTER_OTLP_TRACES_${name}`] || env[`OTEL_EXPORTER_OTLP_${name}`])?.trim().toLowerCase() ||
    undefined;

  const protocol = setting("PROTOCOL") ?? "http/protobuf";
  const encoding = ENCODINGS.get(protocol);
  if (encoding === undefined) {
    throw badSetting(
      `The OTLP protocol "${protocol}" is not supported`,
      "PROTOCOL to http/protobuf or http/json",
    );
  }
  const compression = setting("COMPRESSION") ?? "none";
  if (compression !== "gzip" && compression !== "none") {
    throw badSetting(`The OTLP compression "${compression}" is not supported`, "COMPRESSION to gzip or none");
  }
  const timeout = setting("TIMEOUT") ?? String(DEFAULT_TIMEOUT_MS);
  if (!/^\d+$/.test(timeout)) {
    throw badSetting(`The OTLP timeout "${timeout}" is not a whole number`, "TIMEOUT to milliseconds");
  }

  const headers = headersOf(env);
  if (url.username !== "") {
    const credentials = Buffer.from(percentDecoded(`${url.username}:${url.password}`));
    headers.set("authorization", `Basic ${credentials.toString("base64")}`);
  }
  url.username = "";
  url.password = "";
  headers.set("content-type", CONTENT_TYPES[encoding]);
  if (compression === "gzip") headers.set("content-encoding", "gzip");
  return {
    url,
    label: url.origin + url.pathname,
    headers,
    encoding,
    gzip: compression === "gzip",
    // Zero means no limit.
    timeoutMs: Math.min(Number(timeout) || LONGEST_TIMER_MS, LONGEST_TIMER_MS),
  };
}

/** The entries of a variable written as `key=value,key=value`, with values percent-encoded. */
export function keyValuesOf(list: string | undefined): [string, string][] {
  return (list ?? "").split(",").flatMap((entry): [string, string][] => {
    const at = entry.indexOf("=");
    return at > 0 ? [[entry.slice(0, at).trim(), percentDecoded(entry.slice(at + 1).trim())]] : [];
  });
}

function urlOf(endpoint: string | undefined, env: NodeJS.ProcessEnv): URL | undefined {
  const exact = endpoint ? undefined : env.OTEL_EXPORTER_OTLP_TRACES_ENDPOINT;
  const text = (endpoint || exact || env.OTEL_EXPORTER_OTLP_ENDPOINT)?.trim();
  if (!text) return undefined;
  const url = URL.canParse(text) ? new URL(text) : undefined;
  if (url?.protocol !== "http:" && url?.protocol !== "https:") {
    throw new RetakeError("bad_usage", "The OTLP endpoint is not an http or https URL", {
      hint: "Write it as in http://localhost:4318.",
    });
  }
  const isWhole = exact || (endpoint && url.pathname.endsWith(TRACES_PATH));
  if (!isWhole) url.pathname = url.pathname.replace(/\/$/, "") + TRACES_PATH;
  return url;
}

function headersOf(env: NodeJS.ProcessEnv): Headers {
  const headers = new Headers({ "user-agent": "retake" });
  for (const variable of ["OTEL_EXPORTER_OTLP_HEADERS", "OTEL_EXPORTER_OTLP_TRACES_HEADERS"]) {
    try {
      for (const [name, value] of keyValuesOf(env[variable])) headers.set(name, value);
    } catch {
      // The original error is dropped because it quotes the value, which is usually a key.
      throw new RetakeError("bad_usage", `${variable} holds something that cannot be an HTTP header`, {
        hint: "Write it as name=value,name=value.",
      });
    }
  }
  return headers;
}

function percentDecoded(text: string): string {
  try {
    return decodeURIComponent(text);
  } catch {
    return text;
  }
}

function badSetting(problem: string, fix: string): RetakeError {
  return new RetakeError("bad_usage", problem, { hint: `Set OTEL_EXPORTER_OTLP_${fix}.` });
}
