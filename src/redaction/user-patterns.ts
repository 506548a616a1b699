import { messageOf, RetakeError } from "../base/errors.ts";
import { isRecord } from "../base/json.ts";
import { type Pseudonyms, storedPseudonym } from "./pseudonyms.ts";
import { unescaped } from "./spellings.ts";
import type { Match } from "./substitution.ts";

/** The user's own patterns: their syntax, and the search for them. */

/** A regular expression. With `pseudonym`, each value that it matches gets a stable stand-in. */
export type RedactPattern = string | { pattern: string; pseudonym?: boolean | undefined };

/** By name. `keyedPatterns` adds the key of a store. */
export type Patterns = Record<
  string,
  RedactPattern | { pattern: string; pseudonym: true; key: string } | { pattern: string; labelKey: string }
>;

export const PSEUDONYM_KEY_VARIABLE = "RETAKE_PSEUDONYM_KEY";

export interface UserPattern {
  name: string;
  regex: RegExp;
  /** The key of its pseudonyms. Without one, its matches are redacted. */
  key: string | undefined;
  /** For a pattern that redacts: the key of the hash that tells apart the sessions and users which it matches. */
  labelKey: string | undefined;
}

export function isRedactPattern(value: unknown): value is RedactPattern {
  if (!isRecord(value)) return typeof value === "string";
  const { pattern, pseudonym = false, ...others } = value;
  return typeof pattern === "string" && typeof pseudonym === "boolean" && Object.keys(others).length === 0;
}

/** Each request of a server has a scrubber of its own, with the same patterns. */
const compiled = new WeakMap<Patterns, UserPattern[]>();

export function compilePatterns(sources: Patterns): UserPattern[] {
  const patterns = compiled.get(sources) ?? Object.entries(sources).map(compilePattern);
  compiled.set(sources, patterns);
  return patterns;
}

function compilePattern([name, source]: [string, Patterns[string]]): UserPattern {
  const invalid = (why: string, hint: string) =>
    new RetakeError("bad_input", `The redaction pattern "${name}" is not valid${why}`, { hint });
  const { key, labelKey, ...given } = (typeof source === "string" ? { pattern: source } : { ...source }) as {
    pattern: string;
    key?: string;
    labelKey?: string;
  };
  if (!isRedactPattern(given))
    throw invalid("", 'Write it as "cus_[0-9]+", or as { "pattern": "cus_[0-9]+", "pseudonym": true }.');
  try {
    return { name: name.replace(/[^\w-]/g, "-"), regex: new RegExp(given.pattern, "g"), key, labelKey };
  } catch (cause) {
    throw invalid(
      `: ${messageOf(cause)}`,
      "Write it as a JavaScript regular expression, without the slashes.",
    );
  }
}

/** A segment of JSON text that lies between quotes, escaped quotes and escaped white space. */
const JSON_SEGMENT = /(?:[^"\\]+|\\[^"nrt\\])+|\\[\s\S]/g;
const JSON_STRUCTURE = /^\s*[:,[\]{}](?:[\s:,[\]{}\d.eE+-]|true|false|null)*$/;
/** What `encodeURIComponent` or a form makes of a text. */
const URL_COMPONENT = /[\w.~*!'()+%-]+/g;
const URL_ESCAPE = /%[0-7][\dA-F]|%[C-F][\dA-F](?:%[89AB][\dA-F]){1,3}|[\s\S]/gi;

interface Search {
  patterns: readonly UserPattern[];
  pseudonyms: Pseudonyms;
  /** A match that ends after this may be only the start of a value. */
  settledUntil: number;
}

/** In JSON, a match stays inside one string and outside its escapes, so that the JSON stays valid. */
export function findPatterns(text: string, isJson: boolean, search: Search): Match[] {
  if (search.patterns.length === 0 && search.pseudonyms.isEmpty) return [];
  if (!isJson) return matchesIn(text, 0, search);
  return [...text.matchAll(JSON_SEGMENT)]
    .filter(([segment]) => !/^\\.$/s.test(segment) && !JSON_STRUCTURE.test(segment))
    .flatMap((segment) => matchesIn(segment[0], segment.index, search))
    .filter(({ start, end }) => !splitsEscape(text, start) && !splitsEscape(text, end));
}

function matchesIn(text: string, offset: number, search: Search): Match[] {
  const encoded = /[%+]/.test(text) ? [...text.matchAll(URL_COMPONENT)] : [];
  const inEncoded = encoded.flatMap(({ 0: component, index }) => {
    if (!/%[\dA-F]{2}/i.test(component) && !(component.includes("+") && text[index - 1] === "=")) return [];
    const { decoded, places } = urlDecoded(component);
    return matchesInDecoded(decoded, (at) => offset + index + (places[at] ?? component.length), search);
  });
  return [...inEncoded, ...matchesInDecoded(text, (at) => offset + at, search)];
}

/** `placeOf` gives the place of a character in the text that `text` was decoded from. */
function matchesInDecoded(text: string, placeOf: (at: number) => number, search: Search): Match[] {
  const { patterns, pseudonyms, settledUntil } = search;
  const rangeOf = (start: number, end: number) => ({ start: placeOf(start), end: placeOf(end) });
  const isEncoded = (start: number, end: number) => placeOf(end) - placeOf(start) !== end - start;

  const matched = patterns.flatMap((pattern) =>
    [...text.matchAll(pattern.regex)]
      .filter(([value]) => value !== "")
      .map(({ 0: value, index: start }): Match => {
        const { name, key } = pattern;
        const end = start + value.length;
        const real = value.includes("\\") ? unescaped(value) : value;
        const pseudonym =
          pseudonyms.ofStandIn(real) ??
          (key === undefined ? undefined : pseudonyms.of(real, pattern, key, placeOf(end) <= settledUntil));
        const replacement = pseudonym && storedPseudonym(pseudonym, isEncoded(start, end));
        return { ...rangeOf(start, end), name, replacement };
      }),
  );
  const known = pseudonyms.find(text).map(({ start, end, pseudonym }) => ({
    ...rangeOf(start, end),
    name: pseudonym.name,
    replacement: storedPseudonym(pseudonym, isEncoded(start, end)),
  }));
  return [...matched, ...known];
}

/** `places` has, for each character of `decoded`, where its spelling starts. */
function urlDecoded(component: string): { decoded: string; places: number[] } {
  let decoded = "";
  const places: number[] = [];
  for (const { 0: spelled, index } of component.matchAll(URL_ESCAPE)) {
    decoded += spelled === "+" ? " " : unescaped(spelled);
    while (places.length < decoded.length) places.push(index);
  }
  return { decoded, places };
}

function splitsEscape(text: string, at: number): boolean {
  return /(?<!\\)\\(?:u[0-9a-fA-F]{0,3})?$/.test(text.slice(Math.max(0, at - 6), at));
}
