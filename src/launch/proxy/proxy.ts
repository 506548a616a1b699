import { randomBytes } from "node:crypto";
import http from "node:http";
import type { AddressInfo } from "node:net";
import { pipeline } from "node:stream";
import type { Scope } from "../../engine/run.ts";
import { inScope, unobserved } from "../../node/scope.ts";
import { withChanges, withoutProxy } from "./env.ts";

export interface ProxyOptions {
  /** The scope that the program's requests belong to. It is asked for each request, since a process step begins after its spawn is prepared. */
  scope(): Scope;
  /** The environment that the program would have had, with the user's own proxy settings and roots. */
  env: NodeJS.ProcessEnv;
  cwd: string;
  /** `--proxy`: base-URL variables that are set are pointed at the proxy too. */
  redirectsBaseUrls?: boolean;
  /** Further hosts that may be a model's: the user's list, and those in an agent's config. */
  modelHosts?: readonly string[];
}

export interface Proxy {
  env: NodeJS.ProcessEnv;
  close(): void;
}

const HOP_BY_HOP = /^(connection|keep-alive|transfer-encoding|proxy-.*)$/;

export function openProxy(options: ProxyOptions): Proxy {
  return unobserved(() => {
    const credential = `retake:${randomBytes(16).toString("hex")}`;
    const server = http.createServer({ requestTimeout: 0, keepAliveTimeout: 0 }, (request, response) => {
      if (request.headers["proxy-authorization"] !== `Basic ${btoa(credential)}`)
        return void response.writeHead(407, { "proxy-authenticate": "Basic" }).end();
      inScope(options.scope(), () => forward(request, response));
    });
    // Given a host, `listen` would look it up, and have no port yet.
    Reflect.apply(Reflect.get(server, "_listen2"), server, ["127.0.0.1", 0, 4]);
    server.on("connection", (socket) => socket.unref()).unref();
    const url = `http://${credential}@127.0.0.1:${(server.address() as AddressInfo).port}`;
    const changes = { HTTP_PROXY: url, http_proxy: url, NO_PROXY: undefined, no_proxy: undefined };
    return {
      env: withChanges(withoutProxy(options.env), changes),
      close: () => unobserved(() => server.close().closeAllConnections()),
    };
  });
}

function forward(request: http.IncomingMessage, response: http.ServerResponse): void {
  const upstream = http.request(request.url ?? "", { method: request.method, headers: endToEnd(request) });
  upstream.on("response", (answer) => {
    const { "content-length": _length, ...headers } = endToEnd(answer);
    response.writeHead(answer.statusCode ?? 502, answer.statusMessage, headers).flushHeaders();
    pipeline(answer, response, () => {});
  });
  upstream.on("error", () => response.destroy());
  response.on("close", () => upstream.destroy());
  request.pipe(upstream);
}

function endToEnd({ headers }: http.IncomingMessage): http.OutgoingHttpHeaders {
  return Object.fromEntries(Object.entries(headers).filter(([name]) => !HOP_BY_HOP.test(name)));
}
