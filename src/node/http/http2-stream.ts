import http2, {
  type ClientHttp2Session,
  type ClientHttp2Stream,
  type ClientSessionRequestOptions,
  type OutgoingHttpHeaders,
} from "node:http2";
import { Duplex, Readable } from "node:stream";
import { systemCode } from "../../base/errors.ts";
import { isRecord } from "../../base/json.ts";
import type { Ending, Engine } from "../../engine/boundary.ts";
import { type HeaderList, headerOf } from "../../tape/events.ts";
import { realClearTimeout, realSetTimeout } from "../platform.ts";
import { type Head, type LiveRequest, relayBody, STREAMED, type Upstream } from "./client.ts";
import { HttpExchange } from "./exchange.ts";
import { grouped, listHeaders } from "./headers.ts";

interface StreamOptions {
  session: ClientHttp2Session;
  id: number;
  origin: string;
  headers: OutgoingHttpHeaders;
  options: ClientSessionRequestOptions;
  sendRequest: ClientHttp2Session["request"];
}

const { NGHTTP2_NO_ERROR, NGHTTP2_CANCEL, NGHTTP2_FLAG_END_HEADERS, NGHTTP2_FLAG_END_STREAM } =
  http2.constants;
/** Node ends the request with its headers for these methods, unless `endStream` says otherwise. */
const METHODS_WITHOUT_BODY = new Set(["GET", "HEAD", "DELETE"]);

/** What `session.request()` gives the program. It has the members and events of Node's `ClientHttp2Stream`. */
export class Http2Stream extends Duplex {
  readonly session: ClientHttp2Session;
  readonly id: number;
  readonly sentHeaders: OutgoingHttpHeaders;
  readonly headersSent = true;
  readonly pending = false;
  sentTrailers: OutgoingHttpHeaders | undefined;
  rstCode: number = NGHTTP2_NO_ERROR;
  aborted = false;

  readonly #stream: StreamOptions;
  readonly #exchange: HttpExchange;
  readonly #hasBody: boolean;
  #live: ClientHttp2Stream | undefined;
  #flags: number = NGHTTP2_FLAG_END_HEADERS;
  #timeout: NodeJS.Timeout | undefined;
  #onRead: (() => void)[] = [];

  constructor(engine: Engine, stream: StreamOptions) {
    const { session, id, origin, options } = stream;
    super({ signal: options.signal });
    this.#stream = stream;
    this.session = session;
    this.id = id;
    this.sentHeaders = stream.headers;

    const all = listHeaders(stream.headers);
    const method = headerOf(all, ":method") ?? "GET";
    const url = origin + (headerOf(all, ":path") ?? "/");
    this.#hasBody = !(options.endStream ?? METHODS_WITHOUT_BODY.has(method));
    const body = this.#hasBody ? STREAMED : undefined;
    this.#exchange = new HttpExchange(
      engine,
      { method, url, headers: withoutPseudoHeaders(all), body, transport: "http2" },
      {
        send: (request, upstream) => this.#send(request, upstream),
        onResponse: (head) => this.#onResponse(head),
        onData: (bytes) => this.#onData(bytes),
        onEnd: (ending) => this.#onEnd(ending),
      },
    );
    if (!this.#hasBody) this.end();
    process.nextTick(() => this.emit("ready"));
  }

  get state(): object {
    return this.#live?.state ?? {};
  }

  get bufferSize(): number {
    return this.writableLength;
  }

  close(code: number = NGHTTP2_NO_ERROR, callback?: () => void): void {
    if (this.destroyed) return;
    if (callback) this.once("close", callback);
    this.rstCode = code;
    this.#exchange.cancel();
    this.#finishReading();
    // Node reports only codes other than these two as an error.
    if (code === NGHTTP2_NO_ERROR || code === NGHTTP2_CANCEL) return;
    const error = new Error(`Stream closed with error code ${code}`);
    this.destroy(Object.assign(error, { code: "ERR_HTTP2_STREAM_ERROR" }));
  }

