import type { Transform } from "node:stream";
import { asBuffer } from "../../base/bytes.ts";
import { type HeaderList, headerOf } from "../../tape/events.ts";
import { awsChunkReader, startsAwsChunk } from "./aws-chunked.ts";
import { unzstd } from "./zstd.ts";

/** A tape holds a body as text, so that it can be redacted, read and matched. This undoes `content-encoding`. */

export type Compression = keyof typeof DECODERS;
export type Coding = Compression | "aws-chunked";

/** The most text that is decoded at once. No body that is stored whole is longer. */
const MAX_TEXT_BYTES = 128 * 1024 * 1024;
/** The most text that is recovered from a damaged body, which has to be decoded many times. */
export const MAX_SALVAGED_BYTES = 4 * 1024 * 1024;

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
export function parseCodings(value: string | undefined): Compression[] {
  const names = namesIn(value);
  return names.every(isCompression) ? names : [];
}

/** Whether `coding` is zstd, and this Node has no decoder of its own for that. */
export function needsZstdReader(coding: Coding): boolean {
  return coding === "zstd" && !(DECODERS.zstd.create in zlib());
}

/** The codings of a body that begins with `start`, outermost first. A name that is no known compression is skipped. */
export function codingsOf(headers: HeaderList, start: Uint8Array): Coding[] {
  const names = namesIn(headerOf(headers, "content-encoding"));
  const codings = names.filter(isCompression);
  if (codings.length === 0) return [];
  // S3 keeps this name on an object after it has removed the framing, and clients list it first or last.
  if (names.includes("aws-chunked") && startsAwsChunk(start)) return ["aws-chunked", ...codings];
  // Some servers leave out the zlib header, which begins with the method 8, and some send gzip.
  const [first = 0] = start;
  if (codings[0] === "deflate" && (first & 0x0f) !== 8 && first !== 0x1f) codings[0] = "deflate-raw";
  return codings;
}

export function createDecoder(coding: Coding): Transform {
  if (coding !== "aws-chunked") return Reflect.get(zlib(), DECODERS[coding].create)({ chunkSize: 64 * 1024 });
  const read = awsChunkReader();
  const { Transform } = process.getBuiltinModule("node:stream");
  return new Transform({ transform: (bytes, _encoding, done) => done(null, read(bytes)) });
}

/** A whole body without the codings that its headers name. */
export function decompressed(body: Buffer, headers: HeaderList): Buffer {
  const codings = codingsOf(headers, body);
  return codings.length === 0 ? body : decodeWhole(body, codings);
}

/** All the text that a body holds. If it is damaged, what cannot be decoded follows as it is. */
export function decodeWhole(body: Buffer, codings: Coding[]): Buffer {
  try {
    return decode(body, codings, MAX_TEXT_BYTES);
  } catch {
    const { text, rest } = salvage(body, codings);
    return rest ? Buffer.concat([text, rest]) : text;
  }
}

/**
 * The text of a damaged body, and as `rest` what follows the last byte that can be decoded. There is no `rest` where
 * the text was cut at the limit, since it would be compressed text that nobody has searched for secrets.
 */
export function salvage(body: Buffer, codings: Coding[]): { text: Buffer; rest?: Buffer } {
  let text: Buffer = Buffer.alloc(0);
  let isCut = false;
  // zlib keeps back the text that it was writing when it met the damage, so the damage is found by bisection.
  let [good, bad] = [0, body.length + 1];
  for (let length = body.length; length > good; length = (good + bad) >> 1) {
    try {
      text = decode(body.subarray(0, length), codings, MAX_SALVAGED_BYTES);
      good = length;
    } catch (error) {
      isCut ||= error instanceof RangeError;
      bad = length;
    }
  }
  if (isCut) return { text };
  return { text, rest: text.length === 0 && good < body.length ? body : body.subarray(good) };
}

export function decodesToMoreThan(maxOutputLength: number, body: Uint8Array, codings: Coding[]): boolean {
  try {
    return decode(body, codings, maxOutputLength).length > maxOutputLength;
  } catch (error) {
    return error instanceof RangeError;
  }
}

function decode(body: Uint8Array, codings: Coding[], maxOutputLength: number): Buffer {
  return codings.reduce<Buffer>((bytes, coding) => {
    if (coding === "aws-chunked") return awsChunkReader()(bytes);
    if (needsZstdReader(coding)) return unzstd(bytes, maxOutputLength);
    const { sync, flush } = DECODERS[coding];
    return Reflect.get(zlib(), sync)(bytes, {
      finishFlush: Reflect.get(zlib().constants, flush),
      maxOutputLength,
    });
  }, asBuffer(body));
}

function namesIn(value: string | undefined): string[] {
  return (value?.toLowerCase().match(/[\w-]+/g) ?? [])
    .map((name) => name.replace(/^x-/, ""))
    .filter((name) => name !== "identity")
    .reverse();
}

function isCompression(name: string): name is Compression {
  return Object.hasOwn(DECODERS, name);
}
