import { BloomFilter } from "./bloom-filter.ts";
import { spellingsOf, WORD_BREAK } from "./spellings.ts";
import { MAX_WORD } from "./stream-scrubber.ts";
import { GRAM, gramAt, MIN_INDEXED_LENGTH, STRIDE } from "./string-index.ts";

const FILTER_BITS = 2 ** 22;

/** Remembers a sample of all the text that it is given, in half a megabyte, to rule out that a value was in it. */
export class SeenText {
  readonly #grams = new BloomFilter(FILTER_BITS);

  add(text: string): void {
    for (let at = 0; at + GRAM <= text.length; at += STRIDE) this.#grams.add(gramAt(text, at), 0, 1);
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
      while (at + GRAM <= word.length && this.#grams.has(gramAt(word, at), 0, 1)) at += STRIDE;
      if (at + GRAM > word.length) return true;
    }
    return false;
  }
}
