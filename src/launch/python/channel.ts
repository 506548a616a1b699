import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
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

/** The folders of open channels. A child that is left running never closes its own. */
const folders = new Set<string>();

function removeFolder(folder: string): void {
  folders.delete(folder);
  unobserved(() => rmSync(folder, { recursive: true, force: true }));
}

function removeFolders(): void {
  for (const folder of folders) removeFolder(folder);
}

export interface Channel {
  address: string;
  /** Tells the clients that no reply will come until the returned function is called, and leaves them `welcome`. */
  block(welcome: object): () => void;
  close(): void;
}

/**
 * A Unix socket in a folder that only this user can open. Each line that arrives is a list of messages, and gets
 * the reply to the last of them. It keeps no process alive.
 */
export function openChannel(answer: (message: Message) => Reply | Promise<Reply>): Channel {
  const parent = Buffer.byteLength(tmpdir()) > MAX_PARENT_BYTES ? "/tmp" : tmpdir();
  const folder = mkdtempSync(join(parent, "retake-"));
  folders.add(folder);
  if (!beforeExitAtOnce.has(removeFolders)) process.on("exit", removeFolders);
  beforeExitAtOnce.add(removeFolders);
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
    server.close();
    for (const socket of sockets) socket.destroy();
    removeFolder(folder);
  }

  function block(welcome: object): () => void {
    const file = `${address}.blocked`;
    writeFileSync(file, JSON.stringify(welcome));
    return () => rmSync(file, { force: true });
  }
  return { address, block, close };
}
