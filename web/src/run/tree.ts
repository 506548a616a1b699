import type { StepRow } from "../../../src/server/api-types.ts";
import type { Tone } from "../ui/display.tsx";

export interface TreeRow {
  step: StepRow;
  parent: TreeRow | undefined;
  depth: number;
  /** How many steps are inside this one, at any depth, and the number of the last. */
  inside: number;
  lastInside: number;
  /** A model call whose model is not that of the call before. */
  switchesModel: boolean;
}

/** Each step followed by the steps inside it. A step whose parent is missing is placed at the top level. */
export function inTreeOrder(steps: readonly StepRow[]): TreeRow[] {
  const byNumber = new Map<number, TreeRow>();
  const children = new Map<TreeRow | undefined, TreeRow[]>();
  for (const step of steps) {
    const parent = step.parent === null ? undefined : byNumber.get(step.parent);
    const row = {
      step,
      parent,
      depth: parent ? parent.depth + 1 : 0,
      inside: 0,
      lastInside: step.n,
      switchesModel: false,
    };
    byNumber.set(step.n, row);
    if (!children.get(parent)?.push(row)) children.set(parent, [row]);
    for (let above = parent; above; above = above.parent) {
      above.inside++;
      above.lastInside = step.n;
    }
  }

  const ordered: TreeRow[] = [];
  const waiting = children.get(undefined)?.toReversed() ?? [];
  let model: string | undefined;
  for (let row = waiting.pop(); row; row = waiting.pop()) {
    ordered.push(row);
    for (const child of children.get(row)?.toReversed() ?? []) waiting.push(child);
    if (row.step.kind !== "model") continue;
    row.switchesModel = row.step.label !== model;
    model = row.step.label;
  }
  return ordered;
}

export function isInside(row: TreeRow, test: (n: number) => boolean): boolean {
  for (let above = row.parent; above; above = above.parent) if (test(above.step.n)) return true;
  return false;
}

export function isProblem({ status, marks }: StepRow): boolean {
  return status === "error" || status === "aborted" || marks.includes("finding") || marks.includes("blocked");
}

/** The next problem, or the one before, going round at the ends. Failed steps come before all other problems. */
export function nextProblem(rows: readonly TreeRow[], selected: number, by: 1 | -1): number | undefined {
  const problems = rows.map(({ step }) => step).filter(isProblem);
  const failures = problems.filter(({ status }) => status === "error");
  const ranked = [...failures, ...problems.filter(({ status }) => status !== "error")];
  const place = ranked.findIndex(({ n }) => n === selected);
  if (place >= 0) return ranked.at((place + by) % ranked.length)?.n;
  const worst = failures.length > 0 ? failures : ranked;
  const inOrder = by > 0 ? worst : worst.toReversed();
  return (inOrder.find(({ n }) => (n - selected) * by > 0) ?? inOrder[0])?.n;
}

export function toneOf({ kind, status }: Pick<StepRow, "kind" | "status">): Tone {
  if (status === "error") return "bad";
  if (status === "aborted") return "warn";
  if (status === "unknown") return "other";
  return kind === "model" || kind === "tool" ? kind : "other";
}
