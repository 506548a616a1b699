import type { DeltaOp, StoredBody, TapeEvent } from "./events.ts";

/** After a mismatch, copying resumes where this many characters agree again. */
const ANCHOR = 64;
const FIRST_STRIDE = 32;
/** A shorter copy takes more space than the literal text. */
const MIN_COPY = 16;
/** The block that holds a mismatch is compared twice, so it should still be in the processor's cache. */
const BLOCK = 16_384;

/** Describes `next` as copies from `base` and literal text. Only `next`'s changed parts are searched. */
export function diffText(base: string, next: string, { prefix, suffix } = commonEnds(base, next)): DeltaOp[] {
  const ops: DeltaOp[] = [];
  let written = 0;

  function copy(from: number, to: number, length: number): void {
    // Never split a surrogate pair: a literal must stay valid text for readers in other languages.
    const skip = isLowSurrogate(next.charCodeAt(to)) ? 1 : 0;
    const kept = length - skip - (isLowSurrogate(next.charCodeAt(to + length)) ? 1 : 0);
    if (kept < MIN_COPY) return;
    if (to + skip > written) ops.push(next.slice(written, to + skip));
    ops.push([from + skip, kept]);
    written = to + skip + kept;
  }

  copy(0, 0, prefix);

  const middle = base.slice(prefix, base.length - suffix);
  const end = next.length - suffix;
  let position = prefix;
  let resumeAt = 0;
  let probe = 0;
  while (middle.length >= ANCHOR && position + probe + ANCHOR <= end) {
    const at = position + probe;
    const found = findNear(middle, next.slice(at, at + ANCHOR), resumeAt);
    if (found < 0) {
      probe = Math.max(FIRST_STRIDE, probe * 2);
      continue;
    }
    const before = agreeBackward(middle, found, next, at, Math.min(found, probe));
    const after = agreeForward(middle, found, next, at, Math.min(middle.length - found, end - at));
    copy(prefix + found - before, at - before, before + after);
    position = at + after;
    resumeAt = found + after;
    probe = 0;
  }

  copy(base.length - suffix, end, suffix);
  if (written < next.length) ops.push(next.slice(written));
  return ops;
}

export function applyDelta(base: string, delta: readonly DeltaOp[]): string {
  return delta.map((op) => (typeof op === "string" ? op : base.slice(op[0], op[0] + op[1]))).join("");
}

export function opLength(op: DeltaOp): number {
  return typeof op === "string" ? op.length : op[1];
}

/** The length of the longest body that the event's deltas describe, or 0 if it has none. */
export function deltaLength(event: TapeEvent): number {
  if (event.type !== "step.start" || (event.kind !== "http" && event.kind !== "model")) return 0;
  return Math.max(lengthOf(event.body), event.kind === "http" ? lengthOf(event.sent?.body) : 0);
}

function lengthOf(body: StoredBody | undefined): number {
  if (!body || !("delta" in body)) return 0;
  return body.delta.reduce((sum, op) => sum + opLength(op), 0);
}

/** The lengths of the longest common prefix and, of what remains, the longest common suffix. */
export function commonEnds(a: string, b: string): { prefix: number; suffix: number } {
  const shorter = Math.min(a.length, b.length);
  const prefix = agreeForward(a, 0, b, 0, shorter);
  return { prefix, suffix: agreeBackward(a, a.length, b, b.length, shorter - prefix) };
}

function findNear(text: string, anchor: string, from: number): number {
  const ahead = text.indexOf(anchor, from);
  return ahead >= 0 ? ahead : text.slice(0, from + ANCHOR).indexOf(anchor);
}

function agreeForward(a: string, aFrom: number, b: string, bFrom: number, limit: number): number {
  return longestAgreement(
    limit,
    (from, to) => a.slice(aFrom + from, aFrom + to) === b.slice(bFrom + from, bFrom + to),
  );
}

function agreeBackward(a: string, aEnd: number, b: string, bEnd: number, limit: number): number {
  return longestAgreement(
    limit,
    (from, to) => a.slice(aEnd - to, aEnd - from) === b.slice(bEnd - to, bEnd - from),
  );
}

/** The longest agreeing length. Comparing whole slices runs at memcmp speed; a loop over characters does not. */
function longestAgreement(limit: number, agree: (from: number, to: number) => boolean): number {
  let length = 0;
  let block = BLOCK;
  while (length < limit && block > 0) {
    const to = Math.min(length + block, limit);
    if (agree(length, to)) length = to;
    else block = Math.floor((to - length) / 2);
  }
  return length;
}

function isLowSurrogate(code: number): boolean {
  return code >= 0xdc00 && code <= 0xdfff;
}
