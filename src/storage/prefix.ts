import { crc32 } from "node:zlib";
import { type ByteSource, fileSource } from "../tape/bytes.ts";

/** Tapes are copied between stores as plain bytes, in pieces of this size. */
export const PIECE_BYTES = 1_000_000;

const BLOCK_BYTES = 64 * 1024;

/** The first `size` bytes of a tape. Their CRC-32 shows whether two copies agree, and can be extended. */
export interface Prefix {
  size: number;
  checksum: number;
}

export const EMPTY_PREFIX: Prefix = { size: 0, checksum: 0 };

export function extend({ size, checksum }: Prefix, bytes: Uint8Array): Prefix {
  return { size: size + bytes.length, checksum: bytes.length === 0 ? checksum : crc32(bytes, checksum) };
}

export function isSamePrefix(a: Prefix, b: Prefix): boolean {
  return a.size === b.size && a.checksum === b.checksum;
}

/** The first `size` bytes of `source`, or all of a shorter one. `known` is a prefix that need not be read again. */
export function prefixOf(source: ByteSource, size: number, known = EMPTY_PREFIX): Prefix {
  let prefix = known.size <= size ? known : EMPTY_PREFIX;
  while (prefix.size < Math.min(size, source.size)) {
    const piece = source.read(prefix.size, Math.min(PIECE_BYTES, size - prefix.size));
    if (piece.length === 0) break;
    prefix = extend(prefix, piece);
  }
  return prefix;
}

export function prefixOfFile(path: string): Prefix {
  const source = fileSource(path);
  try {
    return prefixOf(source, source.size);
  } finally {
    source.close();
  }
}

/** The size up to and including the last line feed. */
export function wholeLinesSize(bytes: ByteSource): number {
  for (let end = bytes.size; end > 0; end -= BLOCK_BYTES) {
    const start = Math.max(0, end - BLOCK_BYTES);
    const at = readFully(bytes, start, end - start).lastIndexOf("\n");
    if (at >= 0) return start + at + 1;
  }
  return 0;
}

/** Reads until it has `length` bytes, since one read of a sealed tape ends with its gzip member. */
export function readFully(source: ByteSource, offset: number, length: number): Buffer {
  const pieces: Buffer[] = [];
  for (let done = 0; done < length; ) {
    const piece = source.read(offset + done, length - done);
    if (piece.length === 0) break;
    pieces.push(piece);
    done += piece.length;
  }
  return Buffer.concat(pieces);
}
