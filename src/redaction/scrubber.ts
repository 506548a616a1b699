import { looksLikeJson } from "../base/json-text.ts";
import { findBlobs, hashBlob, MIN_BLOB_LENGTH } from "../tape/blobs.ts";
import { BYTES_FIELD } from "../tape/values.ts";
import { maskInBase64 } from "./binary.ts";
import { findByContext, findInField, MAX_CONTEXT, MAX_VALUE } from "./context.ts";
import { JWT_PREFIX } from "./jwt.ts";
import { findKeys } from "./key-shapes.ts";
import {
  credentialLabel,
  DUMMY,
  DUMMY_START,
  hashedLabel,
  holdsPlaceholder,
  stemFor,
} from "./placeholders.ts";
import { PSEUDONYM, PSEUDONYM_START } from "./pseudonyms.ts";
import { Secrets } from "./secrets.ts";
import { type Match, overlapping, type Substitution, substitute, withoutOverlaps } from "./substitution.ts";
import { compilePatterns, findPatterns, type Patterns, type UserPattern } from "./user-patterns.ts";
import { findInUtf16 } from "./utf16.ts";

export interface ScrubberOptions {
  /** The user's own regular expressions, by name. */
  patterns?: Patterns | undefined;
  /** Receives each blob, every time it is found. */
  onBlob?: ((hash: string, data: string) => void) | undefined;
  secrets?: Secrets | undefined;
  /** The text is in stored form already, so its placeholders and blobs stay as they are. */
  isStored?: boolean | undefined;
}

interface ScanOptions {
  isJson: boolean;
  /** Whether long base64 text becomes a blob. False for a stream, whose chunks may cut it anywhere. */
  blobs: boolean;
  /** The name of the field or flag whose value the text is. */
  field?: string | undefined;
  /** In a stream, a match that ends after this may be only the start of a credential, and is not learned. */
  settledUntil?: number;
}

