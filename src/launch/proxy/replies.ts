import type { ServerResponse } from "node:http";
import { constants, type ServerHttp2Stream } from "node:http2";
import type { Socket } from "node:net";
import type { Writable } from "node:stream";
import type { Head } from "../../node/http/client.ts";
import { grouped, headText, inLowerCase, without } from "../../node/http/headers.ts";
import { END_STREAM_HEADER } from "../../node/http/http2-stream.ts";
import { type HeaderList, headerOf } from "../../tape/events.ts";

/** The program's side of one request, in the protocol that the program spoke. */
export interface Reply {
  /** Takes the body. It closes when the program has had all of it, or has hung up. */
  body: Writable;
  head(head: Head): void;
  end(trailers: HeaderList): void;
  /** Breaks the response off. A made-up status would look like the server's answer. */
  fail(): void;
}

/** The headers that are about the message, and not about one connection. */
export function endToEnd(headers: HeaderList): HeaderList {
  const named =
    headerOf(headers, "connection")
      ?.toLowerCase()
      .split(/\s*,\s*/) ?? [];
  const standard = ["connection", "keep-alive", "transfer-encoding", "upgrade", END_STREAM_HEADER];
  return without(headers, ...standard, ...named, "proxy-connection", "proxy-authorization");
}

export function http1Reply(response: ServerResponse): Reply {
  response.sendDate = false;
  return {
    body: response,
    head: ({ status, statusText, headers }) =>
      response.writeHead(status, statusText || undefined, endToEnd(headers).flat()).flushHeaders(),
    end(trailers) {
      response.addTrailers(trailers);
      response.end();
    },
    fail() {
      // What was written before the failure still reaches the program.
      if (response.socket) response.socket.destroySoon();
      else response.destroy();
    },
  };
}

export function http2Reply(stream: ServerHttp2Stream): Reply {
  return {
    body: stream,
    head({ status, headers }) {
      const endStream = headerOf(headers, END_STREAM_HEADER) !== undefined;
      const options = { endStream, waitForTrailers: !endStream, sendDate: false };
      stream.respond({ ":status": status, ...forHttp2(headers) }, options);
    },
    end(trailers) {
      stream.once("wantTrailers", () => stream.sendTrailers(forHttp2(trailers))).end();
    },
    fail() {
      // `close` would first end the body, which then looks whole.
      const reset = () => stream.destroy(new Error("The response was broken off"));
      if (stream.headersSent && stream.writable) stream.write("", reset);
      else stream.close(constants.NGHTTP2_INTERNAL_ERROR);
    },
  };
}

/** For a server's refusal of a WebSocket, when Node has already let go of the connection. */
export function socketReply(socket: Socket): Reply {
  return {
    body: socket,
    head(head) {
      const headers: HeaderList = [...endToEnd(head.headers), ["Connection", "close"]];
      socket.write(headText({ ...head, headers }), "latin1");
    },
    end: () => socket.end(),
    fail: () => socket.destroySoon(),
  };
}

/** Node refuses to repeat many headers over HTTP/2, and only cookies cannot be joined. */
function forHttp2(headers: HeaderList): Record<string, string | string[]> {
  const fields = Object.entries(grouped(inLowerCase(without(endToEnd(headers), "te"))));
  return Object.fromEntries(
    fields.map(([name, value]) => [name, name === "set-cookie" ? value : [value].flat().join(", ")]),
  );
}
