import { LRUCache } from "lru-cache";
import { diffTapes } from "../../analysis/diff/diff.ts";
import type { Difference, RunDiff } from "../../analysis/types.ts";
import { openOnDisk, type RunOnDisk } from "./run-on-disk.ts";
import type { DiffLine, DiffView } from "./types.ts";

const KEPT_DIFFS = 2;

export type Pair = [a: RunOnDisk, b: RunOnDisk];

/** Keeps the latest diffs, because the web app fetches their differences one at a time. */
export class RecentDiffs {
  readonly #diffs = new LRUCache<string, RunDiff>({ max: KEPT_DIFFS });

  view(pair: Pair): DiffView {
    const diff = this.#diffOf(pair);
    const { identical, firstDifference, a, b, delta } = diff;
    return { identical, firstDifference, a, b, delta, lines: linesOf(diff) };
  }

  difference(pair: Pair, index: number): Difference | undefined {
    return this.#diffOf(pair).differences[index];
  }

  #diffOf(pair: Pair): RunDiff {
    const key = JSON.stringify(pair);
    const diff = this.#diffs.get(key) ?? compare(pair);
    this.#diffs.set(key, diff);
    return diff;
  }
}

function compare(pair: Pair): RunDiff {
  const a = openOnDisk(pair[0]);
  let b: typeof a | undefined;
  try {
    b = openOnDisk(pair[1]);
    return diffTapes(a, b);
  } finally {
    a.tape.close();
    b?.tape.close();
  }
}

/** The aligned steps, interleaved with the differences that belong to no step, such as decisions. */
function linesOf({ alignment, differences }: RunDiff): DiffLine[] {
  const differing: (DiffLine & Required<Pick<DiffLine, "difference">>)[] = differences.map(
    ({ a, b, change, kind, label, at, changes }, index) => ({
      a,
      b,
      difference: { index, change, kind, label, at, fields: [...new Set(changes.map(({ field }) => field))] },
    }),
  );
  const lines: DiffLine[] = [];
  let next = 0;
  for (const { a, b, change, carried } of alignment) {
    for (let line = differing[next]; line; line = differing[++next]) {
      const isStep = line.a !== null || line.b !== null;
      if (isStep || (change === "same" && line.difference.at > (a ?? 0))) break;
      lines.push(line);
    }
    lines.push({ a, b, ...(change !== "same" && differing[next++]), ...(carried && { carried }) });
  }
  return lines.concat(differing.slice(next));
}
