import { setTimeout as sleep } from "node:timers/promises";
import { gzipSync } from "node:zlib";
import { messageOf, RetakeError } from "../../base/errors.ts";
import { isRecord, type JsonObject, tryParseJson } from "../../base/json.ts";

const REQUEST_TIMEOUT_MS = 30_000;
const TRANSIENT_STATUSES = [429, 502, 503, 504];
const HEADER_SAFE = /^[\x21-\x7e]+$/;

export interface ClientOptions {
  url?: string | undefined;
  key?: string | undefined;
  /** How long to retry while the server is busy or down. A server that has never answered is tried once. */
  patienceMs: number;
}

export interface Reply {
  status: number;
  body: Buffer;
  retryAfterMs: number;
}

/** A failure that a server answered with. */
export class ServerError extends RetakeError {
  readonly status: number;
  readonly retryAfterMs: number;

  constructor({ code, message, hint }: RetakeError, { status, retryAfterMs }: Reply) {
    super(code, message, { hint });
    this.status = status;
    this.retryAfterMs = retryAfterMs;
  }
}

/** Whether the server refused a run because its user was erased there. */
export function isErased(error: unknown): error is ServerError {
  return error instanceof ServerError && error.status === 410;
}

/** Requests to a team server's API, with retries. Every request must be safe to send twice. */
export class ApiClient {
  /** Without any user name or password, so that it can be shown. */
  readonly url: string;
  readonly #key: string;
  readonly #patienceMs: number;
  #hasAnswered = false;

  constructor({ url, key = "", patienceMs }: ClientOptions) {
    const parsed = url && URL.canParse(url) ? new URL(url) : undefined;
    if (!parsed || !/^https?:$/.test(parsed.protocol)) {
      throw new RetakeError(
        "bad_usage",
        `RETAKE_URL is ${url ? "not an http or https address" : "not set"}`,
        {
          hint: "Set it to your team server, such as RETAKE_URL=https://retake.example.com.",
        },
      );
    }
    if (!HEADER_SAFE.test(key.trim())) {
      throw new RetakeError("bad_usage", `RETAKE_KEY is ${key ? "not an access key" : "not set"}`, {
        hint: "Whoever runs the server makes one with `retake keys create`.",
      });
    }
    this.url = parsed.origin + parsed.pathname.replace(/\/+$/, "");
    this.#key = key.trim();
    this.#patienceMs = patienceMs;
  }

  /** `path` is below `/api`. A failure throws, unless its status is `expected`. */
  async send(method: string, path: string, { body, expected }: { body?: Buffer; expected?: number } = {}) {
    const compressed = body && gzipSync(body, { level: 1 });
    for (let waited = 0, pause = 100; ; pause = Math.min(pause * 2, 2000)) {
      const reply = await this.#attempt(method, path, compressed);
      const failure = reply instanceof RetakeError ? reply : this.#failure(reply, expected);
      if (!failure) return reply as Reply;
      if (failure.code !== "unavailable" || !this.#hasAnswered || waited >= this.#patienceMs)
        throw reply instanceof RetakeError ? failure : new ServerError(failure, reply);
      const wait = Math.min(
        Math.max(pause, "retryAfterMs" in reply ? reply.retryAfterMs : 0),
        this.#patienceMs,
      );
      await sleep(wait);
      waited += wait;
    }
  }

  async #attempt(method: string, path: string, body: Buffer | undefined): Promise<Reply | RetakeError> {
    try {
      const response = await fetch(`${this.url}/api${path}`, {
        method,
        body,
        headers: { Authorization: `Bearer ${this.#key}`, ...(body && { "Content-Encoding": "gzip" }) },
        // A redirect could send the key and the tape to another host.
        redirect: "manual",
        signal: AbortSignal.timeout(REQUEST_TIMEOUT_MS),
      });
      this.#hasAnswered = true;
      const retryAfterMs = 1000 * Number(response.headers.get("Retry-After")) || 0;
      return { status: response.status, body: Buffer.from(await response.arrayBuffer()), retryAfterMs };
    } catch (error) {
      const cause = (error as Error).cause ?? error;
      return new RetakeError(
        "unavailable",
        `Cannot reach ${this.url}: ${messageOf(cause) || "no connection"}`,
        {
          hint: "Check RETAKE_URL and that the server is up. The same command then resumes where it stopped.",
          cause,
        },
      );
    }
  }

  #failure(reply: Reply, expected: number | undefined): RetakeError | undefined {
    const { status } = reply;
    if (status < 300) return undefined;
    const { error } = fieldsIn(reply);
    const stated = isRecord(error) ? error : undefined;
    // The address is that of `retake ui`, or of a page on a team server.
    if (stated?.code === "bad_token" || stated?.code === "not_found") return this.notRetake(status);
    if (stated && status === expected) return undefined;
    const isTransient = TRANSIENT_STATUSES.includes(status);
    // A proxy in front of the server answers with a page of its own.
    if (!stated && !isTransient && status !== 413 && status !== 500) return this.notRetake(status);
    const message = `${this.url}: ${stated?.message ?? `HTTP ${status}`}`;
    const hint = typeof stated?.hint === "string" ? stated.hint : undefined;
    if (isTransient) return new RetakeError("unavailable", message, { hint });
    return new RetakeError(status === 401 || status === 403 ? "bad_usage" : "bad_input", message, { hint });
  }

  /** The error for a reply that no team server would give. */
  notRetake(status?: number): RetakeError {
    const message = `${this.url} does not answer as a Retake team server${status ? ` (HTTP ${status})` : ""}`;
    return new RetakeError("bad_usage", message, {
      hint: "RETAKE_URL is the address that `retake serve` printed. A server of an earlier release needs upgrading.",
    });
  }
}

/** Empty where the body is not a JSON object. */
export function fieldsIn({ body }: Reply): JsonObject {
  const parsed = tryParseJson(body.toString());
  return isRecord(parsed) ? parsed : {};
}
