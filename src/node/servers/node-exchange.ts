import type { IncomingMessage, ServerResponse } from "node:http";
import type { Socket } from "node:net";
import { systemCode } from "../../base/errors.ts";
import { inLowerCase, listHeaders, pairsOf } from "../http/headers.ts";
import { inScope } from "../scope.ts";
import type { ExchangeListener, RequestHead, ResponseEnd } from "./exchange.ts";

/** Follows a request and a response of `node:http`, or of the compatibility API of `node:http2`. */

type Method = (...args: unknown[]) => unknown;

/** The events by which a program first hears that its connection has gone. */
const CLOSING_EVENTS = new Set<unknown>(["aborted", "error", "close"]);
const CLIENT_ERRORS = new Set<unknown>(["ECONNRESET", "EPIPE", "ETIMEDOUT"]);

export function headOf({ method = "GET", url = "/", rawHeaders, socket }: IncomingMessage): RequestHead {
  const headers = inLowerCase(pairsOf(rawHeaders))
    .map(([name, value]): [string, string] => [name === ":authority" ? "host" : name, value])
    .filter(([name]) => !name.startsWith(":"));
  const encrypted = "encrypted" in socket && socket.encrypted ? true : undefined;
  return { method, url, headers, socket: { remoteAddress: socket.remoteAddress, encrypted } };
}

/** Call this before the program sees either object. Middleware that compresses then wraps these wrappers. */
export function watchExchange(
  request: IncomingMessage,
  response: ServerResponse,
  listener: ExchangeListener,
): void {
  const { socket } = request;
  let givenHeaders: unknown;
  let isEnding = false;
  let hasEnded = false;

  function end(how: ResponseEnd["how"]): void {
    if (hasEnded) return;
    hasEnded = true;
    const set = listHeaders(response.getHeaders()).filter(([name]) => !name.startsWith(":"));
    // Headers that are passed to `writeHead` alone never reach `getHeaders`.
    const given = inLowerCase(listHeaders(givenHeaders)).filter(
      ([name]) => !set.some(([other]) => other === name),
    );
    const status = response.headersSent || how === "finished" ? response.statusCode : null;
    listener.responseEnd({ status, headers: [...set, ...given], how });
  }

  function noteWritten([chunk, encoding]: unknown[]): void {
    if (hasEnded || isEnding) return;
    if (chunk instanceof Uint8Array) listener.responseData(chunk);
    else if (typeof chunk === "string")
      listener.responseData(
        Buffer.from(chunk, typeof encoding === "string" ? (encoding as BufferEncoding) : "utf8"),
      );
  }

  wrap(request, "push", (push, args) => {
    const [chunk] = args;
    if (chunk === null) listener.requestEnd();
    else if (chunk instanceof Uint8Array) listener.requestData(chunk);
    return push();
  });
  wrap(response, "writeHead", (writeHead, args) => {
    givenHeaders = args.find((arg) => typeof arg === "object");
    return writeHead();
  });
  wrap(response, "write", (write, args) => {
    const result = write();
    noteWritten(args);
    return result;
  });
  wrap(response, "end", (finish, args) => {
    // In HTTP/2, `end` calls `write`.
    isEnding = true;
    try {
      finish();
    } finally {
      isEnding = false;
    }
    noteWritten(args);
    end("finished");
    return response;
  });

  // Node emits these events from the connection's async context, where a body parser would lose the run.
  for (const emitter of [request, response]) {
    wrap(emitter, "emit", (emit, [event]) => {
      const isClosing =
        CLOSING_EVENTS.has(event) && (isGone(socket) || (emitter === response && event === "close"));
      if (isClosing) end(hasClientLeft(request, socket) ? "abandoned" : "destroyed");
      return inScope(listener.engine, emit);
    });
  }
}

function isGone(socket: Socket): boolean {
  return socket.destroyed || socket.readableEnded;
}

/** HTTP/2 does not say which side closed a stream, and it is the client as a rule. */
function hasClientLeft({ httpVersionMajor }: IncomingMessage, socket: Socket): boolean {
  return httpVersionMajor > 1 || socket.readableEnded || CLIENT_ERRORS.has(systemCode(socket.errored));
}

/** Fast path: `wrapMethod` copies each property of a function, which is too slow for every request. */
function wrap(
  owner: object,
  name: string,
  wrapper: (original: () => unknown, args: unknown[]) => unknown,
): void {
  const original = Reflect.get(owner, name) as Method;
  const value: Method = (...args) => wrapper(() => original.apply(owner, args), args);
  Object.defineProperty(owner, name, { value, writable: true, configurable: true });
}
