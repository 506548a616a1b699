import http, { type IncomingMessage } from "node:http";
import http2 from "node:http2";
import type { Socket } from "node:net";
import type { Readable } from "node:stream";
import { warnOnce } from "../../base/warn.ts";
import { STREAMED } from "../../node/http/client.ts";
import { HttpExchange } from "../../node/http/exchange.ts";
import { headerLines, listHeaders, pairsOf, without } from "../../node/http/headers.ts";
import { unrecorded } from "../../node/http/unrecorded.ts";
import { capturesWebSocket, WebSocketExchange } from "../../node/http/websocket.ts";
import { nextTurn } from "../../node/platform.ts";
import { unobserved } from "../../node/scope.ts";
import { type HeaderList, headerOf } from "../../tape/events.ts";
import { splice } from "../sandbox/relay.ts";
import { type Destination, scopeFor, unrecordedRoute } from "./client.ts";
import { ProxiedClient } from "./proxied-client.ts";
import { endToEnd, http1Reply, http2Reply, type Reply, socketReply } from "./replies.ts";
import { connect } from "./route.ts";
import { MAX_HEADER_BYTES, Upstreams } from "./upstreams.ts";

/** Reads the requests on one connection of a program, and makes each an exchange. */

export interface Http1Handlers {
  /** `undefined` for a request that lacks the proxy's credential. */
  destinationOf(request: IncomingMessage): Destination | undefined;
  onConnect(request: IncomingMessage, socket: Socket): void;
}

interface Incoming {
  method: string;
  headers: HeaderList;
  body: Readable | undefined;
  isHttp2: boolean;
}

/** Some clients, such as git, send their credential only when asked for it. */
export const CHALLENGE =
  'HTTP/1.1 407 Proxy Authentication Required\r\nProxy-Authenticate: Basic realm="Retake"\r\nConnection: close\r\nContent-Length: 0\r\n\r\n';

