// A process that accepts connections on the proxy's socket while the serving thread cannot: during a synchronous
// command, or after its end. It records nothing. Built as dist/forwarder.cjs.
import { appendFileSync, readFileSync, rmSync } from "node:fs";
import type { IncomingMessage } from "node:http";
import net from "node:net";
import { attempt } from "../../base/attempt.ts";
import { removeAbandonedFolders } from "../../storage/temporary-folders.ts";
import { hostAndPort, isLoopback } from "./addresses.ts";
import type { Client } from "./client.ts";
import { ModelHosts } from "./model-hosts.ts";
import { isAnyAlive } from "./proxy-users.ts";
import { CHALLENGE, credentialOf, type Http1Handlers, serveHttp1, targetOf } from "./requests.ts";
import type { Route } from "./route.ts";
import type { Forwarding } from "./start-forwarder.ts";
import { ESTABLISHED, passUnread } from "./tunnels.ts";
import { userProxyFor } from "./user-proxy.ts";

const STDIN = 0;
const LISTENING_SOCKET = 3;
const CHECK_MS = 1000;

const { programs, folder, until } = JSON.parse(readFileSync(STDIN, "utf8")) as Forwarding;
const known = new Map(
  Object.entries(programs).map(([credential, { modelHosts, ...program }]) => [
    credential,
    { ...program, modelHosts: modelHosts && new ModelHosts({ env: {}, modelHosts }) },
  ]),
);

/** `undefined` for a request that lacks the proxy's credential. */
function routeFor(
  request: IncomingMessage,
  server: URL,
  mayRecord: (hosts: ModelHosts) => boolean,
): Route | undefined {
  const credential = credentialOf(request);
  const program = known.get(credential);
  if (until.type === "signal" && credential) {
    // A program that is not known has started since, and the serving thread checks its credential.
    if (!program || (program.modelHosts && mayRecord(program.modelHosts)))
      return through(until.host, request);
    attempt(() => appendFileSync(until.log, `${credential} ${hostAndPort(server)}\n`));
  }
  if (!program) return undefined;
  return {
    proxyFor: (to) => userProxyFor(program.env, to),
    get roots() {
      return [readFileSync(program.rootsFile, "latin1")];
    },
    rejectUnauthorized: true,
  };
}

function through(host: string, { headers }: IncomingMessage): Route {
  const url = new URL(`http://${host}`);
  return {
    proxyFor: () => ({ url, headers: [["Proxy-Authorization", headers["proxy-authorization"] ?? ""]] }),
    roots: [],
    rejectUnauthorized: true,
  };
}

function clientOn(route: Route): Client {
  const scope = () => {
    throw new Error("The forwarder has no run");
  };
  return { route, scope, hasEnded: () => true, modelHosts: undefined, hasOwnLoopback: false };
}

const handlers: Http1Handlers = {
  destinationOf(request) {
    const { server, path } = targetOf(request);
    if (!server) return undefined;
    const route = routeFor(request, server, (hosts) => hosts.admits(server, request.method ?? "GET", path));
    return route && { client: clientOn(route), server, path };
  },
  onConnect(request, socket) {
    const server = URL.parse(`https://${request.url}`);
    const route = server && routeFor(request, server, (hosts) => isLoopback(server) || hosts.has(server));
    if (!server || !route) return void socket.end(CHALLENGE);
    passUnread(clientOn(route), server, socket, ESTABLISHED).catch(() => socket.destroy());
  },
};

const listener = net.createServer({ allowHalfOpen: true, noDelay: true }, (socket) =>
  serveHttp1(
    socket.on("error", () => {}),
    handlers,
  ),
);

/** The process ends with the last connection that it has accepted. */
function stop(): void {
  clearInterval(checks);
  listener.close();
  if (until.type === "signal") return;
  rmSync(folder, { recursive: true, force: true });
  removeAbandonedFolders();
}

const isNeeded = () => (until.type === "signal" ? process.ppid === until.parent : isAnyAlive(until.users));
const checks = setInterval(() => isNeeded() || stop(), CHECK_MS);
process.once("SIGTERM", stop);
listener.listen({ fd: LISTENING_SOCKET });
