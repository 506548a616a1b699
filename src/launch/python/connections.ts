import { once } from "node:events";
import { readdirSync, readFileSync, statSync } from "node:fs";
import net from "node:net";
import { join } from "node:path";
import { setTimeout } from "node:timers/promises";
import type { TLSSocket } from "node:tls";
import { attempt } from "../../base/attempt.ts";
import type { Scope } from "../../engine/run.ts";
import { inScope, unobserved } from "../../node/scope.ts";
import { urlOf } from "../proxy/addresses.ts";
import type { Proxy as ProgramProxy } from "../proxy/proxy.ts";
import { connect, type Route } from "../proxy/route.ts";
import { showUntrusted } from "../proxy/tunnels.ts";
import { splice } from "../sandbox/relay.ts";
import { type Dialler, PROBE_MS } from "./dialler.ts";
import type { Destination } from "./messages.ts";

/** How OpenSSL names the certificates in a folder of roots. */
const HASHED_NAME = /^[\da-f]{8}\.\d+$/;

interface Connection {
  socket?: net.Socket;
  to?: Destination;
  scope?: Scope;
}

/**
 * The connections of Python's HTTP clients. Each is passed to the proxy once the client has named it over its
 * private channel, so no other process can use this listener.
 */
export class Connections {
  readonly #proxy: ProgramProxy;
  readonly #dialler: Dialler;
  readonly #server = net.createServer({ pauseOnConnect: true, noDelay: true }, (socket) =>
    this.#accept(socket),
  );
  /** By the client's port. Either the socket or its name may come first. */
  readonly #open = new Map<number, Connection>();
  readonly #roots = new Map<string, string[]>();
  readonly #trusted = new Set<string>();
  #listening: Promise<unknown> | undefined;

  constructor(proxy: ProgramProxy, dialler: Dialler) {
    this.#dialler = dialler;
    this.#proxy = proxy;
  }

  async port(): Promise<number> {
    this.#listening ??= once(
      this.#server.listen({ port: 0, host: "127.0.0.1", exclusive: true }),
      "listening",
    );
    await this.#listening;
    return (this.#server.unref().address() as net.AddressInfo).port;
  }

  /** The requests that follow on this connection belong to `scope`. */
  assign(port: number, to: Destination, scope: Scope): void {
    const connection = this.#at(port);
    const isNew = connection.to === undefined;
    Object.assign(connection, { to, scope });
    if (isNew) void this.#passOn(connection);
  }

  close(): void {
    this.#server.close();
    for (const { socket } of this.#open.values()) socket?.destroy();
  }

  #accept(socket: net.Socket): void {
    const { remotePort: port = 0 } = socket;
    const connection = this.#at(port);
    connection.socket = socket.unref();
    socket.on("error", () => socket.destroy()).on("close", () => this.#open.delete(port));
    void unobserved(() => this.#passOn(connection));
  }

  #at(port: number): Connection {
    const connection = this.#open.get(port) ?? {};
    this.#open.set(port, connection);
    return connection;
  }

  async #passOn(connection: Connection): Promise<void> {
    const { socket, to, scope } = connection;
    if (!socket || !to || !scope) return;
    const { host, port, tls } = to;
    if (tls?.hasClientCertificate) {
      this.#dialler.take(urlOf(to))?.destroy();
      // Only the client can show its certificate, so this is a socket like any that no boundary captures.
      return splice(socket, inScope(scope, () => net.connect({ host, port, noDelay: true })).unref());
    }
    const ca = tls ? [...tls.paths.flatMap((path) => this.#rootsIn(path)), ...tls.certificates] : [];
    if (tls?.verifies && !(await this.#trusts(scope, to, ca))) return showUntrusted(host, socket);
    const trust = tls && { ca, rejectUnauthorized: tls.verifies };
    this.#proxy.adopt(socket, {
      host,
      port,
      scope: () => connection.scope ?? scope,
      takeOpened: this.#dialler.take,
      ...trust,
    });
  }

  /** The proxy would fail a request to a server that the client does not trust, but later, and with another error. */
  async #trusts(scope: Scope, to: Destination, roots: string[]): Promise<boolean> {
    const key = JSON.stringify(to);
    if (this.#trusted.has(key)) return true;
    const found =
      !scope.run.strategy.isLive ||
      !(await hasBadCertificate(urlOf(to), { roots, takeOpened: this.#dialler.take }));
    const trusts = scope.read(`trusts ${to.host}:${to.port}`, () => found);
    if (trusts) this.#trusted.add(key);
    return trusts;
  }

  #rootsIn(path: string): string[] {
    function read(): string[] {
      if (!statSync(path).isDirectory()) return [readFileSync(path, "latin1")];
      const names = readdirSync(path).filter((name) => HASHED_NAME.test(name));
      return names.flatMap((name) => attempt(() => readFileSync(join(path, name), "latin1")) ?? []);
    }
    const roots = this.#roots.get(path) ?? attempt(read) ?? [];
    this.#roots.set(path, roots);
    return roots;
  }
}

/** False too for a server that is slow or out of reach. Its request then fails as a step. */
function hasBadCertificate(server: URL, own: Pick<Route, "roots" | "takeOpened">): Promise<boolean> {
  const route = { ...own, proxyFor: () => undefined, rejectUnauthorized: false };
  const examined = connect(route, server, { rejectUnauthorized: false }).then(
    (socket) => {
      const { authorized } = socket as TLSSocket;
      socket.destroySoon();
      return !authorized;
    },
    () => false,
  );
  return Promise.race([examined, setTimeout(PROBE_MS, false, { ref: false })]);
}
