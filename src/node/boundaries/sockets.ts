import { subscribe } from "node:diagnostics_channel";
import net from "node:net";
import type { Session } from "../../engine/session.ts";
import type { UncapturedEvent } from "../../tape/events.ts";
import { wrapMethod } from "../platform.ts";
import { currentScope } from "../scope.ts";

/** tsx's loader talks to its launcher over this pipe. */
const COMPILER_PIPE = /tsx-[^\\/]*[\\/]\d+\.pipe$/;
const OTLP_GRPC_PORT = ":4317";

const targets = new WeakMap<net.Socket, string>();
const admitted = new WeakMap<net.Socket, Session>();

/** Notes connections that no boundary has captured, and blocks them while a run is served from a tape. */
export function guardSockets(): void {
  wrapMethod(net.Socket.prototype, "connect", (original) => {
    return function connect(this: net.Socket, ...args: unknown[]): unknown {
      targets.set(this, targetOf(args));
      return admit(this) ? original.apply(this, args) : this;
    };
  });

  // A pool's connection may have been opened before the run began, or inside one of its tools.
  wrapMethod(net.Socket.prototype, "write", (original) => {
    return function write(this: net.Socket, ...args: unknown[]): unknown {
      admit(this);
      return original.apply(this, args);
    };
  });

  // Node's own WebSocket connects from deep inside its HTTP client, where no stack frame names it.
  subscribe("undici:request:create", (message) => {
    const { request } = message as { request: { upgrade?: string | null; origin: unknown } };
    const scope = currentScope();
    if (request.upgrade !== "websocket" || !scope || scope.tool) return;
    scope.session.allowUncaptured("websocket", new URL(String(request.origin)).host);
  });
}

/** Destroys a socket that the running code must not use. */
function admit(socket: net.Socket): boolean {
  const scope = currentScope();
  // Inside a tool, a connection is part of a step that replay skips whole.
  if (!scope || scope.tool || admitted.get(socket) === scope.session) return true;
  const target = targets.get(socket) ?? serverOf(socket);
  if (target === undefined || COMPILER_PIPE.test(target)) return true;

  const isAllowed = target.endsWith(OTLP_GRPC_PORT)
    ? scope.session.player?.isLive !== false
    : scope.session.allowUncaptured(protocolOnStack(), target);
  if (isAllowed) {
    admitted.set(socket, scope.session);
  } else {
    const error = new Error(`Retake's replay blocked a connection to ${target}`);
    socket.destroy(Object.assign(error, { code: "ECONNREFUSED" }));
  }
  return isAllowed;
}

/** `undefined` for a pipe, a standard stream, and a connection that the program has accepted. */
function serverOf(socket: net.Socket & { server?: unknown; fd?: number }): string | undefined {
  if (socket.server || socket.fd !== undefined || !socket.remotePort) return undefined;
  return `${socket.remoteAddress}:${socket.remotePort}`;
}

function targetOf(args: unknown[]): string {
  const [first, second] = Array.isArray(args[0]) ? (args[0] as unknown[]) : args;
  if (typeof first === "object" && first !== null) {
    const { path, host, port } = first as { path?: string; host?: string; port?: number };
    return path || `${host ?? "localhost"}:${port}`;
  }
  if (Number.isNaN(Number(first))) return String(first);
  return `${typeof second === "string" ? second : "localhost"}:${first}`;
}

function protocolOnStack(): UncapturedEvent["what"] {
  const { stackTraceLimit } = Error;
  Error.stackTraceLimit = 40;
  const stack = String(new Error().stack);
  Error.stackTraceLimit = stackTraceLimit;
  if (stack.includes("node:internal/http2")) return "http2";
  return /WebSocket/.test(stack) ? "websocket" : "socket";
}
