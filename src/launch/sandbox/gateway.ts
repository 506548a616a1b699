// Runs in a fork's sandbox, and from the cut on passes connections of programs with no first wall to the relay.
// Built as dist/gateway.js.
import { createSocket } from "node:dgram";
import { getServers } from "node:dns";
import { once } from "node:events";
import { closeSync, openSync, writeSync } from "node:fs";
import net from "node:net";
import { WorkDir } from "../work-dir.ts";
import { dial, gatewayPorts, splice } from "./relay.ts";

const DNS = { port: 53, headerBytes: 12, isResponse: 0x8000, refused: 5 };

const [workDir = ""] = process.argv.slice(2);
const isOpen = () => new WorkDir(workDir).isPastCut;

async function forwardPort(port: number): Promise<void> {
  const server = net.createServer({ allowHalfOpen: true, noDelay: true }, (client) => {
    client.on("error", () => {});
    if (!isOpen()) return void client.resetAndDestroy();
    // The address at which the connection arrived is the one that the program asked for.
    const host = (client.localAddress ?? "").replace(/^::ffff:/, "");
    dial(workDir, { host, port }).then(
      (remote) => splice(client, remote),
      () => client.resetAndDestroy(),
    );
  });
  await once(server.listen(port), "listening");
}

async function forwardNameServer(host: string): Promise<void> {
  const socket = createSocket("udp4", async (query, { port, address }) => {
    if (query.length < DNS.headerBytes) return;
    const answer = isOpen() ? await ask(host, query).catch(() => undefined) : undefined;
    socket.send(answer ?? refusalOf(query), port, address, () => {});
  });
  await once(socket.bind(DNS.port, host), "listening");
}

/** The relay carries streams, and over TCP a DNS message follows its length. */
async function ask(host: string, query: Buffer): Promise<Buffer | undefined> {
  const server = await dial(workDir, { host, port: DNS.port });
  const length = Buffer.alloc(2);
  length.writeUInt16BE(query.length);
  server.write(Buffer.concat([length, query]));
  let received = Buffer.alloc(0);
  for await (const chunk of server) {
    received = Buffer.concat([received, chunk]);
    if (received.length >= 2 && received.length >= 2 + received.readUInt16BE()) return received.subarray(2);
  }
  return undefined;
}

/** With no answer at all, a look-up would wait for seconds. */
function refusalOf(query: Buffer): Buffer {
  const refusal = Buffer.from(query);
  refusal.writeUInt16BE(query.readUInt16BE(2) | DNS.isResponse | DNS.refused, 2);
  return refusal;
}

// The program's handlers for these signals may still use the network.
for (const signal of ["SIGINT", "SIGQUIT", "SIGTERM", "SIGHUP"]) process.on(signal, () => {});
await Promise.all(gatewayPorts(workDir).map(forwardPort));
// A name server on another host can be imitated only where `ip` has made every address local.
await Promise.allSettled(getServers().filter(net.isIPv4).map(forwardNameServer));
writeSync(1, "listening");
closeSync(1);
// A socket would take the free descriptor, and Node never closes a standard one.
openSync("/dev/null", "w");
