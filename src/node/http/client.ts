import type { ClientRequest, IncomingMessage } from "node:http";
import type { Socket } from "node:net";
import type { Duplex, Readable } from "node:stream";
import type { Ending, ResponseHead } from "../../engine/boundary.ts";
import type { HeaderList, InterimResponse } from "../../tape/events.ts";
import { pairsOf } from "./headers.ts";

/** What `fetch`, `node:http`, `node:http2` and undici each provide, so that one exchange serves them all. */

export type Head = Omit<ResponseHead, "type">;

export interface HttpRequest {
  method: string;
  url: string;
  /** As the program spelled them. */
  headers: HeaderList;
  /** `STREAMED` where the body follows through `HttpExchange.write`. */
  body: string | Uint8Array | typeof STREAMED | undefined;
  transport?: "http2";
}

export const STREAMED = Symbol("streamed");

/** The request to really send. It is the program's own, unless `isPatched`. */
export interface LiveRequest {
  url: string;
  headers: HeaderList;
  body: string | Uint8Array | Readable | undefined;
  isPatched: boolean;
}

/** Where a client reports what the real server does. */
export interface Upstream {
  /** Reports a 1xx response. A client that leaves it out has none. */
  interim?(head: InterimResponse): void;
  response(head: Head): void;
  /** Resolves when the program has room for more. */
  data(bytes: Uint8Array): Promise<void>;
  end(details?: Pick<Ending, "trailers" | "value">): void;
  fail(error: unknown): void;
  /** The server has accepted a WebSocket handshake. */
  upgrade?(head: Head, socket: Duplex): void;
}

export interface HttpClient {
  /** The client undoes `content-encoding` before Retake sees the body, as `fetch` does. */
  decodes?: true;
  /** The client sends the program's own body, and what it writes to the exchange is a copy. */
  sendsOwnBody?: boolean;
  /** Really sends the request, and returns a function that aborts it. */
  send(request: LiveRequest, upstream: Upstream): (reason?: unknown) => void;

  onInterim?(head: InterimResponse): void;
  onResponse(head: Head): void;
  /** A promise asks for a pause until it resolves. */
  onData(bytes: Uint8Array): Promise<void> | undefined;
  onEnd(ending: Ending): void;
  /** Completes the program's WebSocket handshake, after giving `attach` the socket that the program will use. */
  onUpgrade?(head: Head, attach: (socket: ProgramSocket) => void): void;
  /** Whether the program has a response whose body it has not touched. */
  isIdle?(): boolean;
}

/** The end of a connection that Retake holds. The program has the other end. */
export interface ProgramSocket extends Pick<Socket, "ref" | "unref"> {
  /** Set to hear what the program writes. */
  onWrite: ((bytes: Buffer) => void) | undefined;
  /** If set, a write completes only once this has resolved. */
  drained: (() => Promise<void> | undefined) | undefined;
  /** Gives bytes to the program, or with `null` the end of them. */
  feed(bytes: Uint8Array | string | null): Promise<void> | undefined;
}

const MAX_UNDELIVERED_BYTES = 64 * 1024;

/** Reports a real response body. It pauses only when it must, since a stream that fails drops what it holds. */
export function relayBody(body: Readable, upstream: Upstream): void {
  let undelivered = 0;
  body.on("data", async (chunk: Buffer) => {
    undelivered += chunk.length;
    if (undelivered > MAX_UNDELIVERED_BYTES) body.pause();
    await upstream.data(chunk);
    undelivered -= chunk.length;
    if (undelivered <= MAX_UNDELIVERED_BYTES) body.resume();
  });
}

/** Reports all that the server does with a real request of `node:http`. */
export function reportResponse(live: ClientRequest, upstream: Upstream): void {
  live.on("error", upstream.fail);
  live.on("information", (information) => upstream.interim?.(headOf(information)));
  live.on("response", (response) => {
    upstream.response(headOf(response));
    relayBody(response, upstream);
    response
      .on("error", upstream.fail)
      .on("end", () => upstream.end({ trailers: pairsOf(response.rawTrailers) }));
  });
  live.on("upgrade", (response, socket, rest) => {
    if (rest.length > 0) socket.unshift(rest);
    upstream.upgrade?.(headOf(response), socket);
  });
}

function headOf({
  statusCode = 0,
  statusMessage = "",
  rawHeaders,
}: Pick<IncomingMessage, "statusCode" | "statusMessage" | "rawHeaders">): Head {
  return { status: statusCode, statusText: statusMessage, headers: pairsOf(rawHeaders) };
}
