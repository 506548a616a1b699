import { once } from "node:events";
import type { IncomingMessage } from "node:http";
import type { Socket } from "node:net";
import tls from "node:tls";
import { systemCode } from "../../base/errors.ts";
import { warnOnce } from "../../base/warn.ts";
import { unobserved } from "../../node/scope.ts";
import { providerOfHost } from "../../providers/index.ts";
import { splice } from "../sandbox/relay.ts";
import { hostAndPort, hostOf, isLoopback } from "./addresses.ts";
import { Authority } from "./authority.ts";
import { type Client, routeInSandbox, unrecordedRoute } from "./client.ts";
import { type Http1Handlers, serveHttp1, serveHttp2 } from "./requests.ts";
import { connect, dial } from "./route.ts";

/**
 * The protocol that the proxy prefers in a server's place. With `unread` the program talks to the server itself, and
 * also with `untrusted`, which says that the server's certificate was the reason.
 */
type Offer = "h2" | "http/1.1" | "unread" | "untrusted";

export const ESTABLISHED = "HTTP/1.1 200 Connection established\r\n\r\n";
/** A client such as npm gives up on this at once, but retries a broken connection for over a minute. */
const FORBIDDEN = "HTTP/1.1 403 Forbidden\r\nConnection: close\r\nContent-Length: 0\r\n\r\n";
const TLS_HANDSHAKE = "\x16";
const HTTP2_PREFACE = "PRI ";
const HTTP1_REQUEST = /^(GET|HEAD|POST|PUT|PATCH|DELETE|OPTIONS|CONNECT) /;
const DISTRUST = /UNKNOWN_CA|BAD_CERTIFICATE|CERTIFICATE_UNKNOWN/;
const NAME_THE_ROOTS =
  "To record a server with a private root, name that in SSL_CERT_FILE, and not in an option such as --cacert.";

/** Decides for each `CONNECT` of one program whether the proxy reads the connection, or passes it on unread. */
export class Tunnels {
  readonly #authority: Authority;
  /** How requests in plain text are read, given the server that their connection leads to. */
  readonly #handlersAt: (client: Client, server: URL) => Http1Handlers;
  /** By `host:port`. A failure to connect, or a bad certificate, may pass and is not kept. */
  readonly #offers = new Map<string, Offer>();

  constructor(authority: Authority, handlersAt: (client: Client, server: URL) => Http1Handlers) {
    this.#authority = authority;
    this.#handlersAt = handlersAt;
  }

  accept(client: Client, { url }: IncomingMessage, socket: Socket): void {
    const server = URL.parse(`https://${url}`);
    if (!server) return void socket.destroy();
    const mayBeModel = isLoopback(server) || client.modelHosts?.has(server) !== false;
    if (!mayBeModel)
      return void passUnread(client, server, socket, ESTABLISHED).catch(() => socket.destroy());
    socket.write(ESTABLISHED);
    this.open(client, server, socket);
  }

