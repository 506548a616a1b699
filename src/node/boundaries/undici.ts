import { EventEmitter } from "node:events";
import { Readable } from "node:stream";
import { asBuffer } from "../../base/bytes.ts";
import type { Engine } from "../../engine/boundary.ts";
import { type HttpClient, type LiveRequest, STREAMED } from "../http/client.ts";
import { DetachedSocket } from "../http/detached-socket.ts";
import { HttpExchange } from "../http/exchange.ts";
import { grouped, listHeaders } from "../http/headers.ts";
import { type RequestBody, readBody } from "../http/request-body.ts";
import { type Handler, HandlerDriver, upstreamHandler } from "../http/undici-handlers.ts";
import { capturesWebSocket, WebSocketExchange } from "../http/websocket.ts";
import { wrapMethod } from "../platform.ts";
import { engineForRequest } from "../stray-calls.ts";

/** Marks a request that is already a step, on its way from agent to pool to client. */
const PASSED = Symbol.for("retake.passed");
const WRAPPED = Symbol.for("retake.wrapped");
const GLOBAL_DISPATCHERS = [Symbol.for("undici.globalDispatcher.1"), Symbol.for("undici.globalDispatcher.2")];

interface Options {
  origin?: string | URL;
  path: string;
  method: string;
  query?: Record<string, string>;
  headers?: unknown;
  body?: unknown;
  upgrade?: unknown;
  [PASSED]?: true;
}

type Dispatch = (options: Options, handler: Handler) => unknown;

export interface Dispatcher {
  dispatch: Dispatch;
}

/**
 * Reaches every request that does not go through the wrapped global `fetch`: one of a `fetch` that an SDK
 * captured earlier, of a `WebSocket`, or of an undici that is bundled into the program. A bundled copy has no
 * name to find it by, but each of its agents, pools and clients is an event emitter, and is seen as it is made.
 */
export function install(): void {
  wrapMethod(EventEmitter as unknown as { init: unknown }, "init", (init) => {
    return function (this: object, ...args: unknown[]) {
      if ("dispatch" in this) wrapCopyOf(this);
      return init.apply(this, args);
    };
  });
  for (const key of GLOBAL_DISPATCHERS) wrapCopyOf(Reflect.get(globalThis, key));
}

/** Finds undici's `DispatcherBase`. A mock or a wrapper that does not extend it is the program's own code. */
function wrapCopyOf(dispatcher: object | undefined): void {
  for (let owner = dispatcher; owner; owner = Object.getPrototypeOf(owner)) {
    const isBase = ["dispatch", "close", "closed", "destroyed"].every((name) => Object.hasOwn(owner, name));
    if (isBase) wrapDispatchers(owner as Dispatcher);
  }
}

/** Intercepts every agent, pool and client of one copy of undici, given their base prototype. */
export function wrapDispatchers(prototype: Dispatcher): void {
  if (Object.hasOwn(prototype, WRAPPED) || !Object.isExtensible(prototype)) return;
  Object.defineProperty(prototype, WRAPPED, { value: true });
  wrapMethod(prototype, "dispatch", (dispatch) => {
    return function (this: Dispatcher, options: Options, handler: Handler) {
      const engine = engineForRequest(options?.method, options?.path);
      if (!engine || !handler || !isCaptured(engine, options)) return dispatch.call(this, options, handler);
      intercept(
        engine,
        { ...options, origin: options.origin ?? originOf(this) },
        handler,
        dispatch.bind(this),
      );
      return true;
    };
  });
}

function isCaptured(engine: Engine, options: Options | undefined): boolean {
  if (!options || options[PASSED] || options.method === "CONNECT") return false;
  return (
    !options.upgrade ||
    (/^websocket$/i.test(String(options.upgrade)) && capturesWebSocket(engine, options.path))
  );
}

/** A client or pool is made for one origin, which its requests need not repeat. */
function originOf(dispatcher: object): string {
  const key = Object.getOwnPropertySymbols(dispatcher).find((symbol) => symbol.description === "url");
  return String((key && Reflect.get(dispatcher, key)) ?? "http://localhost");
}

function intercept(engine: Engine, options: Options, handler: Handler, dispatch: Dispatch): void {
  const driver = new HandlerDriver(handler);
  try {
    driver.start();
    const url = urlOf(options);
    const headers = listHeaders(options.headers);
    const { body, source, isCopy } = bodyOf(options.body);
    // Listing has used up an iterator.
    const ownHeaders = "next" in Object(options.headers) ? headers.flat() : options.headers;
    const client: HttpClient = {
      sendsOwnBody: isCopy,
      send: sendWith({ ...options, headers: ownHeaders, [PASSED]: true }, isCopy, handler, dispatch),
      onInterim: (head) => driver.head(head),
      onResponse(head) {
        driver.head(head);
        // undici completes such a response with its head, so the program may go on before the step has ended.
        if (options.method === "HEAD" || head.status === 204 || head.status === 304) driver.end([]);
      },
      onData: (bytes) => driver.data(asBuffer(bytes)),
      onEnd: ({ outcome, value, trailers = [] }) =>
        outcome === "ok" ? driver.end(trailers) : driver.fail(value),
      onUpgrade(head, attach) {
        const socket = new DetachedSocket({ isEncrypted: url.startsWith("https:") });
        attach(socket.once("closing", () => exchange.cancel()));
        driver.upgrade(head, socket);
      },
    };
    const exchange = options.upgrade
      ? new WebSocketExchange(engine, url, headers, client)
      : new HttpExchange(engine, { method: options.method, url, headers, body }, client);
    driver.onAbort = (reason) => exchange.cancel(reason);
    if (driver.aborted) exchange.cancel(driver.reason);
    else if (source && exchange instanceof HttpExchange) exchange.writeAll(source);
  } catch (error) {
    driver.fail(error);
  }
}

function urlOf({ origin, path, query }: Options): string {
  const search = query ? process.getBuiltinModule("node:querystring").stringify(query) : "";
  // A request to a forward proxy has the whole URL as its path.
  const address = path.startsWith("/") ? new URL(String(origin)).origin + path : path;
  return search ? `${address}?${search}` : address;
}

function bodyOf(body: unknown): RequestBody {
  return readBody(body) ?? { body: STREAMED, source: body as AsyncIterable<Uint8Array> };
}

/** undici declares the length of a byte stream that has ended, and never that of an iterable. */
function inFormOf(own: unknown, body: LiveRequest["body"]): unknown {
  const isByteStream = own instanceof Readable && !own.readableObjectMode;
  return body instanceof Readable && !isByteStream ? body[Symbol.asyncIterator]() : body;
}

function sendWith(
  options: Options,
  sendsOwnBody: boolean | undefined,
  like: Handler,
  dispatch: Dispatch,
): HttpClient["send"] {
  return ({ url, headers, body, isPatched }, upstream) => {
    const sent = {
      ...options,
      body: sendsOwnBody && !isPatched ? options.body : inFormOf(options.body, body),
    };
    // A WebSocket's handshake is changed too, though no fork has patched it.
    if (isPatched || options.upgrade) {
      const { pathname, search } = new URL(url);
      Object.assign(sent, { path: pathname + search, query: undefined, headers: grouped(headers) });
    }

    const stop = new AbortController();
    const handler = upstreamHandler(like, upstream, (abort) => {
      if (stop.signal.aborted) abort(stop.signal.reason);
      else stop.signal.addEventListener("abort", () => abort(stop.signal.reason));
    });
    dispatch(sent, handler);
    return (reason) => stop.abort(reason);
  };
}
