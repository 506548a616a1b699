import { useMemo } from "react";
import type { FoundSteps, RunView, StepRow } from "../../../src/server/api-types.ts";
import { useApi } from "../lib/queries.ts";
import { choiceParam, numberParam, setParams, usePlace, withQuery } from "../lib/router.tsx";
import { useVisitState } from "../lib/visit-state.ts";
import { AXES, type Axis, axisOf, overlaps, type Span } from "./axis.ts";
import { inTreeOrder, isInside, isProblem, type TreeRow } from "./tree.ts";
import { useElapsed } from "./use-elapsed.ts";
import { useRows } from "./use-rows.ts";

/** The step number that selects the run's summary. */
export const SUMMARY = 0;

const NONE_FOLDED: ReadonlySet<number> = new Set();

export const STEP_FILTERS = {
  all: () => true,
  model: ({ kind }: StepRow) => kind === "model",
  tools: ({ kind }: StepRow) => kind !== "model",
  problems: isProblem,
};
export type StepFilter = keyof typeof STEP_FILTERS;

/** The selection and filters that every pane shares. All of it except `folded` is kept in the URL. */
export interface Steps {
  axis: Axis;
  range: Span;
  filter: StepFilter;
  text: string;
  /** How the run is narrowed, in words. Empty while all of it shows. */
  narrowing: string[];
  /** The steps in the range, and inside the step that was narrowed to. */
  inScope: TreeRow[];
  /** Those of them that pass the filter and the search, and are not folded away. */
  listed: TreeRow[];
  folded: ReadonlySet<number>;
  selected: number;
  /** The selection's place in `listed`, or -1. */
  position: number;
  select(n: number): void;
  /** Selects the next or previous listed step that passes the test. */
  move(by: 1 | -1, test?: (step: StepRow) => boolean): void;
  setFolded(n: number, isFolded: boolean): void;
  showAll(): void;
}

export function useSteps(run: RunView): Steps {
  const { params } = usePlace();
  const [folded, setFoldedSet] = useVisitState("folded steps", NONE_FOLDED);
  const selected = numberParam(params, "step") ?? run.opensAt;
  const filter = choiceParam(params, "show", Object.keys(STEP_FILTERS) as StepFilter[]) ?? "all";
  const text = params.get("q") ?? "";
  const within = numberParam(params, "within");
  const chosenAxis = choiceParam(params, "axis", AXES);
  const [from = 0, to = 0] = [numberParam(params, "from"), numberParam(params, "to")];
  const hasRange = to > from;

  const rows = useRows(run, selected);
  const tree = useMemo(() => inTreeOrder(rows), [rows]);
  const elapsedMs = useElapsed(run.summary);
  const axis = useMemo(() => axisOf(run, elapsedMs, chosenAxis), [run, elapsedMs, chosenAxis]);
  const inScope = useMemo(() => {
    const isWithin = (row: TreeRow) =>
      within === undefined || row.step.n === within || isInside(row, (n) => n === within);
    return tree.filter((row) => isWithin(row) && (!hasRange || overlaps(axis.spanOf(row), [from, to])));
  }, [tree, axis, within, hasRange, from, to]);
  const matches = useMatcher(run.summary.id, text);
  const listed = useMemo(() => {
    const isFlat = filter !== "all" || text !== "";
    if (isFlat) return inScope.filter(({ step }) => STEP_FILTERS[filter](step) && matches(step));
    // A selection made on the timeline opens the folds around it.
    const target = inScope.find(({ step }) => step.n === selected);
    const hides = (n: number) => folded.has(n) && !(target && isInside(target, (above) => above === n));
    return folded.size === 0 ? inScope : inScope.filter((row) => !isInside(row, hides));
  }, [inScope, filter, text, matches, folded, selected]);

  const position = listed.findIndex(({ step }) => step.n === selected);
  const select = (n: number) => setParams({ step: n, find: null });
  const narrowedTo = within === undefined ? undefined : inScope[0];
  const scopeSpan = narrowedTo && axis.spanOf(narrowedTo);
  const fullRange = scopeSpan && scopeSpan[1] > scopeSpan[0] ? scopeSpan : axis.whole;

  return {
    axis,
    range: hasRange ? [from, to] : fullRange,
    filter,
    text,
    narrowing: [
      ...(within === undefined ? [] : [`step ${within}`]),
      ...(hasRange ? [axis.describe([from, to])] : []),
    ],
    inScope,
    listed,
    folded,
    selected,
    position,
    select,
    move(by, test = () => true) {
      const isAhead = ({ step }: TreeRow, index: number) =>
        (position < 0 ? step.n - selected : index - position) * by > 0;
      const isWanted = (row: TreeRow, index: number) => isAhead(row, index) && test(row.step);
      const next = by > 0 ? listed.find(isWanted) : listed.findLast(isWanted);
      if (next) select(next.step.n);
    },
    setFolded(n, isFolded) {
      const others = [...folded].filter((other) => other !== n);
      setFoldedSet(new Set(isFolded ? [...others, n] : others));
    },
    showAll: () => setParams({ from: null, to: null, within: null, show: null, q: null, find: null }),
  };
}

/** A step matches by its number, by the text of its row, or by its payloads once the server has searched them. */
function useMatcher(run: string, text: string): (step: StepRow) => boolean {
  const wanted = text.trim().toLowerCase();
  const path = wanted === "" ? undefined : withQuery(`/runs/${run}/search`, { text: wanted });
  const hits = useApi<FoundSteps>(path).data?.steps;
  return useMemo(() => {
    const found = new Set(hits);
    return ({ n, label, input, output, calls = [] }) =>
      found.has(n) ||
      String(n) === wanted ||
      [label, input, output, ...calls].join(" ").toLowerCase().includes(wanted);
  }, [hits, wanted]);
}
