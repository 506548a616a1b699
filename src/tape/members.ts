import { promisify } from "node:util";

/**
 * A finished tape is a series of gzip members. Each carries its own compressed length in a gzip extra field,
 * so that a reader can list them all without inflating any.
 */
export const MEMBER_BYTES = 1_000_000;
/** Members double from this size, so that the header and the first steps cost little to reach. */
export const FIRST_MEMBER_BYTES = 62_500;
/** More memory and one output buffer make compression faster, and the result no larger. */
const ZLIB_OPTIONS = { memLevel: 9, chunkSize: MEMBER_BYTES / 4 };
export const MEMBER_HEADER_BYTES = 20;

const PLAIN_HEADER_BYTES = 10;
const FLAGS_AT = 3;
const HAS_EXTRA = 0x04;
/** XLEN 8, subfield "RT", 4 bytes of data. */
const EXTRA_PREFIX = Buffer.from([8, 0, 0x52, 0x54, 4, 0]);
const LENGTH_AT = PLAIN_HEADER_BYTES + EXTRA_PREFIX.length;

export function isGzip(start: Uint8Array): boolean {
  return start[0] === 0x1f && start[1] === 0x8b;
}

export function compressMember(lines: Uint8Array): Buffer {
  return withLength(process.getBuiltinModule("node:zlib").gzipSync(lines, ZLIB_OPTIONS));
}

export async function compressMemberAsync(lines: Uint8Array): Promise<Buffer> {
  return withLength(await promisify(process.getBuiltinModule("node:zlib").gzip)(lines, ZLIB_OPTIONS));
}

function withLength(plain: Buffer): Buffer {
  const member = Buffer.concat([
    plain.subarray(0, PLAIN_HEADER_BYTES),
    EXTRA_PREFIX,
    Buffer.alloc(4),
    plain.subarray(PLAIN_HEADER_BYTES),
  ]);
  member[FLAGS_AT] = HAS_EXTRA;
  member.writeUInt32LE(member.length, LENGTH_AT);
  return member;
}

/** The compressed length that a member's header states, or `undefined` where another tool wrote it. */
export function memberLength(header: Buffer): number | undefined {
  const isOurs =
    header.length === MEMBER_HEADER_BYTES &&
    isGzip(header) &&
    header[FLAGS_AT] === HAS_EXTRA &&
    EXTRA_PREFIX.equals(header.subarray(PLAIN_HEADER_BYTES, LENGTH_AT));
  return isOurs ? header.readUInt32LE(LENGTH_AT) : undefined;
}
