import { commonEnds } from "../../../tape/delta.ts";

/** What ids and times look like in text. */

export const UUID = /[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}/gi;
/** A word that is long enough to be an id of another kind. */
export const LONG_WORD = /[\w-]{10,}/g;
/** A date with its time, or the seconds or milliseconds since 1970. */
export const INSTANT =
  /\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:\.\d{1,9})?(?:Z|[+-]\d\d(?::?\d\d)?)?|(?<![\da-z.])[12]\d{9}(?:\d{3})?(?:\.\d{1,9})?(?![\da-z])/gi;

/** cuid, ULID and ObjectId hold a time or a counter, so two of them may differ in few places. */
const COUNTED_IDS = [/^c[\da-z]{24}$/, /^0[\dA-HJKMNP-TV-Z]{25}$/, /^[\da-f]{24}$/];
/** How many characters of two random ids differ. More are a digest, which stands for content. */
const DIFFERING = { min: 7, max: 32 };
const PIECE = /[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+/g;

/** Whether one generator could have made both UUIDs. LangGraph's first checkpoint has the reserved variant `f`. */
export function areUuidsAlike(a: string, b: string): boolean {
  return a[14] === b[14] && [a, b].every((id) => /^.{14}[1-8].{4}[89a-f]/i.test(id));
}

/** Whether one generator could have made both words. Names, numbers and serial numbers are no such ids. */
export function areIdsAlike(a: string, b: string): boolean {
  if (a.length !== b.length || !(looksRandom(a) || looksRandom(b))) return false;
  const [kind, other] = [a, b].map((word) => /^[a-z]{3,}[_-]/.exec(word)?.[0]);
  if (kind !== other && kind?.length === other?.length) return false;
  if (COUNTED_IDS.some((shape) => shape.test(a) && shape.test(b))) return true;
  const parts = differingParts(a, b);
  const differing = [...a].filter((character, index) => character !== b[index]).length;
  const hasLetters = parts.every((part) => /[a-z]/i.test(part));
  return (
    hasLetters &&
    differing >= Math.max(DIFFERING.min, parts[0].length / 2) &&
    parts[0].length <= DIFFERING.max
  );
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

/** What a match of `INSTANT` may mean, in milliseconds since 1970. Without a zone it is in UTC or in local time. */
export function instantsOf(text: string): number[] {
  if (!text.includes(":")) return [Math.floor(Number(text) * (/^\d{13}/.test(text) ? 1 : 1000))];
  const iso = text.replace(" ", "T").replace(/(:.*[+-]\d\d)$/, "$1:00");
  return /:.*[Z+-]/i.test(iso) ? [Date.parse(iso)] : [Date.parse(`${iso}Z`), Date.parse(iso)];
}
