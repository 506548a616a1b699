import { RetakeError } from "../../base/errors.ts";
import type { SearchHit } from "./types.ts";

/**
 * Text is split into words here and not by the database, so that every engine finds the same things. A change to the
 * words needs a migration that calls `rebuildTextIndex`, and a new version of the local catalog's file.
 */

/**
 * Scripts that are written without spaces, or that join words as Korean does, and the long-vowel marks that Unicode
 * assigns to no script. Each character counts as a word, and so a query becomes a phrase.
 */
const UNSPACED = `${["Han", "Hiragana", "Katakana", "Hangul", "Thai", "Lao", "Khmer", "Myanmar"]
  .map((script) => `\\p{sc=${script}}`)
  .join("")}ーｰ〆`;
/** A Korean syllable may be spelt as its letters, as in macOS file names. Half-width kana have marks of their own. */
const CHARACTER = `[\\u1100-\\u115f][\\u1160-\\u11ff]+|[${UNSPACED}][\\p{M}ﾞﾟ]*`;
/** A flag, or one part of an emoji: a skin tone is a word of its own, so that 👍 also finds 👍🏽. */
const EMOJI = "\\p{Regional_Indicator}{2}|[\\p{Extended_Pictographic}\\p{Emoji_Modifier}\\u2600-\\u27bf]";
const WORD = `${CHARACTER}|${EMOJI}|(?:(?![${UNSPACED}])[\\p{L}\\p{N}\\p{M}])+`;
const ASCII_WORD = /[a-z0-9]+/g;
const NOT_ASCII = /[\u0080-\uffff]/;
/** Accents, variation selectors, and the ASCII punctuation that some characters decompose to, as ⑴ does. */
const IGNORED = /[\u0300-\u036f]|[\ufe00-\ufe0f]|[^a-z0-9\u0080-\uffff]/g;
const MAX_WORD_LENGTH = 100;
const MAX_QUERY_WORDS = 64;
const SNIPPET = { before: 50, length: 200 };

/** Compiled on first use: Unicode classes take milliseconds, and most commands search nothing. */
let anyWord: RegExp | undefined;

/** A phrase. Unless it was quoted, its last word may be the start of a longer word. */
export interface Term {
  words: string[];
  isPrefix: boolean;
}

export function wordsOf(text: string): string[] {
  const words = NOT_ASCII.test(text)
    ? text.match(wordPattern())?.map(fold).filter(Boolean)
    : text.toLowerCase().match(ASCII_WORD);
  return words?.map((word) => word.slice(0, MAX_WORD_LENGTH)) ?? [];
}

/** There are no operators: anything but a letter, a digit, an emoji or a pair of quotes only separates words. */
export function parseQuery(query: string): Term[] {
  const terms = Array.from(query.matchAll(/"([^"]+)"|\S+/g), ([whole, quoted]) => ({
    words: wordsOf(whole),
    isPrefix: quoted === undefined,
  })).filter(({ words }) => words.length > 0);
  if (terms.flatMap(({ words }) => words).length > MAX_QUERY_WORDS) {
    throw new RetakeError("bad_usage", `A search takes at most ${MAX_QUERY_WORDS} words`, {
      hint: "Keep the rarest ones.",
    });
  }
  return terms;
}

/** One line of `passage`, around the first place where a term occurs. */
export function snippetOf(passage: string, terms: Term[]): Pick<SearchHit, "snippet" | "highlights"> {
  const text = passage.replace(/\s+/g, " ").trim();
  const found = occurrences(text, terms);
  const first = found[0]?.[0] ?? 0;
  const earliest = Math.max(0, first - SNIPPET.before);
  const start = earliest === 0 ? 0 : Math.min(first, text.indexOf(" ", earliest) + 1 || first);
  const end = Math.min(text.length, start + SNIPPET.length);
  const lead = start > 0 ? "…" : "";
  const shift = lead.length - start;
  const shown = text.slice(start, end).replace(/[\ud800-\udbff]$/, "");
  return {
    snippet: lead + shown + (end < text.length ? "…" : ""),
    highlights: found
      .filter(([from]) => from < end)
      .map(([from, to]) => [from + shift, Math.min(to, end) + shift]),
  };
}

function occurrences(text: string, terms: Term[]): [number, number][] {
  const words = Array.from(text.matchAll(wordPattern()), ({ 0: word, index }) => ({
    folded: fold(word).slice(0, MAX_WORD_LENGTH),
    start: index,
    end: index + word.length,
  })).filter(({ folded }) => folded !== "");
  const startsAt = (at: number, term: Term) =>
    term.words.every((wanted, index) => {
      const word = words[at + index]?.folded;
      return term.isPrefix && index === term.words.length - 1 ? word?.startsWith(wanted) : word === wanted;
    });

  const found: [number, number][] = [];
  for (const [at, { start }] of words.entries()) {
    const term = start >= (found.at(-1)?.[1] ?? 0) ? terms.find((term) => startsAt(at, term)) : undefined;
    if (term) found.push([start, words[at + term.words.length - 1]?.end ?? start]);
  }
  return found;
}

function wordPattern(): RegExp {
  anyWord ??= new RegExp(WORD, "gu");
  return anyWord;
}

function fold(word: string): string {
  if (!NOT_ASCII.test(word)) return word.toLowerCase();
  return word.normalize("NFKD").toLowerCase().replace(IGNORED, "").normalize("NFC");
}
