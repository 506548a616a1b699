import type { Transform } from "node:stream";
import { type HeaderList, headerOf } from "../../tape/events.ts";

/** A tape holds a body as text, so that it can be redacted, read and matched. This undoes `content-encoding`. */

export type Coding = keyof typeof DECODERS;

/** By coding, its name in `node:zlib` and the flush with which a body that stops short is no error. */
const DECODERS = {
  gzip: { create: "createUnzip", sync: "unzipSync", flush: "Z_SYNC_FLUSH" },
  deflate: { create: "createUnzip", sync: "unzipSync", flush: "Z_SYNC_FLUSH" },
  "deflate-raw": { create: "createInflateRaw", sync: "inflateRawSync", flush: "Z_SYNC_FLUSH" },
  br: { create: "createBrotliDecompress", sync: "brotliDecompressSync", flush: "BROTLI_OPERATION_FLUSH" },
  zstd: { create: "createZstdDecompress", sync: "zstdDecompressSync", flush: "ZSTD_e_flush" },
} as const;

const zlib = () => process.getBuiltinModule("node:zlib");

/** The codings that a header value lists, outermost first. There are none if one of them is unknown. */
export function parseCodings(value: string | undefined): Coding[] {
  const names = (value?.toLowerCase().match(/[\w-]+/g) ?? [])
    .map((name) => name.replace(/^x-/, ""))
    .filter((name) => name !== "identity");
  return names.every((name): name is Coding => Object.hasOwn(DECODERS, name)) ? names.reverse() : [];
}

/** The codings of a body that begins with `start`. There are none unless this Node can undo them all. */
export function codingsOf(headers: HeaderList, start: Uint8Array): Coding[] {
  const codings = parseCodings(headerOf(headers, "content-encoding"));
  // Some servers leave out the zlib header, which begins with the method 8, and some send gzip.
  const [first = 0] = start;
  if (codings[0] === "deflate" && (first & 0x0f) !== 8 && first !== 0x1f) codings[0] = "deflate-raw";
  return codings.every((coding) => DECODERS[coding].create in zlib()) ? codings : [];
}

export function createDecoder(coding: Coding): Transform {
  return Reflect.get(zlib(), DECODERS[coding].create)({ chunkSize: 64 * 1024 });
}

/** All the text that a body holds. If it is damaged, `rest` is what follows the last byte that can be decoded. */
export function decodeWhole(body: Buffer, codings: Coding[]): { text: Buffer; rest: Buffer } {
  let text: Buffer = Buffer.alloc(0);
  // zlib keeps back the text that it was writing when it met the damage, so the damage is found by bisection.
  let [good, bad] = [0, body.length + 1];
  for (let length = body.length; length > good; length = (good + bad) >> 1) {
    try {
      text = decode(body.subarray(0, length), codings);
      good = length;
    } catch {
      bad = length;
    }
  }
  return { text, rest: text.length === 0 && good < body.length ? body : body.subarray(good) };
}

export function decodesToMoreThan(maxOutputLength: number, body: Uint8Array, codings: Coding[]): boolean {
  try {
    return decode(body, codings, maxOutputLength).length > maxOutputLength;
  } catch (error) {
    return error instanceof RangeError;
  }
}

function decode(body: Uint8Array, codings: Coding[], maxOutputLength?: number): Buffer {
  return codings.reduce<Buffer>(
    (bytes, coding) => {
      const { sync, flush } = DECODERS[coding];
      return Reflect.get(zlib(), sync)(bytes, {
        finishFlush: Reflect.get(zlib().constants, flush),
        maxOutputLength,
      });
    },
    Buffer.from(body.buffer, body.byteOffset, body.length),
  );
}
