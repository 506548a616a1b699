import { once } from "node:events";
import http, { type IncomingMessage, type ServerResponse } from "node:http";
import https from "node:https";
import type { AddressInfo } from "node:net";
import { pipeline } from "node:stream";
import { messageOf } from "../../base/errors.ts";
import { proxiedBase, type Redirect, upstreamPath, wrongProvider } from "./redirects.ts";

/** Hop-by-hop headers, and those that the proxy's own client or server sets. */
const NOT_FORWARDED =
  /^(connection|keep-alive|transfer-encoding|upgrade|expect|host|accept-encoding|proxy-.*)$/;

/** Listens on loopback and forwards to the redirect's one server. The engine sees it as any other `node:http` client. */
export async function serveRedirect(redirect: Redirect): Promise<{ base: string; close(): void }> {
  const server = http.createServer({ requestTimeout: 0 }, (request, response) =>
    forward(redirect, request, response),
  );
  // Only the program closes idle connections. If the proxy did, the program's next request could fail.
  server.keepAliveTimeout = 0;
  await once(server.listen(0, "127.0.0.1"), "listening");
  return {
    base: proxiedBase(redirect, (server.address() as AddressInfo).port),
    close: () => server.close().closeAllConnections(),
  };
}

function forward(redirect: Redirect, request: IncomingMessage, response: ServerResponse): void {
  if (!request.url?.startsWith("/")) {
    response.writeHead(400).end("This is not a forward proxy. Send requests to it as to the provider.\n");
    return;
  }
  const refusal = wrongProvider(redirect, request.headers);
  if (refusal) {
    response
      .writeHead(400, { "content-type": "application/json" })
      .end(JSON.stringify({ error: { message: refusal } }));
    return;
  }
  const client = redirect.upstream.protocol === "https:" ? https : http;
  const upstream = client.request(redirect.upstream, {
    method: request.method,
    path: upstreamPath(redirect, request.url),
    headers: { ...forwarded(request), "accept-encoding": "identity" },
  });

  upstream.on("response", (answer) => {
    // Redaction may have changed the length of a recorded body.
    const { "content-length": _length, ...headers } = forwarded(answer);
    response.writeHead(answer.statusCode ?? 502, answer.statusMessage, headers).flushHeaders();
    pipeline(answer, response, () => {});
  });
  upstream.on("error", (error) => {
    if (response.headersSent) return void response.destroy();
    const message = `Retake's proxy could not reach the provider: ${messageOf(error)}`;
    response
      .writeHead(502, { "content-type": "application/json" })
      .end(JSON.stringify({ error: { message } }));
  });
  response.on("close", () => upstream.destroy());
  request.pipe(upstream);
}

function forwarded({ headers }: IncomingMessage): http.OutgoingHttpHeaders {
  return Object.fromEntries(Object.entries(headers).filter(([name]) => !NOT_FORWARDED.test(name)));
}
