import type { Transform } from "node:stream";
import type { Data } from "../../engine/boundary.ts";
import {
  type Coding,
  codingsOf,
  createDecoder,
  MAX_SALVAGED_BYTES,
  needsZstdReader,
  salvage,
} from "../../engine/kinds/http-coding.ts";
import { zstdReader } from "../../engine/kinds/zstd.ts";
import { MAX_ENCODED_BYTES } from "../../engine/recorder.ts";
import type { HeaderList } from "../../tape/events.ts";
import { unobserved } from "../scope.ts";

/** A chunk can decode to a thousand times its size, so its text comes in pieces of about this much. */
const PIECE_BYTES = 256 * 1024;
const NOTHING = Buffer.alloc(0);

interface Decoder {
  decode(chunk: Uint8Array): Iterable<Uint8Array> | AsyncIterable<Uint8Array>;
}

/** Gives the text of a compressed body as it streams, together with the bytes that it came from. */
export class BodyDecoder {
  readonly #codings: Coding[];
  readonly #decoders: Decoder[];
  /** The body so far, while it is short enough for a tape to keep. */
  #body: Uint8Array[] | undefined = [];
  #bodyBytes = 0;
  #textBytes = 0;
  #isOpaque: boolean;

  constructor(headers: HeaderList, firstChunk: Uint8Array) {
    this.#codings = codingsOf(headers, firstChunk);
    this.#decoders = this.#codings.map((coding) =>
      needsZstdReader(coding) ? { decode: unobserved(zstdReader) } : new ChunkDecoder(coding),
    );
    this.#isOpaque = this.#codings.length === 0;
  }

  /** The last piece carries the whole of `chunk`. Take every piece before the next call. */
  async *decode(chunk: Uint8Array): AsyncGenerator<Data> {
    if (this.#isOpaque) return yield opaque(chunk, chunk);
    this.#bodyBytes += chunk.length;
    if (this.#bodyBytes > MAX_ENCODED_BYTES) this.#body = undefined;
    this.#body?.push(chunk);

    const texts: Uint8Array[] = [];
    let length = 0;
    try {
      for await (const text of through(this.#decoders, chunk)) {
        if (length >= PIECE_BYTES) {
          yield this.#piece(Buffer.concat(texts.splice(0)), NOTHING);
          length = 0;
        }
        texts.push(text);
        length += text.length;
      }
    } catch {
      return yield* this.#damaged(chunk);
    }
    yield this.#piece(Buffer.concat(texts), chunk);
  }

  /** Whatever can still be decoded must pass as text, or a secret in it would reach the tape compressed. */
  *#damaged(chunk: Uint8Array): Generator<Data> {
    this.#isOpaque = true;
    const body = this.#textBytes < MAX_SALVAGED_BYTES ? this.#body : undefined;
    const { text, rest } = body ? salvage(Buffer.concat(body), this.#codings) : { text: NOTHING };
    if (text.length > this.#textBytes) yield this.#piece(text.subarray(this.#textBytes), NOTHING);
    // Some text was never searched. A piece without `encoded` keeps all the compressed bytes off the tape.
    if (!rest) yield { ...this.#piece(NOTHING, NOTHING), encoded: undefined };
    yield opaque(rest ?? NOTHING, chunk);
  }

  #piece(bytes: Uint8Array, encoded: Uint8Array): Data {
    this.#textBytes += bytes.length;
    return { type: "data", bytes, encoded, coding: this.#codings.toReversed().join(", ") };
  }
}

function opaque(bytes: Uint8Array, encoded: Uint8Array): Data {
  return { type: "data", bytes, encoded, coding: "identity" };
}

async function* through([outer, ...inner]: Decoder[], chunk: Uint8Array): AsyncGenerator<Uint8Array> {
  if (!outer) return yield chunk;
  for await (const text of outer.decode(chunk)) yield* through(inner, text);
}

/** Undoes one coding, a chunk at a time. */
class ChunkDecoder {
  readonly #coding: Coding;
  #stream: Transform;
  #written = 0;
  #wake = () => {};

  constructor(coding: Coding) {
    this.#coding = coding;
    this.#stream = this.#open();
  }

  async *decode(chunk: Uint8Array): AsyncGenerator<Uint8Array> {
    const stream = this.#stream;
    let isTaken = false;
    this.#written += chunk.length;
    stream.write(chunk, () => {
      isTaken = true;
      this.#wake();
    });
    for (let text = stream.read(); text || !isTaken; text = stream.read()) {
      if (text) yield text;
      else if (stream.errored) break;
      else await new Promise<void>((resolve) => (this.#wake = resolve));
    }
    if (stream.errored) throw stream.errored;

    // A zstd body may have several frames, and Node stops after the first.
    const unread = this.#written - Reflect.get(stream, "bytesWritten");
    if (this.#coding !== "zstd" || unread === 0) return;
    [this.#stream, this.#written] = [this.#open(), 0];
    yield* this.decode(chunk.subarray(-unread));
  }

  #open(): Transform {
    const wake = () => this.#wake();
    return createDecoder(this.#coding).on("readable", wake).on("error", wake);
  }
}
