import { MAX_VALUE } from "./context.ts";
import { JWT_PREFIX } from "./jwt.ts";
import { isKeyShape } from "./key-shapes.ts";
import { holdsPlaceholder, SECRET_PLACEHOLDER, stemOf } from "./placeholders.ts";
import { PSEUDONYM, PSEUDONYM_START, type Pseudonym, parsePseudonym } from "./pseudonyms.ts";
import type { Scrubber } from "./scrubber.ts";
import { isDistinctive, isTelling } from "./secrets.ts";

/**
 * Compares stored text of a recording with that of a replay. The two may not know the same secrets: a finished
 * tape lacks a value from its first step on, even if only the last step proved it to be a credential.
 */

const PLACEHOLDER = new RegExp(
  String.raw`(?:${JWT_PREFIX})?<(secret|redacted):([\w.-]+)(:\w+)?>|${PSEUDONYM.source}`,
  "g",
);
/** How much of the text after a placeholder shows where the value that it stands for ends. */
const ANCHOR_LENGTH = 24;
const ONE_WORD = /^[^\s"\\]{1,4096}$/;
const ONE_LINE = /^[^\n"\\]{1,256}$/;

interface Placeholder {
  isSecret: boolean;
  name: string;
  isSpelled: boolean;
  pseudonym: Pseudonym | undefined;
  start: number;
  end: number;
}

/** A placeholder of the recording, and what the replay has in its place. */
type Pair = [recorded: Placeholder, actual: Placeholder | string];

/** Whether the texts differ only in secrets. With `isPrefix`, `actual` may go on after the end of `recorded`. */
export function differsOnlyInSecrets(
  recorded: string,
  actual: string,
  scrubber: Scrubber,
  { isPrefix = false } = {},
): boolean {
  if (!holdsPlaceholder(recorded) && !holdsPlaceholder(actual)) return false;
  const { left, right } = align(recorded, actual, scrubber);
  return left === recorded.length && (isPrefix || right === actual.length);
}

/** How much of the start of `recorded` differs from `actual` only in secrets, if any does. */
export function lengthMatching(recorded: string, actual: string, scrubber: Scrubber): number | undefined {
  const { left, right } = align(recorded, actual, scrubber);
  return right === actual.length ? left : undefined;
}

/** Learns from a call that matched which values the tape's placeholders stand for, so that they can be restored. */
export function bindPlaceholders(recorded: string, actual: string, scrubber: Scrubber): void {
  if (!recorded.includes("<secret:") && !recorded.includes(PSEUDONYM_START)) return;
  const { secrets } = scrubber;
  for (const [{ isSecret, name, isSpelled, pseudonym }, other] of align(recorded, actual, scrubber).pairs) {
    if (pseudonym && typeof other !== "string" && other.pseudonym)
      secrets.pseudonyms.bind(pseudonym, other.pseudonym);
    const value = typeof other === "string" ? (isSpelled ? undefined : other) : secrets.valueOf(other.name);
    if (isSecret && value !== undefined) secrets.bind(name, value);
  }
}

/** Learns what `actual` has where `recorded` has a placeholder, so that a diff of the two does not show it. */
export function learnFromRecording(recorded: string, actual: string, { secrets }: Scrubber): void {
  for (const { 0: placeholder, 2: name = "", index } of recorded.matchAll(SECRET_PLACEHOLDER)) {
    if (name === "" || secrets.isVariable(name)) continue;
    const before = recorded.slice(Math.max(0, index - 8), index);
    const after = recorded.charAt(index + placeholder.length);
    const start = actual.indexOf(before) + before.length;
    const word = actual.slice(start, after === "" ? undefined : actual.indexOf(after, start));
    if (start >= before.length && ONE_WORD.test(word) && isDistinctive(word))
      secrets.learn(stemOf(name), word, { isCertain: false });
  }
}

/** Reads both texts side by side for as long as they agree, and says how far that is in each. */
function align(recorded: string, actual: string, scrubber: Scrubber) {
  const [ours, theirs] = [placeholdersIn(recorded), placeholdersIn(actual)];
  const pairs: Pair[] = [];
  let [left, right] = [0, 0];
  for (;;) {
    const [one, other] = [ours.at(-1), theirs.at(-1)];
    const length = Math.min((one?.start ?? recorded.length) - left, (other?.start ?? actual.length) - right);
    if (length < 0 || recorded.slice(left, left + length) !== actual.slice(right, right + length)) break;
    left += length;
    right += length;

    if (one?.start === left && other?.start === right) {
      if (!mayBeEqual(one, other, scrubber)) break;
      pairs.push([one, other]);
      [left, right] = [one.end, other.end];
      ours.pop();
      theirs.pop();
    } else if (one?.start === left) {
      const text = textInPlaceOf(one, recorded, ours.at(-2), actual, right);
      if (!mayStandFor(one, text, scrubber)) break;
      pairs.push([one, text]);
      [left, right] = [one.end, right + text.length];
      ours.pop();
    } else if (other?.start === right) {
      // A short password is redacted only beside its name, but its dummy is redacted everywhere.
      const text = textInPlaceOf(other, actual, theirs.at(-2), recorded, left);
      const isDummy = other.isSecret && !scrubber.secrets.hasValue(other.name);
      if (!isDummy || !ONE_WORD.test(text) || isDistinctive(text)) break;
      [left, right] = [left + text.length, other.end];
      theirs.pop();
    } else {
      break;
    }
  }
  return { pairs, left, right };
}

/** Last first. */
function placeholdersIn(text: string): Placeholder[] {
  return Array.from(
    text.matchAll(PLACEHOLDER),
    ({ 0: all, 1: kind, 2: name, 3: spelling, 4: pattern = "", index }) => ({
      isSecret: kind === "secret",
      name: name ?? pattern,
      isSpelled: spelling !== undefined,
      pseudonym: kind ? undefined : parsePseudonym(all),
      start: index,
      end: index + all.length,
    }),
  ).reverse();
}

/** The text of `other` from `from` up to whatever follows the placeholder in its own text. */
function textInPlaceOf(
  { end }: Placeholder,
  own: string,
  next: Placeholder | undefined,
  other: string,
  from: number,
): string {
  const anchor = own.slice(end, Math.min(end + ANCHOR_LENGTH, next?.start ?? own.length));
  const until = anchor === "" ? -1 : other.indexOf(anchor, from + 1);
  if (until >= 0) return other.slice(from, until);
  // `other` may end before the anchor does.
  const rest = other.slice(from, from + MAX_VALUE);
  for (let length = anchor.length; length > 0; length--)
    if (rest.endsWith(anchor.slice(0, length))) return rest.slice(0, -length);
  return rest;
}

/** One value may be found by different rules, and so get different names. Two variables or patterns are distinct. */
function mayBeEqual(recorded: Placeholder, actual: Placeholder, scrubber: Scrubber): boolean {
  if (recorded.pseudonym && actual.pseudonym)
    return scrubber.secrets.pseudonyms.mayBeEqual(recorded.pseudonym, actual.pseudonym);
  const isFixed = ({ name, isSecret }: Placeholder) =>
    isSecret ? scrubber.secrets.isVariable(name) : isKeyShape(name) || scrubber.hasPattern(name);
  const areAlike = recorded.isSecret === actual.isSecret && isFixed(recorded) && isFixed(actual);
  return !areAlike || recorded.name === actual.name;
}

/** Text can be what a placeholder stands for only if this process had no way to recognise it. */
function mayStandFor({ isSecret, name }: Placeholder, text: string, scrubber: Scrubber): boolean {
  const { secrets } = scrubber;
  if (!isSecret) return !isKeyShape(name) && !scrubber.hasPattern(name) && ONE_LINE.test(text);
  if (secrets.isVariable(name) && secrets.hasValue(name)) return text === secrets.valueOf(name);
  return ONE_WORD.test(text) && isTelling(name, text);
}
