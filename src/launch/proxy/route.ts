import { once } from "node:events";
import http from "node:http";
import net from "node:net";
import tls from "node:tls";
import { warnOnce } from "../../base/warn.ts";
import type { HeaderList } from "../../tape/events.ts";
import { hostAndPort, hostOf, portOf } from "./addresses.ts";

/** A proxy that the program would have used by itself. */
export interface UserProxy {
  url: URL;
  /** What it is sent with each request: the credentials, if any. */
  headers: HeaderList;
}

/** How the program would have reached a server, and which certificates it would have accepted. */
export interface Route {
  proxyFor(server: URL): UserProxy | undefined;
  roots: readonly string[];
  rejectUnauthorized: boolean;
  /** Gives a connection to `server` that is open and unused, if there is one. */
  takeOpened?: ((server: URL) => net.Socket | undefined) | undefined;
}

/** Parsing the roots takes longer than a handshake. */
const contexts = new Map<string, tls.SecureContext>();

/** A connection to `server`, with TLS if that is its scheme. It keeps no process alive. */
export async function connect(
  route: Route,
  server: URL,
  options: Pick<tls.ConnectionOptions, "ALPNProtocols" | "rejectUnauthorized"> = {},
): Promise<net.Socket> {
  const socket = await dial(route, server);
  return server.protocol === "https:" ? secure(route, socket, server, options) : socket;
}

/** A connection that carries bytes to `server` unchanged. */
export async function dial(route: Route, server: URL): Promise<net.Socket> {
  const proxy = route.proxyFor(server);
  if (!proxy) return route.takeOpened?.(server) ?? dialDirectly(server);
  const socket = await connectToProxy(route, proxy);
  return isSocks(proxy) ? askSocksProxy(socket, proxy, server) : askHttpProxy(socket, proxy, server);
}

/** The proxy that is sent plain HTTP requests for `server` as they are. Many allow a tunnel only to port 443. */
export function forwardingProxy(route: Route, server: URL): UserProxy | undefined {
  const proxy = server.protocol === "http:" ? route.proxyFor(server) : undefined;
  return proxy && !isSocks(proxy) ? proxy : undefined;
}

export async function connectToProxy(route: Route, { url }: UserProxy): Promise<net.Socket> {
  const socket = await dialDirectly(url);
  return url.protocol === "https:" ? secure(route, socket, url, {}) : socket;
}

export async function dialDirectly(server: URL): Promise<net.Socket> {
  const socket = net.connect({ host: hostOf(server), port: portOf(server), noDelay: true }).unref();
  await once(socket, "connect");
  return socket.on("error", () => {});
}

async function secure(
  { roots, rejectUnauthorized }: Route,
  socket: net.Socket,
  server: URL,
  options: tls.ConnectionOptions,
): Promise<tls.TLSSocket> {
  const ca = roots.join("\n");
  const secureContext = contexts.get(ca) ?? tls.createSecureContext({ ca });
  contexts.set(ca, secureContext);
  const host = hostOf(server);
  const servername = net.isIP(host) ? undefined : host;
  const secured = tls.connect({ socket, host, servername, secureContext, rejectUnauthorized, ...options });
  await once(secured, "secureConnect");
  return secured.on("error", () => {});
}

function isSocks({ url }: UserProxy): boolean {
  return url.protocol.startsWith("socks");
}

async function askHttpProxy(socket: net.Socket, proxy: UserProxy, server: URL): Promise<net.Socket> {
  const path = hostAndPort(server);
  const headers = { host: path, ...Object.fromEntries(proxy.headers) };
  const request = http.request({ method: "CONNECT", path, headers, createConnection: () => socket }).end();
  const [{ statusCode }, , rest] = await once(request, "connect");
  if (statusCode !== 200) {
    socket.destroy();
    const message = `the proxy at ${proxy.url.host} refused a connection to ${path} with status ${statusCode}`;
    // The program sees only a broken connection.
    warnOnce(message);
    throw new Error(message);
  }
  if (rest.length > 0) socket.unshift(rest);
  return socket;
}

async function askSocksProxy(socket: net.Socket, { url }: UserProxy, server: URL): Promise<net.Socket> {
  const { SocksClient } = await import("socks");
  await SocksClient.createConnection({
    command: "connect",
    existing_socket: socket,
    destination: { host: hostOf(server), port: portOf(server) },
    proxy: {
      host: hostOf(url),
      port: portOf(url),
      type: url.protocol.startsWith("socks4") ? 4 : 5,
      userId: decodeURIComponent(url.username),
      password: decodeURIComponent(url.password),
    },
  });
  return socket;
}
