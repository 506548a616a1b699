import type { ClientHttp2Session, ClientSessionRequestOptions, SecureClientSessionOptions } from "node:http2";
import http2 from "node:http2";
import stream from "node:stream";
import { promisify } from "node:util";
import { isRecord } from "../../base/json.ts";
import { headerOf } from "../../tape/events.ts";
import { listHeaders } from "../http/headers.ts";
import { Http2Stream } from "../http/http2-stream.ts";
import { unrecorded } from "../http/unrecorded.ts";
import { wrapMethod } from "../platform.ts";
import { currentEngine } from "../scope.ts";
import { withCapturedSockets } from "./sockets.ts";

type Connect = (
  authority: unknown,
  options?: SecureClientSessionOptions,
  listener?: unknown,
) => ClientHttp2Session;

/**
 * Makes each request of an HTTP/2 session an exchange. A session that is opened while steps are served is
 * offline: its peer is in memory, so that the program's pings and settings are still answered.
 */
export function install(): void {
  wrapMethod(http2, "connect", (original) => (authority: unknown, ...rest: unknown[]) => {
    const connect = original as Connect;
    const options = rest.find(isRecord) ?? {};
    const listener = rest.find((argument) => typeof argument === "function");
    const isOffline = currentEngine()?.blocked({ what: "optional" }) ?? false;
    const session = isOffline
      ? connect(authority, { ...options, createConnection: inMemoryPeer }, listener)
      : withCapturedSockets(() => connect(authority, options, listener));
    interceptRequests(session, originOf(authority), isOffline, () => connect(authority, options));
    return session;
  });
  Object.defineProperty(http2.connect, promisify.custom, {
    value: (authority: string, options?: SecureClientSessionOptions) =>
      new Promise((resolve, reject) => http2.connect(authority, options, resolve).once("error", reject)),
  });
}

function interceptRequests(
  session: ClientHttp2Session,
  origin: string,
  isOffline: boolean,
  connectAgain: () => ClientHttp2Session,
): void {
  const realRequest = session.request;
  const open = new Set<Http2Stream>();
  let nextId = 1;

  /** A live request that the program's session cannot carry gets a connection of its own. */
  const sendRequest: ClientHttp2Session["request"] = (headers, options) => {
    if (!isOffline && !session.closed && !session.destroyed)
      return realRequest.call(session, headers, options);
    // The stream reports a failure to connect.
    const own = connectAgain().on("error", () => {});
    return own.request(headers, options).once("close", () => own.close());
  };

  wrapMethod(
    session,
    "request",
    () =>
      (headers: Record<string, string> = {}, options: ClientSessionRequestOptions = {}) => {
        const engine = currentEngine() ?? (isOffline ? unrecorded({ isLive: true }) : undefined);
        if (!engine || session.closed || session.destroyed)
          return realRequest.call(session, headers, options);
        if (headerOf(listHeaders(headers), ":method") === "CONNECT") {
          if (engine.blocked({ what: "http2", target: new URL(origin).host }))
            throw new Error("Retake's replay blocked a tunnel");
          return sendRequest(headers, options);
        }
        const request = new Http2Stream(engine, {
          session,
          id: nextId,
          origin,
          headers,
          options,
          sendRequest,
        });
        nextId += 2;
        open.add(request);
        return request.once("close", () => open.delete(request));
      },
  );
  if (!isOffline) return;

  // An offline session has no real streams, so it is made to treat the intercepted ones as its own.
  session.once("close", () => {
    for (const request of open) request.destroy();
  });
  wrapMethod(session, "close", (close) => (callback: unknown) => {
    const closing = [...open].map((request) => new Promise((resolve) => request.once("close", resolve)));
    if (closing.length === 0) close.call(session, callback);
    else void Promise.all(closing).then(() => close.call(session, callback));
  });
}

function inMemoryPeer(): stream.Duplex {
  const [client, server] = stream.duplexPair();
  http2.performServerHandshake(server).on("error", () => {});
  return client;
}

function originOf(authority: unknown): string {
  const url: Partial<URL> = typeof authority === "string" ? new URL(authority) : (authority as Partial<URL>);
  const port = url.port ? `:${url.port}` : "";
  return `${url.protocol ?? "https:"}//${url.hostname ?? url.host ?? "localhost"}${port}`;
}
