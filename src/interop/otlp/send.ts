import { setTimeout as sleep } from "node:timers/promises";
import { gzipSync } from "node:zlib";
import { messageOf, RetakeError, systemCode } from "../../base/errors.ts";
import { tryParseJson } from "../../base/json.ts";
import { fieldsOf, stringOf } from "../../providers/fields.ts";
import type { Destination } from "./destination.ts";
import { encodingOf } from "./intake.ts";
import { partialSuccessFromProtobuf, statusFromProtobuf } from "./protobuf.ts";

const RETRIED_STATUSES = [429, 502, 503, 504];
const FIRST_WAIT_MS = 250;
const LONGEST_WAIT_MS = 5000;
const MAX_RESPONSE_BYTES = 4 * 1024 ** 2;
const QUOTED_LENGTH = 300;

/** What a server that accepted a batch said about it. */
export interface Receipt {
  rejected: number;
  message: string;
}

type Attempt = { receipt: Receipt } | { problem: string; retryAfterMs?: number | undefined };

/** Posts one request, and retries as the OTLP specification says until the destination's timeout. */
export async function sendRequest(request: Uint8Array, destination: Destination): Promise<Receipt> {
  const body = destination.gzip ? gzipSync(request) : request;
  const deadline = performance.now() + destination.timeoutMs;
  const signal = AbortSignal.timeout(destination.timeoutMs);
  for (let backoff = FIRST_WAIT_MS; ; backoff = Math.min(backoff * 2, LONGEST_WAIT_MS)) {
    const attempt = await post(body, destination, signal);
    if ("receipt" in attempt) return attempt.receipt;
    const wait = Math.max(attempt.retryAfterMs ?? 0, backoff * (0.8 + 0.4 * Math.random()));
    if (performance.now() + wait >= deadline) {
      throw new RetakeError(
        "unavailable",
        `Could not send spans to ${destination.label}: ${attempt.problem}`,
        {
          hint: "Check that it serves OTLP over HTTP, or allow more time with OTEL_EXPORTER_OTLP_TIMEOUT.",
        },
      );
    }
    await sleep(wait);
  }
}

async function post(
  body: Uint8Array,
  { url, label, headers }: Destination,
  signal: AbortSignal,
): Promise<Attempt> {
  let response: Response;
  let bytes: Buffer;
  try {
    // A redirect is not followed, since it would take the headers' keys to another host.
    response = await fetch(url, { method: "POST", headers, body, signal, redirect: "manual" });
    bytes = await boundedBody(response);
  } catch (error) {
    if (signal.aborted) return { problem: "it did not answer in time" };
    const cause = (error as Error).cause ?? error;
    return { problem: systemCode(cause) ?? messageOf(cause) };
  }

  const receipt = receiptIn(response, bytes);
  if (response.ok) return { receipt };
  const problem = `HTTP ${response.status}${receipt.message && `: ${receipt.message}`}`;
  if (RETRIED_STATUSES.includes(response.status))
    return { problem, retryAfterMs: retryAfter(response.headers) };
  const isAboutKeys = response.status === 401 || response.status === 403;
  throw new RetakeError("unavailable", `${label} refused the spans with ${problem}`, {
    hint: isAboutKeys
      ? "Put its key in OTEL_EXPORTER_OTLP_HEADERS."
      : "Check the endpoint and OTEL_EXPORTER_OTLP_PROTOCOL.",
  });
}

async function boundedBody(response: Response): Promise<Buffer> {
  const chunks: Uint8Array[] = [];
  let size = 0;
  for await (const chunk of response.body ?? []) {
    size += chunk.length;
    if (size > MAX_RESPONSE_BYTES) break;
    chunks.push(chunk);
  }
  return Buffer.concat(chunks);
}

function receiptIn(response: Response, bytes: Buffer): Receipt {
  const quoted = (message: string) => message.slice(0, QUOTED_LENGTH).trim();
  if (encodingOf(response.headers.get("content-type")) === "protobuf") {
    try {
      const { number, message } = response.ok ? partialSuccessFromProtobuf(bytes) : statusFromProtobuf(bytes);
      return { rejected: number, message: quoted(message) };
    } catch {
      return { rejected: 0, message: "" };
    }
  }
  const json = fieldsOf(tryParseJson(bytes.toString()));
  if (!response.ok) return { rejected: 0, message: quoted(stringOf(json.message) || bytes.toString()) };
  const { rejectedSpans, errorMessage } = fieldsOf(json.partialSuccess);
  const rejected = typeof rejectedSpans === "number" ? rejectedSpans : Number(stringOf(rejectedSpans));
  return { rejected: rejected || 0, message: quoted(stringOf(errorMessage)) };
}

/** Seconds, or an HTTP date. */
function retryAfter(headers: Headers): number | undefined {
  const text = headers.get("retry-after") ?? "";
  const wait = /^\d+$/.test(text) ? Number(text) * 1000 : Date.parse(text) - Date.now();
  return Number.isNaN(wait) ? undefined : wait;
}
