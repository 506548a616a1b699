import { diffArrays } from "diff";
import { listIn } from "../base/lists.ts";

export type Pair = [a: number, b: number];

/** The exact search is quadratic in the number of edits, so it gives up past this many. */
const MAX_EXACT_EDITS = 300;
const MAX_DEPTH = 8;

/**
 * Pairs equal keys of two lists, in order. For similar lists the result is a longest common subsequence. Otherwise
 * it is anchored on the keys that occur once in each list, which takes close to linear time.
 */
export function align(a: readonly string[], b: readonly string[], depth = 0): Pair[] {
  const inA = new Set(a);
  const inB = new Set(b);
  const sharedA = [...a.keys()].filter((index) => inB.has(a[index] as string));
  const sharedB = [...b.keys()].filter((index) => inA.has(b[index] as string));
  if (sharedA.length === 0) return [];
  const keysA = sharedA.map((index) => a[index] as string);
  const keysB = sharedB.map((index) => b[index] as string);
  const pairs = exactPairs(keysA, keysB) ?? anchoredPairs(keysA, keysB, depth);
  return pairs.map(([x, y]) => [sharedA[x] as number, sharedB[y] as number]);
}

/** The ranges of two lists before, between and after `pairs`, as `[from, to)` on each side. */
export function* gapsBetween(pairs: readonly Pair[], lengths: Pair): Generator<{ from: Pair; to: Pair }> {
  let from: Pair = [0, 0];
  for (const to of [...pairs, lengths]) {
    if (to[0] > from[0] || to[1] > from[1]) yield { from, to };
    from = [to[0] + 1, to[1] + 1];
  }
}

function exactPairs(a: string[], b: string[]): Pair[] | undefined {
  const changes = diffArrays(a, b, { maxEditLength: MAX_EXACT_EDITS });
  if (!changes) return undefined;
  const pairs: Pair[] = [];
  let [x, y] = [0, 0];
  for (const { added, removed, count } of changes) {
    for (let offset = 0; !added && !removed && offset < count; offset++) pairs.push([x + offset, y + offset]);
    if (!added) x += count;
    if (!removed) y += count;
  }
  return pairs;
}

function anchoredPairs(a: string[], b: string[], depth: number): Pair[] {
  const placesInA = placesOf(a);
  const placesInB = placesOf(b);
  const byOccurrence = [...placesInA].flatMap(([key, places]) =>
    (placesInB.get(key) ?? []).slice(0, places.length).map((y, index): Pair => [places[index] as number, y]),
  );
  const isUnique = (key = "") => placesInA.get(key)?.length === 1 && placesInB.get(key)?.length === 1;
  const unique = byOccurrence.filter(([x]) => isUnique(a[x]));
  const anchors = longestAscending((unique.length > 0 ? unique : byOccurrence).sort(byFirst));
  if (depth >= MAX_DEPTH) return anchors;

  const between = [...gapsBetween(anchors, [a.length, b.length])].flatMap(({ from, to }) => {
    const inner = align(a.slice(from[0], to[0]), b.slice(from[1], to[1]), depth + 1);
    return inner.map(([x, y]): Pair => [from[0] + x, from[1] + y]);
  });
  return anchors.concat(between).sort(byFirst);
}

export function byFirst(one: Pair, other: Pair): number {
  return one[0] - other[0];
}

function placesOf(keys: string[]): Map<string, number[]> {
  const places = new Map<string, number[]>();
  for (const [index, key] of keys.entries()) listIn(places, key).push(index);
  return places;
}

/** The longest subsequence of `pairs` that ascends in the second number. `pairs` is sorted by the first. */
function longestAscending(pairs: Pair[]): Pair[] {
  interface Run {
    last: Pair;
    before: Run | undefined;
  }
  // For each length, the subsequence of that length with the lowest last value.
  const best: Run[] = [];
  for (const pair of pairs) {
    let [low, high] = [0, best.length];
    while (low < high) {
      const middle = (low + high) >>> 1;
      if ((best[middle] as Run).last[1] < pair[1]) low = middle + 1;
      else high = middle;
    }
    best[low] = { last: pair, before: best[low - 1] };
  }
  const longest: Pair[] = [];
  for (let run = best.at(-1); run; run = run.before) longest.push(run.last);
  return longest.reverse();
}
