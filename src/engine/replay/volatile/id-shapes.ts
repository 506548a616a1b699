import { commonEnds } from "../../../tape/delta.ts";

/** What ids and times look like in text. */

export const UUID = /[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}/gi;
/** A word that is long enough to be an id of another kind. */
export const LONG_WORD = /[\w-]{10,}/g;
/** A date with its time, or the seconds or milliseconds since 1970. */
export const INSTANT =
  /\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:\.\d{1,9})?(?:Z|[+-]\d\d(?::?\d\d)?)?|(?<![\da-z.])[12]\d{9}(?:\d{3})?(?:\.\d{1,9})?(?![\da-z])/gi;
const HAS_ZONE = /:.*[Z+-]/i;

/**
 * Where two ids of one shape may come from. `timed`: the clock, a counter or the process id goes into them.
 * `random`: only random bytes do. `digest`: they may be computed from content.
 */
export type IdKind = "timed" | "random" | "digest";

/** cuid and ULID. Two of them may differ in few places. */
const COUNTED_IDS = [/^c[\da-z]{24}$/, /^0[\dA-HJKMNP-TV-Z]{25}$/];
const CUID2 = /^[a-z][\da-z]{23}$/;
const HEX = /^[\da-f_-]+$/i;
/** How many characters of two random ids differ. More are a digest. */
const DIFFERING = { min: 7, max: 32 };
const PIECE = /[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+/g;
const NAME_OR_NUMBER = /^([a-z]{2,}|\d+)$/;

/** `undefined` unless one generator could have made both. LangGraph's first checkpoint has the reserved variant `f`. */
export function kindOfUuids(a: string, b: string): IdKind | undefined {
  const version = a.charAt(14);
  if (version !== b[14] || ![a, b].every((id) => /^.{14}[1-8].{4}[89a-f]/i.test(id))) return undefined;
  if (version === "4") return "random";
  return "167".includes(version) ? "timed" : "digest";
}

/**
 * `undefined` unless one generator could have made both words. Names, numbers and encoded text are no such ids.
 * `wasThen` says whether a time lies within the run that made `a`.
 */
export function kindOfWords(a: string, b: string, wasThen: (ms: number) => boolean): IdKind | undefined {
  if (a.length !== b.length) return undefined;
  const segments = differingSegments(a, b);
  if (segments.some((pair) => pair.every((segment) => NAME_OR_NUMBER.test(segment)))) return undefined;
  const ids = [0, 1].map((side) => segments.map((pair) => pair[side]).join(""));
  const [id = ""] = ids;
  const have = (shape: RegExp) => ids.every((one) => shape.test(one));
  // An ObjectId starts with its time in seconds.
  if (have(HEX) && id.length === 24 && wasThen(Number.parseInt(id.slice(0, 8), 16) * 1000)) return "timed";
  if (COUNTED_IDS.some(have)) return "timed";
  if (!ids.some(looksRandom) || ids.every(isEncodedText) || !differLikeRandom(a, b)) return undefined;
  if (have(HEX)) return "digest";
  return have(CUID2) ? "timed" : "random";
}

/** Parts two words of one length where both have the same `-` or `_`, and keeps the parts that differ. */
function differingSegments(a: string, b: string): string[][] {
  const cuts = [...a.matchAll(/[_-]/g)].map(({ index }) => index).filter((index) => a[index] === b[index]);
  return [-1, ...cuts]
    .map((cut, index) => [a, b].map((word) => word.slice(cut + 1, cuts[index])))
    .filter(([one, other]) => one !== other);
}

function differLikeRandom(a: string, b: string): boolean {
  const parts = differingParts(a, b);
  const { length } = parts[0];
  const differing = [...a].filter((character, index) => character !== b[index]).length;
  const hasLetters = parts.every((part) => /[a-z]/i.test(part));
  return hasLetters && differing >= Math.max(DIFFERING.min, length / 2) && length <= DIFFERING.max;
}

function isEncodedText(word: string): boolean {
  return /^[ -~]+$/.test(Buffer.from(word, "base64url").toString());
}

/** Two words without the start and end that they share, such as `msg_`. */
export function differingParts(a: string, b: string): [string, string] {
  const { prefix, suffix } = commonEnds(a, b);
  return [a.slice(prefix, a.length - suffix), b.slice(prefix, b.length - suffix)];
}

/** Letters and digits take turns, or the changes of case part it into pieces that are no words. */
function looksRandom(word: string): boolean {
  if ((word.match(/[a-z](?=\d)|\d(?=[a-z])/gi)?.length ?? 0) >= 3) return true;
  if (!/[a-z\d][A-Z]|[A-Z]{2}[a-z]/.test(word)) return false;
  const pieces = word.match(PIECE) ?? [];
  const withoutVowel = pieces.filter((piece) => !/[aeiouy\d]/i.test(piece));
  return withoutVowel.length >= 2 || pieces.join("").length < 3 * pieces.length;
}

/** The runs of letters and digits by which an id is found again, whatever its prefix and case. A UUID is one. */
export function wordsIn(text: string): string[] {
  const plain = text.replace(/\\+[nrt]|%[\dA-F]{2}/g, " ").replace(UUID, (id) => id.replaceAll("-", ""));
  return plain.toLowerCase().match(/[\da-z]{3,}/g) ?? [];
}

/** Whether two matches of `INSTANT` have the same unit, and both or neither name a zone. */
export function areInstantsAlike(a: string, b: string): boolean {
  const formOf = (text: string) => (text.includes(":") ? HAS_ZONE.test(text) : text.search(/\.|$/));
  return formOf(a) === formOf(b);
}

/** What a match of `INSTANT` may mean, in milliseconds since 1970. Without a zone it is in UTC or in local time. */
export function instantsOf(text: string): number[] {
  if (!text.includes(":")) return [Math.floor(Number(text) * (/^\d{13}/.test(text) ? 1 : 1000))];
  const iso = text.replace(" ", "T").replace(/(:.*[+-]\d\d)$/, "$1:00");
  return HAS_ZONE.test(iso) ? [Date.parse(iso)] : [Date.parse(`${iso}Z`), Date.parse(iso)];
}
