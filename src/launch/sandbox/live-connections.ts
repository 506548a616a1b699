import { randomUUID } from "node:crypto";
import net from "node:net";
import { withCapturedSockets } from "../../node/boundaries/sockets.ts";
import { wrapMethod } from "../../node/platform.ts";
import { unobserved } from "../../node/scope.ts";
import { boundSocketPaths, listeningPorts } from "./host.ts";
import { type Destination, dial, gatewayPorts, splice } from "./relay.ts";

type Options = Partial<net.TcpNetConnectOpts & net.IpcNetConnectOpts>;

const LOOPBACK = /^(localhost|127\..*|0\.0\.0\.0|::1?)$/;

/**
 * Sends this thread's connections through the relay whenever `isLive`. Call it before the boundaries are installed,
 * so that it sees only the connections which they allow.
 */
export function relayLiveConnections(workDir: string, isLive: () => boolean): void {
  let isDialling = false;

  function dialRelay(destination: Destination): Promise<net.Socket> {
    isDialling = true;
    try {
      // The relay carries only what the boundaries have allowed, so they must not judge its writes again.
      return withCapturedSockets(() => dial(workDir, destination));
    } finally {
      isDialling = false;
    }
  }

  /** A TLS socket cannot change its kind of handle, so each socket connects to a server of its own kind nearby. */
  function redirect(socket: net.Socket, destination: Destination): Options {
    const remote = dialRelay(destination);
    const server = net.createServer({ allowHalfOpen: true, noDelay: true }, (near) => {
      server.close();
      near.unref().on("error", () => {});
      remote.then(
        (far) => splice(near, far.unref()),
        () => near.destroy(),
      );
    });
    server.unref();
    remote.catch((error: Error) => socket.destroy(error));
    socket.once("close", () => {
      if (server.listening)
        remote.then(
          (far) => far.destroy(),
          () => {},
        );
      server.close();
    });

    // With no host to look up, a server has its address at once.
    if ("path" in destination) {
      const path = `\0retake-${randomUUID()}`;
      server.listen({ path, exclusive: true });
      return { path };
    }
    server.listen({ port: 0, exclusive: true });
    return {
      host: "localhost",
      port: (server.address() as net.AddressInfo).port,
      autoSelectFamily: false,
      localAddress: undefined,
      // The look-up waits for the real connection, so that the socket never connects where that one is refused.
      lookup: (_host, _options, found) =>
        void remote.then(
          () => found(null, "127.0.0.1", 4),
          () => {},
        ),
    };
  }

  function isOwnServer(destination: Destination): boolean {
    if ("path" in destination)
      return !destination.path.startsWith("/") || boundSocketPaths().includes(destination.path);
    const { host, port } = destination;
    return LOOPBACK.test(host) && listeningPorts().includes(port) && !gatewayPorts(workDir).includes(port);
  }

  wrapMethod(net.Socket.prototype, "connect", (original) => {
    return function connect(this: net.Socket, ...args: unknown[]): unknown {
      if (isDialling || !isLive()) return original.apply(this, args);
      const { options, listener } = readArguments(args);
      const { path, host, port } = options;
      const destination = path ? { path } : { host: host || "localhost", port: Number(port) };
      const nearby = unobserved(() => (isOwnServer(destination) ? {} : redirect(this, destination)));
      return original.call(this, { ...options, ...nearby }, listener);
    };
  });
}

/** `net.connect` passes its arguments on as one array. */
function readArguments(args: unknown[]): { options: Options; listener: unknown } {
  const given = Array.isArray(args[0]) ? (args[0] as unknown[]) : args;
  const [first, second] = given;
  const listener = given.find((argument) => typeof argument === "function");
  if (typeof first === "object" && first !== null) return { options: first, listener };
  if (Number.isNaN(Number(first))) return { options: { path: String(first) }, listener };
  return {
    options: { port: Number(first), host: typeof second === "string" ? second : "localhost" },
    listener,
  };
}
