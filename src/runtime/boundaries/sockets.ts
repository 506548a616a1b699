import { subscribe } from "node:diagnostics_channel";
import net from "node:net";
import type { UncapturedEvent } from "../../events/tape-events.ts";
import { wrapMethod } from "../platform.ts";
import { currentScope } from "../scope.ts";

/** tsx's loader talks to its launcher over this pipe. */
const COMPILER_PIPE = /tsx-[^\\/]*[\\/]\d+\.pipe$/;
const OTLP_GRPC_PORT = ":4317";

/** Notes connections that no boundary has captured, and blocks them while a run is served from a tape. */
export function guardSockets(): void {
  wrapMethod(net.Socket.prototype, "connect", (original) => {
    return function connect(this: net.Socket, ...args: unknown[]): unknown {
      const scope = currentScope();
      // Inside a tool, a connection is part of a step that replay skips whole.
      if (!scope || scope.tool) return original.apply(this, args);
      const target = targetOf(args);
      if (COMPILER_PIPE.test(target)) return original.apply(this, args);

      const isAllowed = target.endsWith(OTLP_GRPC_PORT)
        ? scope.session.player?.isLive !== false
        : scope.session.allowUncaptured(protocolOnStack(), target);
      if (isAllowed) return original.apply(this, args);
      const error = Object.assign(new Error(`Retake's replay blocked a connection to ${target}`), {
        code: "ECONNREFUSED",
      });
      return this.destroy(error);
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
