import { pipeline, type Readable, type Transform } from "node:stream";
import { contentTypeOf } from "../../engine/crossing.ts";
import type { HeaderList } from "../../tape/events.ts";
import type { Scope } from "../scope.ts";
import { crossFetch } from "./fetch.ts";
import { FORM_BOUNDARY } from "./fetch-request.ts";

/**
 * HTTP below `fetch`, where bodies are still compressed and forms have their random boundary. It crosses the
 * gate in the form that `fetch` gives it, so that a tape reads the same whichever client made the request.
 */

export interface RawRequest {
  method: string;
  url: string;
  headers: HeaderList;
  body: Buffer | undefined;
  signal: AbortSignal;
}

export interface RawResponse<Body = AsyncIterable<Uint8Array>> {
  status: number;
  statusText: string;
  headers: HeaderList;
  body: Body;
}

/** Makes the real request. */
export type Send = (request: RawRequest) => Promise<RawResponse<Readable>>;

type Zlib = typeof import("node:zlib");

interface Coding {
  decoder(zlib: Zlib): Transform;
  encode(zlib: Zlib, bytes: Uint8Array): Buffer;
  /** Whether pieces that were encoded apart can follow one another. */
  joins?: true;
}

const CODINGS: Record<string, Coding> = {
  gzip: { decoder: (zlib) => zlib.createUnzip(), encode: (zlib, bytes) => zlib.gzipSync(bytes), joins: true },
  deflate: { decoder: (zlib) => zlib.createUnzip(), encode: (zlib, bytes) => zlib.deflateSync(bytes) },
  br: {
    decoder: (zlib) => zlib.createBrotliDecompress(),
    encode: (zlib, bytes) =>
      zlib.brotliCompressSync(bytes, { params: { [zlib.constants.BROTLI_PARAM_QUALITY]: 1 } }),
  },
};

/** The client undoes `content-encoding` itself, so a compressed response comes back compressed. */
export async function crossRawHttp(scope: Scope, request: RawRequest, send: Send): Promise<RawResponse> {
  const { method, url, headers, signal } = request;
  const body = withFixedBoundary(request);

  async function live(sentUrl: unknown, init?: RequestInit): Promise<Response> {
    const sent = init?.body === body ? request : patched(request, String(sentUrl), String(init?.body));
    const response = await send(sent);
    const decoded = hasBody(method, response.status) ? decode(response) : response.body;
    // The parts of a `Response` that the gate reads. A real one would refuse some statuses.
    const parts = { ...response, headers: new Headers(response.headers), body: streamOf(decoded) };
    return parts as unknown as Response;
  }

  // Hanging up aborts a request. Once there is a response, it only means that the client has stopped reading.
  const untilResponse = new AbortController();
  const abort = () => untilResponse.abort(signal.reason);
  if (signal.aborted) abort();
  signal.addEventListener("abort", abort);
  const response = await crossFetch(
    scope,
    [url, { method, headers, body, signal: untilResponse.signal }],
    live,
  );
  signal.removeEventListener("abort", abort);

  const { status, statusText } = response;
  return encodedAgain({
    status,
    statusText,
    headers: [...response.headers],
    body: chunksOf(response, signal),
  });
}

function chunksOf({ body }: Response, signal: AbortSignal): AsyncGenerator<Uint8Array> {
  const reader = body?.getReader();
  const cancel = () => void reader?.cancel().catch(() => {});
  if (signal.aborted) cancel();
  signal.addEventListener("abort", cancel);

  return (async function* () {
    while (reader) {
      const { done, value } = await reader.read();
      signal.throwIfAborted();
      if (done) return;
      yield value;
    }
  })();
}

/**
 * The bytes are not the server's, so neither is their length. Compressing is synchronous, since work in the
 * thread pool would finish out of recorded order.
 */
function encodedAgain(response: RawResponse): RawResponse {
  const coding = codingOf(response.headers);
  if (!coding) return response;
  const zlib = process.getBuiltinModule("node:zlib");

  async function* encode({ encode, joins }: Coding): AsyncGenerator<Uint8Array> {
    const held: Uint8Array[] = [];
    for await (const chunk of response.body) {
      if (joins) yield encode(zlib, chunk);
      else held.push(chunk);
    }
    if (held.length > 0) yield encode(zlib, Buffer.concat(held));
  }
  return { ...response, headers: without(response.headers, "content-length"), body: encode(coding) };
}

export function hasBody(method: string, status: number): boolean {
  return method !== "HEAD" && status !== 204 && status !== 304;
}

export function without(headers: HeaderList, ...names: string[]): HeaderList {
  return headers.filter(([name]) => !names.includes(name.toLowerCase()));
}

/** Node and undici list headers as names and values in turn. */
export function pairsOf(flat: readonly (string | Buffer)[]): HeaderList {
  const text = flat.map((item) => (typeof item === "string" ? item : item.toString("latin1")));
  return text.flatMap((name, at): HeaderList => (at % 2 === 0 ? [[name, text[at + 1] ?? ""]] : []));
}

/** Headers by name, with a list where a name repeats. */
export function grouped(headers: HeaderList): Record<string, string | string[]> {
  const byName = new Map<string, string | string[]>();
  for (const [name, value] of headers) {
    const earlier = byName.get(name);
    byName.set(name, earlier === undefined ? value : [earlier, value].flat());
  }
  return Object.fromEntries(byName);
}

function codingOf(headers: HeaderList): Coding | undefined {
  const name = headers.find(([name]) => name.toLowerCase() === "content-encoding")?.[1].toLowerCase() ?? "";
  return Object.hasOwn(CODINGS, name) ? CODINGS[name] : undefined;
}

function decode({ headers, body }: RawResponse<Readable>): Readable {
  const decoder = codingOf(headers)?.decoder(process.getBuiltinModule("node:zlib"));
  // A failure reaches whoever reads the decoder.
  return decoder ? pipeline(body, decoder, () => {}) : body;
}

function streamOf(body: Readable): ReadableStream<Uint8Array> {
  const chunks = body[Symbol.asyncIterator]();
  return new ReadableStream({
    async pull(controller) {
      const { done, value } = await chunks.next();
      if (done) controller.close();
      else controller.enqueue(value);
    },
    cancel: () => void body.destroy(),
  });
}

function withFixedBoundary({ headers, body }: RawRequest): Buffer | undefined {
  const type = contentTypeOf(headers.map(([name, value]) => [name.toLowerCase(), value]));
  const boundary = /^multipart\/.*boundary="?([^";]+)/i.exec(type ?? "")?.[1];
  if (!body || !boundary) return body;
  return Buffer.from(body.toString("latin1").replaceAll(`--${boundary}`, `--${FORM_BOUNDARY}`), "latin1");
}

function patched(request: RawRequest, url: string, text: string): RawRequest {
  const body = Buffer.from(text);
  const headers = without(request.headers, "content-length", "transfer-encoding");
  return { ...request, url, body, headers: [...headers, ["content-length", String(body.length)]] };
}
