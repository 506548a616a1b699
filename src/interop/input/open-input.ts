import { createReadStream, statSync } from "node:fs";
import { Readable } from "node:stream";
import { pipeline } from "node:stream/promises";
import { createGunzip } from "node:zlib";
import { messageOf, RetakeError, systemCode } from "../../base/errors.ts";
import { type ByteSource, bufferSource, fileSource } from "../../tape/bytes.ts";
import { isGzip } from "../../tape/members.ts";
import { Input } from "./input.ts";
import { formatLimit, LIMITS } from "./limits.ts";
import { blocks, Spool, slice } from "./spool.ts";

const UTF8_MARK = Buffer.from("\ufeff");
/** A finished tape that was gzipped again has two. */
const MAX_GZIP_LAYERS = 2;

/** A file, or bytes with the name that errors and runs should go by. */
export type InputSource = { path: string } | { name: string; data: Uint8Array | AsyncIterable<Uint8Array> };

export interface OpenOptions {
  /** The most that gzip or a stream may come to. */
  maxBytes?: number | undefined;
  onWarning?: ((message: string) => void) | undefined;
  /** Called as the input is read, with how far that has come. A format may read it more than once. */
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
    bytes = isWhole
      ? bufferSource(Buffer.from(data.buffer, data.byteOffset, data.length))
      : await collect(data);
  } else {
    // A named pipe, as from `<(…)`, can be read only once.
    const isFile = statSync(source.path).isFile();
    bytes = isFile ? fileSource(source.path) : await collect(createReadStream(source.path));
  }

  async function convert(transform: (packed: ByteSource) => Promise<ByteSource>): Promise<void> {
    const packed = bytes;
    bytes = await transform(packed).finally(() => packed.close());
  }
  for (let layer = 0; layer < MAX_GZIP_LAYERS && isGzip(bytes.read(0, 2)); layer++) {
    await convert((packed) => gunzip(packed, label, collect));
  }
  const encoding = utf16Encoding(bytes.read(0, 2));
  if (encoding) await convert((packed) => collect(toUtf8(packed, encoding)));
  if (bytes.read(0, UTF8_MARK.length).equals(UTF8_MARK)) bytes = slice(bytes, UTF8_MARK.length);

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
  // So long a stretch without a quote is one value, or no JSON at all: a gzip bomb need not be unpacked further.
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
  // Whatever fails here also ends `plain`, and is reported from there.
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

/** Known by its byte-order mark or, since JSON opens with a bracket, by the zero beside that. */
function utf16Encoding(start: Buffer): string | undefined {
  const hex = start.toString("hex");
  if (["fffe", "7b00", "5b00"].includes(hex)) return "utf-16le";
  return ["feff", "007b", "005b"].includes(hex) ? "utf-16be" : undefined;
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
