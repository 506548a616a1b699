import { type Compression, parseCodings } from "../../engine/kinds/http-coding.ts";

/**
 * A client below `fetch` decodes a response by itself. Where a tape has only the text, replay frames that in the
 * uncompressed blocks that every format has. zlib cannot do this: its streams finish in the thread pool, out of
 * recorded order, and its synchronous functions cannot continue a body.
 */

interface Format {
  start: number[];
  block(length: number): number[];
  checksum?(text: Uint8Array, soFar: number | undefined): number;
  end(checksum: number, length: number): number[];
}

const MAX_BLOCK_BYTES = 0xffff;
/** No format allows a block to begin with this byte. */
const DAMAGE = Buffer.of(0xff);

const littleEndian = (value: number, length: number) =>
  Array.from({ length }, (_, at) => (value >>> (8 * at)) & 0xff);
const deflateBlock = (length: number) => [0, ...littleEndian(length, 2), ...littleEndian(~length, 2)];
const DEFLATE_END = [1, 0, 0, 0xff, 0xff];

/** RFC 1952, 1950, 1951, 7932 and 8878. */
const FORMATS: Record<Compression, Format> = {
  gzip: {
    start: [0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 0xff],
    block: deflateBlock,
    checksum: (text, soFar) => process.getBuiltinModule("node:zlib").crc32(text, soFar),
    end: (crc, length) => [...DEFLATE_END, ...littleEndian(crc, 4), ...littleEndian(length, 4)],
  },
  deflate: {
    start: [0x78, 0x01],
    block: deflateBlock,
    checksum: adler32,
    end: (adler) => [...DEFLATE_END, ...littleEndian(adler, 4).reverse()],
  },
  "deflate-raw": { start: [], block: deflateBlock, end: () => DEFLATE_END },
  br: { start: [0x0c], block: (length) => littleEndian(((length - 1) << 3) | (1 << 19), 3), end: () => [3] },
  zstd: {
    start: [0x28, 0xb5, 0x2f, 0xfd, 0, 0x38],
    block: (length) => littleEndian(length << 3, 3),
    end: () => [1, 0, 0],
  },
};

export class BodyFramer {
  /** Innermost first. */
  #layers: Layer[] | undefined;

  /** `coding` is a value of `content-encoding`. If it turns to "identity" midway, the body was damaged there. */
  encode(text: Uint8Array, coding: string | undefined): Uint8Array {
    if (coding === "identity" && this.#layers?.length) {
      this.#layers = [];
      return Buffer.concat([DAMAGE, text]);
    }
    if (text.length === 0) return text;
    this.#layers ??= parseCodings(coding)
      .reverse()
      .map((name) => new Layer(FORMATS[name]));
    return this.#layers.reduce((bytes, layer) => layer.encode(bytes), text);
  }

  end(): Uint8Array {
    const close = (inner: Uint8Array, layer: Layer) => Buffer.concat([layer.encode(inner), layer.end()]);
    return (this.#layers ?? []).reduce(close, new Uint8Array());
  }
}

class Layer {
  readonly #format: Format;
  #checksum: number | undefined;
  #length = 0;

  constructor(format: Format) {
    this.#format = format;
  }

  encode(text: Uint8Array): Uint8Array {
    const { start, block, checksum } = this.#format;
    const parts: Uint8Array[] = this.#length === 0 ? [Buffer.from(start)] : [];
    for (let at = 0; at < text.length; at += MAX_BLOCK_BYTES) {
      const part = text.subarray(at, at + MAX_BLOCK_BYTES);
      parts.push(Buffer.from(block(part.length)), part);
      this.#checksum = checksum?.(part, this.#checksum);
    }
    this.#length += text.length;
    return Buffer.concat(parts);
  }

  end(): Uint8Array {
    return Buffer.from(this.#format.end(this.#checksum ?? 0, this.#length));
  }
}

function adler32(text: Uint8Array, soFar = 1): number {
  let [low, high] = [soFar & 0xffff, soFar >>> 16];
  for (const byte of text) {
    low = (low + byte) % 65521;
    high = (high + low) % 65521;
  }
  return ((high << 16) | low) >>> 0;
}
