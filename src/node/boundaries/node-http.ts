import type { ClientRequest, IncomingMessage, RequestOptions } from "node:http";
import { Readable } from "node:stream";
import { isRecord } from "../../base/json.ts";
import type { Ending, Engine } from "../../engine/boundary.ts";
import { type HeaderList, headerOf } from "../../tape/events.ts";
import {
  type Head,
  type HttpClient,
  type LiveRequest,
  type ProgramSocket,
  relayBody,
  STREAMED,
  type Upstream,
} from "../http/client.ts";
import { DetachedSocket } from "../http/detached-socket.ts";
import { HttpExchange } from "../http/exchange.ts";
import { grouped, listHeaders, pairsOf, without } from "../http/headers.ts";
import { capturesWebSocket, WebSocketExchange } from "../http/websocket.ts";
import { wrapMethod } from "../platform.ts";
import { currentEngine } from "../scope.ts";

// An `import` reads every export, and from Node 22 on one of them loads the whole of `fetch`.
const http = process.getBuiltinModule("node:http");

const HEAD_END = "\r\n\r\n";

/**
 * Intercepts `node:http` and `node:https` where a request asks its agent for a socket. The program keeps Node's
 * own request and response objects. The real request goes through its own agent, pool, proxy and certificates.
 */
export function install(): void {
  wrapAgent(http.Agent.prototype);

  // Each request assigns its agent. Some agents, such as a proxy's, do not extend Node's, and `ws` uses none.
  const wrapped = new WeakSet<object>();
  Object.defineProperty(http.ClientRequest.prototype, "agent", {
    configurable: true,
    set(this: ClientRequest, agent: unknown) {
      const engine = agent === undefined ? currentEngine() : undefined;
      const value = engine ? agentForOwnConnection(engine) : agent;
      Object.defineProperty(this, "agent", { value, enumerable: true, writable: true, configurable: true });
      const isForeign =
        isRecord(agent) && typeof agent.addRequest === "function" && !(agent instanceof http.Agent);
      if (!isForeign || wrapped.has(agent) || !Object.isExtensible(agent)) return;
      wrapped.add(agent);
      wrapAgent(agent);
    },
  });
}

function wrapAgent(agent: object): void {
  wrapMethod(agent as { addRequest: unknown }, "addRequest", (addRequest) => {
    return function (
      this: RequestOptions["agent"],
      request: ClientRequest,
      options: RequestOptions,
      ...rest: unknown[]
    ) {
      const engine = currentEngine();
      if (!engine || !isCaptured(engine, request)) return addRequest.call(this, request, options, ...rest);
      return new NodeClient(request, { ...options, agent: this }).intercept(engine);
    };
  });
}

/** A request with `createConnection` has no agent, so it is given one that intercepts it. */
function agentForOwnConnection(engine: Engine): object {
  return {
    addRequest(request: ClientRequest, options: RequestOptions): void {
      if (isCaptured(engine, request)) return new NodeClient(request, options).intercept(engine);
      const connecting = new http.Agent();
      Object.assign(connecting, { createConnection: options.createConnection });
      Reflect.apply(Reflect.get(connecting, "addRequest"), connecting, [request, options]);
    },
  };
}

/** A tunnel or another protocol is no exchange. The socket boundary names it, and blocks it on replay. */
function isCaptured(engine: Engine, request: ClientRequest): boolean {
  const upgrade = request.getHeader("upgrade");
  if (upgrade === undefined) return request.method !== "CONNECT";
  return String(upgrade).toLowerCase() === "websocket" && capturesWebSocket(engine, request.path);
}

/** Takes a request's body from its `write` and `end`, and feeds the response to Node's parser. */
class NodeClient implements HttpClient {
  readonly #request: ClientRequest;
  readonly #options: RequestOptions;
  readonly #socket: DetachedSocket;
  #exchange: HttpExchange | WebSocketExchange | undefined;
  #url = "";
  #head: Head | undefined;
  #trailers: HeaderList = [];
  #live: IncomingMessage | undefined;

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
    socket.once("close", () => this.#exchange?.cancel());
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
    // Matching needs the body, so the program is told to send it whatever the server would say.
    if (String(request.getHeader("expect")).toLowerCase() === "100-continue") {
      void socket.feed(`HTTP/1.1 100 Continue${HEAD_END}`);
    }
    // A request that is destroyed before it has its socket hands that back unclosed.
    socket.once("free", () => request.destroyed && socket.destroy());
    request.onSocket(socket);
  }

