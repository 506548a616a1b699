import { AsyncResource } from "node:async_hooks";
import type { ClientRequest, IncomingMessage, RequestOptions } from "node:http";
import { Readable } from "node:stream";
import type { Ending, Engine, Wake } from "../../engine/boundary.ts";
import { isLongBody } from "../../engine/kinds/http.ts";
import { type HeaderList, headerOf, type InterimResponse } from "../../tape/events.ts";
import { wrapMethod } from "../platform.ts";
import { systemClock } from "../system-clock.ts";
import {
  type Head,
  type HttpClient,
  type LiveRequest,
  type ProgramSocket,
  reportResponse,
  STREAMED,
  type Upstream,
} from "./client.ts";
import { DetachedSocket } from "./detached-socket.ts";
import { HttpExchange } from "./exchange.ts";
import { grouped, headerLines, headText, listHeaders } from "./headers.ts";
import { isTelemetry } from "./telemetry.ts";
import { WebSocketExchange } from "./websocket.ts";

const http = process.getBuiltinModule("node:http");

const CONTINUE: InterimResponse = { status: 100, statusText: "Continue", headers: [] };
/** How long a request that is not live waits for a recorded "100 Continue". Format 1 has none. */
const CONTINUE_MS = 250;

/** Takes a request's body from its `write` and `end`, and feeds the response to Node's parser. */
export class NodeClient implements HttpClient {
  readonly #request: ClientRequest;
  readonly #options: RequestOptions;
  readonly #socket: DetachedSocket;
  #exchange: HttpExchange | WebSocketExchange | undefined;
  #url = "";
  #head: Head | undefined;
  #trailers: HeaderList = [];
  #isLive = false;
  #live: IncomingMessage | undefined;
  /** Set while the program waits for "100 Continue". */
  #continue: Wake | undefined;

  constructor(request: ClientRequest, options: RequestOptions) {
    this.#request = request;
    this.#options = options;
    this.#socket = new DetachedSocket({ isEncrypted: request.protocol === "https:" });
  }

