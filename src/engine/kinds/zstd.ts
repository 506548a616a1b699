import { createRequire } from "node:module";
import type { Decompress } from "fzstd";

/** Undoes zstd where Node cannot, which is before 22.15. */

/** Four bytes can stand for 128 KiB, so input is decoded in steps that give at most 8 MiB. */
const STEP_BYTES = 256;

/** Returns a function that takes a body's chunks in order, and gives the text of each. */
export function zstdReader(): (chunk: Uint8Array, isLast?: boolean) => Generator<Uint8Array> {
  const fzstd = createRequire(import.meta.url)("fzstd") as { Decompress: typeof Decompress };
  const texts: Uint8Array[] = [];
  const decoder = new fzstd.Decompress((text) => void texts.push(text));
  return function* (chunk, isLast = false) {
    for (let at = 0; at < chunk.length; at += STEP_BYTES) {
      const step = new Uint8Array(chunk.subarray(at, at + STEP_BYTES));
      decoder.push(step, isLast && at + STEP_BYTES >= chunk.length);
      yield* texts.splice(0);
    }
  };
}

/** Throws a `RangeError` if the text is longer than `maxBytes`, as `node:zlib` does. */
export function unzstd(body: Uint8Array, maxBytes: number): Buffer {
  const texts: Uint8Array[] = [];
  let length = 0;
  for (const text of zstdReader()(body, true)) {
    length += text.length;
    if (length > maxBytes) throw new RangeError(`The text is longer than ${maxBytes} bytes`);
    texts.push(text);
  }
  return Buffer.concat(texts);
}
