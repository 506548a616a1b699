import type { ClientRequest, RequestOptions } from "node:http";
import { isRecord } from "../../base/json.ts";
import type { Engine } from "../../engine/boundary.ts";
import { NodeClient } from "../http/node-client.ts";
import { capturesWebSocket } from "../http/websocket.ts";
import { wrapMethod } from "../platform.ts";
import { currentEngine } from "../scope.ts";
import { engineForRequest } from "../stray-calls.ts";

// An `import` reads every export, and from Node 22 on one of them loads the whole of `fetch`.
const http = process.getBuiltinModule("node:http");

/**
 * Intercepts `node:http` and `node:https` where a request asks its agent for a socket. The program keeps Node's
 * own request and response objects. The real request goes through its own agent, pool, proxy and certificates.
 */
export function install(): void {
  wrapAgent(http.Agent.prototype);

  // Each request assigns its agent. Some agents, such as a proxy's, do not extend Node's, and `ws` uses none.
  const wrapped = new WeakSet<object>();
  Object.defineProperty(http.ClientRequest.prototype, "agent", {
    configurable: true,
    set(this: ClientRequest, agent: unknown) {
      const engine = agent === undefined ? currentEngine() : undefined;
      const value = engine ? agentForOwnConnection(engine) : agent;
      Object.defineProperty(this, "agent", { value, enumerable: true, writable: true, configurable: true });
      const isForeign =
        isRecord(agent) && typeof agent.addRequest === "function" && !(agent instanceof http.Agent);
      if (!isForeign || wrapped.has(agent) || !Object.isExtensible(agent)) return;
      wrapped.add(agent);
      wrapAgent(agent);
    },
  });
}

function wrapAgent(agent: object): void {
  wrapMethod(agent as { addRequest: unknown }, "addRequest", (addRequest) => {
    return function (
      this: RequestOptions["agent"],
      request: ClientRequest,
      options: RequestOptions,
      ...rest: unknown[]
    ) {
      const engine = engineForRequest(request.method, request.path);
      if (!engine || !isCaptured(engine, request)) return addRequest.call(this, request, options, ...rest);
      return new NodeClient(request, { ...options, agent: this }).intercept(engine);
    };
  });
}

/** A request with `createConnection` has no agent, so it is given one that intercepts it. */
function agentForOwnConnection(engine: Engine): object {
  return {
    addRequest(request: ClientRequest, options: RequestOptions): void {
      if (isCaptured(engine, request)) return new NodeClient(request, options).intercept(engine);
      const connecting = new http.Agent();
      Object.assign(connecting, { createConnection: options.createConnection });
      Reflect.apply(Reflect.get(connecting, "addRequest"), connecting, [request, options]);
    },
  };
}

/** A tunnel or another protocol is no exchange. The socket boundary names it, and blocks it on replay. */
function isCaptured(engine: Engine, request: ClientRequest): boolean {
  const upgrade = request.getHeader("upgrade");
  if (upgrade === undefined) return request.method !== "CONNECT";
  return String(upgrade).toLowerCase() === "websocket" && capturesWebSocket(engine, request.path);
}
