import { readFileSync, readlinkSync } from "node:fs";
import type { Socket } from "node:net";
import { attempt } from "../../base/attempt.ts";
import { tryListing } from "../../storage/temporary-folders.ts";
import { processTree } from "../program/process-tree.ts";

const INODE_COLUMN = 9;

/** Whether a process below this one made a connection on loopback. Only Linux says, so elsewhere any process passes. */
export function isFromOwnTree({ remotePort, localPort }: Socket): boolean {
  if (process.platform !== "linux") return true;
  const portOf = (address = "") => Number.parseInt(address.slice(address.indexOf(":") + 1), 16);
  const peers = ["tcp", "tcp6"]
    .flatMap((table) => attempt(() => readFileSync(`/proc/self/net/${table}`, "utf8").split("\n")) ?? [])
    .map((row) => row.trim().split(/\s+/))
    .filter(([, local, remote]) => portOf(local) === remotePort && portOf(remote) === localPort)
    .map((columns) => `socket:[${columns[INODE_COLUMN]}]`);
  return processTree(process.pid).some((pid) => openFilesOf(pid).some((file) => peers.includes(file)));
}

function openFilesOf(pid: number): string[] {
  const descriptors = tryListing(`/proc/${pid}/fd`);
  return descriptors.flatMap((fd) => attempt(() => readlinkSync(`/proc/${pid}/fd/${fd}`)) ?? []);
}
