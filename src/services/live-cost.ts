import { summarize } from "../analysis/outline.ts";
import { loadConfig } from "../storage/config.ts";
import type { Store } from "../storage/store.ts";

/** What these forks spent on calls that were not served from a tape. `null` where no price is known. */
export function liveCost(store: Store, ids: readonly string[]): number | null {
  const { prices } = loadConfig();
  const totals = ids.map((id) => {
    const tape = store.open(id);
    try {
      const { spent, totals } = summarize(tape, { prices });
      return spent ?? totals;
    } finally {
      tape.close();
    }
  });
  return sumOfKnown(totals.filter(({ modelCalls }) => modelCalls > 0).map(({ costUsd }) => costUsd));
}

/** The sum of the known costs: 0 for an empty list, and `null` if every cost is unknown. */
export function sumOfKnown(costs: readonly (number | null)[]): number | null {
  const known = costs.filter((cost) => cost !== null);
  if (known.length === 0 && costs.length > 0) return null;
  return known.reduce((sum, cost) => sum + cost, 0);
}
