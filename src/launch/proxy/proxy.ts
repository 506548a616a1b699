import { randomBytes } from "node:crypto";
import type { IncomingMessage } from "node:http";
import net from "node:net";
import type { Run, Scope } from "../../engine/run.ts";
import { wrapMethod } from "../../node/platform.ts";
import { currentScope, processScope, unobserved } from "../../node/scope.ts";
import type { HeaderList } from "../../tape/events.ts";
import type { WorkDir } from "../work-dir.ts";
import { hostOfListener, isLoopback, urlOf } from "./addresses.ts";
import { Authority } from "./authority.ts";
import { baseUrlsFor, pathAt, redirected } from "./base-urls.ts";
import type { Client, Destination } from "./client.ts";
import { checksNoCertificate } from "./curl.ts";
import { withChanges, withoutProxy } from "./env.ts";
import { Handover } from "./handover.ts";
import { ModelHosts } from "./model-hosts.ts";
import { isFromOwnTree } from "./peers.ts";
import { CHALLENGE, credentialOf, type Http1Handlers, serveHttp1, targetOf } from "./requests.ts";
import { RootFiles } from "./roots.ts";
import type { Route } from "./route.ts";
import { Tunnels } from "./tunnels.ts";
import { userProxyFor } from "./user-proxy.ts";

export interface ProxyOptions {
  /** The scope that the program's traffic belongs to. It is asked each time, since a process step begins after its spawn is prepared. */
  scope(): Scope;
  /** The environment that the program would have had, with the user's own proxy settings and roots. */
  env: NodeJS.ProcessEnv;
  cwd: string;
  /** The command line, which may hold a model's address. */
  command?: readonly string[];
  /** `--proxy`: base-URL variables that are set are pointed at the proxy too. */
  redirectsBaseUrls?: boolean;
  /** Further hosts that may be a model's: the user's list, and those in an agent's config. */
  modelHosts?: readonly string[];
  /** The run is in a sandbox with a network of its own, so a replay may reach a server on loopback. */
  hasOwnLoopback?: boolean;
  /** In a recording, a process that the program leaves behind keeps its network after `close`, and after this process. */
  servesLeftovers?: boolean;
  /** The controller removes this folder even if the process is killed, so the proxy's files go there. */
  workDir?: WorkDir | undefined;
  /** Called before each request that is shaped like a model call. */
  onModelCall?(): void;
}

export interface Proxy {
  env: NodeJS.ProcessEnv;
  /** The authority's certificate, in PEM. */
  root(): string;
  /** Takes a connection as if it had just been granted `CONNECT host:port`. Every request on it is recorded. */
  adopt(socket: net.Socket, client: AdoptedClient): void;
  close(): void;
}

/** A client that leads its connection to the proxy by itself, with its own proxy settings and its own trust. */
export interface AdoptedClient {
  host: string;
  port: number;
  scope(): Scope;
  ca?: string[] | undefined;
  rejectUnauthorized?: boolean | undefined;
  takeOpened?: Route["takeOpened"];
}

/** What the listener knows of one `openProxy`. */
interface Program {
  client: Client;
  tunnels: Tunnels;
  /** The connections that end with the program. */
  sockets: Set<net.Socket>;
  servesLeftovers: boolean;
}

const USER = "retake";

let listener: Listener | undefined;
const hidden = new WeakSet<net.Socket>();

/** Gives a program that is not Node the proxy. It is synchronous, and keeps no process alive. */
export function openProxy(options: ProxyOptions): Proxy {
  const run = (currentScope() ?? processScope())?.run;
  return unobserved(() => {
    listener ??= new Listener(options.workDir?.newScratchPath());
    return listener.open(options, run);
  });
}

/** All programs of a process share one port and one authority. Each has a credential of its own. */
class Listener {
  readonly #authority = new Authority();
  readonly #rootFiles: RootFiles;
  /** By credential. */
  readonly #programs = new Map<string, Program>();
  /** By the host that a base-URL variable was pointed at, whose variable it is and the address that it had. */
  readonly #redirects = new Map<string, { credential: string; server: URL }>();
  readonly #host: string;
  readonly #handover: Handover;

