import type { Ending } from "../../engine/boundary.ts";
import { headerOf } from "../../tape/events.ts";
import type { Head, HttpRequest } from "./client.ts";

/** How far the recorder reads ahead of the program. Beyond it the server is held back, as it is without Retake. */
const READ_AHEAD_BYTES = 64 * 1024;
const STATUSES_WITHOUT_BODY = new Set([101, 204, 205, 304]);

/** Chunks that are on the tape and that the program has yet to read. */
export class ResponseBody {
  wasRead = false;

  readonly #signal: AbortSignal | undefined;
  readonly #onCancel: (reason: unknown) => void;
  readonly #chunks: Uint8Array[] = [];
  #bytes = 0;
  #ending: Ending | undefined;
  #reader: ReadableByteStreamController | undefined;
  #onRead: (() => void) | undefined;

  constructor(signal: AbortSignal | undefined, onCancel: (reason: unknown) => void) {
    this.#signal = signal;
    this.#onCancel = onCancel;
  }

  /** Returns a promise if the buffer is full. It resolves when the program takes a chunk, or the body ends. */
  push(bytes: Uint8Array): Promise<void> | undefined {
    this.#chunks.push(bytes);
    this.#bytes += bytes.length;
    this.#feed();
    if (this.#bytes < READ_AHEAD_BYTES) return undefined;
    return new Promise((resolve) => {
      this.#onRead = resolve;
    });
  }

  end(ending: Ending): void {
    this.#ending = ending;
    this.#onRead?.();
    this.#feed();
  }

  stream(): ReadableStream<Uint8Array> {
    return new ReadableStream({
      type: "bytes",
      pull: (controller) => {
        this.wasRead = true;
        this.#reader = controller;
        this.#feed();
      },
      cancel: (reason) => {
        this.#reader = undefined;
        this.#onCancel(reason);
      },
    });
  }

  #feed(): void {
    const reader = this.#reader;
    if (!reader || (this.#chunks.length === 0 && !this.#ending)) return;
    this.#reader = undefined;

    const chunk = this.#chunks.shift();
    if (this.#signal?.aborted) {
      reader.error(this.#signal.reason);
    } else if (chunk) {
      this.#bytes -= chunk.length;
      // A byte stream takes over the memory that it is given, and a Buffer may share its own with others.
      reader.enqueue(new Uint8Array(chunk));
      if (this.#bytes < READ_AHEAD_BYTES) this.#onRead?.();
    } else if (this.#ending?.outcome === "ok") {
      reader.close();
      reader.byobRequest?.respond(0);
    } else {
      reader.error(this.#ending?.value);
    }
  }
}

/** A real `Response`, with the fields that its constructor cannot set made to read as `fetch` leaves them. */
export function createResponse(
  request: HttpRequest,
  head: Head,
  body: ResponseBody,
  live: Response | undefined,
): Response {
  const { status, statusText } = head;
  const hasBody = request.method !== "HEAD" && !STATUSES_WITHOUT_BODY.has(status);
  // `blob()` and `formData()` read the type from the response's own headers, which `withFields` hides.
  const contentType = headerOf(head.headers, "content-type");
  const response = new Response(hasBody ? body.stream() : null, {
    status: status >= 200 && status <= 599 ? status : 500,
  });
  if (contentType !== undefined) response.headers.set("content-type", contentType);
  return withFields(response, {
    status,
    statusText,
    type: "basic",
    url: live?.url ?? head.redirectedTo ?? request.url.replace(/#.*/, ""),
    redirected: head.redirectedTo !== undefined,
    headers: live?.headers ?? immutableHeaders(head),
  });
}

function withFields(response: Response, fields: Partial<Response>): Response {
  const clone = () => withFields(Response.prototype.clone.call(response), fields);
  return hide(response, { ...fields, clone });
}

function immutableHeaders({ headers }: Head): Headers {
  function refuse(): never {
    throw new TypeError("immutable");
  }
  return hide(new Headers(headers), { append: refuse, delete: refuse, set: refuse });
}

function hide<Target extends object>(target: Target, fields: object): Target {
  for (const [name, value] of Object.entries(fields)) {
    Object.defineProperty(target, name, { value, configurable: true, writable: typeof value === "function" });
  }
  return target;
}
