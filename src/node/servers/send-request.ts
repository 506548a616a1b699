import type { IncomingMessage, ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { unobserved } from "../scope.ts";
import type { RequestHead } from "./exchange.ts";

export type RequestToSend = RequestHead & { body: Buffer };

interface Receiver {
  /** The request has arrived, as a server's listener would get it. */
  onRequest(request: IncomingMessage, response: ServerResponse): void;
  onError(error: unknown): void;
}

const MAX_HEADER_BYTES = 1024 * 1024;

/**
 * Sends a request over loopback to a server that exists for it alone. So the program gets real objects of `node:http`,
 * whether its own server speaks TLS or HTTP/2, and needs no certificate that is valid today.
 */
export function sendRequest(
  { method, url, headers, body, socket = {} }: RequestToSend,
  receiver: Receiver,
): void {
  const http = process.getBuiltinModule("node:http");
  const server = http.createServer({
    maxHeaderSize: MAX_HEADER_BYTES,
    requireHostHeader: false,
    requestTimeout: 0,
  });
  let hasArrived = false;
  const fail = (error: unknown) => hasArrived || receiver.onError(error);

  server.on("error", fail).once("request", (request, response) => {
    hasArrived = true;
    // A rate limiter's keys hold the client's address, and secure cookies depend on TLS.
    for (const name of ["remoteAddress", "encrypted"] as const)
      if (socket[name]) Object.defineProperty(request.socket, name, { value: socket[name] });
    receiver.onRequest(request, response);
  });

  function send(): void {
    const { port } = server.address() as AddressInfo;
    const hasLength = body.length > 0 || !/^(GET|HEAD)$/.test(method);
    const lines = [...headers, ...(hasLength ? [["content-length", String(body.length)]] : [])].flat();
    const path = url.replace(/[^\x21-\xff]/gu, encodeURIComponent);
    const options = {
      host: "127.0.0.1",
      port,
      method,
      path,
      headers: lines,
      agent: false,
      maxHeaderSize: MAX_HEADER_BYTES,
    };
    try {
      const request = http.request(options as object, (response) => response.on("error", () => {}).resume());
      request.on("error", fail).end(body);
    } catch (error) {
      fail(error);
    }
  }
  unobserved(() => server.listen({ port: 0, host: "127.0.0.1", exclusive: true }, () => unobserved(send)));
}
