import { looksLikeJson, quoteBefore, quoteFrom } from "../base/json-text.ts";
import { commonEnds, diffText, opLength } from "../tape/delta.ts";
import type { DeltaOp, StoredBody } from "../tape/events.ts";
import { TAPE_LIMITS } from "../tape/limits.ts";
import type { Scrubber } from "./scrubber.ts";
import { type Substitution, substitute, withoutOverlaps } from "./substitution.ts";

/** The latest body of this many conversations is remembered. A delta's base is always one of them. */
export const MAX_CONVERSATIONS = 64;
const MAX_REMEMBERED_CHARACTERS = 64_000_000;
const MIN_DELTA_BODY = 128;
/** A body continues its base if it drops at most this many characters of it, as when a cache marker moves. */
const CONTINUED_SLACK = 256;
const MARK_LENGTH = 2048;
const MIN_MARK_LENGTH = 32;
const MARK_TAIL = 24;
/** How many characters around changed text are searched for secrets, unless a JSON string ends sooner. */
const MARGIN = 8192;
/** A body is stored whole once its chain of deltas costs more to read than both this and twice its length. */
const MAX_CHAIN_COST = 1_000_000;
const LINK_COST = 64;

interface Remembered {
  n: number;
  raw: string;
  stored: string;
  substitutions: Substitution[];
  /** Some of the text that this body added. A later body that holds it belongs to the same conversation. */
  mark: string | undefined;
  chainCost: number;
}

interface Choice {
  base: Remembered;
  /** The lengths of the common prefix and suffix, if they have been measured already. */
  ends?: { prefix: number; suffix: number } | undefined;
  /** The new body is the next turn of its base's conversation, and is remembered in its place. */
  continued: boolean;
}

export interface EncodedBody {
  /** The whole body in stored form, which is what replay compares. */
  text: string;
  body: StoredBody;
}

/** Stores each request body as a delta against the latest of its conversation, and scrubs only what is new. */
export class BodyEncoder {
  readonly #scrubber: Scrubber;
  /** Most recent first. */
  #recent: Remembered[] = [];

  constructor(scrubber: Scrubber) {
    this.#scrubber = scrubber;
  }

  encode(n: number, raw: string): EncodedBody {
    const choice = raw.length < MIN_DELTA_BODY ? undefined : this.#chooseBase(raw);
    if (!choice) return this.#whole(n, raw);

    const { base, continued, ends } = choice;
    const rawDelta = diffText(base.raw, raw, ends);
    const substitutions = this.#rescan(raw, rawDelta, base);
    const stored = substitute(raw, substitutions);
    const unchanged = substitutions.length === 0 && base.substitutions.length === 0;
    const delta = unchanged ? rawDelta : diffText(base.stored, stored);

    const literals = delta.filter((op) => typeof op === "string");
    const added = literals.reduce((sum, literal) => sum + literal.length, 0);
    const chainCost = base.chainCost + added + LINK_COST * delta.length;
    // Readers refuse a delta that comes to so much, unless the tape holds as much text.
    const isTooLong = stored.length > TAPE_LIMITS.grownBodyLength;
    const restart =
      isTooLong || added === stored.length || chainCost > Math.max(MAX_CHAIN_COST, 2 * stored.length);

    const mark = markOf(rawDelta);
    if (continued) this.#recent = this.#recent.filter((body) => body !== base);
    this.#remember({ n, raw, stored, substitutions, mark, chainCost: restart ? stored.length : chainCost });
    return { text: stored, body: restart ? { text: stored } : { base: base.n, delta } };
  }

