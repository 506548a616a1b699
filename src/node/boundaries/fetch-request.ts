import { types } from "node:util";
import type { HttpCrossing, SentRequest } from "../../engine/crossing.ts";
import type { HeaderList } from "../../tape/events.ts";

export type FetchArguments = [input: string | URL | Request, init?: RequestInit];

export interface ReadRequest {
  crossing: HttpCrossing;
  signal: AbortSignal | undefined;
  /** The arguments for the real call: the program's own, unless reading them used up a stream. */
  args: FetchArguments;
}

export const FORM_BOUNDARY = "retake-form-boundary";

/** `undefined` for what is no HTTP request: a `data:` URL, or arguments that `fetch` will refuse by itself. */
export function readRequest(args: FetchArguments): ReadRequest | Promise<ReadRequest> | undefined {
  const [input, init] = args;
  const source = typeof input === "object" && input !== null && "method" in input ? input : undefined;
  const address = source ? source.url : String(input);
  const headers = listHeaders(init?.headers ?? source?.headers);
  if (!headers || !/^\s*https?:/i.test(address) || !URL.canParse(address)) return undefined;

  const method = (init?.method ?? source?.method ?? "GET").toUpperCase();
  const signal = (init?.signal === undefined ? source?.signal : init.signal) ?? undefined;
  const url = new URL(address).href;
  function request(body: HttpCrossing["body"], liveArgs = args): ReadRequest {
    return { crossing: { kind: "http", method, url, headers: headers ?? [], body }, signal, args: liveArgs };
  }

  const body: unknown = init?.body;
  if (typeof body === "string") return request(body);
  if (body === undefined || body === null) {
    if (!source?.body) return request(undefined);
    return source.bodyUsed ? undefined : bytesOf(source.clone()).then((bytes) => request(bytes));
  }
  if (types.isAnyArrayBuffer(body)) return request(Buffer.from(new Uint8Array(body)));
  if (ArrayBuffer.isView(body)) {
    return request(Buffer.from(new Uint8Array(body.buffer, body.byteOffset, body.byteLength)));
  }

  const kind = Object.prototype.toString.call(body);
  if (kind === "[object FormData]") return formBytes(body as FormData).then((bytes) => request(bytes));
  if (kind === "[object Blob]" || kind === "[object File]") {
    return bytesOf(body as Blob).then((bytes) => request(bytes));
  }
  if (typeof body !== "object" || !(Symbol.asyncIterator in body)) return request(String(body));
  // Matching needs the whole body, so a streamed one is read to its end before it is sent.
  return bytesOf(new Response(body as ReadableStream)).then((bytes) =>
    request(bytes, [input, { ...init, body: new Blob([bytes]).stream() }]),
  );
}

export function withPatch({ crossing, signal, args }: ReadRequest, sent: SentRequest): FetchArguments {
  const headers = (sent.headers ?? crossing.headers).filter(([name]) => name !== "content-length");
  return [sent.url, { ...args[1], method: crossing.method, headers, body: sent.body, signal }];
}

function listHeaders(headers: RequestInit["headers"]): HeaderList | undefined {
  if (headers === undefined || headers === null) return [];
  if (typeof headers !== "object") return undefined;
  const entries =
    Symbol.iterator in headers ? [...(headers as Iterable<unknown[]>)] : Object.entries(headers);
  return entries.map(([name, value]) => [String(name).toLowerCase(), String(value)]);
}

async function bytesOf(body: { arrayBuffer(): Promise<ArrayBuffer> }): Promise<Buffer<ArrayBuffer>> {
  return Buffer.from(await body.arrayBuffer());
}

/** The form as multipart text with a fixed boundary, since the one that is sent is random. */
function formBytes(form: FormData): Promise<Buffer> {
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
  return bytesOf(new Blob([...parts, `--${FORM_BOUNDARY}--\r\n`]));
}
