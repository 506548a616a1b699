import type { RunSummary } from "../../analysis/types.ts";
import type { Sort } from "./types.ts";

const UNKNOWN = -1;

/** The figures that runs are sorted by, as a list shows them. */
export function figuresOf({ totals, durationMs }: RunSummary): Record<Sort, number> {
  const { costUsd, inputTokens, outputTokens } = totals;
  const known = (figure: number | null) => (figure !== null && Number.isFinite(figure) ? figure : UNKNOWN);
  return {
    cost: known(costUsd),
    duration: known(durationMs || null),
    tokens: known(inputTokens === null ? outputTokens : inputTokens + (outputTokens ?? 0)),
  };
}
