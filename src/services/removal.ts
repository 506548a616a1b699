import { RetakeError } from "../base/errors.ts";
import { withLinkedRuns } from "../storage/catalog/pages.ts";
import { assertNotNeeded, startupsFreedBy } from "../storage/catalog/startups.ts";
import { planPrune, planRemoval, type StoredRun } from "../storage/catalog/tidy.ts";
import { FolderRunStore } from "../storage/folder-run-store.ts";
import type { RunStore } from "../storage/run-store.ts";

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

/** As `removeRuns`, by exact id and in any store. Returns the ids of all that it removed. */
export async function removeById(store: RunStore, ids: string[]): Promise<string[]> {
  const family = await withLinkedRuns(store.catalog, ids);
  for (const id of family) {
    if (!(await store.state(id))) throw new RetakeError("unknown_run", `There is no run "${id}"`);
    if ((await store.catalog.count({ ids: [id], status: "running" })) > 0) {
      throw new RetakeError("refused", `Run ${id} is still being recorded`, { hint: "Wait for it to end." });
    }
  }
  if (store instanceof FolderRunStore) return (await removeRuns(store, ids)).map(({ id }) => id);
  return removeWithStartups(store, family);
}

/** For a store that is no folder. Removes `ids`, last first, and then the start-up runs that only they needed. */
export async function removeWithStartups(
  store: RunStore,
  ids: string[],
  { dryRun }: RemovalOptions = {},
): Promise<string[]> {
  await assertNotNeeded(store.catalog, ids);
  const isLive = async (id: string) => (await store.state(id))?.stage === "live";
  const freed = await startupsFreedBy(store.catalog, ids, isLive);
  if (!dryRun) for (const id of [...freed, ...ids].reverse()) await store.remove(id);
  return [...ids, ...freed];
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
  const { folder } = store;
  const gone = new Map<number, number>();
  for (const run of plan) {
    run.bytes += folder.keptFiles(run.id).bytesFreed(gone) + folder.keptFolder(run.id).bytesFreed(gone);
  }
  if (dryRun) return plan;
  // Children go first and start-ups last, so that an interrupted removal leaves no run without one that it needs.
  const inOrder = [...plan.filter((run) => run.startup), ...plan.filter((run) => !run.startup)].reverse();
  await store.removeAll(inOrder.map(({ id }) => id));
  return plan;
}