  #whole(n: number, raw: string): EncodedBody {
    const substitutions = this.#scrubber.find(raw, 0, raw.length, {
      isJson: looksLikeJson(raw),
      blobs: true,
    });
    const stored = substitute(raw, substitutions);
    if (raw.length >= MIN_DELTA_BODY) {
      this.#remember({ n, raw, stored, substitutions, mark: undefined, chainCost: stored.length });
    }
    return { text: stored, body: { text: stored } };
  }

  #chooseBase(raw: string): Choice | undefined {
    let best: Remembered | undefined;
    let ends: Choice["ends"];
    let bestShared = -1;
    for (const body of this.#recent) {
      const common = commonEnds(body.raw, raw);
      const shared = common.prefix + common.suffix;
      if (shared > bestShared) [best, ends, bestShared] = [body, common, shared];
    }
    if (!best) return undefined;
    if (bestShared === best.raw.length) return { base: best, ends, continued: true };

    // A changed timestamp or a sliding window hides the history from a comparison of the ends.
    const marked = this.#recent.find(({ mark }) => mark !== undefined && raw.lastIndexOf(mark) >= 0);
    if (marked === best) return { base: best, ends, continued: true };
    if (marked && marked.raw.length > bestShared) return { base: marked, continued: true };
    const nearlyWhole = bestShared >= best.raw.length - CONTINUED_SLACK;
    const continued = nearlyWhole && best.raw.length > raw.length / 2 && best.mark !== undefined;
    return { base: best, ends, continued };
  }

  /** Substitutions inside copied text are inherited; only the places where text changed are searched. */
  #rescan(raw: string, delta: DeltaOp[], base: Remembered): Substitution[] {
    const isJson = looksLikeJson(raw);
    const inherited: Substitution[] = [];
    const changed: { start: number; end: number }[] = [];
    let position = 0;
    for (const op of delta) {
      const end = position + opLength(op);
      if (typeof op === "string") {
        changed.push({ start: position, end });
      } else {
        const shift = position - op[0];
        for (const { start: from, end: to, replacement } of base.substitutions) {
          const moved = { start: from + shift, end: to + shift, replacement };
          if (moved.start >= position && moved.end <= end) inherited.push(moved);
        }
        // A secret may have been cut or joined at either edge of a copy.
        if (op[0] > 0 || position > 0) changed.push({ start: position, end: position });
        if (op[0] + op[1] < base.raw.length || end < raw.length) changed.push({ start: end, end });
      }
      position = end;
    }

    const windows = mergeRanges(changed.map((range) => widen(raw, range, isJson)));
    const isRescanned = ({ start, end }: Substitution) =>
      windows.some((w) => start >= w.start && end <= w.end);
    const found = windows.flatMap(({ start, end }) =>
      this.#scrubber.find(raw, start, end, { isJson, blobs: true }),
    );
    return withoutOverlaps([...inherited.filter((substitution) => !isRescanned(substitution)), ...found]);
  }

  #remember(body: Remembered): void {
    this.#recent.unshift(body);
    let characters = 0;
    this.#recent = this.#recent.filter(({ raw }, index) => {
      characters += raw.length;
      return index === 0 || (index < MAX_CONVERSATIONS && characters <= MAX_REMEMBERED_CHARACTERS);
    });
  }
}

/** In JSON no secret spans a quote, so the enclosing strings are enough to search. */
function widen(text: string, { start, end }: { start: number; end: number }, isJson: boolean) {
  const floor = Math.max(0, start - MARGIN);
  const ceiling = Math.min(text.length, end + MARGIN);
  if (!isJson) return { start: floor, end: ceiling };
  const opening = quoteBefore(text.slice(floor, start), start - floor);
  const closing = quoteFrom(text.slice(floor, ceiling), end - floor);
  return { start: floor + Math.max(0, opening), end: closing < 0 ? ceiling : floor + closing };
}

function mergeRanges(ranges: { start: number; end: number }[]): { start: number; end: number }[] {
  const merged: { start: number; end: number }[] = [];
  for (const range of ranges) {
    const last = merged.at(-1);
    if (last && range.start <= last.end) last.end = Math.max(last.end, range.end);
    else merged.push(range);
  }
  return merged;
}

/** The start of the longest new text. Its tail is left out, since that may be the JSON that closes the request. */
function markOf(delta: DeltaOp[]): string | undefined {
  const [longest = ""] = delta.filter((op) => typeof op === "string").sort((a, b) => b.length - a.length);
  const length = Math.min(MARK_LENGTH, longest.length - MARK_TAIL);
  return length >= MIN_MARK_LENGTH ? longest.slice(0, length) : undefined;
}
