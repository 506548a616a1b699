import type { Scope } from "../../engine/run.ts";
import { listeningPorts } from "../sandbox/host.ts";
import { hostAndPort, isLoopback, portOf } from "./addresses.ts";
import { isModelCall, type ModelHosts } from "./model-hosts.ts";
import type { Route } from "./route.ts";

/** A program, as the proxy knows it. */
export interface Client {
  scope(): Scope;
  route: Route;
  /** `undefined` where every request is recorded. */
  modelHosts: ModelHosts | undefined;
  /** The run is in a sandbox whose loopback leads nowhere else. */
  hasOwnLoopback: boolean;
  /** The program has ended, so the client is a process that it left behind. Such traffic is only passed on. */
  hasEnded(): boolean;
  /** Called before each request that is recorded. */
  onStep?(): void;
  /** Called before each request that is shaped like a model call. */
  onModelCall?: (() => void) | undefined;
}

/** Where a request goes. */
export interface Destination {
  client: Client;
  server: URL;
  /** With the query, as the program wrote it. */
  path: string;
  /** The program gave the proxy's own address as the host. */
  isRedirected?: boolean;
}

/** The scope that a request is a step of, or `undefined` for one that is not recorded. */
export function scopeFor({ client, server, path }: Destination, method: string): Scope | undefined {
  if (client.hasEnded() || client.modelHosts?.admits(server, method, path) === false) return undefined;
  client.onStep?.();
  if (isModelCall(server, method, path)) client.onModelCall?.();
  return client.scope();
}

/** The route for traffic that is not recorded, which is noted on the tape by its host. A replay has none. */
export function unrecordedRoute(client: Client, server: URL): Route | undefined {
  if (client.hasEnded()) return client.route;
  const isBlocked = () => client.scope().blocked({ what: "tunnel", target: hostAndPort(server) });
  return routeInSandbox(client, server) ?? (isBlocked() ? undefined : client.route);
}

/** Given in a replay, for a server that the program has started inside the sandbox. */
export function routeInSandbox({ scope, route, hasOwnLoopback }: Client, server: URL): Route | undefined {
  if (!hasOwnLoopback || !isLoopback(server) || scope().run.strategy.isLive) return undefined;
  return listeningPorts().includes(portOf(server)) ? { ...route, proxyFor: () => undefined } : undefined;
}