  constructor(folder: string | undefined) {
    this.#rootFiles = new RootFiles(this.#authority, folder);
    const server = this.#listen();
    this.#host = hostOfListener(server);
    this.#handover = new Handover(server, () => this.#listen(), this.#rootFiles.folder);
  }

  #listen(handlersFor: (socket: net.Socket) => Http1Handlers = () => this.#asProxy()): net.Server {
    const server = net.createServer({ allowHalfOpen: true, noDelay: true }, (socket) =>
      serveHttp1(
        socket.unref().on("error", () => {}),
        handlersFor(socket),
      ),
    );
    // Given a host, `listen` looks it up first, and has no port until a later turn.
    Reflect.apply(Reflect.get(server, "_listen2"), server, ["127.0.0.1", 0, 4]);
    return server.unref();
  }

  open(options: ProxyOptions, run: Run | undefined): Proxy {
    const {
      cwd,
      command = [],
      redirectsBaseUrls,
      hasOwnLoopback = false,
      servesLeftovers = false,
      onModelCall,
    } = options;
    const credential = randomBytes(16).toString("hex");
    const url = `http://${USER}:${credential}@${this.#host}`;
    const header = btoa(`${USER}:${credential}`);
    const env = withoutProxy(options.env);
    const redirects = [...(redirectsBaseUrls ? baseUrlsFor(run, env) : [])].map(([name, base]) => {
      const server = this.#listen((socket) => this.#asRedirect(socket));
      const host = hostOfListener(server);
      this.#redirects.set(host, { credential, server: base });
      return { name, base, server, origin: `http://${host}` };
    });
    const origins = Object.fromEntries(redirects.map(({ name, origin }) => [name.toLowerCase(), origin]));
    const hideFrom = hider({ url, ...origins, credential, header, roots: this.#rootFiles.folder });
    if (run) hideFrom(run);
    // A thread that only serves a program has no run until that program connects.
    const hiding = (scopeOf: () => Scope) => () => {
      const scope = scopeOf();
      hideFrom(scope.run);
      return scope;
    };

    const { variables, trusted } = this.#rootFiles.rootsFor(env, cwd);
    let hasEnded = false;
    const client: Client = {
      hasEnded: () => hasEnded,
      scope: hiding(options.scope),
      route: {
        proxyFor: (server) => userProxyFor(env, server),
        roots: trusted,
        rejectUnauthorized: !checksNoCertificate(command),
      },
      modelHosts: new ModelHosts({ ...options, env }),
      hasOwnLoopback,
      onModelCall,
    };
    const tunnels = new Tunnels(this.#authority, (from, server) => this.#asServer(from, server, tunnels));
    const sockets = new Set<net.Socket>();
    this.#programs.set(credential, { client, tunnels, sockets, servesLeftovers });
    if (servesLeftovers)
      this.#handover.add(credential, { client, env, rootsFile: variables.SSL_CERT_FILE ?? "", run });

    const changes: Record<string, string> = { ...variables, NO_PROXY: "", no_proxy: "" };
    for (const name of ["HTTP_PROXY", "http_proxy", "HTTPS_PROXY", "https_proxy"]) changes[name] = url;
    for (const { name, base, origin } of redirects) changes[name] = redirected(base, origin);
    return {
      env: withChanges(env, changes),
      root: () => this.#authority.root,
      adopt(socket, { host, port, scope, ca = trusted, rejectUnauthorized = true, takeOpened }) {
        const route = { proxyFor: () => undefined, roots: ca, rejectUnauthorized, takeOpened };
        const server = urlOf({ host, port });
        hideEvents(socket.on("error", () => {}));
        track(sockets, socket);
        tunnels.open({ ...client, scope: hiding(scope), route, modelHosts: undefined }, server, socket);
      },
      close: () => {
        unobserved(() => this.#handover.noteForwarded());
        if (servesLeftovers) hasEnded = true;
        else this.#programs.delete(credential);
        for (const { server } of redirects) unobserved(() => server.close());
        for (const socket of sockets) unobserved(() => socket.destroy());
      },
    };
  }

  /** Reads requests that are addressed to the proxy. */
  #asProxy(): Http1Handlers {
    const programOf = (request: IncomingMessage) => this.#programFor(credentialOf(request), request.socket);
    return {
      destinationOf: (request) => {
        const { server, path } = targetOf(request);
        const client = server && programOf(request)?.client;
        if (!client) return undefined;
        return this.#redirect(server.host, request, path) ?? { client, server, path };
      },
      onConnect: (request, socket) => {
        const program = programOf(request);
        if (program) program.tunnels.accept(program.client, request, socket);
        else socket.end(CHALLENGE);
      },
    };
  }

  /** Reads requests inside a tunnel to `server`. One that is addressed to a proxy shows that `server` is the client's own. */
  #asServer(client: Client, server: URL, tunnels: Tunnels): Http1Handlers {
    const through = ({ headers: { "proxy-authorization": credentials } }: IncomingMessage): Client => {
      const headers: HeaderList = credentials ? [["Proxy-Authorization", credentials]] : [];
      return { ...client, route: { ...client.route, proxyFor: () => ({ url: server, headers }) } };
    };
    return {
      destinationOf: (request) => {
        const { server: beyond, path } = targetOf(request);
        if (this.#redirects.has(server.host)) return this.#redirect(server.host, request, path);
        return beyond ? { client: through(request), server: beyond, path } : { client, server, path };
      },
      onConnect: (request, socket) => tunnels.accept(through(request), request, socket),
    };
  }

  /** Reads requests at a redirected base URL. That keeps its path and has no room for a credential, so the peer is checked. */
  #asRedirect(socket: net.Socket): Http1Handlers {
    const host = `${socket.localAddress}:${socket.localPort}`;
    const isOwn = unobserved(() => isFromOwnTree(socket));
    return {
      destinationOf: (request) => (isOwn ? this.#redirect(host, request, targetOf(request).path) : undefined),
      onConnect: () => socket.end(CHALLENGE),
    };
  }

  #redirect(host: string, { socket }: IncomingMessage, path: string): Destination | undefined {
    const { credential = "", server } = this.#redirects.get(host) ?? {};
    const program = this.#programFor(credential, socket);
    if (!program || !server) return undefined;
    // A client that needs the redirect would not have sent a request for loopback to the user's proxy either.
    const { route } = program.client;
    const proxyFor = isLoopback(server) ? () => undefined : route.proxyFor;
    const client = { ...program.client, route: { ...route, proxyFor }, modelHosts: undefined };
    return { client, server, path: pathAt(server, path), isRedirected: true };
  }

  #programFor(credential: string, socket: net.Socket): Program | undefined {
    const program = this.#programs.get(credential);
    if (!program) return undefined;
    const { client, sockets, servesLeftovers } = program;
    hideEvents(socket);
    const onStep = () => track(sockets, socket);
    if (!servesLeftovers) onStep();
    return { ...program, client: { ...client, onStep } };
  }
}

/** A tool may print `values`. As placeholders they stay off a run's tape, and are the same in every run. */
function hider(values: Record<string, string>): (run: Run) => void {
  const runs = new WeakSet<Run>();
  return (run) => {
    if (runs.has(run)) return;
    runs.add(run);
    for (const [name, value] of Object.entries(values))
      run.scrubber.secrets.add({ name: `proxy-${name}`, value });
  };
}

function track(sockets: Set<net.Socket>, socket: net.Socket): void {
  if (!sockets.has(socket)) sockets.add(socket.once("close", () => sockets.delete(socket)));
}

/** The events of an accepted socket come in no async context, so its listeners would count as the run's own code. */
function hideEvents(socket: net.Socket): void {
  if (hidden.has(socket)) return;
  hidden.add(socket);
  wrapMethod(
    socket,
    "emit",
    (emit) =>
      (...args: unknown[]) =>
        unobserved(() => emit.apply(socket, args)),
  );
}
