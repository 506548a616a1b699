import type { Transform } from "node:stream";
import { type HeaderList, headerOf } from "../../tape/events.ts";

/**
 * A tape holds a response's text, so that it can be redacted and read. A client below `fetch` expects the
 * compressed bytes: live it gets the server's own, and on replay it may get the text compressed again.
 */

/** The names of the functions in `node:zlib`. With `joins`, pieces that were compressed apart can follow one another. */
const CODINGS: Record<string, { decoder: string; compress: string; joins?: true }> = {
  gzip: { decoder: "createUnzip", compress: "gzipSync", joins: true },
  deflate: { decoder: "createUnzip", compress: "deflateSync" },
  br: { decoder: "createBrotliDecompress", compress: "brotliCompressSync" },
  zstd: { decoder: "createZstdDecompress", compress: "zstdCompressSync" },
};
/** Brotli's default quality takes about a second for each megabyte. */
const FAST_BROTLI = { params: { 1: 1 } };

export class ContentCoding {
  readonly #coding: (typeof CODINGS)[string];
  readonly #zlib = process.getBuiltinModule("node:zlib");
  readonly #decoded: Buffer[] = [];
  readonly #uncompressed: Uint8Array[] = [];
  #decoder: Transform | undefined;

  private constructor(coding: (typeof CODINGS)[string]) {
    this.#coding = coding;
  }

  /** `undefined` for a response that is not compressed, or not in a way that this Node can undo. */
  static of(headers: HeaderList): ContentCoding | undefined {
    const coding = CODINGS[headerOf(headers, "content-encoding")?.toLowerCase() ?? ""];
    const isSupported =
      coding?.decoder !== undefined && coding.decoder in process.getBuiltinModule("node:zlib");
    return isSupported ? new ContentCoding(coding) : undefined;
  }

  /** The text that `chunk` completes. A body that turns out to be damaged is passed on as it is. */
  async decode(chunk: Uint8Array): Promise<Uint8Array> {
    this.#decoder ??= this.#call<Transform>(this.#coding.decoder)
      .on("data", (text: Buffer) => this.#decoded.push(text))
      .on("error", () => {});
    const decoder = this.#decoder;
    if (decoder.destroyed) return chunk;
    await new Promise<void>((resolve) => {
      decoder.once("close", resolve).write(chunk, () => {
        decoder.off("close", resolve);
        resolve();
      });
    });
    while (decoder.read() !== null);
    return decoder.errored ? chunk : Buffer.concat(this.#decoded.splice(0));
  }

  /** Compressing is synchronous, since work in the thread pool would finish out of recorded order. */
  encode(text: Uint8Array): Uint8Array | undefined {
    this.#uncompressed.push(text);
    return this.#coding.joins ? this.flush() : undefined;
  }

  /** Compresses what `encode` has held back. */
  flush(): Uint8Array | undefined {
    if (this.#uncompressed.length === 0) return undefined;
    const { compress } = this.#coding;
    const options = compress.startsWith("brotli") ? FAST_BROTLI : {};
    return this.#call(compress, Buffer.concat(this.#uncompressed.splice(0)), options);
  }

  #call<Result>(name: string, ...args: unknown[]): Result {
    return Reflect.get(this.#zlib, name)(...args);
  }
}
