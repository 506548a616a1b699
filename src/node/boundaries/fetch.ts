import { setMaxListeners } from "node:events";
import { types } from "node:util";
import type { Engine } from "../../engine/boundary.ts";
import { FORM_BOUNDARY } from "../../engine/kinds/http-body.ts";
import { type HttpRequest, type LiveRequest, STREAMED, type Upstream } from "../http/client.ts";
import { HttpExchange } from "../http/exchange.ts";
import { createResponse, ResponseBody } from "../http/fetch-response.ts";
import { listHeaders } from "../http/headers.ts";
import { wrapMethod } from "../platform.ts";
import { currentEngine } from "../scope.ts";

type Arguments = [input: string | URL | Request, init?: RequestInit];
type Fetch = (...args: Arguments) => Promise<Response>;

interface Body {
  body: HttpRequest["body"];
  /** Where a streamed body comes from. */
  source?: AsyncIterable<Uint8Array>;
  /** `source` is a copy, so the real call can keep the program's own body and its length. */
  isCopy?: boolean;
}

/** Node's own `fetch` raises the listener limit of a shared signal to this. */
const LISTENERS_PER_SIGNAL = 1500;

export function install(): void {
  wrapMethod(globalThis, "fetch", (original) => (...args: Arguments) => {
    const engine = currentEngine();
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
    if (source) void exchange.writeAll(source);
    if (signal?.aborted) return onAbort();
    if (signal instanceof EventTarget) setMaxListeners(LISTENERS_PER_SIGNAL, signal);
    signal?.addEventListener("abort", onAbort);
  });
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
  return [input, { ...init, body }];
}

/** `undefined` for what is no HTTP request: a `data:` URL, or arguments that `fetch` refuses by itself. */
function readArguments([input, init]: Arguments) {
  const given = typeof input === "object" && input !== null && "method" in input ? input : undefined;
  const address = given ? given.url : String(input);
  const headers = init?.headers ?? given?.headers ?? [];
  const url = /^\s*https?:/i.test(address) ? URL.parse(address)?.href : undefined;
  const read = url !== undefined && typeof headers === "object" ? readBody(init?.body, given) : undefined;
  if (url === undefined || !read) return undefined;

  const method = (init?.method ?? given?.method ?? "GET").toUpperCase();
  const request: HttpRequest = { method, url, headers: listHeaders(headers), body: read.body };
  const signal = (init?.signal === undefined ? given?.signal : init.signal) ?? undefined;
  return { request, signal, source: read.source, isCopy: read.isCopy };
}

function readBody(body: unknown, given: Request | undefined): Body | undefined {
  const copyOf = (source: ReadableStream | null): Body => ({
    body: STREAMED,
    source: source ?? undefined,
    isCopy: true,
  });
  if (typeof body === "string") return { body };
  if (body === undefined || body === null) {
    if (!given?.body) return { body: undefined };
    return given.bodyUsed ? undefined : copyOf(given.clone().body);
  }
  if (types.isAnyArrayBuffer(body)) return { body: Buffer.from(new Uint8Array(body)) };
  if (ArrayBuffer.isView(body)) {
    return { body: Buffer.from(new Uint8Array(body.buffer, body.byteOffset, body.byteLength)) };
  }
  const type = Object.prototype.toString.call(body);
  if (type === "[object FormData]") return copyOf(formAsBlob(body as FormData).stream());
  if (type === "[object Blob]" || type === "[object File]") return copyOf((body as Blob).stream());
  if (typeof body !== "object" || !(Symbol.asyncIterator in body)) return { body: String(body) };
  return { body: STREAMED, source: body as AsyncIterable<Uint8Array> };
}

/** The form as multipart text with the fixed boundary. `fetch` sends it with a random one. */
function formAsBlob(form: FormData): Blob {
  const parts = [...form].flatMap(([name, value]) => {
    const field = `--${FORM_BOUNDARY}\r\nContent-Disposition: form-data; name=${JSON.stringify(name)}`;
    if (typeof value === "string") return [`${field}\r\n\r\n${value}\r\n`];
    const type = value.type || "application/octet-stream";
    return [
      `${field}; filename=${JSON.stringify(value.name)}\r\nContent-Type: ${type}\r\n\r\n`,
      value,
      "\r\n",
    ];
  });
  return new Blob([...parts, `--${FORM_BOUNDARY}--\r\n`]);
}
