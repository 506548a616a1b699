import { setTimeout as sleep } from "node:timers/promises";
import { gzipSync } from "node:zlib";
import { messageOf, RetakeError } from "../../base/errors.ts";
import { isRunId } from "../../base/ids.ts";
import { isRecord, type JsonObject, tryParseJson } from "../../base/json.ts";
import { type Archive, type Prefix, type RemoteTape, STAGES, type Stage } from "./protocol.ts";

const REQUEST_TIMEOUT_MS = 30_000;
const PASSING_FAULTS = [429, 502, 503, 504];
const HEADER_SAFE = /^[\x21-\x7e]+$/;

export interface ClientOptions {
  url?: string | undefined;
  key?: string | undefined;
  /** How long to keep trying a server that is busy or away. One that has never answered gets a single try. */
  patienceMs: number;
}

interface Reply {
  status: number;
  body: Buffer;
  retryAfterMs: number;
}

/** The tape routes of a team server. Every request may safely be sent twice. */
export class RemoteClient implements Archive {
  /** Without any user name or password, so that it may be shown. */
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

  /** The ids of the run that `run` names, and then of those it started. */
  async find(run: string): Promise<string[]> {
    const { ids } = fieldsIn(await this.#send("GET", `?${new URLSearchParams({ run })}`));
    const isId = (id: unknown): id is string => typeof id === "string" && isRunId(id);
    if (Array.isArray(ids) && ids.every(isId)) return ids;
    throw this.#notRetake();
  }

  async state(id: string): Promise<RemoteTape | undefined> {
    const reply = await this.#send("GET", `/${id}`, { expected: 404 });
    return reply.status === 404 ? undefined : this.#tape(id, reply);
  }

  async append(id: string, after: Prefix, bytes: Buffer, stage: Stage): Promise<RemoteTape | undefined> {
    const path = `/${id}/bytes?offset=${after.size}&checksum=${after.checksum}&stage=${stage}`;
    const reply = await this.#send("POST", path, { body: bytes, expected: 412 });
    return reply.status === 412 ? undefined : this.#tape(id, reply);
  }

  async read(id: string, offset: number): Promise<Buffer> {
    return (await this.#send("GET", `/${id}/bytes?offset=${offset}`)).body;
  }

  async updateSidecar(id: string, fields: JsonObject): Promise<void> {
    await this.#send("POST", `/${id}/sidecar`, { body: Buffer.from(JSON.stringify(fields)) });
  }

  async remove(id: string): Promise<void> {
    await this.#send("DELETE", `/${id}`, { expected: 404 });
  }

  async #send(method: string, path: string, { body, expected }: { body?: Buffer; expected?: number } = {}) {
    const compressed = body && gzipSync(body, { level: 1 });
    for (let waited = 0, pause = 100; ; pause = Math.min(pause * 2, 2000)) {
      const reply = await this.#attempt(method, path, compressed);
      const failure = reply instanceof RetakeError ? reply : this.#failure(reply, expected);
      if (!failure) return reply as Reply;
      if (failure.code !== "unavailable" || !this.#hasAnswered || waited >= this.#patienceMs) throw failure;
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
      const response = await fetch(`${this.url}/api/tapes${path}`, {
        method,
        body,
        headers: { Authorization: `Bearer ${this.#key}`, ...(body && { "Content-Encoding": "gzip" }) },
        // The key and the tape go only where they were told to.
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
          hint: "Check RETAKE_URL and that the server is up. The same command then goes on from where it stopped.",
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
    // `retake ui` has no routes for tapes, and a team server none below a page's address.
    if (stated?.code === "not_found") return this.#notRetake(status);
    if (stated && status === expected) return undefined;
    const isPassing = PASSING_FAULTS.includes(status);
    if (!stated && !isPassing) return this.#notRetake(status);
    const message = `${this.url}: ${stated?.message ?? `HTTP ${status}`}`;
    const hint = typeof stated?.hint === "string" ? stated.hint : undefined;
    if (isPassing) return new RetakeError("unavailable", message, { hint });
    return new RetakeError(status === 401 || status === 403 ? "bad_usage" : "bad_input", message, { hint });
  }

  #tape(id: string, reply: Reply): RemoteTape {
    const tape = fieldsIn(reply);
    const isValid =
      tape.id === id &&
      Number.isSafeInteger(tape.size) &&
      STAGES.includes(tape.stage as Stage) &&
      isRecord(tape.sidecar);
    if (!isValid) throw this.#notRetake();
    return tape as unknown as RemoteTape;
  }

  #notRetake(status?: number): RetakeError {
    const message = `${this.url} does not answer as a Retake team server${status ? ` (HTTP ${status})` : ""}`;
    return new RetakeError("bad_usage", message, {
      hint: "RETAKE_URL is the address that `retake serve` printed.",
    });
  }
}

/** None where the body is not a JSON object. */
function fieldsIn({ body }: Reply): JsonObject {
  const parsed = tryParseJson(body.toString());
  return isRecord(parsed) ? parsed : {};
}
