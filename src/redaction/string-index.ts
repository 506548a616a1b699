import { listIn } from "../base/lists.ts";

/** Shorter strings cannot be indexed. */
export const MIN_INDEXED_LENGTH = 8;
export const GRAM = 4;
export const STRIDE = MIN_INDEXED_LENGTH - GRAM + 1;

/**
 * Finds many strings in one pass, however many there are. The middle eight characters of each are indexed at five
 * offsets, so it is enough to look up every fifth position of a text.
 */
export class StringIndex {
  /** By gram, the strings that have it, and where. */
  readonly #byGram = new Map<number, Map<string, number[]>>();

  get isEmpty(): boolean {
    return this.#byGram.size === 0;
  }

  add(value: string): void {
    for (const offset of offsetsIn(value)) {
      const gram = gramAt(value, offset);
      const strings = this.#byGram.get(gram) ?? new Map<string, number[]>();
      this.#byGram.set(gram, strings);
      listIn(strings, value).push(offset);
    }
  }

  delete(value: string): void {
    for (const offset of offsetsIn(value)) {
      const gram = gramAt(value, offset);
      const strings = this.#byGram.get(gram);
      if (strings?.delete(value) && strings.size === 0) this.#byGram.delete(gram);
    }
  }

  /** Every occurrence, overlapping ones too, in no particular order. */
  find(text: string): { start: number; value: string }[] {
    const found: { start: number; value: string }[] = [];
    if (this.isEmpty) return found;
    for (let at = 0; at + GRAM <= text.length; at += STRIDE) {
      const strings = this.#byGram.get(gramAt(text, at));
      if (!strings) continue;
      for (const [value, offsets] of strings) {
        for (const offset of offsets)
          if (at >= offset && text.startsWith(value, at - offset)) found.push({ start: at - offset, value });
      }
    }
    return found;
  }
}

function offsetsIn(value: string): number[] {
  const first = (value.length - MIN_INDEXED_LENGTH) >> 1;
  return first < 0 ? [] : Array.from({ length: STRIDE }, (_, index) => first + index);
}

/** Seven bits of each character, so that the result is a small integer. */
export function gramAt(text: string, at: number): number {
  return (
    (text.charCodeAt(at) & 127) |
    ((text.charCodeAt(at + 1) & 127) << 7) |
    ((text.charCodeAt(at + 2) & 127) << 14) |
    ((text.charCodeAt(at + 3) & 127) << 21)
  );
}
