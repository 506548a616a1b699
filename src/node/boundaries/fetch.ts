import events from "node:events";
import { isRecord } from "../../base/json.ts";
import type { Engine } from "../../engine/boundary.ts";
import { type HttpRequest, type LiveRequest, STREAMED, type Upstream } from "../http/client.ts";
import { HttpExchange } from "../http/exchange.ts";
import { createResponse, ResponseBody } from "../http/fetch-response.ts";
import { listHeaders } from "../http/headers.ts";
import { copyOf, type RequestBody, readBody } from "../http/request-body.ts";
import { wrapMethod } from "../platform.ts";
import { engineForRequest } from "../stray-calls.ts";

type Arguments = [input: string | URL | Request, init?: RequestInit];
type Fetch = (...args: Arguments) => Promise<Response>;

/** Node's own `fetch` raises the listener limit of a shared signal to this, unless the program has set one. */
const LISTENERS_PER_SIGNAL = 1500;

export function install(): void {
  wrapMethod(globalThis, "fetch", (original) => (...args: Arguments) => {
    const [input, init] = args;
    const given = input as Partial<Request> | undefined;
    const engine = engineForRequest(init?.method ?? given?.method, given?.url ?? input);
    const realFetch = original as Fetch;
    return engine ? interceptFetch(engine, args, realFetch) : realFetch(...args);
  });
}

function interceptFetch(engine: Engine, args: Arguments, realFetch: Fetch): Promise<Response> {
  return new Promise((resolve, reject) => {
    const read = readArguments(args);
    if (!read) return resolve(realFetch(...args));
    const { request, signal, source, isCopy } = read;
    const body = new ResponseBody(signal, (reason) => exchange.cancel(reason));
    const onAbort = () => exchange.abort(signal?.reason);
    let live: Response | undefined;
    let hasResponse = false;

    const exchange = new HttpExchange(engine, request, {
      decodes: true,
      sendsOwnBody: isCopy,
      send(sent, upstream) {
        const keepsArguments = !sent.isPatched && (!source || isCopy);
        const response = realFetch(
          ...(keepsArguments ? args : argumentsFor(sent, request.method, args, signal)),
        );
        return relay(response, upstream, (real) => {
          live = real;
        });
      },
      onResponse(head) {
        hasResponse = true;
        resolve(createResponse(request, head, body, live));
      },
      onData: (bytes) => body.push(bytes),
      onEnd(ending) {
        signal?.removeEventListener("abort", onAbort);
        body.end(ending);
        if (!hasResponse) reject(ending.value);
      },
      isIdle: () => hasResponse && !body.wasRead,
    });
    if (source) exchange.writeAll(source);
    if (signal?.aborted) return onAbort();
    if (signal instanceof EventTarget && hasDefaultLimit(signal))
      events.setMaxListeners(LISTENERS_PER_SIGNAL, signal);
    signal?.addEventListener("abort", onAbort);
  });
}

function hasDefaultLimit(signal: EventTarget): boolean {
  try {
    return events.getMaxListeners(signal) === events.defaultMaxListeners;
  } catch {
    // Node 20 throws where the limit is 0, which means no limit.
    return false;
  }
}

/** Reports a real response, and returns a function that cancels its body. The program's signal aborts the rest. */
function relay(pending: Promise<Response>, upstream: Upstream, onResponse: (response: Response) => void) {
  let reader: ReadableStreamDefaultReader<Uint8Array> | undefined;
  async function read(): Promise<void> {
    const response = await pending;
    const { status, statusText, headers, redirected, url } = response;
    reader = response.body?.getReader();
    onResponse(response);
    upstream.response({
      status,
      statusText,
      headers: [...headers],
      redirectedTo: redirected ? url : undefined,
    });
    for (let chunk = await reader?.read(); chunk && !chunk.done; chunk = await reader?.read()) {
      await upstream.data(chunk.value);
    }
  }
  read().then(() => upstream.end(), upstream.fail);
  return (reason: unknown) => void reader?.cancel(reason).catch(() => {});
}

function argumentsFor(
  sent: LiveRequest,
  method: string,
  [input, init]: Arguments,
  signal?: AbortSignal,
): Arguments {
  const body = sent.body as RequestInit["body"];
  if (sent.isPatched) return [sent.url, { ...init, method, headers: sent.headers, body, signal }];
  // A `Request` does not say that it was made with `duplex`. Without one, `fetch` checks the program's own option.
  return [input, init?.body ? { ...init, body } : { ...init, body, duplex: "half" }];
}

/** `undefined` for what is no HTTP request: a `data:` URL, or arguments that `fetch` refuses by itself. */
function readArguments([input, init]: Arguments) {
  const given = typeof input === "object" && input !== null && "method" in input ? input : undefined;
  const address = given ? given.url : String(input);
  const headers = init?.headers ?? given?.headers ?? [];
  const url = /^\s*https?:/i.test(address) ? URL.parse(address)?.href : undefined;
  const read = url !== undefined && typeof headers === "object" ? bodyOf(init?.body, given) : undefined;
  if (url === undefined || !read) return undefined;

  const method = (init?.method ?? given?.method ?? "GET").toUpperCase();
  const request: HttpRequest = { method, url, headers: listHeaders(headers), body: read.body };
  const signal = (init?.signal === undefined ? given?.signal : init.signal) ?? undefined;
  return { request, signal, source: read.source, isCopy: read.isCopy };
}

function bodyOf(body: unknown, given: Request | undefined): RequestBody | undefined {
  if ((body === undefined || body === null) && given?.body) return bodyOfRequest(given);
  if ((body as ReadableStream | undefined)?.locked) return undefined;
  // `fetch` sends a stream that it cannot iterate as text, like any other object.
  const isOldStream = isRecord(body) && "pipe" in body && !(Symbol.asyncIterator in body);
  const read = (isOldStream ? undefined : readBody(body)) ?? { body: String(body) };
  // The program may change its bytes as soon as `fetch` has returned.
  return read.body instanceof Uint8Array ? { body: Buffer.from(read.body) } : read;
}

function bodyOfRequest(request: Request): RequestBody | undefined {
  if (request.bodyUsed || request.body?.locked) return undefined;
  const clone = request.clone();
  try {
    // Only this tells a finished body from a stream: the standard refuses a stream in this mode.
    return copyOf(new Request(clone, { method: "POST", mode: "no-cors" }).body);
  } catch {
    void request.body?.cancel().catch(() => {});
    return { body: STREAMED, source: clone.body ?? undefined };
  }
}