/** Text that would be read as one of our markers, and placeholders that replay has given to the program. */
const RESERVED = /<(?:secret|blob):|<redacted:[\w-]+(?::[\da-f]+)?>/g;
/** A placeholder that the program has put into a URL. */
const ENCODED_REDACTION = /%3Credacted%3A([\w-]+)%3E/g;
const PART_FOLLOWS = /^(?:[^\s;&"<]*<secret:(?:claims|[\w-]*-as-)|:<secret:)/;
const STORED_MARKER = new RegExp(String.raw`(?:${JWT_PREFIX})?<(?:secret|blob|redacted):[\w.:-]*>`, "g");
/** A provider's signatures and encrypted reasoning. They hold no readable text, and must go back unaltered. */
const OPAQUE_FIELD =
  /(?:"(?:signature|thought_?[sS]ignature|encrypted_(?:content|index)|redactedContent)"|"redacted_thinking",\s*"data")\s*:\s*"[\w+/=-]+"/g;
/** Fast path: most strings of a value are keys and short words, which cannot hold a credential and its context. */
const MIN_SCANNED_LENGTH = 6;
const MAX_REMEMBERED_LENGTH = 100;
const MAX_REMEMBERED_TEXTS = 256;

/**
 * Turns text into its stored form. A secret that is known, or that its context gives away, becomes `<secret:NAME>`,
 * which replay restores. A key shape or user pattern becomes `<redacted:NAME>`, permanently, or a pseudonym. A long
 * base64 run becomes `<blob:HASH>`.
 */
export class Scrubber {
  readonly secrets: Secrets;
  readonly #options: ScrubberOptions;
  readonly #patterns: UserPattern[];
  /** Short texts that held nothing to replace, each with the version of the secrets that it was searched for. */
  readonly #plainTexts = new Map<string, number>();
  #forStoredText: Scrubber | undefined;

  constructor(options: ScrubberOptions = {}) {
    this.secrets = options.secrets ?? new Secrets();
    this.#options = options;
    this.#patterns = options.patterns ? compilePatterns(options.patterns) : [];
  }

  /** A scrubber that knows the secret variables of `env`. */
  static of(env: NodeJS.ProcessEnv, options?: ScrubberOptions): Scrubber {
    const scrubber = new Scrubber(options);
    scrubber.secrets.scan(env);
    return scrubber;
  }

  get hasUserPatterns(): boolean {
    return this.#patterns.length > 0 || !this.secrets.pseudonyms.isEmpty;
  }

  hasPattern(name: string): boolean {
    return this.#patterns.some((pattern) => pattern.name === name);
  }

  /** A scrubber with the same secrets and patterns, for text that was stored with fewer. */
  get forStoredText(): Scrubber {
    this.#forStoredText ??= new Scrubber({ ...this.#options, secrets: this.secrets, isStored: true });
    return this.#forStoredText;
  }

  /** The stored form of `text`, which may be the value of `field`. Bound, to be the value codec's `mapText`. */
  readonly scrub = (text: string, field?: string): string =>
    this.#rewrite(
      field === BYTES_FIELD ? maskInBase64(text, this) : text,
      text.length >= MIN_BLOB_LENGTH,
      field,
    );

  /** Like `scrub`, but leaves blobs in place: for text that is shown rather than stored. */
  readonly redact = (text: string): string => this.#rewrite(text, false, undefined);

  /**
   * The stored form of a session or a user. In place of a placeholder that many values share it has one with a hash,
   * so that the real value finds its runs and no others.
   */
  scrubLabel(text: string): string {
    if (this.secrets.placeholderOfShort(text)) return credentialLabel(text);
    const found = this.find(text, 0, text.length, { isJson: false, blobs: false });
    for (const one of found) {
      const value = text.slice(one.start, one.end);
      if (
        holdsPlaceholder(value) ||
        value.includes(DUMMY_START) ||
        one.replacement.startsWith(PSEUDONYM_START)
      )
        continue;
      const pattern = this.#patterns.find(({ name }) => one.replacement === `<redacted:${name}>`);
      if (!pattern) return credentialLabel(text);
      if (pattern.labelKey !== undefined)
        one.replacement = hashedLabel(pattern.name, pattern.labelKey, value);
    }
    return substitute(text, found);
  }

  /** What to replace in `text[from..to)`, in order and without overlaps. */
  find(text: string, from: number, to: number, options: ScanOptions): Substitution[] {
    const found = this.#findInText(text, from, to, options);
    const wide = findInUtf16(text.slice(from, to), (narrow) =>
      this.#findInText(narrow, 0, narrow.length, { isJson: false, blobs: false }),
    );
    return wide.length === 0 ? found : withoutOverlaps([...found, ...wide.map((one) => shifted(one, from))]);
  }

  #findInText(text: string, from: number, to: number, options: ScanOptions): Substitution[] {
    let restorable = this.#findKnown(text, from, to);
    const blobs = options.blobs && !this.#options.isStored ? findBlobs(text, from, to) : [];
    const freeBlobs = blobs.filter((blob) => overlapping(blob, restorable).length === 0);
    const stored = freeBlobs.map((blob) => this.#toBlob(text, blob));

    // Known secrets and blobs win over rules, so that text which can be restored is never lost.
    const taken = withoutOverlaps([...restorable, ...stored]);
    const matches = this.#findByRules(text, from, to, options).filter(
      (match) => !leadsToPart(text, match) && (isFree(match, taken) || extendsKnown(text, match, taken)),
    );
    const redactions = withoutOverlaps(matches).map(({ name, isLearned, replacement, ...place }) => ({
      ...place,
      replacement:
        isLearned && place.end <= (options.settledUntil ?? Infinity)
          ? this.secrets.placeholderFor(name, text.slice(place.start, place.end))
          : (replacement ?? `<redacted:${name}>`),
    }));
    this.secrets.onSearched?.(text.slice(from, to));
    if (matches.length === 0) return taken;

    // A value that was just learned may also stand elsewhere in this text.
    if (matches.some(({ isLearned }) => isLearned)) restorable = this.#findKnown(text, from, to);
    return withoutOverlaps([...redactions, ...restorable, ...stored]);
  }

  #findKnown(text: string, from: number, to: number): Substitution[] {
    const window = text.slice(from, to);
    const found = this.secrets.find(window);
    const add = (start: number, { length }: string, replacement: string) =>
      found.push({ start, end: start + length, replacement });

    if (window.includes("<")) {
      for (const { 0: marker, index } of window.matchAll(this.#options.isStored ? STORED_MARKER : RESERVED))
        add(index, marker, marker.endsWith(":") ? `${marker}>` : marker);
    }
    if (window.includes(PSEUDONYM_START)) {
      for (const { 0: pseudonym, index } of window.matchAll(PSEUDONYM)) add(index, pseudonym, pseudonym);
    }
    if (window.includes("%3Credacted%3A")) {
      for (const { 0: encoded, 1: name, index } of window.matchAll(ENCODED_REDACTION))
        add(index, encoded, `<redacted:${name}>`);
    }
    // A dummy may have come from another process, or from the command line.
    if (window.includes(DUMMY_START)) {
      for (const { 0: dummy, 1: name, index } of window.matchAll(DUMMY))
        add(index, dummy, `<secret:${name}>`);
    }
    return found.length === 0 ? found : withoutOverlaps(found).map((one) => shifted(one, from));
  }

  #findByRules(text: string, from: number, to: number, options: ScanOptions): Match[] {
    const { isJson, field, settledUntil = Infinity } = options;
    const window = text.slice(from, to);
    const { pseudonyms } = this.secrets;
    const search = { patterns: this.#patterns, pseudonyms, settledUntil: settledUntil - from };
    const byShape = [...findKeys(window), ...findPatterns(window, isJson, search)];
    // A name may stand before the window, and a closing quote after it.
    const contextFrom = Math.max(0, from - MAX_CONTEXT);
    const around = text.slice(contextFrom, to + (isJson ? MAX_CONTEXT : MAX_VALUE));
    const byContext = findByContext(around);
    const inField = field === undefined ? undefined : findInField(field, text);
    if (inField) byContext.push(inField);
    if (byShape.length === 0 && byContext.length === 0) return byShape;

    const opaque = Array.from(isJson ? around.matchAll(OPAQUE_FIELD) : [], ({ 0: field, index }) =>
      shifted({ start: index, end: index + field.length }, contextFrom),
    );
    return [
      ...byShape.map((match) => shifted(match, from)),
      ...byContext.map((match) => ({ ...shifted(match, contextFrom), isLearned: true })),
    ].filter((match) => match.start < to && match.end > from && overlapping(match, opaque).length === 0);
  }

  #rewrite(text: string, blobs: boolean, field: string | undefined): string {
    const short = this.secrets.placeholderOfShort(text);
    if (short) return short;
    if (text.length < MIN_SCANNED_LENGTH && field === undefined && !this.hasUserPatterns) return text;
    const key = text.length <= MAX_REMEMBERED_LENGTH && field === undefined ? text : undefined;
    // Fast path: every call repeats the same URL, headers and names.
    if (key !== undefined && this.#plainTexts.get(key) === this.secrets.version) return text;
    const found = this.find(text, 0, text.length, { isJson: looksLikeJson(text), blobs, field });
    if (found.length > 0 || key === undefined) return substitute(text, found);
    if (this.#plainTexts.size >= MAX_REMEMBERED_TEXTS) this.#plainTexts.clear();
    this.#plainTexts.set(key, this.secrets.version);
    return text;
  }

  #toBlob(text: string, { start, end }: { start: number; end: number }): Substitution {
    const data = text.slice(start, end);
    const hash = hashBlob(data);
    this.#options.onBlob?.(hash, data);
    return { start, end, replacement: `<blob:${hash}>` };
  }
}

function shifted<Range extends Omit<Substitution, "replacement">>(range: Range, by: number): Range {
  const { start, end, contextStart = start } = range;
  return { ...range, start: start + by, end: end + by, contextStart: contextStart + by };
}

/** What was kept of a request's credential, such as a JWT's header, still stands where a credential would. */
function leadsToPart(text: string, { end, isLearned }: Match): boolean {
  return isLearned === true && PART_FOLLOWS.test(text.slice(end, end + MAX_VALUE));
}

/** Whether a match holds more than a value that was learned under the same name, as `hunter22b` does `hunter22`. */
function extendsKnown(text: string, match: Match, taken: readonly Substitution[]): boolean {
  const value = text.slice(match.start, match.end);
  if (!match.isLearned || holdsPlaceholder(value) || value.includes(DUMMY_START)) return false;
  return overlapping(match, taken).every(({ start, end, replacement }) => {
    const isPart = match.start <= start && end <= match.end && end - start < value.length;
    return isPart && /:([\w-]+)/.exec(replacement)?.[1] === stemFor(match.name);
  });
}

/** A match may not overlap what is taken, except that a pattern may surround a known secret, and then hides it too. */
function isFree(match: Match, taken: readonly Substitution[]): boolean {
  return overlapping(match, taken).every(
    ({ start, end, replacement }) =>
      !match.isLearned && match.start < start && end < match.end && replacement.startsWith("<secret:"),
  );
}
