import { planPrune, planRemoval, type StoredRun } from "../storage/catalog/tidy.ts";
import type { FolderRunStore } from "../storage/folder-run-store.ts";

interface RemovalOptions {
  /** Only returns what would be removed. */
  dryRun?: boolean | undefined;
}

export interface PruneLimits {
  olderThanMs?: number | undefined;
  maxBytes?: number | undefined;
}

/** Removes `runs` and the runs that they started. Without `force`, it removes nothing if one is still being recorded. */
export async function removeRuns(
  store: FolderRunStore,
  runs: string[],
  options: RemovalOptions & { force?: boolean } = {},
): Promise<StoredRun[]> {
  // An earlier removal that was interrupted may have left text of these runs, which are then not found.
  if (!options.dryRun) await store.removeAll([]);
  return removePlanned(store, await planRemoval(store.folder, store.catalog, runs, options), options);
}

/** Removes the runs that are older than `olderThanMs`, and then the oldest others until the rest fit in `maxBytes`. */
export async function pruneRuns(
  store: FolderRunStore,
  { olderThanMs, maxBytes }: PruneLimits,
  options: RemovalOptions = {},
): Promise<StoredRun[]> {
  const before = olderThanMs === undefined ? undefined : Date.now() - olderThanMs;
  return removePlanned(store, await planPrune(store.folder, store.catalog, { before, maxBytes }), options);
}

async function removePlanned(store: FolderRunStore, plan: StoredRun[], { dryRun }: RemovalOptions) {
  if (dryRun) return plan;
  // Children go first, so that an interrupted removal leaves no run without its parent.
  await store.removeAll(plan.map(({ id }) => id).reverse());
  return plan;
}
