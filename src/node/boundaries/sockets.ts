import net from "node:net";
import type { Attempt, Engine } from "../../engine/boundary.ts";
import { callerFiles, callingPackage } from "../call-site.ts";
import { isTelemetrySocket } from "../http/telemetry.ts";
import { wrapMethod } from "../platform.ts";
import { familyOf } from "../process/family.ts";
import { currentEngine, currentScope, unobserved } from "../scope.ts";
import { scopeForEffect } from "../stray-calls.ts";
import { isCompiler, packageOf } from "../tooling.ts";

/** tsx's loader talks to tsx's own process over this pipe. */
const COMPILER_PIPE = /tsx-[^\\/]*[\\/]\d+\.pipe$/;

const targets = new WeakMap<net.Socket, string>();
/** The engine that last allowed each socket. */
const allowedBy = new WeakMap<net.Socket, Engine>();
const captured = new WeakSet<net.Socket>();
let isCapturing = false;

/** Notes connections that no other boundary captures, and blocks them while a run is served from a tape. */
export function install(): void {
  wrapMethod(net.Socket.prototype, "connect", (original) => {
    return function connect(this: net.Socket, ...args: unknown[]): unknown {
      const target = targetOf(args);
      const isFromTsx = () =>
        unobserved(() => callerFiles(connect).some((file) => packageOf(file) === "tsx"));
      if (isCapturing || (COMPILER_PIPE.test(target) && isFromTsx())) captured.add(this);
      targets.set(this, target);
      return allow(this) ? original.apply(this, args) : this;
    };
  });

  // A pool's connection may have been opened before the run began, or inside one of its tools.
  for (const name of ["write", "end"] as const) {
    wrapMethod(net.Socket.prototype, name, (original) => {
      return function wrapper(this: net.Socket, ...args: unknown[]): unknown {
        // `end` sends its data without calling `write`.
        if (args[0] && typeof args[0] !== "function") allow(this);
        return original.apply(this, args);
      };
    });
  }
}

/** For a boundary that records all traffic of the sockets that `connect` opens, and needs their async context. */
export function withCapturedSockets<Result>(connect: () => Result): Result {
  isCapturing = true;
  try {
    return connect();
  } finally {
    isCapturing = false;
  }
}

/** Destroys a socket that the running code must not use, and returns false. */
function allow(socket: net.Socket): boolean {
  const mayStray = targets.has(socket) && !captured.has(socket);
  const engine = (mayStray ? scopeForEffect("use a connection") : undefined) ?? currentEngine();
  if (!engine || allowedBy.get(socket) === engine || captured.has(socket)) return true;
  const target = targets.get(socket) ?? peerOf(socket) ?? olderPipeOf(socket);
  if (target === undefined) return true;

  const attempt: Attempt = isTelemetrySocket(target)
    ? { what: "optional" }
    : { what: "socket", target, via: callingPackage() };
  if (!engine.blocked(attempt)) {
    allowedBy.set(socket, engine);
    return true;
  }
  const error = new Error(`Retake's replay blocked a connection to ${target}`);
  socket.destroy(Object.assign(error, { code: "ECONNREFUSED" }));
  return false;
}

/** `undefined` for a pipe, a standard stream, a connection that the program has accepted, and a detached socket. */
function peerOf(socket: net.Socket & { server?: unknown; fd?: number }): string | undefined {
  if (socket.server || socket.fd !== undefined || socket.pending || !socket.remotePort) return undefined;
  return `${socket.remoteAddress}:${socket.remotePort}`;
}

/** A function's run may find a pipe to a child, or a Unix socket, that was opened before it. */
function olderPipeOf(
  socket: net.Socket & { server?: unknown; fd?: number; _handle?: object },
): string | undefined {
  const scope = currentScope();
  if (!scope || scope.tool || familyOf(scope.run) || socket.server || socket.fd !== undefined)
    return undefined;
  if (socket._handle?.constructor.name !== "Pipe") return undefined;
  if (!unobserved(() => callerFiles(allow).some(isCompiler))) return "a pipe that is older than the run";
  captured.add(socket);
  return undefined;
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
