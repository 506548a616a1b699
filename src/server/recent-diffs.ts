import { RetakeError, systemCode } from "../events/errors.ts";
import { diffTapes } from "../inspect/diff/diff.ts";
import type { ViewOptions } from "../inspect/options.ts";
import type { Difference, RunDiff } from "../inspect/types.ts";
import { fileSource } from "../tape/bytes.ts";
import { Tape } from "../tape/tape.ts";
import type { DiffLine, DiffView } from "./api-types.ts";
import type { RunState } from "./backend.ts";

const KEPT_DIFFS = 2;

/** A run as plain data, from which any thread can open it. */
export interface RunOnDisk {
  path: string;
  /** What errors call its tape. */
  label: string;
  state: RunState;
  prices: ViewOptions["prices"];
}

export type Pair = [a: RunOnDisk, b: RunOnDisk];

/** A page asks for one difference after another, so the latest diffs are kept. */
export class RecentDiffs {
  readonly #diffs = new Map<string, RunDiff>();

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
    this.#diffs.delete(key);
    this.#diffs.set(key, diff);
    for (const oldest of [...this.#diffs.keys()].slice(0, -KEPT_DIFFS)) this.#diffs.delete(oldest);
    return diff;
  }
}

function compare([a, b]: Pair): RunDiff {
  const opened: Tape[] = [];
  function open({ path, label, state, prices }: RunOnDisk) {
    const tape = new Tape(fileSource(path), label);
    opened.push(tape);
    return { tape, options: { prices, sidecar: state.sidecar, lazyBlobs: true } };
  }
  try {
    return diffTapes(open(a), open(b));
  } catch (error) {
    if (systemCode(error) !== "ENOENT") throw error;
    throw new RetakeError("unavailable", "One of the runs has just changed", { hint: "Try again." });
  } finally {
    for (const tape of opened) tape.close();
  }
}

/** The aligned steps, with the differences that are not steps, such as decisions, in their places between. */
function linesOf({ alignment, differences }: RunDiff): DiffLine[] {
  const differing: Required<DiffLine>[] = differences.map(
    ({ a, b, change, kind, label, at, changes }, index) => ({
      a,
      b,
      difference: { index, change, kind, label, at, fields: [...new Set(changes.map(({ field }) => field))] },
    }),
  );
  const lines: DiffLine[] = [];
  let next = 0;
  for (const { a, b, change } of alignment) {
    for (let line = differing[next]; line; line = differing[++next]) {
      const isStep = line.a !== null || line.b !== null;
      if (isStep || (change === "same" && line.difference.at > (a ?? 0))) break;
      lines.push(line);
    }
    lines.push((change !== "same" && differing[next++]) || { a, b });
  }
  return lines.concat(differing.slice(next));
}
