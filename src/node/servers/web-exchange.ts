import { inScope, unobserved } from "../scope.ts";
import type { ExchangeListener, RequestHead, ResponseEnd } from "./exchange.ts";

/** Follows a handler that takes a `Request` and returns a `Response`. */

export function headOfWeb({ method, url, headers }: Request): RequestHead {
  const { host, pathname, search, protocol } = new URL(url);
  return {
    method,
    url: pathname + search,
    headers: headers.has("host") ? [...headers] : [["host", host], ...headers],
    socket: { encrypted: protocol === "https:" || undefined },
  };
}

/** `handle` is given the program's own request, whose class a framework may rely on. */
export async function watchWebExchange(
  request: Request,
  handle: () => unknown,
  listener: ExchangeListener,
): Promise<unknown> {
  let head: Omit<ResponseEnd, "how"> = { status: null, headers: [] };
  let hasEnded = false;
  function end(how: ResponseEnd["how"]): void {
    if (!hasEnded) listener.responseEnd({ ...head, how });
    hasEnded = true;
  }
  async function orDestroyed<Result>(work: () => Result): Promise<Awaited<Result>> {
    try {
      return await inScope(listener.engine, work);
    } catch (error) {
      end("destroyed");
      throw error;
    }
  }

  unobserved(() => readCopy(request, listener)).catch(() => {});
  request.signal.addEventListener("abort", () => end("abandoned"));
  const response = await orDestroyed(handle);
  if (isResponse(response)) head = { status: response.status, headers: [...response.headers] };
  if (!isResponse(response) || !response.body || response.body.locked) {
    end("finished");
    return response;
  }

  // A stream does its work while it is read, which the host does from outside the run.
  const reader = response.body.getReader();
  const source: UnderlyingDefaultSource<Uint8Array> = {
    async pull(controller) {
      const { done, value } = await orDestroyed(() => reader.read());
      if (done) end("finished");
      else if (!hasEnded) listener.responseData(typeof value === "string" ? Buffer.from(value) : value);
      if (done) controller.close();
      else controller.enqueue(value);
    },
    cancel(reason) {
      end("abandoned");
      return inScope(listener.engine, () => reader.cancel(reason));
    },
  };
  return new Response(new ReadableStream(source, { highWaterMark: 0 }), response);
}

interface UnderlyingDefaultSource<Chunk> {
  pull(controller: ReadableStreamDefaultController<Chunk>): Promise<void>;
  cancel(reason: unknown): Promise<void>;
}

async function readCopy(request: Request, listener: ExchangeListener): Promise<void> {
  for await (const bytes of request.body ? (request.clone().body ?? []) : []) listener.requestData(bytes);
  listener.requestEnd();
}

/** Hosts replace the global `Response`, so `instanceof` would miss some. */
function isResponse(value: unknown): value is Response {
  return typeof value === "object" && value !== null && "status" in value && "bodyUsed" in value;
}
