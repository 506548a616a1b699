import type { Engine } from "../../engine/boundary.ts";
import { type HeaderList, headerOf } from "../../tape/events.ts";
import { type HttpClient, type HttpRequest, STREAMED } from "../http/client.ts";
import { DetachedSocket } from "../http/detached-socket.ts";
import { HttpExchange } from "../http/exchange.ts";
import { grouped, listHeaders } from "../http/headers.ts";
import { type Handler, HandlerDriver, upstreamHandler } from "../http/undici-handlers.ts";
import { capturesWebSocket, WebSocketExchange } from "../http/websocket.ts";
import { onFirstUse, wrapMethod } from "../platform.ts";
import { currentEngine } from "../scope.ts";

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
 * Reaches every `fetch` and `WebSocket` that does not go through the wrapped global `fetch`: one that an SDK
 * captured earlier, and one of an undici that is bundled into the program. All copies of undici send through a
 * global dispatcher, which each may replace at any time without notice. But each `fetch` reads the signal of a
 * new `AbortController` before it dispatches, so the dispatcher is wrapped at that moment.
 */
export function install(): void {
  const descriptor = Object.getOwnPropertyDescriptor(AbortController.prototype, "signal");
  Object.defineProperty(AbortController.prototype, "signal", {
    ...descriptor,
    get(this: AbortController): unknown {
      wrapGlobalDispatchers();
      return descriptor?.get?.call(this);
    },
  });
  onFirstUse(globalThis as { WebSocket?: unknown }, "WebSocket", wrapGlobalDispatchers);
}

/** Intercepts every agent, pool and client of one copy of undici, given their base prototype. */
export function wrapDispatchers(prototype: Dispatcher): void {
  if (Object.hasOwn(prototype, WRAPPED) || !Object.isExtensible(prototype)) return;
  Object.defineProperty(prototype, WRAPPED, { value: true });
  wrapMethod(prototype, "dispatch", (dispatch) => {
    return function (this: Dispatcher, options: Options, handler: Handler) {
      const engine = currentEngine();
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

export function wrapGlobalDispatchers(): void {
  for (const key of GLOBAL_DISPATCHERS) {
    let owner: object | null | undefined = Reflect.get(globalThis, key);
    while (owner && !Object.hasOwn(owner, "dispatch")) owner = Object.getPrototypeOf(owner);
    if (owner) wrapDispatchers(owner as Dispatcher);
  }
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
    const query = options.query ? `?${new URLSearchParams(options.query)}` : "";
    const url = new URL(String(options.origin)).origin + options.path + query;
    const headers = listHeaders(options.headers);
    const { body, source } = readBody(options.body, headers);
    const client: HttpClient = {
      send: sendWith({ ...options, [PASSED]: true }, url, handler, dispatch),
      onResponse(head) {
        driver.head(head);
        // undici completes such a response with its head, so the program may go on before the step has ended.
        if (options.method === "HEAD" || head.status === 204 || head.status === 304) driver.end([]);
      },
      onData: (bytes) => driver.data(Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length)),
      onEnd: ({ outcome, value, trailers = [] }) =>
        outcome === "ok" ? driver.end(trailers) : driver.fail(value),
      onUpgrade(head, attach) {
        const socket = new DetachedSocket({ isEncrypted: url.startsWith("https:") });
        attach(socket.once("close", () => exchange.cancel()));
        driver.upgrade(head, socket);
      },
    };
    const exchange = options.upgrade
      ? new WebSocketExchange(engine, url, headers, client)
      : new HttpExchange(engine, { method: options.method, url, headers, body }, client);
    driver.onAbort = (reason) => exchange.cancel(reason);
    if (driver.aborted) exchange.cancel(driver.reason);
    else if (source && exchange instanceof HttpExchange) void exchange.writeAll(source);
  } catch (error) {
    driver.fail(error);
  }
}

/** Adds to `headers` those that undici would have worked out from a form or a blob. */
function readBody(
  body: unknown,
  headers: HeaderList,
): Pick<HttpRequest, "body"> & { source?: AsyncIterable<Uint8Array> } {
  if (body === undefined || body === null) return { body: undefined };
  if (typeof body === "string") return { body };
  if (ArrayBuffer.isView(body))
    return { body: Buffer.from(new Uint8Array(body.buffer, body.byteOffset, body.byteLength)) };
  if (body instanceof ArrayBuffer) return { body: Buffer.from(new Uint8Array(body)) };
  if (!/FormData|Blob|File/.test(Object.prototype.toString.call(body))) {
    return { body: STREAMED, source: body as AsyncIterable<Uint8Array> };
  }
  // Node's `Response` knows only Node's own `FormData`.
  const encoded = new Response("size" in (body as object) ? (body as Blob) : copyOfForm(body as FormData));
  const type = encoded.headers.get("content-type");
  if (type && headerOf(headers, "content-type") === undefined) headers.push(["content-type", type]);
  if (body instanceof Blob && headerOf(headers, "content-length") === undefined) {
    headers.push(["content-length", String(body.size)]);
  }
  return { body: STREAMED, source: encoded.body ?? undefined };
}

function copyOfForm(form: FormData): FormData {
  const copy = new FormData();
  for (const [name, value] of form) copy.append(name, value);
  return copy;
}

function sendWith(options: Options, ownUrl: string, like: Handler, dispatch: Dispatch): HttpClient["send"] {
  return ({ url, headers, body }, upstream) => {
    const { pathname, search } = new URL(url);
    const target = url === ownUrl ? {} : { path: pathname + search, query: undefined };

    const stop = new AbortController();
    const handler = upstreamHandler(like, upstream, (abort) => {
      if (stop.signal.aborted) abort(stop.signal.reason);
      else stop.signal.addEventListener("abort", () => abort(stop.signal.reason));
    });
    dispatch({ ...options, ...target, headers: grouped(headers), body }, handler);
    return (reason) => stop.abort(reason);
  };
}
