import type {
  ClientHttp2Session,
  ClientHttp2Stream,
  ClientSessionRequestOptions,
  OutgoingHttpHeaders,
} from "node:http2";
import { Duplex, Readable } from "node:stream";
import { systemCode } from "../../base/errors.ts";
import { isRecord } from "../../base/json.ts";
import type { Ending, Engine } from "../../engine/boundary.ts";
import { type HeaderList, headerOf } from "../../tape/events.ts";
import { realClearTimeout } from "../platform.ts";
import { type Head, type LiveRequest, relayBody, STREAMED, type Upstream } from "./client.ts";
import { HttpExchange } from "./exchange.ts";
import { grouped, listHeaders } from "./headers.ts";

interface StreamOptions {
  session: ClientHttp2Session;
  id: number;
  origin: string;
  /** With the pseudo-headers that Node adds by default. */
  headers: OutgoingHttpHeaders;
  options: ClientSessionRequestOptions;
  sendRequest: ClientHttp2Session["request"];
  startTimer(onTime: () => void, ms: number): NodeJS.Timeout;
  /** The connection could not be made. */
  onConnectError(error: Error): void;
  /** The connection has failed, and not only this stream. */
  onConnectionLost(error: Error): void;
}

/** The error codes of RFC 9113, by number. */
const ERROR_NAMES = [
  "NO_ERROR",
  "PROTOCOL_ERROR",
  "INTERNAL_ERROR",
  "FLOW_CONTROL_ERROR",
  "SETTINGS_TIMEOUT",
  "STREAM_CLOSED",
  "FRAME_SIZE_ERROR",
  "REFUSED_STREAM",
  "CANCEL",
  "COMPRESSION_ERROR",
  "CONNECT_ERROR",
  "ENHANCE_YOUR_CALM",
  "INADEQUATE_SECURITY",
  "HTTP_1_1_REQUIRED",
].map((name) => `NGHTTP2_${name}`);
const [NO_ERROR, INTERNAL_ERROR, CANCEL] = [0, 2, 8];
const [END_STREAM, END_HEADERS] = [0x1, 0x4];
/** Recorded with a response that ended with its headers, which is how gRPC reports an error. */
export const END_STREAM_HEADER = ":end-stream";
/** The code of the error that is recorded for a stream that stopped short. Node gives the program none. */
const CUT_SHORT = "RETAKE_STREAM_CUT_SHORT";
/** Node ends the request with its headers for these methods, unless `endStream` says otherwise. */
const METHODS_WITHOUT_BODY = new Set(["GET", "HEAD", "DELETE"]);

/** What `session.request()` gives the program. It has the members and events of Node's `ClientHttp2Stream`. */
export class Http2Stream extends Duplex {
  session: ClientHttp2Session | undefined;
  readonly id: number;
  readonly sentHeaders: OutgoingHttpHeaders;
  readonly headersSent = true;
  readonly pending = false;
  sentTrailers: OutgoingHttpHeaders | undefined;
  rstCode = NO_ERROR;
  aborted = false;
  /** As in Node, this is about the HTTP/2 stream, which may close before its data has been read. */
  override closed = false;
  /** Resolves when the exchange has ended. */
  readonly lastResult: Promise<void>;

  readonly #stream: StreamOptions;
  readonly #exchange: HttpExchange;
  readonly #hasBody: boolean;
  #live: ClientHttp2Stream | undefined;
  #timeout: NodeJS.Timeout | undefined;
  #onRead: (() => void)[] = [];
  #onLastResult = () => {};

