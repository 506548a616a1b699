import http from "node:http";
import http2 from "node:http2";
import type { Socket } from "node:net";
import { Readable } from "node:stream";
import type { TLSSocket } from "node:tls";
import { type LiveRequest, reportResponse, type Upstream } from "../../node/http/client.ts";
import { grouped, without } from "../../node/http/headers.ts";
import { reportStream } from "../../node/http/http2-stream.ts";
import { type HeaderList, headerOf } from "../../tape/events.ts";
import { connect, connectToProxy, forwardingProxy, type Route } from "./route.ts";

/** Node's own limit is 16 KB, and the proxy must not refuse what client and server both accept. */
export const MAX_HEADER_BYTES = 1024 * 1024;

export interface OutgoingRequest extends Omit<LiveRequest, "url"> {
  route: Route;
  server: URL;
  method: string;
  path: string;
  /** The program spoke HTTP/2, so the server is offered it. */
  isHttp2: boolean;
}

/** The connections to real servers that stand for one connection of a program, and end with it. */
export class Upstreams {
  /** By origin and proxy, since two requests to one server may take different routes. */
  readonly #agents = new Map<string, http.Agent>();
  /** By origin. A server that speaks only HTTP/1 has `undefined`. */
  readonly #sessions = new Map<string, Promise<http2.ClientHttp2Session | undefined>>();

  /** Really sends a request, and returns a function that aborts it. */
  send(request: OutgoingRequest, upstream: Upstream): () => void {
    if (!request.isHttp2) return this.#overHttp1(request, upstream);
    let isAborted = false;
    const sending = this.#sessionFor(request).then((session) => {
      if (isAborted) return undefined;
      return session ? overHttp2(session, request, upstream) : this.#overHttp1(request, upstream);
    });
    sending.catch(upstream.fail);
    return () => {
      isAborted = true;
      sending.then((abort) => abort?.()).catch(() => {});
    };
  }

  close(): void {
    for (const agent of this.#agents.values()) agent.destroy();
    for (const opening of this.#sessions.values())
      opening.then((session) => session?.destroy()).catch(() => {});
  }

  #overHttp1(request: OutgoingRequest, upstream: Upstream): () => void {
    const { route, server, method, path, body } = request;
    const proxy = forwardingProxy(route, server);
    const open = () => (proxy ? connectToProxy(route, proxy) : connect(route, server));
    const live = new http.ClientRequest({
      agent: this.#agentFor(`${server.origin} ${proxy?.url}`, open),
      method,
      path: proxy ? server.origin + path : path,
      setHost: false,
      maxHeaderSize: MAX_HEADER_BYTES,
    });
    reportResponse(
      live.on("socket", (socket) => socket.unref()),
      upstream,
    );

    const headers = [...headersOf(request), ...(proxy?.headers ?? [])];
    for (const [name, value] of headers) live.appendHeader(name, value);
    if (headerOf(headers, "content-length") === undefined) {
      // Node would give a request without a body a length or a coding of its own.
      live.removeHeader("content-length");
      if (body === undefined) live.removeHeader("transfer-encoding");
      else live.setHeader("Transfer-Encoding", "chunked");
    }
    if (body instanceof Readable) {
      live.once("close", () => body.destroy()).flushHeaders();
      body.pipe(live);
    } else {
      live.end(body);
    }
    return () => live.destroy();
  }

  #agentFor(key: string, open: () => Promise<Socket>): http.Agent {
    const agent =
      this.#agents.get(key) ??
      Object.assign(new http.Agent({ keepAlive: true }), {
        createConnection(_options: unknown, done: (error: unknown, socket?: Socket) => void): void {
          open().then((socket) => done(null, socket), done);
        },
      });
    this.#agents.set(key, agent);
    return agent;
  }

  async #sessionFor(request: OutgoingRequest): Promise<http2.ClientHttp2Session | undefined> {
    const { origin } = request.server;
    const opening = this.#sessions.get(origin) ?? openSession(request);
    this.#sessions.set(origin, opening);
    const forget = () => this.#sessions.get(origin) === opening && this.#sessions.delete(origin);
    opening.catch(forget);
    const session = await opening;
    if (!session?.closed && !session?.destroyed) return session;
    forget();
    return this.#sessionFor(request);
  }
}

async function openSession({
  route,
  server,
}: OutgoingRequest): Promise<http2.ClientHttp2Session | undefined> {
  const socket = await connect(route, server, { ALPNProtocols: ["h2", "http/1.1"] });
  if (server.protocol === "https:" && (socket as TLSSocket).alpnProtocol !== "h2")
    return void socket.destroy();
  // Each stream reports the session's error.
  return http2.connect(server.origin, { createConnection: () => socket }).on("error", () => {});
}

function overHttp2(
  session: http2.ClientHttp2Session,
  request: OutgoingRequest,
  upstream: Upstream,
): () => void {
  const { server, method, path, body } = request;
  const headers = headersOf(request);
  const pseudo = { ":method": method, ":path": path, ":authority": headerOf(headers, "host") ?? server.host };
  const live = session.request(
    { ...pseudo, ...grouped(without(headers, "host")) },
    { endStream: body === undefined },
  );
  reportStream(live, upstream);
  if (body instanceof Readable) body.pipe(live);
  else if (body !== undefined) live.end(body);
  return () => live.close(http2.constants.NGHTTP2_CANCEL);
}

function headersOf({ headers, body, isPatched }: OutgoingRequest): HeaderList {
  return isPatched ? [...headers, ["content-length", String(Buffer.byteLength(body as string))]] : headers;
}
