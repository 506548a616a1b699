import { mkdtempSync, rmSync } from "node:fs";
import net from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { warnOnce } from "../../base/warn.ts";
import { beforeExitAtOnce } from "../../node/process/exit.ts";
import { unobserved } from "../../node/scope.ts";
import type { Message, Reply } from "./messages.ts";

/** The shortest limit that a system puts on the path of a socket is 104 bytes. */
const MAX_PARENT_BYTES = 70;

export interface Channel {
  address: string;
  close(): void;
}

/**
 * A Unix socket in a folder that only this user can open. Each line that arrives is a list of messages, and gets
 * the reply to the last of them. It keeps no process alive.
 */
export function openChannel(answer: (message: Message) => Reply | Promise<Reply>): Channel {
  const parent = Buffer.byteLength(tmpdir()) > MAX_PARENT_BYTES ? "/tmp" : tmpdir();
  const folder = mkdtempSync(join(parent, "retake-"));
  const address = join(folder, "python");
  const sockets = new Set<net.Socket>();

  async function replyTo(line: string, socket: net.Socket): Promise<void> {
    try {
      const replies = (JSON.parse(line) as Message[]).map(answer);
      socket.write(`${JSON.stringify((await replies.at(-1)) ?? {})}\n`);
    } catch (error) {
      // The client then ends a replay, and lets a recording go on without Retake.
      warnOnce("a Python process could not be served", error);
      socket.destroy();
    }
  }

  const server = net.createServer((socket) => {
    sockets.add(socket.unref().on("close", () => sockets.delete(socket)));
    createInterface(socket)
      .on("line", (line) => unobserved(() => void replyTo(line, socket)))
      .on("error", () => socket.destroy());
  });
  // In a cluster's worker, only an exclusive listener is there at once.
  server.listen({ path: address, exclusive: true }).unref();

  function close(): void {
    beforeExitAtOnce.delete(removeFolder);
    server.close();
    for (const socket of sockets) socket.destroy();
    removeFolder();
  }
  const removeFolder = () => unobserved(() => rmSync(folder, { recursive: true, force: true }));
  beforeExitAtOnce.add(removeFolder);
  return { address, close };
}