  constructor(engine: Engine, stream: StreamOptions) {
    const { session, id, origin, options } = stream;
    super({ autoDestroy: false, signal: options.signal });
    this.#stream = stream;
    this.session = session;
    this.id = id;
    this.sentHeaders = stream.headers;
    this.lastResult = new Promise((resolve) => {
      this.#onLastResult = resolve;
    });

    const all = listHeaders(stream.headers);
    const method = String(headerOf(all, ":method"));
    const url = origin + headerOf(all, ":path");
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
    this.on("end", () => this.#destroyIfDone()).on("finish", () => this.#destroyIfDone());
    process.nextTick(() => {
      this.emit("ready");
      // Matching needs the body, so the program is told to send it whatever the server would say.
      if (headerOf(all, "expect")?.toLowerCase() === "100-continue") this.emit("continue");
    });
  }

  get state(): object {
    return this.#live?.state ?? {};
  }

  get bufferSize(): number {
    return this.writableLength;
  }

  close(code: number = NO_ERROR, callback?: () => void): void {
    if (this.closed) return;
    if (callback) this.once("close", callback);
    this.#markClosed(code);
    this.#exchange.cancel();
    if (code === NO_ERROR) this.#endReading();
    else process.nextTick(() => this.destroy());
  }

  setTimeout(ms: number, callback?: () => void): this {
    realClearTimeout(this.#timeout);
    this.#timeout = ms > 0 ? this.#stream.startTimer(() => this.emit("timeout"), ms).unref() : undefined;
    if (callback) this[ms > 0 ? "once" : "off"]("timeout", callback);
    return this;
  }

  sendTrailers(trailers: OutgoingHttpHeaders): void {
    this.sentTrailers = trailers;
    this.#exchange.end();
  }

  priority(): void {}

  override _write(chunk: Buffer, _encoding: BufferEncoding, done: () => void): void {
    this.#noteActivity();
    this.#exchange.write(chunk);
    void this.#exchange.drained().then(() => done());
  }

  override _final(done: () => void): void {
    const isSending = this.#hasBody && !this.aborted;
    const awaitsTrailers = isSending && this.#stream.options.waitForTrailers && this.emit("wantTrailers");
    if (isSending && !awaitsTrailers) this.#exchange.end();
    done();
  }

  override _read(): void {
    for (const resolve of this.#onRead.splice(0)) resolve();
  }

  override _destroy(error: Error | null, done: (error: Error | null) => void): void {
    const isFinished = this.readableEnded && this.writableFinished;
    if (!error) this.#markClosed(NO_ERROR);
    else this.#markClosed(error.name === "AbortError" ? CANCEL : INTERNAL_ERROR);
    if (!isFinished) this.#exchange.cancel(error ?? undefined);
    this.push(null);
    this.session = undefined;
    const isReset = this.rstCode !== NO_ERROR && this.rstCode !== CANCEL;
    done(error ?? (isReset ? resetError(this.rstCode) : null));
  }

  #send({ url, headers, body, isPatched }: LiveRequest, upstream: Upstream): () => void {
    const { options, sendRequest, headers: own } = this.#stream;
    const { pathname, search } = new URL(url);
    const pseudo = listHeaders(own).filter(([name]) => name.startsWith(":"));
    const sent = isPatched ? { ...grouped([...pseudo, ...headers]), ":path": pathname + search } : own;
    const live = sendRequest(sent, { ...options, signal: undefined });
    this.#live = live;

    live.on("headers", (...informational) => this.emit("headers", ...informational));
    live.on("wantTrailers", () => live.sendTrailers(this.sentTrailers ?? {}));
    reportStream(live, upstream, () => void this.lastResult.then(() => this.#markClosed(NO_ERROR)));

    if (body instanceof Readable) body.pipe(live);
    else if (!live.writableEnded) live.end(body);
    return () => live.close(this.rstCode || CANCEL);
  }

  #onResponse({ status, headers: recorded }: Head): void {
    this.#noteActivity();
    const headers = withoutPseudoHeaders(recorded);
    const flags = END_HEADERS | (headerOf(recorded, END_STREAM_HEADER) ? END_STREAM : 0);
    const raw = [":status", String(status), ...headers.flat()];
    this.emit("response", headerObject(headers, { ":status": status }), flags, raw);
  }

  #onData(bytes: Uint8Array): Promise<void> | undefined {
    this.#noteActivity();
    return this.push(bytes) ? undefined : new Promise((resolve) => this.#onRead.push(resolve));
  }

  #onEnd({ outcome, value, trailers }: Ending): void {
    this.#onLastResult();
    if (outcome === "error") return this.#fail(value as Error);
    if (outcome !== "ok") return;
    if (trailers?.length)
      this.emit("trailers", headerObject(trailers), END_HEADERS | END_STREAM, trailers.flat());
    // A server that has answered may still be reading, unless it has said otherwise.
    const isSent = this.writableFinished || (isRecord(value) && value.aborted);
    if (isSent) this.#markClosed(NO_ERROR);
    this.#endReading();
  }

  #fail(error: Error): void {
    const code = systemCode(error);
    if (code === CUT_SHORT) {
      this.#markClosed(Number(Reflect.get(error, "rstCode")));
      return void this.destroy();
    }
    if (code === "ERR_HTTP2_STREAM_CANCEL" && error.cause) this.#stream.onConnectError(error.cause as Error);
    if (code === "ERR_HTTP2_SESSION_ERROR" || "syscall" in error) this.#stream.onConnectionLost(error);
    // Node's message has the code that the peer gave, by name or by number.
    const given = /closed with error code (\w+)$/.exec(error.message)?.[1];
    if (given) this.#markClosed(ERROR_NAMES.includes(given) ? ERROR_NAMES.indexOf(given) : Number(given));
    this.destroy(error);
  }

  #markClosed(code: number): void {
    if (this.closed) return;
    this.closed = true;
    this.rstCode = code;
    realClearTimeout(this.#timeout);
    if (this.writableEnded) return;
    this.aborted = true;
    this.emit("aborted");
    this.end();
  }

  /** Reading nothing makes an empty body end, although nobody listens for its data. */
  #endReading(): void {
    this.push(null);
    this.read(0);
  }

