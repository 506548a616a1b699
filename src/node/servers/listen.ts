import type { IncomingMessage, ServerResponse } from "node:http";
import net from "node:net";
import type { StoredRequest } from "../../tape/request-events.ts";
import { wrapMethod } from "../platform.ts";
import { currentScope, processScope } from "../scope.ts";

/** Finds the program's HTTP servers as they begin to listen, so that no module of HTTP has to be loaded for it. */

export type ServerName = NonNullable<StoredRequest["server"]>;

const REQUEST_EVENTS = new Set<unknown>(["request", "checkContinue"]);

/** `onListen` returns the arguments with which the server really listens. One that a tool starts is that tool's. */
export function watchServers(
  onListen: (server: net.Server, name: ServerName, args: unknown[]) => unknown[],
): void {
  const indexes = new WeakMap<net.Server, number>();
  let count = 0;
  wrapMethod(net.Server.prototype, "listen", (original) => {
    return function listen(this: net.Server, ...args: unknown[]): unknown {
      const scope = currentScope();
      if (!scope || scope !== processScope() || !speaksHttp(this)) return original.apply(this, args);
      const index = indexes.get(this) ?? count++;
      indexes.set(this, index);
      return original.apply(this, onListen(this, { port: askedPort(args), index }, args));
    };
  });
}

/** `handle` passes each request on to the program by calling `emit`. */
export function interceptRequests(
  server: net.Server,
  handle: (request: IncomingMessage, response: ServerResponse, emit: () => unknown) => unknown,
): void {
  // A listener for `checkContinue` may emit the same request again.
  const seen = new WeakSet<object>();
  wrapMethod(server, "emit", (original) => (event: unknown, ...args: unknown[]) => {
    const emit = () => original.call(server, event, ...args);
    if (!REQUEST_EVENTS.has(event)) return emit();
    const [request, response] = args as [IncomingMessage, ServerResponse];
    if (!Array.isArray(request?.rawHeaders) || seen.has(request)) return emit();
    seen.add(request);
    return handle(request, response, emit);
  });
}

/** Returns arguments for a free port on loopback. The program is still told the address that it asked for. */
export function listenPrivately(server: net.Server, { port }: ServerName, args: unknown[]): unknown[] {
  wrapMethod(server, "address", (original) => () => {
    const real = original.call(server) as net.AddressInfo | null;
    return real && port !== 0 ? (typeof port === "string" ? port : { ...real, port }) : real;
  });
  return [
    { port: 0, host: "127.0.0.1", exclusive: true },
    ...args.filter((arg) => typeof arg === "function"),
  ];
}

function speaksHttp(server: net.Server): boolean {
  return "maxHeadersCount" in server || "updateSettings" in server;
}

/** A number, or the path of a socket. It is 0 for any free port, and for a descriptor. */
function askedPort([first]: unknown[]): number | string {
  const options = (typeof first === "object" && first ? first : { port: first }) as net.ListenOptions;
  const port: unknown = options.port ?? options.path;
  if (typeof port !== "number" && typeof port !== "string") return 0;
  return Number.isNaN(Number(port)) ? String(port) : Number(port);
}
