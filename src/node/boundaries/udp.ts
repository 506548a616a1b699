import type { Socket } from "node:dgram";
import { wrapMethod } from "../platform.ts";
import { currentEngine } from "../scope.ts";

/** Notes datagrams, and blocks them while a run is served from a tape. The socket may be older than the run. */
export function install(): void {
  const { prototype } = process.getBuiltinModule("node:dgram").Socket;
  // Joining a multicast group sends a report to the network.
  for (const name of ["send", "addMembership", "addSourceSpecificMembership"] as const) {
    wrapMethod(prototype, name, (original) => {
      return function wrapper(this: Socket, ...args: unknown[]): unknown {
        const engine = currentEngine();
        const target = engine && (name === "send" ? destinationOf(this, args) : String(args[0]));
        if (!target || !engine.blocked({ what: "udp", target })) return original.apply(this, args);
        throw new Error(`Retake's replay blocked UDP with ${target}`);
      };
    });
  }
}

/** The arguments are a message, perhaps its offset and length, and a port and address unless it is connected. */
function destinationOf(socket: Socket, [, ...rest]: unknown[]): string {
  try {
    const { address, port } = socket.remoteAddress();
    return `${address}:${port}`;
  } catch {
    const given = rest.filter((argument) => typeof argument !== "function");
    const [port, address] = given.length > 2 ? given.slice(2) : given;
    return `${address || "localhost"}:${port}`;
  }
}
