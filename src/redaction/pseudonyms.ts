import { keyIdOf, standInFor } from "./stand-in.ts";
import { MIN_INDEXED_LENGTH, StringIndex } from "./string-index.ts";

/**
 * On a tape a pseudonym is `<pseudonym:NAME:ID:STAND-IN>`. A replay gives the program the stand-in alone and
 * remembers it, so that it becomes the same pseudonym again. That needs neither the key nor the pattern.
 */
export const PSEUDONYM = /<pseudonym:([\w-]+):([a-z\d]+):([^<>"\\\n]{1,1024})>/g;
export const PSEUDONYM_START = "<pseudonym:";
/** An import or a long run may see any number of people. A value that is forgotten is still found by its pattern. */
const MAX_REAL_VALUES = 4096;
const WORD_CHARACTER = /[\p{L}\p{N}]/u;

export interface Pseudonym {
  name: string;
  id: string;
  standIn: string;
}

export function storedPseudonym({ name, id, standIn }: Pseudonym, isPercentEncoded = false): string {
  return `${PSEUDONYM_START}${name}:${id}:${isPercentEncoded ? encodeURIComponent(standIn) : standIn}>`;
}

export function parsePseudonym(stored: string): Pseudonym | undefined {
  const [[, name, id = "", spelled = ""] = []] = stored.matchAll(PSEUDONYM);
  const standIn = spelled.replace(/%([\dA-F]{2})/g, (_all, hex) => String.fromCharCode(parseInt(hex, 16)));
  return name === undefined ? undefined : { name, id, standIn };
}

/** The real values that a run has seen and the stand-ins that it has given out, each with its pseudonym. */
export class Pseudonyms {
  /** By real value or stand-in, in lower case. */
  readonly #byText = new Map<string, Pseudonym>();
  readonly #index = new StringIndex();
  /** By identity, oldest first. */
  readonly #realValues = new Map<string, string>();
  /** By stand-in. */
  readonly #given = new Map<string, Pseudonym>();
  /** By the identity of a pseudonym that this run made, that of the one which another key made of the same value. */
  readonly #recordedAs = new Map<string, string>();
  /** Goes up whenever there is a new text to search for. */
  version = 0;

  /** Those of a server's start-up, whose values its requests may repeat. */
  readonly #inherited: Pseudonyms | undefined;

  constructor(inherited?: Pseudonyms) {
    this.#inherited = inherited;
  }

  get isEmpty(): boolean {
    return this.#byText.size === 0 && (this.#inherited?.isEmpty ?? true);
  }

  /** The pseudonym of a stand-in that the program was given, whose letter case it may have changed. */
  ofStandIn(text: string): Pseudonym | undefined {
    const known = this.#given.get(text) ?? this.#byText.get(text.toLowerCase());
    return known?.standIn.toLowerCase() === text.toLowerCase() ? known : undefined;
  }

  /** With `isWhole`, the value is from then on also found where its pattern does not match. */
  of(value: string, { name, regex }: { name: string; regex: RegExp }, key: string, isWhole: boolean) {
    const known = this.#byText.get(value.toLowerCase());
    if (known && this.#realValues.get(identityOf(known)) === value) return known;
    const { id, text } = standInFor(value, regex, key);
    const pseudonym = { name, id, standIn: text };
    if (isWhole && !known) this.#learn(value, pseudonym);
    return pseudonym;
  }

  /** The known values and stand-ins that `text` has as whole words, in any letter case. */
  find(text: string): { start: number; end: number; pseudonym: Pseudonym }[] {
    const inherited = this.#inherited?.find(text) ?? [];
    if (this.#index.isEmpty) return inherited;
    // The lower case of this one letter is longer than itself, and would shift the places.
    const own = this.#index.find(text.replaceAll("İ", "i").toLowerCase()).flatMap(({ start, value }) => {
      const end = start + value.length;
      const pseudonym = this.#given.get(text.slice(start, end)) ?? this.#byText.get(value);
      const isWord = !WORD_CHARACTER.test(text.charAt(start - 1) + text.charAt(end));
      return pseudonym && isWord ? [{ start, end, pseudonym }] : [];
    });
    return [...own, ...inherited];
  }

  /** Puts the real value in place of each pseudonym where this run has seen it, and otherwise the stand-in. */
  restore(stored: string): string {
    if (!stored.includes(PSEUDONYM_START)) return stored;
    return stored.replace(PSEUDONYM, (all, _name, _id, spelled: string) => {
      const pseudonym = parsePseudonym(all) as Pseudonym;
      const real = this.#realValues.get(identityOf(pseudonym));
      if (real !== undefined && spelled !== pseudonym.standIn) return encodeURIComponent(real);
      // The text may be JSON, in which this value would need escapes.
      if (real !== undefined && !/["\\\n]/.test(real)) return real;
      this.#given.set(pseudonym.standIn, pseudonym);
      this.#search(pseudonym.standIn, pseudonym);
      return spelled;
    });
  }

  /** The name of the pattern of a stand-in that `text` holds, in any letter case and perhaps percent-encoded. */
  standInNameIn(text: string): string | undefined {
    if (this.#given.size === 0) return undefined;
    const plain = text.toLowerCase();
    for (const { name, standIn } of this.#given.values()) {
      const spellings = [
        standIn,
        encodeURIComponent(standIn),
        encodeURIComponent(standIn).replaceAll("%20", "+"),
      ];
      if (spellings.some((spelled) => plain.includes(spelled.toLowerCase()))) return name;
    }
    return undefined;
  }

  /**
   * Whether two pseudonyms may be of one value. A program may hold a real value itself, as in its system prompt. With
   * another key that gets another pseudonym, which then stands for one recorded pseudonym throughout.
   */
  mayBeEqual(recorded: Pseudonym, actual: Pseudonym): boolean {
    const [before, now] = [identityOf(recorded), identityOf(actual)];
    if (before === now) return true;
    if (recorded.name !== actual.name || keyIdOf(recorded.id) === keyIdOf(actual.id)) return false;
    if (!this.#realValues.has(now)) return false;
    return this.#recordedAs.has(now) ? this.#recordedAs.get(now) === before : !this.#realValues.has(before);
  }

  /** The program has sent the value of `actual` where the tape has `recorded`. */
  bind(recorded: Pseudonym, actual: Pseudonym): void {
    const [before, now] = [identityOf(recorded), identityOf(actual)];
    const real = this.#realValues.get(now);
    if (before === now || real === undefined) return;
    this.#recordedAs.set(now, before);
    this.#realValues.set(before, real);
  }

  #learn(value: string, pseudonym: Pseudonym): void {
    this.#realValues.set(identityOf(pseudonym), value);
    this.#search(value, pseudonym);
    if (this.#realValues.size <= MAX_REAL_VALUES) return;
    const [[identity, oldest] = ["", ""]] = this.#realValues;
    this.#realValues.delete(identity);
    this.#byText.delete(oldest.toLowerCase());
    this.#index.delete(oldest.toLowerCase());
  }

  #search(text: string, pseudonym: Pseudonym): void {
    const lower = text.toLowerCase();
    if (this.#byText.has(lower)) return;
    this.#byText.set(lower, pseudonym);
    if (lower.length >= MIN_INDEXED_LENGTH) this.#index.add(lower);
    this.version++;
  }
}

function identityOf({ name, id, standIn }: Pseudonym): string {
  return `${name}:${id}:${standIn.toLowerCase()}`;
}
