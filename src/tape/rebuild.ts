import { opLength } from "./delta.ts";
import type { DeltaOp } from "./events.ts";

/** A range of the result that is not resolved yet. `from` is its offset in the current body of the chain. */
interface Wanted {
  /** Where it goes in the result. */
  at: number;
  from: number;
  length: number;
}

/**
 * Rebuilds a body from its chain of deltas, newest first and ending in whole text. It follows ranges backward
 * instead of applying each delta in turn, so the cost is the result's size rather than the chain's.
 * Returns `undefined` where a delta copies more than its base holds.
 */
export function rebuild(chain: Iterable<readonly DeltaOp[]>): string | undefined {
  const pieces: { at: number; text: string }[] = [];
  let wanted: Wanted[] | undefined;
  let missing = 0;

  for (const delta of chain) {
    if (!wanted) {
      missing = delta.reduce((sum, op) => sum + opLength(op), 0);
      wanted = [{ at: 0, from: 0, length: missing }];
    }
    const inBase: Wanted[] = [];
    let position = 0;
    for (const op of delta) {
      const end = position + opLength(op);
      for (const range of wanted) {
        const from = Math.max(range.from, position);
        const length = Math.min(range.from + range.length, end) - from;
        if (length <= 0) continue;
        const at = range.at + from - range.from;
        if (typeof op === "string") {
          pieces.push({ at, text: op.slice(from - position, from - position + length) });
          missing -= length;
        } else {
          inBase.push({ at, from: op[0] + from - position, length });
        }
      }
      position = end;
    }
    wanted = inBase;
    if (wanted.length === 0) break;
  }

  if (missing > 0) return undefined;
  return pieces
    .sort((a, b) => a.at - b.at)
    .map((piece) => piece.text)
    .join("");
}
