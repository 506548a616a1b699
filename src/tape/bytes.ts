import { closeSync, fstatSync, openSync, readSync } from "node:fs";
import { LRUCache } from "lru-cache";
import { messageOf, RetakeError, systemCode } from "../base/errors.ts";
import { OverLimit, overSize, TAPE_LIMITS } from "./limits.ts";
import { isGzip, MEMBER_BYTES, MEMBER_HEADER_BYTES, memberLength } from "./members.ts";

/** Retake's own members exceed 1 MB only by their last line. */
const MAX_MEMBER_BYTES = MEMBER_BYTES + TAPE_LIMITS.textLength;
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

  /** `stated` is the plain length in the trailer of one of Retake's own members. */
  function inflate(at: number, length: number, stated?: number): Buffer {
    if (stated !== undefined && stated > MAX_MEMBER_BYTES) {
      throw new OverLimit(label, overSize(`the gzip member at byte ${at}`, MAX_MEMBER_BYTES));
    }
    try {
      // A chunk size that fits the whole output saves zlib a concatenation.
      const chunkSize = (stated ?? MEMBER_BYTES) + 1024;
      const maxOutputLength = stated === undefined ? TAPE_LIMITS.foreignGzipBytes : stated + 1;
      return process
        .getBuiltinModule("node:zlib")
        .gunzipSync(source.read(at, length), { maxOutputLength, chunkSize });
    } catch (cause) {
      if (stated === undefined && systemCode(cause) === "ERR_BUFFER_TOO_LARGE") {
        const problem = overSize("what another tool gzipped", TAPE_LIMITS.foreignGzipBytes);
        throw new OverLimit(
          label,
          problem,
          "`zcat FILE > plain.retake` gives a tape that has no such limit.",
        );
      }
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
    maxSize: MAX_MEMBER_BYTES,
    sizeCalculation: ({ length }) => Math.min(length + 1, MAX_MEMBER_BYTES),
    memoMethod: ({ at, length, plainLength }) => inflate(at, length, plainLength),
  });
  const last = members.at(-1);
  return {
    size: last ? last.plainAt + last.plainLength : 0,
    close: source.close,
    read(offset, length) {
      const member = memberAt(members, offset);
      if (!member) return Buffer.alloc(0);
      const start = offset - member.plainAt;
      return cache.memo(member).subarray(start, start + length);
    },
  };
}

/** A binary search, since a tape from elsewhere may have a member for every line. */
function memberAt(members: Member[], offset: number): Member | undefined {
  let [low, high] = [0, members.length];
  while (low < high) {
    const middle = (low + high) >>> 1;
    const { plainAt, plainLength } = members[middle] as Member;
    if (offset < plainAt + plainLength) high = middle;
    else low = middle + 1;
  }
  return members[low];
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
const HELD_UNCHECKED_BYTES = 32 * MAX_BLOCK;

/** Throws at a line that is too long to be read. `label` names the source in that error. */
export function* lines(source: ByteSource, from = 0, label = "the tape"): Generator<Line> {
  let offset = from;
  let carried: Buffer[] = [];
  let checkedLineAt = -1;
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
    // A long line's end is found first, so that one past the limit is never held in memory.
    if (position - offset > HELD_UNCHECKED_BYTES && checkedLineAt !== offset) {
      checkedLineAt = offset;
      if (!endsBy(source, position, offset + TAPE_LIMITS.textLength)) {
        throw new OverLimit(label, overSize(`the line at byte ${offset}`, TAPE_LIMITS.textLength));
      }
    }
  }
  if (carried.length > 0) yield { bytes: Buffer.concat(carried), offset, isWhole: false };
}

/** Whether the line that includes `position` ends at or before `limit`. */
function endsBy(source: ByteSource, position: number, limit: number): boolean {
  if (source.size <= limit) return true;
  for (let at = position; at <= limit; ) {
    const block = source.read(at, Math.min(MAX_BLOCK, limit + 1 - at));
    if (block.length === 0 || block.includes(LINE_FEED)) return true;
    at += block.length;
  }
  return false;
}
