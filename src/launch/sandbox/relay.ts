import { once } from "node:events";
import { closeSync, openSync, readFileSync, writeFileSync } from "node:fs";
import net from "node:net";
import { join } from "node:path";
import { messageOf, systemCode } from "../../base/errors.ts";
import { listeningPorts } from "./host.ts";

/**
 * The only way out of a sandbox that has its own network: a Unix socket in the work folder, at which the controller
 * makes connections on request. Each side sends one line of JSON, and after that the bytes are the connection's.
 */

export type Destination = { host: string; port: number } | { path: string };
type Answer = { error?: { message: string; code: string | undefined } };

const WEB_PORTS = [80, 443];
const NEWLINE = 0x0a;

/** Returns the function that ends the relay and its connections. */
export async function serveRelay(
  workDir: string,
  { opensAtCut }: { opensAtCut: boolean },
): Promise<() => void> {
  const ports = opensAtCut ? [...new Set([...WEB_PORTS, ...listeningPorts()])] : [];
  writeFileSync(join(workDir, "gateway-ports"), JSON.stringify(ports));
  const clients = new Set<net.Socket>();
  const server = net.createServer({ allowHalfOpen: true }, (client) => {
    clients.add(client);
    client.on("error", () => {}).on("close", () => clients.delete(client));
    connectOnRequest(client).catch((error: unknown) => {
      const answer: Answer = { error: { message: messageOf(error), code: systemCode(error) } };
      client.end(`${JSON.stringify(answer)}\n`);
    });
  });
  const folder = openSync(workDir, "r");
  await once(server.listen(socketIn(folder)), "listening");
  return () => {
    server.close(() => closeSync(folder));
    for (const client of clients) client.destroy();
  };
}

async function connectOnRequest(client: net.Socket): Promise<void> {
  const destination = (await readLine(client)) as Destination;
  const remote = net.connect({ ...destination, allowHalfOpen: true, noDelay: true });
  client.on("close", () => remote.connecting && remote.destroy());
  await once(remote, "connect");
  client.write("{}\n");
  splice(client, remote);
}

/** Rejects as a connection from outside the sandbox would have failed. */
export async function dial(workDir: string, destination: Destination): Promise<net.Socket> {
  const folder = openSync(workDir, "r");
  const socket = net.connect({ path: socketIn(folder), allowHalfOpen: true }).on("error", () => {});
  closeSync(folder);
  socket.write(`${JSON.stringify(destination)}\n`);
  const { error } = (await readLine(socket)) as Answer;
  if (!error) return socket;
  socket.destroy();
  throw Object.assign(new Error(error.message), { code: error.code });
}

/** Passes each socket's bytes and its end to the other. */
export function splice(one: net.Socket, other: net.Socket): void {
  for (const [from, to] of [
    [one, other],
    [other, one],
  ] as const) {
    from.on("error", () => to.destroy()).on("close", () => to.destroySoon());
    from.pipe(to);
  }
}

/** The ports at which the gateway listens in the sandbox. */
export function gatewayPorts(workDir: string): number[] {
  return JSON.parse(readFileSync(join(workDir, "gateway-ports"), "utf8")) as number[];
}

/** A socket's path may have only 107 bytes, and the work folder's may be longer. */
function socketIn(folder: number): string {
  return `/proc/self/fd/${folder}/relay`;
}

/** Leaves the socket paused, with all that follows the line still to be read. */
function readLine(socket: net.Socket): Promise<unknown> {
  return new Promise<string>((resolve, reject) => {
    const bytes: number[] = [];
    function read(): void {
      for (let byte: Buffer | null = socket.read(1); byte; byte = socket.read(1)) {
        if (byte[0] === NEWLINE) {
          socket.off("readable", read);
          resolve(Buffer.from(bytes).toString());
          return;
        }
        bytes.push(...byte);
      }
    }
    socket.on("readable", read).on("close", () => reject(new Error("The sandbox's relay has closed")));
  }).then(JSON.parse);
}
