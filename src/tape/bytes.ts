import { closeSync, fstatSync, openSync, readSync } from "node:fs";
import { LRUCache } from "lru-cache";
import { messageOf, RetakeError } from "../base/errors.ts";
import { isGzip, MEMBER_BYTES, MEMBER_HEADER_BYTES, memberLength } from "./members.ts";

/** The size limit for one inflated gzip member. Retake's own members exceed 1 MB only by their last line. */
const MAX_INFLATED_BYTES = 1024 ** 3;
const CACHED_MEMBERS = 8;

/** Random access to bytes. `read` may return fewer than asked for, and returns none only at the end. */
export interface ByteSource {
  readonly size: number;
  read(offset: number, length: number): Buffer;
  close(): void;
}

export function bufferSource(bytes: Buffer): ByteSource {
  return {
    size: bytes.length,
    read: (offset, length) => bytes.subarray(offset, offset + length),
    close() {},
  };
}

/** The file as it is now: what is appended or renamed over it later is not seen. */
export function fileSource(path: string): ByteSource {
  const fd = openSync(path, "r");
  const { size } = fstatSync(fd);
  let isOpen = true;
  return {
    size,
    read(offset, length) {
      if (!isOpen) throw new Error(`${path} was read after it was closed`);
      const bytes = Buffer.allocUnsafe(Math.max(0, Math.min(length, size - offset)));
      return bytes.subarray(0, readSync(fd, bytes, 0, bytes.length, offset));
    },
    close() {
      if (isOpen) closeSync(fd);
      isOpen = false;
    },
  };
}

interface Member {
  at: number;
  length: number;
  plainAt: number;
  plainLength: number;
}

/** The plain bytes of a tape in either form. Offsets are the same before and after it is compressed. */
export function plainBytes(source: ByteSource, label: string): ByteSource {
  if (!isGzip(source.read(0, 2))) return source;

  function inflate(at: number, length: number, expected = MEMBER_BYTES): Buffer {
    try {
      // A chunk size that fits the whole output saves zlib a concatenation.
      const chunkSize = Math.min(expected, 2 * MEMBER_BYTES) + 1024;
      const options = { maxOutputLength: MAX_INFLATED_BYTES, chunkSize };
      return process.getBuiltinModule("node:zlib").gunzipSync(source.read(at, length), options);
    } catch (cause) {
      throw new RetakeError(
        "damaged_tape",
        `${label}: cannot decompress at byte ${at}: ${messageOf(cause)}`,
        {
          hint: "`zcat FILE > saved.retake` keeps the lines before the damage.",
        },
      );
    }
  }

  const members = listMembers(source);
  if (!members) return { ...bufferSource(inflate(0, source.size)), close: source.close };

  const cache = new LRUCache<Member, Buffer>({
    max: CACHED_MEMBERS,
    memoMethod: ({ at, length, plainLength }) => inflate(at, length, plainLength),
  });
  const last = members.at(-1);
  return {
    size: last ? last.plainAt + last.plainLength : 0,
    close: source.close,
    read(offset, length) {
      const member = members.find(({ plainAt, plainLength }) => offset < plainAt + plainLength);
      if (!member) return Buffer.alloc(0);
      const start = offset - member.plainAt;
      return cache.memo(member).subarray(start, start + length);
    },
  };
}

function listMembers(source: ByteSource): Member[] | undefined {
  const members: Member[] = [];
  for (let at = 0, plainAt = 0; at < source.size; ) {
    const length = memberLength(source.read(at, MEMBER_HEADER_BYTES));
    if (length === undefined || length <= MEMBER_HEADER_BYTES || at + length > source.size) return undefined;
    const plainLength = source.read(at + length - 4, 4).readUInt32LE();
    members.push({ at, length, plainAt, plainLength });
    at += length;
    plainAt += plainLength;
  }
  return members;
}

export interface Line {
  /** Without its line feed. */
  bytes: Buffer;
  offset: number;
  /** False for a last line that has no line feed. */
  isWhole: boolean;
}

const LINE_FEED = 0x0a;
const MAX_BLOCK = 1024 * 1024;

export function* lines(source: ByteSource, from = 0): Generator<Line> {
  let offset = from;
  let carried: Buffer[] = [];
  // Small at first, since many callers want a single line.
  for (let position = from, blockSize = 8192; ; blockSize = Math.min(blockSize * 4, MAX_BLOCK)) {
    const block = source.read(position, blockSize);
    if (block.length === 0) break;
    let start = 0;
    for (let end = block.indexOf(LINE_FEED); end >= 0; end = block.indexOf(LINE_FEED, start)) {
      const tail = block.subarray(start, end);
      const bytes = carried.length === 0 ? tail : Buffer.concat([...carried, tail]);
      carried = [];
      yield { bytes, offset, isWhole: true };
      start = end + 1;
      offset = position + start;
    }
    if (start < block.length) carried.push(block.subarray(start));
    position += block.length;
  }
  if (carried.length > 0) yield { bytes: Buffer.concat(carried), offset, isWhole: false };
}
