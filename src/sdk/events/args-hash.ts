import { type Exact, parseExact, toExact, writeExact } from "./exact-json.ts";

/** The hash that envelopes carry for a tool's arguments, as a decimal string. */
export function hashArgs(args: unknown): string {
  return hashOf(() => toExact(args));
}

/** The same for arguments still in their JSON text, where `1` and `1.0` differ. */
export function hashArgsText(text: string): string {
  return hashOf(() => parseExact(text));
}

function hashOf(read: () => Exact): string {
  let json = "null";
  try {
    json = writeExact(read());
  } catch {
    // Arguments that are not JSON hash as `null`.
  }
  // Rust ends a hashed string with 0xFF.
  return String(sipHash13(Buffer.concat([Buffer.from(json), Buffer.of(0xff)])));
}

/** SipHash-1-3 with an all-zero key: Rust's `DefaultHasher`. */
function sipHash13(bytes: Buffer): bigint {
  let v0 = 0x736f6d6570736575n;
  let v1 = 0x646f72616e646f6dn;
  let v2 = 0x6c7967656e657261n;
  let v3 = 0x7465646279746573n;

  function round(): void {
    v0 = wrap(v0 + v1);
    v1 = rotate(v1, 13n) ^ v0;
    v0 = rotate(v0, 32n);
    v2 = wrap(v2 + v3);
    v3 = rotate(v3, 16n) ^ v2;
    v0 = wrap(v0 + v3);
    v3 = rotate(v3, 21n) ^ v0;
    v2 = wrap(v2 + v1);
    v1 = rotate(v1, 17n) ^ v2;
    v2 = rotate(v2, 32n);
  }

  const padded = Buffer.alloc(bytes.length - (bytes.length % 8) + 8);
  bytes.copy(padded);
  padded[padded.length - 1] = bytes.length % 256;
  for (let offset = 0; offset < padded.length; offset += 8) {
    const word = padded.readBigUInt64LE(offset);
    v3 ^= word;
    round();
    v0 ^= word;
  }
  v2 ^= 0xffn;
  for (let count = 0; count < 3; count++) round();
  return v0 ^ v1 ^ v2 ^ v3;
}

function wrap(value: bigint): bigint {
  return BigInt.asUintN(64, value);
}

function rotate(value: bigint, bits: bigint): bigint {
  return wrap(value << bits) | (value >> (64n - bits));
}