  /** Reads a connection to `server` in the protocol that its first bytes show. */
  open(client: Client, server: URL, socket: Socket): void {
    const serve = async () => {
      const start = await peek(socket);
      const plain = new URL(`http://${hostAndPort(server)}`);
      if (start.startsWith(TLS_HANDSHAKE)) await this.#openTls(client, server, socket);
      else if (start.startsWith(HTTP2_PREFACE)) serveHttp2(socket, { client, server: plain });
      else if (HTTP1_REQUEST.test(start)) serveHttp1(socket, this.#handlersAt(client, plain));
      else await passUnread(client, server, socket);
    };
    unobserved(serve).catch(() => socket.destroy());
  }

  async #openTls(client: Client, server: URL, socket: Socket): Promise<void> {
    if (client.hasEnded() || client.modelHosts?.opensTlsTo(server) === false)
      return passUnread(client, server, socket);
    const offer = client.modelHosts ? await this.#offerFor(client, server) : "h2";
    if (offer === "untrusted" && !unrecordedRoute(client, server))
      return showUntrusted(hostOf(server), socket);
    if (offer === "unread" || offer === "untrusted") return passUnread(client, server, socket);
    const ALPNProtocols = offer === "h2" ? ["h2", "http/1.1"] : ["http/1.1", "h2"];
    tls
      .createServer({ ...this.#authority.identityOf(hostOf(server)), ALPNProtocols })
      .on("secureConnection", (secured) => {
        secured.on("error", () => {});
        if (secured.alpnProtocol === "h2") serveHttp2(secured, { client, server });
        else serveHttp1(secured, this.#handlersAt(client, server));
      })
      .on("tlsClientError", (error) => {
        socket.destroy();
        if (!DISTRUST.test(systemCode(error) ?? "")) return;
        this.#offers.set(hostAndPort(server), "unread");
        warnOnce(
          `a client of ${server.host} has roots of its own, and refused the proxy's certificate. ${NAME_THE_ROOTS}`,
        );
      })
      .emit("connection", socket);
  }

  /** A replay has no server to ask, so what was found is on the tape. */
  async #offerFor(client: Client, server: URL): Promise<Offer> {
    const [scope, key] = [client.scope(), hostAndPort(server)];
    const { isLive, tapeFormat } = scope.run.strategy;
    // Format 1 holds no HTTP/2.
    if (tapeFormat === 1 && !isLive) return "http/1.1";
    const known = this.#offers.get(key);
    if (known) return known;
    const route = isLive ? client.route : routeInSandbox(client, server);
    const found = route ? await examine({ ...client, route }, server) : null;
    const offer = scope.read(`proxy offers ${key}`, () => found);
    if (offer === "h2" || offer === "http/1.1") this.#offers.set(key, offer);
    // A server that cannot be reached fails the request, which is then a step and replays as a failure.
    return offer ?? "http/1.1";
  }
}

/**
 * Shakes hands with the real server. The program must do that itself where the certificate is not trusted, since
 * its own checks decide then, and where the server asks for the program's. `null` if the server cannot be reached.
 */
async function examine({ route, modelHosts }: Client, server: URL): Promise<Offer | null> {
  let socket: tls.TLSSocket;
  try {
    const options = { ALPNProtocols: ["h2", "http/1.1"], rejectUnauthorized: false };
    socket = (await connect(route, server, options)) as tls.TLSSocket;
  } catch (error) {
    return /^(ERR_SSL_|EPROTO)/.test(systemCode(error) ?? "") ? "unread" : null;
  }
  // A client learns of signature algorithms only from a request for its certificate.
  const asksForCertificate = socket.getSharedSigalgs().length > 0 && !providerOfHost(server.href);
  const { authorizationError, alpnProtocol } = socket;
  const authorized = socket.authorized || !route.rejectUnauthorized;
  socket.destroySoon();
  if (authorized && !asksForCertificate) return alpnProtocol === "h2" ? "h2" : "http/1.1";
  const reason = authorized
    ? "it asks for a client certificate."
    : `its certificate is not trusted (${authorizationError}). ${NAME_THE_ROOTS}`;
  if (modelHosts?.has(server)) warnOnce(`requests to ${server.host} are not recorded, since ${reason}`);
  return authorized ? "unread" : "untrusted";
}

/** A client that refuses the real certificate refuses this one with the same error. Any other finds no server. */
export function showUntrusted(host: string, socket: Socket): void {
  tls
    .createServer(new Authority().identityOf(host), () => socket.destroy())
    .on("tlsClientError", () => socket.destroy())
    .emit("connection", socket);
}

/** `greeting` tells the program that the server has been reached. */
export async function passUnread(client: Client, server: URL, socket: Socket, greeting = ""): Promise<void> {
  const route = unrecordedRoute(client, server);
  if (!route) return void (greeting ? socket.end(FORBIDDEN) : socket.destroy());
  const remote = await dial(route, server);
  if (socket.destroyed) return void remote.destroy();
  socket.write(greeting);
  splice(socket, remote);
}

/** The start of what the program has sent, which is left to be read. */
async function peek(socket: Socket): Promise<string> {
  await once(socket, "readable");
  const bytes: Buffer | null = socket.read();
  if (!bytes) throw new Error("The program sent nothing");
  socket.unshift(bytes);
  return bytes.toString("latin1", 0, 8);
}