  /** Sends exactly the headers that the program's request had. */
  send({ url, headers, body, isPatched }: LiveRequest, upstream: Upstream): () => void {
    const { method, path: ownPath, protocol } = this.#request;
    const { pathname, search } = new URL(url);
    const path = url === this.#url ? ownPath : pathname + search;
    const options = { ...this.#options, method, path, headers: grouped(headers), setHost: false };
    // The program's own socket has the timeout.
    options.timeout = this.#socket.timeout;
    // A proxy agent learns its protocol from the call stack. Otherwise this avoids a second tracing span.
    const needsHttps =
      protocol === "https:" && (options.agent as { protocol?: string })?.protocol !== protocol;
    const live = needsHttps
      ? process.getBuiltinModule("node:https").request(options)
      : new http.ClientRequest(options);

    live.on("error", upstream.fail);
    live.on("information", (information) => this.#request.emit("information", information));
    live.on("response", (response) => {
      this.#live = response;
      this.#socket.mirror(response.socket);
      upstream.response(headOf(response));
      relayBody(response, upstream);
      response
        .on("error", upstream.fail)
        .on("end", () => upstream.end({ trailers: pairsOf(response.rawTrailers) }));
    });
    live.on("upgrade", (response, socket, rest) => {
      if (rest.length > 0) socket.unshift(rest);
      this.#socket.mirror(socket.setTimeout(0).setNoDelay());
      upstream.upgrade?.(headOf(response), socket);
    });

    if (isPatched) live.setHeader("content-length", Buffer.byteLength(body as string));
    if (body instanceof Readable) {
      live.flushHeaders();
      body.once("end", () => live.addTrailers(this.#trailers)).pipe(live);
    } else {
      live.end(body);
    }
    return () => live.destroy();
  }

  /** The parser gets only framing headers, since redaction may have changed a body's length. */
  onResponse(head: Head): void {
    this.#head = head;
    const framing = "connection: close\r\ntransfer-encoding: chunked";
    void this.#socket.feed(`HTTP/1.1 ${head.status} ${head.statusText}\r\n${framing}${HEAD_END}`);
  }

  onData(bytes: Uint8Array): Promise<void> | undefined {
    return this.#socket.feed(
      Buffer.concat([Buffer.from(`${bytes.length.toString(16)}\r\n`), bytes, Buffer.from("\r\n")]),
    );
  }

  onEnd({ outcome, value, trailers = [] }: Ending): void {
    const status = this.#head?.status;
    const hasBody = this.#request.method !== "HEAD" && status !== 204 && status !== 304;
    if (status === undefined) this.#socket.destroy(value as Error);
    // Node reports a body that stops short as an aborted response, as it does for a real connection.
    else if (outcome !== "ok") void this.#socket.feed(null);
    else if (hasBody) void this.#socket.feed(`0\r\n${headerLines(trailers)}\r\n`);
  }

  onUpgrade({ status, statusText, headers }: Head, attach: (socket: ProgramSocket) => void): void {
    this.#socket.drained = undefined;
    attach(this.#socket);
    void this.#socket.feed(`HTTP/1.1 ${status} ${statusText}\r\n${headerLines(headers)}\r\n`);
  }

  #written(engine: Engine, bytes: Uint8Array | undefined, isLast: boolean): void {
    if (!this.#exchange) {
      const { method } = this.#request;
      const headers = without(sentHeaders(this.#request), "expect");
      const url = urlOf(this.#request, headers);
      this.#url = url;
      // `end(body)` alone is a whole request.
      const body = isLast ? bytes && Buffer.from(bytes) : STREAMED;
      this.#exchange = headerOf(headers, "upgrade")
        ? new WebSocketExchange(engine, url, headers, this)
        : new HttpExchange(engine, { method, url, headers, body }, this);
      if (isLast) return;
    }
    if (!(this.#exchange instanceof HttpExchange)) return;
    if (bytes) this.#exchange.write(bytes);
    if (isLast) this.#exchange.end();
  }

  /** Node's own code joins repeated headers, each by the rule for its name. */
  #showHead(message: IncomingMessage): void {
    const rawHeaders = this.#head?.headers.flat() ?? [];
    const parsed = new http.IncomingMessage(this.#socket);
    Reflect.apply(Reflect.get(parsed, "_addHeaderLines"), parsed, [rawHeaders, rawHeaders.length]);
    const { headers, headersDistinct } = parsed;
    const { httpVersion, httpVersionMinor } = this.#live ?? message;
    Object.assign(message, { rawHeaders, headers, headersDistinct, httpVersion, httpVersionMinor });
  }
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
  return /^https?:\/\//.test(path) ? path : `${protocol}//${headerOf(headers, "host") ?? host}${path}`;
}

function headOf({ statusCode = 0, statusMessage = "", rawHeaders }: IncomingMessage): Head {
  return { status: statusCode, statusText: statusMessage, headers: pairsOf(rawHeaders) };
}

function headerLines(headers: HeaderList): string {
  return headers.map(([name, value]) => `${name}: ${value}\r\n`).join("");
}
