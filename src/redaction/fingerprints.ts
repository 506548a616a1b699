import { BloomFilter, mixed } from "./bloom-filter.ts";
import { MIN_INDEXED_LENGTH } from "./string-index.ts";

/** A filter of 16 MB takes this many strings. A full one finds a wrong string about once in ten gigabytes of text. */
const FILTER_BITS = 2 ** 27;
const STRINGS_PER_FILTER = 1_750_000;
const PROBES = { ending: 4, length: 2, whole: 12 };
/** The seeds that keep the hash of a whole string apart from that of a prefix. */
const SEED = { whole: 1, prefix: 2 };

/**
 * Finds strings in a text without keeping them, in about ten bytes each. Three hashes stand for a string: of its
 * ending, of its ending with its length, and of all of it. Each is looked up only where the one before was found.
 */
export class Fingerprints {
  readonly #filters: BloomFilter[] = [];
  readonly #lengths = new Set<number>();
  readonly #prefixLengths = new Set<number>();
  #count = 0;

  /** `value` has at least `MIN_INDEXED_LENGTH` characters. */
  add(value: string): void {
    let ending = 0;
    for (let at = value.length - MIN_INDEXED_LENGTH; at < value.length; at++)
      ending = rolled(ending, value.charCodeAt(at));
    const filter = this.#filterWithRoom();
    filter.add(ending, 0, PROBES.ending);
    filter.add(ending, value.length, PROBES.length);
    filter.add(...hashesOf(value, SEED.whole), PROBES.whole);
    this.#lengths.add(value.length);
  }

  /** Every occurrence, overlapping ones too, in no particular order. */
  find(text: string): { start: number; value: string }[] {
    const found: { start: number; value: string }[] = [];
    for (const filter of this.#filters) {
      for (let end = 1, ending = 0; end <= text.length; end++) {
        ending = rolled(ending, text.charCodeAt(end - 1));
        if (!filter.has(ending, 0, PROBES.ending)) continue;
        for (const length of this.#lengths) {
          if (length > end || !filter.has(ending, length, PROBES.length)) continue;
          const value = text.slice(end - length, end);
          if (filter.has(...hashesOf(value, SEED.whole), PROBES.whole))
            found.push({ start: end - length, value });
        }
      }
    }
    return found;
  }

  /** Notes the start of a string, for `prefixStart`. */
  addPrefix(prefix: string): void {
    this.#filterWithRoom().add(...hashesOf(prefix, SEED.prefix), PROBES.whole);
    this.#prefixLengths.add(prefix.length);
  }

  /** Where the longest prefix starts that `text` ends in. The end of `text` if there is none. */
  prefixStart(text: string): number {
    let start = text.length;
    for (const length of this.#prefixLengths) {
      if (length > text.length) continue;
      const hashes = hashesOf(text.slice(-length), SEED.prefix);
      if (this.#filters.some((filter) => filter.has(...hashes, PROBES.whole)))
        start = Math.min(start, text.length - length);
    }
    return start;
  }

  #filterWithRoom(): BloomFilter {
    const index = Math.floor(this.#count++ / STRINGS_PER_FILTER);
    this.#filters[index] ??= new BloomFilter(FILTER_BITS);
    return this.#filters[index];
  }
}

/** A hash of the last eight characters, since each one is shifted out after that many. */
function rolled(hash: number, code: number): number {
  return ((hash << (32 / MIN_INDEXED_LENGTH)) + mixed(code)) | 0;
}

function hashesOf(text: string, seed: number): [number, number] {
  let [first, second] = [seed, text.length];
  for (let at = 0; at < text.length; at++) {
    first = mixed(first + text.charCodeAt(at));
    second = Math.imul(second ^ text.charCodeAt(at), 0x01000193);
  }
  return [first, second];
}
