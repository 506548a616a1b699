import type { RunSummary } from "../../analysis/types.ts";
import type { Catalog, RunQuery } from "./types.ts";

const PAGE_RUNS = 1000;
const IDS_PER_QUERY = 500;

/** Every run that matches, a page in memory at a time. */
export async function* allRuns(
  catalog: Catalog,
  filter: Omit<RunQuery, "limit" | "cursor">,
  cursor?: string,
): AsyncGenerator<RunSummary> {
  for (let from = cursor; ; ) {
    const { runs, next } = await catalog.runs({ ...filter, limit: PAGE_RUNS, cursor: from });
    yield* runs;
    if (next === null) return;
    from = next;
  }
}

/** `ids`, and then every run that they started, directly or not. */
export async function withLinkedRuns(catalog: Catalog, ids: readonly string[]): Promise<string[]> {
  const family = new Set(ids);
  const waiting = [...family];
  while (waiting.length > 0) {
    const startedBy = waiting.splice(0, IDS_PER_QUERY);
    for await (const { id } of allRuns(catalog, { startedBy })) {
      if (!family.has(id)) waiting.push(id);
      family.add(id);
    }
  }
  return [...family];
}
