import { spellingsOf, WORD_BREAK } from "./spellings.ts";
import { MAX_WORD } from "./stream-scrubber.ts";
import { GRAM, gramAt, MIN_INDEXED_LENGTH, STRIDE } from "./string-index.ts";

const HASH_BITS = 22;

/** Remembers a sample of all the text that it is given, in half a megabyte, to rule out that a value was in it. */
export class SeenText {
  /** A bit for each hash of a gram. */
  readonly #bits = new Uint8Array(2 ** HASH_BITS / 8);

  add(text: string): void {
    const bits = this.#bits;
    for (let at = 0; at + GRAM <= text.length; at += STRIDE) {
      const hash = hashAt(text, at);
      bits[hash >>> 3] = (bits[hash >>> 3] ?? 0) | (1 << (hash & 7));
    }
  }

  /** False only where no text had the value, in any spelling. A stream is cut between words, so one word decides. */
  mayHold(value: string): boolean {
    return [...spellingsOf(value).keys()].some((spelled) => {
      const [word = ""] = spelled.split(WORD_BREAK).sort((a, b) => b.length - a.length);
      return word.length < MIN_INDEXED_LENGTH || word.length > MAX_WORD || this.#hasEverySample(word);
    });
  }

  /** The samples of a text may have begun at any of a word's first few characters. */
  #hasEverySample(word: string): boolean {
    for (let first = 0; first < STRIDE; first++) {
      let at = first;
      while (at + GRAM <= word.length && this.#has(hashAt(word, at))) at += STRIDE;
      if (at + GRAM > word.length) return true;
    }
    return false;
  }

  #has(hash: number): boolean {
    return ((this.#bits[hash >>> 3] ?? 0) & (1 << (hash & 7))) !== 0;
  }
}

function hashAt(text: string, at: number): number {
  return Math.imul(gramAt(text, at), 0x9e3779b1) >>> (32 - HASH_BITS);
}
