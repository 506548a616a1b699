import { summarize } from "../analysis/outline.ts";
import { type Cost, sumOfCosts } from "../providers/prices.ts";
import { loadConfig } from "../storage/config.ts";
import type { Store } from "../storage/store.ts";

/** What these forks spent on calls that were not served from a tape. */
export function liveCost(store: Store, ids: readonly string[]): Cost {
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
  const billed = totals.filter(({ modelCalls }) => modelCalls > 0);
  return sumOfCosts(
    billed.map(({ costUsd, unpricedCalls }) =>
      unpricedCalls > 0 ? { costUsd, costIsLowerBound: true } : { costUsd },
    ),
  );
}