const ABSOLUTE_URL = /^(https?:\/\/[^/?#]+)(.*)$/i;
const HTTP2 = { transport: "http2" } as const;

/** Only the program times its requests out and closes idle connections. */
const SERVER_OPTIONS = {
  requestTimeout: 0,
  headersTimeout: 0,
  keepAliveTimeout: 0,
  requireHostHeader: false,
  maxHeaderSize: MAX_HEADER_BYTES,
};

export function serveHttp1(socket: Socket, handlers: Http1Handlers): void {
  const upstreams = upstreamsFor(socket);
  const server = http.createServer(SERVER_OPTIONS);
  const on = <Rest extends unknown[]>(
    event: string,
    listener: (request: IncomingMessage, ...rest: Rest) => void,
  ) => server.on(event, (request, ...rest) => handle(socket, () => listener(request, ...(rest as Rest))));

  on("request", (request, response: http.ServerResponse) => {
    const destination = handlers.destinationOf(request);
    if (!destination) return void socket.end(CHALLENGE);
    const { method = "GET", headers, rawHeaders } = request;
    const hasBody = Number(headers["content-length"]) > 0 || "transfer-encoding" in headers;
    const incoming = {
      method,
      headers: pairsOf(rawHeaders),
      body: hasBody ? request : undefined,
      isHttp2: false,
    };
    exchange(destination, incoming, http1Reply(response), upstreams);
  });
  on("connect", (request, _socket: Socket, rest: Buffer) => {
    socket.unshift(rest);
    handlers.onConnect(request, socket);
  });
  on("upgrade", (request, _socket: Socket, rest: Buffer) => {
    socket.unshift(rest);
    const destination = handlers.destinationOf(request);
    if (!destination) return void socket.end(CHALLENGE);
    if (request.headers.upgrade !== "h2c") return upgrade(destination, request, socket, upstreams);
    // A server may ignore an offer of HTTP/2, so the request is read again without it.
    const headers = without(pairsOf(request.rawHeaders), "upgrade", "connection", "http2-settings");
    socket.unshift(requestHead(request, request.url, headers));
    server.emit("connection", socket);
  });
  server.emit("connection", socket);
  socket.resume();
}

export function serveHttp2(socket: Socket, to: Pick<Destination, "client" | "server">): void {
  const upstreams = upstreamsFor(socket);
  const server = http2.createServer({ settings: { maxHeaderListSize: MAX_HEADER_BYTES } });
  server.on("stream", (stream, fields) => {
    const { ":method": method = "GET", ":path": path = "/", ":authority": host = fields.host } = fields;
    const named = listHeaders({ host, ...fields }).filter(([name]) => !name.startsWith(":"));
    const incoming = {
      method,
      headers: named,
      body: stream.endAfterHeaders ? undefined : stream,
      isHttp2: true,
    };
    stream.on("error", () => {});
    handle(stream, () => exchange({ ...to, path }, incoming, http2Reply(stream), upstreams));
  });
  // The session would not notice that a killed program's side has ended.
  socket.allowHalfOpen = false;
  server.emit("connection", socket);
}

/** A request that the proxy cannot handle fails by itself, and does not end the process. */
function handle(connection: Readable, work: () => void): void {
  try {
    unobserved(work);
  } catch (error) {
    warnOnce("the proxy could not pass a request on", error);
    connection.destroy();
  }
}

function upstreamsFor(socket: Socket): Upstreams {
  const upstreams = new Upstreams();
  // The exchanges hear of the close first, so that they end as cancelled and not as failed.
  socket.once("close", () => void nextTurn().then(() => upstreams.close()));
  return upstreams;
}

function exchange(destination: Destination, incoming: Incoming, reply: Reply, upstreams: Upstreams): void {
  const { client, server, path } = destination;
  const { method, body, isHttp2 } = incoming;
  const scope = scopeFor(destination, method);
  const route = scope ? client.route : unrecordedRoute(client, server);
  if (!route) return reply.fail();

  const proxied = new ProxiedClient({ route, server, method, path, isHttp2 }, reply, upstreams);
  const headers = endToEnd(withHost(destination, incoming.headers));
  const request = {
    method,
    url: proxied.url,
    headers,
    body: body && STREAMED,
    ...(isHttp2 && HTTP2),
  } as const;
  const step = new HttpExchange(scope ?? unrecorded({ isLive: true }), request, proxied);
  reply.body.once("close", () => unobserved(() => step.cancel()));
  if (body) step.writeAll(chunksOf(body));
}

/** A server may answer before it has read the body. The rest is then dropped, and the connection kept. */
async function* chunksOf(body: Readable): AsyncIterable<Uint8Array> {
  try {
    yield* body.iterator({ destroyOnReturn: false });
  } finally {
    body.resume();
  }
}

function upgrade(
  destination: Destination,
  request: IncomingMessage,
  socket: Socket,
  upstreams: Upstreams,
): void {
  const { client, server, path } = destination;
  const all = withHost(destination, pairsOf(request.rawHeaders));
  const headers = without(all, "proxy-connection", "proxy-authorization");
  const scope = headerOf(headers, "upgrade")?.toLowerCase() === "websocket" && scopeFor(destination, "GET");
  if (scope && capturesWebSocket(scope, server.origin + path)) {
    const outgoing = { route: client.route, server, method: "GET", path, isHttp2: false };
    const proxied = new ProxiedClient(outgoing, socketReply(socket), upstreams);
    const step = new WebSocketExchange(scope, proxied.url, headers, proxied);
    socket.once("end", () => socket.end()).once("close", () => unobserved(() => step.cancel()));
    return;
  }
  const route = unrecordedRoute(client, server);
  if (!route) return void socket.destroy();
  socket.unshift(requestHead(request, path, headers));
  connect(route, server).then(
    (remote) => splice(socket, remote),
    () => socket.destroy(),
  );
}

/** The password that the request gives the proxy. */
export function credentialOf({ headers }: IncomingMessage): string {
  const encoded = headers["proxy-authorization"]?.replace(/^Basic +/i, "") ?? "";
  return Buffer.from(encoded, "base64")
    .toString()
    .replace(/^[^:]*:/, "");
}

/** `server` is given where the request names it, as one for a proxy does. The path is not normalised. */
export function targetOf({ url = "/" }: IncomingMessage): { server: URL | null; path: string } {
  const [, origin, rest] = ABSOLUTE_URL.exec(url) ?? [];
  return { server: URL.parse(origin ?? ""), path: fromRoot(rest ?? url) };
}

function fromRoot(path: string): string {
  return path.startsWith("/") ? path : `/${path}`;
}

function withHost({ server, isRedirected }: Destination, headers: HeaderList): HeaderList {
  return isRedirected ? [["Host", server.host], ...without(headers, "host")] : headers;
}

function requestHead(
  { method, httpVersion }: IncomingMessage,
  path: string | undefined,
  headers: HeaderList,
): Buffer {
  return Buffer.from(`${method} ${path} HTTP/${httpVersion}\r\n${headerLines(headers)}\r\n`, "latin1");
}