  setTimeout(ms: number, callback?: () => void): this {
    realClearTimeout(this.#timeout);
    this.#timeout = ms > 0 ? realSetTimeout(() => this.emit("timeout"), ms).unref() : undefined;
    if (callback) this[ms > 0 ? "once" : "off"]("timeout", callback);
    return this;
  }

  sendTrailers(trailers: OutgoingHttpHeaders): void {
    this.sentTrailers = trailers;
    this.#exchange.end();
  }

  priority(): void {}

  override _write(chunk: Buffer, _encoding: BufferEncoding, done: () => void): void {
    this.#timeout?.refresh();
    this.#exchange.write(chunk);
    void this.#exchange.drained().then(() => done());
  }

  override _final(done: () => void): void {
    const awaitsTrailers = this.#stream.options.waitForTrailers && this.emit("wantTrailers");
    if (this.#hasBody && !awaitsTrailers) this.#exchange.end();
    done();
  }

  override _read(): void {
    for (const resolve of this.#onRead.splice(0)) resolve();
  }

  override _destroy(error: Error | null, done: (error: Error | null) => void): void {
    realClearTimeout(this.#timeout);
    this.#exchange.cancel(error ?? undefined);
    if (!this.writableEnded) {
      this.aborted = true;
      this.emit("aborted");
    }
    done(error);
  }

  #send({ url, headers, body, isPatched }: LiveRequest, upstream: Upstream): () => void {
    const { options, sendRequest, headers: own } = this.#stream;
    const { pathname, search } = new URL(url);
    const pseudo = listHeaders(own).filter(([name]) => name.startsWith(":"));
    const sent = isPatched ? { ...grouped([...pseudo, ...headers]), ":path": pathname + search } : own;
    const live = sendRequest(sent, { ...options, signal: undefined });
    this.#live = live;

    let trailers: HeaderList = [];
    // A stream that the server resets without an error still ends, and only its code tells.
    const end = () =>
      upstream.end({ trailers, ...(live.rstCode ? { value: { rstCode: live.rstCode } } : {}) });
    live.on("response", (received, flags) => {
      this.#flags = flags;
      const status = Number(received[":status"]);
      upstream.response({ status, statusText: "", headers: withoutPseudoHeaders(listHeaders(received)) });
    });
    live.on("trailers", (received) => {
      trailers = listHeaders(received);
    });
    for (const event of ["continue", "headers"]) live.on(event, (...args) => this.emit(event, ...args));
    live.on("wantTrailers", () => live.sendTrailers(this.sentTrailers ?? {}));
    // An error comes just after the end of the data, so the outcome is known a tick later.
    live
      .on("error", upstream.fail)
      .on("close", end)
      .on("end", () => live.destroyed || end());
    relayBody(live, upstream);

    if (body instanceof Readable) body.pipe(live);
    else if (!live.writableEnded) live.end(body);
    return () => live.close(this.rstCode || NGHTTP2_CANCEL);
  }

  #onResponse({ status, headers }: Head): void {
    this.#timeout?.refresh();
    const raw = [":status", String(status), ...headers.flat()];
    this.emit("response", Object.assign(headerObject(headers), { ":status": status }), this.#flags, raw);
  }

  #onData(bytes: Uint8Array): Promise<void> | undefined {
    this.#timeout?.refresh();
    return this.push(bytes) ? undefined : new Promise((resolve) => this.#onRead.push(resolve));
  }

  #onEnd({ outcome, value, trailers }: Ending): void {
    if (outcome === "error") {
      // A connection that failed takes its session with it. An offline session has to be told.
      const isConnectionLost = !this.#live && systemCode(value) === "ERR_HTTP2_STREAM_CANCEL";
      if (isConnectionLost) this.session.destroy((value as Error).cause as Error | undefined);
      this.destroy(value as Error);
    } else if (outcome === "ok") {
      if (isRecord(value)) this.rstCode = Number(value.rstCode);
      const flags = NGHTTP2_FLAG_END_HEADERS | NGHTTP2_FLAG_END_STREAM;
      if (trailers?.length) this.emit("trailers", headerObject(trailers), flags, trailers.flat());
      this.#finishReading();
    }
  }

  /** The stream closes once it has been read to its end, unless a real upload is still going on. */
  #finishReading(): void {
    if (this.destroyed || this.readableEnded) return;
    this.once("end", () => {
      if (this.#live && !this.#live.closed) this.#live.once("close", () => this.destroy());
      else this.destroy();
    });
    this.push(null);
    // Node also closes a stream whose body nobody reads.
    if (this.readableFlowing === null) process.nextTick(() => this.readableFlowing === null && this.read(0));
  }
}

function withoutPseudoHeaders(headers: HeaderList): HeaderList {
  return headers.filter(([name]) => !name.startsWith(":"));
}

function headerObject(headers: HeaderList): Record<string, unknown> {
  const object = Object.assign(Object.create(null), grouped(headers), { [http2.sensitiveHeaders]: [] });
  if (typeof object["set-cookie"] === "string") object["set-cookie"] = [object["set-cookie"]];
  return object;
}
