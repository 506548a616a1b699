import { createReadStream, statSync } from "node:fs";
import { Readable } from "node:stream";
import { pipeline } from "node:stream/promises";
import { createGunzip } from "node:zlib";
import { getBOMEncoding } from "@exodus/bytes/encoding-lite.js";
import { asBuffer } from "../../base/bytes.ts";
import { messageOf, RetakeError, systemCode } from "../../base/errors.ts";
import { type ByteSource, bufferSource, fileSource } from "../../tape/bytes.ts";
import { isGzip } from "../../tape/members.ts";
import { Input } from "./input.ts";
import { formatLimit, LIMITS } from "./limits.ts";
import { blocks, Spool, slice } from "./spool.ts";

const UTF8_MARK_BYTES = 3;
const ZSTD_MAGIC = Buffer.of(0x28, 0xb5, 0x2f, 0xfd);
/** The decoder unpacks all that it is given at once, and this much can come to 128 MiB. */
const ZSTD_STEP_BYTES = 4096;

/** A file, or bytes with the name to use in errors and for runs. */
export type InputSource = { path: string } | { name: string; data: Uint8Array | AsyncIterable<Uint8Array> };

export interface OpenOptions {
  /** The size limit for a stream, or for gzip once unpacked. */
  maxBytes?: number | undefined;
  onWarning?: ((message: string) => void) | undefined;
  /** Called as the input is read, with the position reached. A format may read it more than once. */
  onProgress?: ((label: string, bytes: number, total: number | undefined) => void) | undefined;
}

/** Close the input when done. */
export async function openInput(source: InputSource, options: OpenOptions = {}): Promise<Input> {
  const path = "path" in source ? source.path : undefined;
  const label = "path" in source ? source.path : source.name;
  const collect = (chunks: AsyncIterable<Uint8Array>) => spoolChunks(chunks, label, options);

  let bytes: ByteSource;
  if ("data" in source) {
    const { data } = source;
    const isWhole = data instanceof Uint8Array;
    bytes = isWhole ? bufferSource(asBuffer(data)) : await collect(data);
  } else {
    // A named pipe, as from `<(…)`, can be read only once.
    const isFile = statSync(source.path).isFile();
    bytes = isFile ? fileSource(source.path) : await collect(createReadStream(source.path));
  }

  async function convert(transform: (packed: ByteSource) => Promise<ByteSource>): Promise<void> {
    const packed = bytes;
    bytes = await transform(packed).finally(() => packed.close());
  }
  if (isGzip(bytes.read(0, 2))) await convert((packed) => gunzip(packed, label, collect));
  else if (ZSTD_MAGIC.equals(bytes.read(0, ZSTD_MAGIC.length)))
    await convert((packed) => collect(unzstd(packed, label)));
  const encoding = getBOMEncoding(bytes.read(0, UTF8_MARK_BYTES));
  // UTF-8 needs no copy, so a plain file is read in place.
  if (encoding === "utf-8") bytes = slice(bytes, UTF8_MARK_BYTES);
  else if (encoding) await convert((packed) => collect(toUtf8(packed, encoding)));

  return new Input(withProgress(bytes, label, options), label, { path, onWarning: options.onWarning });
}

async function spoolChunks(
  chunks: AsyncIterable<Uint8Array>,
  label: string,
  { maxBytes = LIMITS.expandedBytes, onProgress }: OpenOptions,
): Promise<ByteSource> {
  const spool = new Spool();
  const tooLarge = (problem: string) =>
    new RetakeError("bad_input", `${label}: ${problem}`, { hint: "Split it into smaller files." });
  // A very long stretch without a quote is one value or not JSON. Refusing it here stops a gzip bomb early.
  let unquoted = 0;
  try {
    for await (const chunk of chunks) {
      unquoted = chunk.includes(0x22) ? 0 : unquoted + chunk.length;
      if (unquoted > LIMITS.recordBytes) {
        throw tooLarge(`a record is larger than ${formatLimit(LIMITS.recordBytes)}, which is the limit`);
      }
      if (spool.size + chunk.length > maxBytes) {
        throw tooLarge(`it comes to more than ${formatLimit(maxBytes)}, which is the limit`);
      }
      spool.write(chunk);
      onProgress?.(label, spool.size, undefined);
    }
    return spool.source();
  } catch (error) {
    spool.close();
    throw error;
  }
}

async function gunzip(
  packed: ByteSource,
  label: string,
  collect: (chunks: AsyncIterable<Uint8Array>) => Promise<ByteSource>,
): Promise<ByteSource> {
  const plain = createGunzip({ chunkSize: 256 * 1024 });
  // A failure here also destroys `plain`, so `collect` reports it.
  const fed = pipeline(Readable.from(blocks(packed), { highWaterMark: 1 }), plain).catch(() => {});
  try {
    return await collect(plain);
  } catch (cause) {
    if (!systemCode(cause)?.startsWith("Z_")) throw cause;
    throw new RetakeError("bad_input", `${label}: the gzip data is damaged: ${messageOf(cause)}`, {
      hint: "`zcat FILE | retake import -` reads what comes before the damage.",
    });
  } finally {
    await fed;
  }
}

/** Node 20 has no zstd of its own. */
async function* unzstd(packed: ByteSource, label: string): AsyncGenerator<Uint8Array> {
  const { Decompress } = await import("fzstd");
  const unpacked: Uint8Array[] = [];
  const decoder = new Decompress((chunk) => void unpacked.push(chunk));
  for (let offset = 0; offset < packed.size; offset += ZSTD_STEP_BYTES) {
    const step = new Uint8Array(packed.read(offset, ZSTD_STEP_BYTES));
    try {
      decoder.push(step, offset + ZSTD_STEP_BYTES >= packed.size);
    } catch (cause) {
      throw new RetakeError("bad_input", `${label}: the zstd data is damaged: ${messageOf(cause)}`, {
        hint: "`zstdcat FILE | retake import -` reads what comes before the damage.",
      });
    }
    yield* unpacked.splice(0);
  }
}

async function* toUtf8(bytes: ByteSource, encoding: string): AsyncGenerator<Uint8Array> {
  const decoder = new TextDecoder(encoding);
  for (const block of blocks(bytes)) yield Buffer.from(decoder.decode(block, { stream: true }));
}

function withProgress(bytes: ByteSource, label: string, { onProgress }: OpenOptions): ByteSource {
  if (!onProgress) return bytes;
  return {
    ...bytes,
    read(offset, length) {
      onProgress(label, offset, bytes.size);
      return bytes.read(offset, length);
    },
  };
}