  #destroyIfDone(): void {
    if (this.readableEnded && this.writableFinished) process.nextTick(() => this.destroy());
  }

  /** An offline session carries no traffic, so its own timeout has to be restarted from here. */
  #noteActivity(): void {
    this.#timeout?.refresh();
    const { timeout } = this.#stream.session as { timeout?: number };
    if (timeout) this.session?.setTimeout(timeout);
  }
}

/** Reports all that the server does with a real stream. `onWhole` is called when it closes after a whole response. */
export function reportStream(live: ClientHttp2Stream, upstream: Upstream, onWhole?: () => void): void {
  let trailers: HeaderList = [];
  live.on("response", (received, flags) => {
    const headers = withoutPseudoHeaders(listHeaders(received));
    if (flags & END_STREAM) headers.push([END_STREAM_HEADER, "true"]);
    upstream.response({ status: Number(received[":status"]), statusText: "", headers });
  });
  live.on("trailers", (received) => {
    trailers = listHeaders(received);
  });
  relayBody(live, upstream);

  // A stream that is cut short also emits `end`, but is destroyed first.
  let isWhole = false;
  live.prependListener("end", () => {
    isWhole = !live.destroyed;
    if (isWhole) upstream.end({ trailers, ...(live.aborted && { value: { aborted: true } }) });
  });
  live.on("error", upstream.fail);
  live.on("close", () => {
    const error = new Error("The stream was closed before the response had ended");
    if (!isWhole) upstream.fail(Object.assign(error, { code: CUT_SHORT, rstCode: live.rstCode }));
    else onWhole?.();
  });
}

function resetError(code: number): Error {
  const error = new Error(`Stream closed with error code ${ERROR_NAMES[code] ?? code}`);
  return Object.assign(error, { code: "ERR_HTTP2_STREAM_ERROR" });
}

function withoutPseudoHeaders(headers: HeaderList): HeaderList {
  return headers.filter(([name]) => !name.startsWith(":"));
}

function headerObject(headers: HeaderList, pseudo = {}): Record<string, unknown> {
  const { sensitiveHeaders } = process.getBuiltinModule("node:http2");
  const object = Object.assign(Object.create(null), pseudo, grouped(headers), { [sensitiveHeaders]: [] });
  if (typeof object["set-cookie"] === "string") object["set-cookie"] = [object["set-cookie"]];
  return object;
}