  intercept(engine: Engine): void {
    const [request, socket] = [this.#request, this.#socket];
    const timeout =
      this.#options.timeout ?? (this.#options.agent as { options?: RequestOptions })?.options?.timeout;
    if (timeout) socket.setTimeout(timeout);
    // Node frees a socket that it could use again, and closes any other.
    socket.once("free", () => socket.destroy()).once("closing", () => this.#exchange?.cancel());
    socket.drained = () => (this.#exchange instanceof HttpExchange ? this.#exchange.drained() : undefined);

    for (const name of ["write", "end", "flushHeaders"] as const) {
      wrapMethod(request, name, (original) => (...args: unknown[]) => {
        const wasOpen = !request.writableEnded && !request.destroyed;
        const result = original.apply(request, args);
        if (wasOpen) this.#written(engine, bytesOf(args), name === "end");
        return result;
      });
    }
    wrapMethod(request, "addTrailers", (original) => (trailers: unknown) => {
      this.#trailers = listHeaders(trailers);
      return original.call(request, trailers);
    });
    wrapMethod(request, "emit", (emit) => (event: string, ...args: unknown[]) => {
      if (event === "response") this.#showHead(args[0] as IncomingMessage);
      return emit.call(request, event, ...args);
    });
    request.onSocket(socket);
    // Node sends the head at once where `Expect` is among the options.
    if (request.headersSent && request.hasHeader("expect")) this.#written(engine, undefined, false);
  }

  /** Sends exactly the headers that the program's request had. */
  send({ url, headers, body, isPatched }: LiveRequest, upstream: Upstream): () => void {
    const { method, path: ownPath, protocol } = this.#request;
    const { pathname, search } = new URL(url);
    const path = url === this.#url ? ownPath : pathname + search;
    // Headers that came as a list are sent as one, which keeps repeated names on their own lines. All others are
    // sent as an object, since a proxy agent cannot add its headers to a list.
    const isList = Array.isArray(this.#options.headers) && !isPatched;
    const lines = isList ? headers.flat() : grouped(isPatched ? patchedHeaders(headers, body) : headers);
    const options = { ...this.#options, method, path, headers: lines, setHost: false };
    // A proxy agent learns its protocol from the call stack. Otherwise this avoids a second tracing span.
    const needsHttps =
      protocol === "https:" && (options.agent as { protocol?: string })?.protocol !== protocol;
    const live = needsHttps
      ? process.getBuiltinModule("node:https").request(options)
      : new http.ClientRequest(options);

    this.#isLive = true;
    this.#socket.timeWith(live);
    live.on("response", (response) => {
      this.#live = response;
      this.#request.reusedSocket = live.reusedSocket;
      this.#socket.mirror(response.socket);
    });
    live.on("upgrade", (_response, socket) => this.#socket.mirror(socket.setTimeout(0).setNoDelay()));
    reportResponse(live, upstream);

    // Node worked this header out before the agent had seen the request, and a proxy's may refuse to keep it alive.
    const mustClose = !live.shouldKeepAlive && !live.headersSent && !this.#request.hasHeader("connection");
    if (mustClose && live.hasHeader("connection")) live.setHeader("Connection", "close");
    const end = (last?: string | Uint8Array) => {
      live.addTrailers(this.#trailers);
      live.end(last);
    };
    if (body instanceof Readable) {
      live.once("close", () => body.destroy()).flushHeaders();
      body.once("end", end).pipe(live, { end: false });
    } else {
      end(body);
    }
    return () => live.destroy();
  }

  onInterim(head: InterimResponse): void {
    if (head.status !== CONTINUE.status) void this.#socket.feed(headText(head));
    else if (this.#continue?.isDue()) this.#sayContinue();
  }

  /** The parser gets only framing headers, since redaction may have changed a body's length. */
  onResponse(head: Head): void {
    this.#head = head;
    this.#continue = undefined;
    // On a connection that stays open, an upload goes on after its response.
    const connection = headerOf(head.headers, "connection") ?? "keep-alive";
    const headers: HeaderList = [
      ["connection", connection],
      ["transfer-encoding", "chunked"],
    ];
    void this.#socket.feed(headText({ ...head, headers }));
  }

  onData(bytes: Uint8Array): Promise<void> | undefined {
    return this.#socket.feed(
      Buffer.concat([Buffer.from(`${bytes.length.toString(16)}\r\n`), bytes, Buffer.from("\r\n")]),
    );
  }

  onEnd({ outcome, value, trailers = [] }: Ending): void {
    const status = this.#head?.status;
    const hasBody = this.#request.method !== "HEAD" && status !== 204 && status !== 304;
    // Node reports a body that stops short as an aborted response. Any other failure is the request's too.
    const failsRequest = outcome === "error" && (value as Error | undefined)?.message !== "aborted";
    if (status === undefined || failsRequest) this.#socket.destroy(value as Error);
    else if (outcome !== "ok") void this.#socket.feed(null);
    else if (hasBody) void this.#socket.feed(`0\r\n${headerLines(trailers)}\r\n`);
  }

  onUpgrade(head: Head, attach: (socket: ProgramSocket) => void): void {
    this.#socket.drained = undefined;
    attach(this.#socket);
    void this.#socket.feed(headText(head));
  }

  #written(engine: Engine, bytes: Uint8Array | undefined, isLast: boolean): void {
    if (!this.#exchange) {
      const headers = sentHeaders(this.#request);
      const request = { method: this.#request.method, url: urlOf(this.#request, headers), headers };
      this.#url = request.url;
      if (!isTelemetry({ ...request, body: bytes })) this.#orderTimeout(engine);
      if (headerOf(headers, "expect")?.toLowerCase() === "100-continue") this.#awaitContinue(engine);

      // `end(body)` alone is a whole request. A long one is streamed, so that it finishes when it has been sent.
      const isWhole = isLast && !(bytes && isLongBody(request, bytes));
      this.#exchange = headerOf(headers, "upgrade")
        ? new WebSocketExchange(engine, request.url, headers, this)
        : new HttpExchange(
            engine,
            { ...request, body: isWhole ? bytes && Buffer.from(bytes) : STREAMED },
            this,
          );
      if (isWhole) return;
    }
    if (!(this.#exchange instanceof HttpExchange)) return;
    if (bytes) this.#exchange.write(bytes);
    if (isLast) this.#exchange.end();
  }

  /** The socket's timeout is recorded like a timer, so replay fires it in order and without the wait. */
  #orderTimeout(engine: Engine): void {
    const socket = this.#socket;
    const wake = engine.wake({
      type: "timer",
      site: "socket timeout",
      isPending: () => !socket.destroyed && Boolean(socket.timeout),
      fireEarly: AsyncResource.bind(() => socket.emit("timeout")),
    });
    socket.mayTimeOut = () => wake.isDue();
  }

  /** "100 Continue" comes before the body, and so before the step can be matched. It is recorded like a timer. */
  #awaitContinue(engine: Engine): void {
    this.#continue = engine.wake({
      type: "timer",
      site: "100 Continue",
      isPending: () => this.#continue !== undefined,
      fireEarly: () => this.#sayContinue(),
    });
    const cancel = systemClock.after(CONTINUE_MS, () => this.#isLive || this.#sayContinue(), {
      keepsAlive: true,
    });
    this.#socket.once("close", cancel);
  }

  #sayContinue(): void {
    if (!this.#continue) return;
    this.#continue = undefined;
    void this.#socket.feed(headText(CONTINUE));
  }

  /** Node's own code joins repeated headers, each by the rule for its name. */
  #showHead(message: IncomingMessage): void {
    const rawHeaders = this.#head?.headers.flat() ?? [];
    const parsed = new http.IncomingMessage(this.#socket);
    Reflect.set(parsed, "joinDuplicateHeaders", this.#options.joinDuplicateHeaders);
    Reflect.apply(Reflect.get(parsed, "_addHeaderLines"), parsed, [rawHeaders, rawHeaders.length]);
    const { headers, headersDistinct } = parsed;
    const { httpVersion, httpVersionMinor } = this.#live ?? message;
    Object.assign(message, { rawHeaders, headers, headersDistinct, httpVersion, httpVersionMinor });
  }
}

function patchedHeaders(headers: HeaderList, body: LiveRequest["body"]): HeaderList {
  return [...headers, ["content-length", String(Buffer.byteLength(body as string))]];
}

function bytesOf([chunk, encoding]: unknown[]): Uint8Array | undefined {
  if (chunk instanceof Uint8Array) return chunk;
  if (typeof chunk !== "string" || chunk === "") return undefined;
  return Buffer.from(chunk, typeof encoding === "string" ? (encoding as BufferEncoding) : "utf8");
}

/** Only the text that Node has prepared also holds the headers that Node adds by itself. */
function sentHeaders(request: ClientRequest): HeaderList {
  const lines = String(Reflect.get(request, "_header")).trimEnd().split("\r\n").slice(1);
  return lines.map((line) => [line.slice(0, line.indexOf(":")), line.slice(line.indexOf(":") + 1).trim()]);
}

function urlOf({ protocol, host, path }: ClientRequest, headers: HeaderList): string {
  // A request to a forward proxy has the whole URL as its path.
  if (/^https?:\/\//.test(path) && URL.canParse(path)) return path;
  const origins = [headerOf(headers, "host"), host].map((name) => `${protocol}//${name ?? ""}`);
  const origin = origins.find((one) => URL.canParse(one)) ?? `${protocol}//localhost`;
  return path.startsWith("/") ? origin + path : `${origin}/${path}`;
}
