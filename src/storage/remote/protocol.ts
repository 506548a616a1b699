import { crc32 } from "node:zlib";
import type { JsonObject } from "../../base/json.ts";
import type { ByteSource } from "../../tape/bytes.ts";

/** How tapes move between a store and a team server: as their plain bytes, a piece at a time. */

export const PIECE_BYTES = 1_000_000;

/** A live tape's sender reports at least this often, and is taken for dead after several silent periods. */
export const HEARTBEAT_MS = 15_000;

/** `stopped`: its writer has gone without sealing it. `sealed`: it will never change. */
export const STAGES = ["live", "stopped", "sealed"] as const;
export type Stage = (typeof STAGES)[number];

/** The first `size` bytes of a tape. Their CRC-32 tells whether two copies agree, and can be carried forward. */
export interface Prefix {
  size: number;
  checksum: number;
}

export const EMPTY_PREFIX: Prefix = { size: 0, checksum: 0 };

export interface RemoteTape extends Prefix {
  id: string;
  stage: Stage;
  sidecar: JsonObject;
}

/** One project's tapes as bytes, as a server keeps them and as its client sees them. */
export interface Archive {
  state(id: string): Promise<RemoteTape | undefined>;
  /** Resolves once durable. `undefined`, with nothing added, unless the tape is just `after` and not sealed. */
  append(id: string, after: Prefix, bytes: Buffer, stage: Stage): Promise<RemoteTape | undefined>;
  /** Some of the bytes from `offset` on, and none only at the end. */
  read(id: string, offset: number): Promise<Buffer>;
  updateSidecar(id: string, fields: JsonObject): Promise<void>;
  remove(id: string): Promise<void>;
}

export function extend({ size, checksum }: Prefix, bytes: Uint8Array): Prefix {
  return { size: size + bytes.length, checksum: bytes.length === 0 ? checksum : crc32(bytes, checksum) };
}

export function isSamePrefix(a: Prefix, b: Prefix): boolean {
  return a.size === b.size && a.checksum === b.checksum;
}

/** Shorter than `size` where the source is. `known` is a prefix of it that need not be read again. */
export function prefixOf(source: ByteSource, size: number, known = EMPTY_PREFIX): Prefix {
  let prefix = known.size <= size ? known : EMPTY_PREFIX;
  while (prefix.size < Math.min(size, source.size)) {
    const piece = source.read(prefix.size, Math.min(PIECE_BYTES, size - prefix.size));
    if (piece.length === 0) break;
    prefix = extend(prefix, piece);
  }
  return prefix;
}
