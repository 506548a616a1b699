import { Readable } from "node:stream";
import type { HeaderList } from "../../tape/events.ts";
import { wrapMethod } from "../platform.ts";
import { currentScope, type Scope } from "../scope.ts";
import { crossRawHttp, pairsOf, type RawRequest, type Send, without } from "./raw-http.ts";
import { callerOf, type Handler, handlerFor } from "./undici-handlers.ts";

/** Marks a request that has passed the gate, on its way from agent to pool to client. */
const PASSED = Symbol.for("retake.passed");
const WRAPPED = Symbol.for("retake.wrapped");
const GLOBAL_DISPATCHER = Symbol.for("undici.globalDispatcher.1");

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

/** Puts every agent, pool and client of one copy of undici through the gate, given their base prototype. */
export function wrapDispatchers(prototype: Dispatcher): void {
  if (Object.hasOwn(prototype, WRAPPED)) return;
  Object.defineProperty(prototype, WRAPPED, { value: true });
  wrapMethod(prototype, "dispatch", (dispatch) => {
    return function (this: Dispatcher, options: Options, handler: Handler) {
      const scope = currentScope();
      const isExchange = handler && options?.method !== "CONNECT" && !options?.upgrade;
      if (!scope || !isExchange || options[PASSED]) return dispatch.call(this, options, handler);
      const origin = options.origin ?? originOf(this);
      void intercept(scope, { ...options, origin }, handler, dispatch.bind(this));
      return true;
    };
  });
}

/**
 * Reaches a `fetch` that was captured before Retake wrapped the global one, as SDK clients do when they are made.
 * It loads Node's own copy of undici, which takes tens of milliseconds.
 */
export function wrapCapturedFetch(): void {
  if (typeof Response === "function") wrapGlobalDispatcher();
}

/** All copies of undici, Node's own among them, send through the dispatcher of whichever was loaded first. */
export function wrapGlobalDispatcher(): void {
  let owner = (globalThis as { [GLOBAL_DISPATCHER]?: object | null })[GLOBAL_DISPATCHER];
  while (owner && !Object.hasOwn(owner, "dispatch")) owner = Object.getPrototypeOf(owner);
  if (owner) wrapDispatchers(owner as Dispatcher);
}

/** A client or pool is made for one origin, which its requests need not repeat. */
function originOf(dispatcher: object): string {
  const key = Object.getOwnPropertySymbols(dispatcher).find((symbol) => symbol.description === "url");
  return String((key && Reflect.get(dispatcher, key)) ?? "http://localhost");
}

async function intercept(
  scope: Scope,
  options: Options,
  handler: Handler,
  dispatch: Dispatch,
): Promise<void> {
  const caller = callerOf(handler);
  try {
    caller.start();
    const request = { ...(await readRequest(options)), signal: caller.signal };
    const send = sendWith(options, request, handler, dispatch);
    const { body, ...head } = await crossRawHttp(scope, request, send);
    await caller.head(head);
    for await (const chunk of body)
      await caller.data(Buffer.from(chunk.buffer, chunk.byteOffset, chunk.length));
    caller.end();
  } catch (error) {
    caller.fail(error);
  }
}

async function readRequest(options: Options): Promise<Omit<RawRequest, "signal">> {
  const query = options.query ? `?${new URLSearchParams(options.query)}` : "";
  const url = new URL(String(options.origin)).origin + options.path + query;
  const headers = listHeaders(options.headers);
  const { method, body } = options;
  if (body === undefined || body === null) return { method, url, headers, body: undefined };

  const source = new Response(
    typeof body === "object" && Symbol.asyncIterator in body ? bytesOf(body) : (body as string),
  );
  const type = source.headers.get("content-type");
  const isTyped = typeof body === "string" || headers.some(([name]) => name.toLowerCase() === "content-type");
  if (type && !isTyped) headers.push(["content-type", type]);
  return { method, url, headers, body: Buffer.from(await source.arrayBuffer()) };
}

async function* bytesOf(body: object): AsyncGenerator<Uint8Array> {
  for await (const chunk of body as AsyncIterable<Uint8Array>) yield Buffer.from(chunk);
}

function listHeaders(headers: unknown): HeaderList {
  if (typeof headers !== "object" || headers === null) return [];
  if (Array.isArray(headers) && !Array.isArray(headers[0])) return pairsOf(headers.map(String));
  const entries =
    Symbol.iterator in headers ? [...(headers as Iterable<[string, unknown]>)] : Object.entries(headers);
  return entries.flatMap(([name, values]) =>
    [values ?? []].flat().map((value): HeaderList[number] => [name, String(value)]),
  );
}

function sendWith(options: Options, original: RawRequest, like: Handler, dispatch: Dispatch): Send {
  return ({ url, headers, body, signal }) =>
    new Promise((resolve, reject) => {
      const { pathname, search } = new URL(url);
      const target = url === original.url ? {} : { path: pathname + search, query: undefined };
      const sent = { ...options, ...target, headers: without(headers, "content-length").flat(), body };

      let resume = () => {};
      const received = new Readable({ read: () => resume() });
      const handler = handlerFor(like, {
        start: (abort) =>
          signal.aborted
            ? abort(signal.reason)
            : signal.addEventListener("abort", () => abort(signal.reason)),
        head(head, resumeBody) {
          resume = resumeBody;
          if (head.status >= 200) resolve({ ...head, body: received });
        },
        data: (chunk) => received.push(chunk),
        end: () => received.push(null),
        fail(error) {
          reject(error);
          // Whoever reads the body is told; until someone does, the error is nobody's to handle.
          received.on("error", () => {}).destroy(error as Error);
        },
      });
      dispatch({ ...sent, [PASSED]: true }, handler);
    });
}
