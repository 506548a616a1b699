import type { Agent, ClientRequest, IncomingMessage, RequestOptions } from "node:http";
import net from "node:net";
import { isRecord } from "../../base/json.ts";
import type { HeaderList } from "../../tape/events.ts";
import { wrapMethod } from "../platform.ts";
import { currentScope, type Scope } from "../scope.ts";
import {
  crossRawHttp,
  grouped,
  hasBody,
  pairsOf,
  type RawRequest,
  type RawResponse,
  type Send,
  without,
} from "./raw-http.ts";

// An `import` reads every export, and from Node 22 on one of them loads the whole of `fetch`.
const http = process.getBuiltinModule("node:http");

const HEAD_END = "\r\n\r\n";

/**
 * Puts `node:http` and `node:https` through the gate, at the moment when a request asks its agent for a socket.
 * The program keeps Node's own request and response objects, and the real request goes out through the
 * program's own agent, with its pool, proxy and certificates.
 */
export function wrapNodeHttp(): void {
  wrapAgent(http.Agent.prototype);

  // Some agents, such as the one that axios uses behind a proxy, do not extend Node's. A request names its own.
  const wrapped = new WeakSet<object>();
  Object.defineProperty(http.ClientRequest.prototype, "agent", {
    configurable: true,
    set(this: ClientRequest, agent: unknown) {
      Object.defineProperty(this, "agent", {
        value: agent,
        enumerable: true,
        writable: true,
        configurable: true,
      });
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
    return function (this: Agent, request: ClientRequest, options: RequestOptions, ...rest: unknown[]) {
      const scope = currentScope();
      // What takes a connection over is no exchange. The socket guard names it, and blocks it on replay.
      const isExchange = request.method !== "CONNECT" && !request.hasHeader("upgrade");
      if (!scope || !isExchange) return addRequest.call(this, request, options, ...rest);
      return intercept(scope, request, { ...options, agent: this });
    };
  });
}

/** Collects what a request writes, and plays it a response. It is connected to nothing. */
class GateSocket extends net.Socket {
  readonly written: Buffer[] = [];
  #onRead: (() => void) | undefined;

  override _write(chunk: Buffer | string, encoding: BufferEncoding, done: () => void): void {
    this.written.push(typeof chunk === "string" ? Buffer.from(chunk, encoding) : Buffer.from(chunk));
    done();
  }

  override _writev(chunks: { chunk: Buffer | string; encoding: BufferEncoding }[], done: () => void): void {
    for (const { chunk, encoding } of chunks) this._write(chunk, encoding, () => {});
    done();
  }

  override _read(): void {
    this.#onRead?.();
  }

  /** Resolves when the reader has room for more. */
  async play(bytes: Uint8Array | string): Promise<void> {
    if (this.timeout) this.setTimeout(this.timeout);
    if (this.push(bytes, "latin1")) return;
    await new Promise<void>((resolve) => {
      this.#onRead = resolve;
    });
  }
}

function intercept(scope: Scope, request: ClientRequest, options: RequestOptions): void {
  const socket = new GateSocket();
  if (request.protocol === "https:") Object.assign(socket, { encrypted: true, authorized: true });
  const timeout = options.timeout ?? (options.agent as { options?: RequestOptions }).options?.timeout;
  if (timeout) socket.setTimeout(timeout);

  const abort = new AbortController();
  socket.once("close", () => abort.abort());
  request.once("socket", () => {
    const isWaiting = String(request.getHeader("expect")).toLowerCase() === "100-continue";
    if (isWaiting) void socket.play(`HTTP/1.1 100 Continue${HEAD_END}`);
  });

  request.once("finish", async () => {
    if (socket.destroyed) return;
    const raw = { ...parse(Buffer.concat(socket.written.splice(0))), signal: abort.signal };
    try {
      const outgoing = { ...raw, method: request.method, url: urlOf(request, raw.headers) };
      const response = await crossRawHttp(
        scope,
        outgoing,
        sendWith({ ...options, timeout: socket.timeout }, request, outgoing.url),
      );
      await respond(request, socket, response);
    } catch (error) {
      socket.destroy(error as Error);
    }
  });
  request.onSocket(socket);
}

/** Reads back what Node's client wrote, which is known to be well formed. */
function parse(wire: Buffer): Pick<RawRequest, "headers" | "body"> {
  const headEnd = wire.indexOf(HEAD_END);
  const lines = wire.toString("latin1", 0, headEnd).split("\r\n").slice(1);
  const headers: HeaderList = lines.map((line) => {
    const colon = line.indexOf(":");
    return [line.slice(0, colon), line.slice(colon + 1).trim()];
  });
  const rest = wire.subarray(headEnd + HEAD_END.length);
  const isChunked = lines.some((line) => /^transfer-encoding:.*chunked/i.test(line));
  const body = isChunked ? joinChunks(rest) : rest;
  return { headers: without(headers, "expect"), body: body.length > 0 ? body : undefined };
}

function joinChunks(wire: Buffer): Buffer {
  const chunks: Buffer[] = [];
  for (let at = 0; ; ) {
    const start = wire.indexOf("\r\n", at) + 2;
    const size = Number.parseInt(wire.toString("latin1", at, start), 16);
    if (!size) return Buffer.concat(chunks);
    chunks.push(wire.subarray(start, start + size));
    at = start + size + 2;
  }
}

function urlOf({ protocol, host, path }: ClientRequest, headers: HeaderList): string {
  // A request to a forward proxy has the whole URL as its path.
  if (/^https?:\/\//.test(path)) return path;
  const named = headers.find(([name]) => name.toLowerCase() === "host")?.[1];
  return `${protocol}//${named ?? host}${path}`;
}

/** Sends exactly the headers that the program's request had, through its own agent. */
function sendWith(options: RequestOptions, original: ClientRequest, originalUrl: string): Send {
  return ({ method, url, headers, body, signal }) =>
    new Promise((resolve, reject) => {
      const { pathname, search } = new URL(url);
      const path = url === originalUrl ? original.path : pathname + search;
      const sent = { ...options, method, path, signal, headers: grouped(headers), setHost: false };
      // Proxy agents learn their protocol from the call stack. Otherwise this avoids a second tracing span.
      const needsHttps = (options.agent as { protocol?: string }).protocol !== original.protocol;
      const live = needsHttps
        ? process.getBuiltinModule("node:https").request(sent)
        : new http.ClientRequest(sent);
      live.on("error", reject).on("response", (response: IncomingMessage) => {
        const { statusCode: status = 0, statusMessage: statusText = "", rawHeaders } = response;
        resolve({ status, statusText, headers: pairsOf(rawHeaders), body: response });
      });
      live.end(body);
    });
}

/**
 * The wire carries only its own framing, since redaction may have changed a body's length. The program is shown
 * the recorded headers.
 */
async function respond(request: ClientRequest, socket: GateSocket, response: RawResponse): Promise<void> {
  wrapMethod(request, "emit", (emit) => {
    return function (this: ClientRequest, event: string, message: IncomingMessage, ...rest: unknown[]) {
      if (event === "response") showHeaders(message, response.headers);
      return emit.call(this, event, message, ...rest);
    };
  });
  const framing = "connection: close\r\ntransfer-encoding: chunked";
  await socket.play(`HTTP/1.1 ${response.status} ${response.statusText}\r\n${framing}${HEAD_END}`);
  try {
    for await (const chunk of response.body) {
      await socket.play(
        Buffer.concat([Buffer.from(`${chunk.length.toString(16)}\r\n`), chunk, Buffer.from("\r\n")]),
      );
    }
    if (hasBody(request.method, response.status)) void socket.play(`0${HEAD_END}`);
  } catch {
    // Node reports a body that stops short as an aborted response, as it does for a real connection.
    socket.push(null);
  }
}

function showHeaders(message: IncomingMessage, headers: HeaderList): void {
  const distinct = Object.entries(grouped(headers)).map(([name, values]) => [name, [values].flat()]);
  message.rawHeaders = headers.flat();
  message.headersDistinct = Object.fromEntries(distinct);
  message.headers = Object.fromEntries(headers);
  const cookies = message.headersDistinct["set-cookie"];
  if (cookies) message.headers["set-cookie"] = cookies;
}
