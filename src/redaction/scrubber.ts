import { isInSignedField, looksLikeJson } from "../base/json-text.ts";
import { findBlobs, hashBlob, MIN_BLOB_LENGTH } from "../tape/blobs.ts";
import { compilePatterns, findKeys, findPatterns, mayHoldKey, type UserPattern } from "./patterns.ts";
import { Secrets, TOKEN_FIELD } from "./secrets.ts";

export interface Substitution {
  start: number;
  end: number;
  replacement: string;
}

export interface ScrubberOptions {
  /** The user's own regular expressions, by name. */
  patterns?: Record<string, string> | undefined;
  /** Receives each blob, every time it is found. */
  onBlob?: (hash: string, data: string) => void;
}

interface ScanOptions {
  isJson: boolean;
  /** Whether long base64 text becomes a blob. False for a stream, whose chunks may cut it anywhere. */
  blobs: boolean;
  /** Whether key shapes and the user's patterns are redacted. False for signed text, which must not change. */
  patterns?: boolean;
}

/** Text that would be read as one of our markers, and placeholders that replay has given to the program. */
const RESERVED = /<(?:secret|blob):|<redacted:[\w-]+>/g;
const MARKER_START = /<(?:secret|blob|redacted):/;
const IS_TOKEN_FIELD = new RegExp(`^(?:${TOKEN_FIELD.source})$`);

/**
 * Turns text into its stored form. A known secret becomes `<secret:NAME>`, which replay restores; a key shape
 * or user pattern becomes `<redacted:NAME>`, permanently; a long base64 run becomes `<blob:HASH>`.
 */
export class Scrubber {
  readonly secrets = new Secrets();
  readonly #patterns: UserPattern[];
  readonly #onBlob: ScrubberOptions["onBlob"];

  constructor(options: ScrubberOptions = {}) {
    this.#patterns = compilePatterns(options.patterns ?? {});
    this.#onBlob = options.onBlob;
  }

  get hasUserPatterns(): boolean {
    return this.#patterns.length > 0;
  }

  /** The stored form of `text`, which may be the value of `field`. Bound, to be the value codec's `mapText`. */
  readonly scrub = (text: string, field?: string): string => {
    if (field !== undefined && IS_TOKEN_FIELD.test(field)) this.secrets.learn(field, text);
    return this.#rewrite(text, true);
  };

  /** Like `scrub`, but leaves blobs in place: for text that is shown rather than stored. */
  readonly redact = (text: string): string => this.#rewrite(text, false);

  /** What to replace in `text[from..to)`, in order and without overlaps. */
  find(text: string, from: number, to: number, options: ScanOptions): Substitution[] {
    const window = text.slice(from, to);
    const blobs = options.blobs ? findBlobs(text, from, to) : [];
    if (blobs.length === 0 && this.#isPlain(window)) return [];

    const found: Substitution[] = [];
    function add(start: number, end: number, replacement: string): void {
      found.push({ start: from + start, end: from + end, replacement });
    }

    for (const [value, placeholder] of this.secrets.placeholders) {
      for (let at = window.indexOf(value); at >= 0; at = window.indexOf(value, at + value.length)) {
        add(at, at + value.length, placeholder);
      }
    }
    if (window.includes("<")) {
      for (const { 0: marker, index } of window.matchAll(RESERVED)) {
        add(index, index + marker.length, marker.endsWith(":") ? `${marker}>` : marker);
      }
    }

    // Secrets win over blobs, and both over patterns, so that text which can be restored is never lost.
    let taken = withoutOverlaps(found);
    const freeBlobs = blobs.filter((blob) => !overlapsAny(blob, taken));
    taken = withoutOverlaps([...taken, ...freeBlobs.map((blob) => this.#toBlob(text, blob))]);
    if (options.patterns === false) return taken;

    const redactions = [...findKeys(window), ...findPatterns(window, this.#patterns, options.isJson)]
      .map(({ start, end, name }) => ({
        start: from + start,
        end: from + end,
        replacement: `<redacted:${name}>`,
      }))
      .filter(
        (match) => !overlapsAny(match, taken) && !(options.isJson && isInSignedField(text, match.start)),
      );
    return redactions.length === 0 ? taken : withoutOverlaps([...taken, ...redactions]);
  }

  /** Fast path: true if the text has no secret, key prefix or marker. */
  #isPlain(text: string): boolean {
    if (this.hasUserPatterns || MARKER_START.test(text) || mayHoldKey(text)) return false;
    for (const value of this.secrets.placeholders.keys()) if (text.includes(value)) return false;
    return true;
  }

  #rewrite(text: string, blobs: boolean): string {
    if (text.length < MIN_BLOB_LENGTH && this.#isPlain(text)) return text;
    return substitute(text, this.find(text, 0, text.length, { isJson: looksLikeJson(text), blobs }));
  }

  #toBlob(text: string, { start, end }: { start: number; end: number }): Substitution {
    const data = text.slice(start, end);
    const hash = hashBlob(data);
    this.#onBlob?.(hash, data);
    return { start, end, replacement: `<blob:${hash}>` };
  }
}

export function substitute(text: string, substitutions: readonly Substitution[]): string {
  if (substitutions.length === 0) return text;
  const pieces: string[] = [];
  let position = 0;
  for (const { start, end, replacement } of substitutions) {
    pieces.push(text.slice(position, start), replacement);
    position = end;
  }
  pieces.push(text.slice(position));
  return pieces.join("");
}

/** Sorts by position. Of two that overlap, the earlier one is kept, or else the longer one. */
export function withoutOverlaps(substitutions: Substitution[]): Substitution[] {
  let position = 0;
  return substitutions
    .sort((a, b) => a.start - b.start || b.end - a.end)
    .filter(({ start, end }) => {
      if (start < position) return false;
      position = end;
      return true;
    });
}

function overlapsAny(range: { start: number; end: number }, others: readonly Substitution[]): boolean {
  return others.some(({ start, end }) => start < range.end && range.start < end);
}
