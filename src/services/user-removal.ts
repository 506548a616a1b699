import { isAnonymous } from "../analysis/labels.ts";
import { RetakeError } from "../base/errors.ts";
import { allRuns } from "../storage/catalog/pages.ts";
import { inBatches } from "../storage/catalog/sql/database.ts";
import type { StoredRun } from "../storage/catalog/tidy.ts";
import type { Catalog, RunFilter } from "../storage/catalog/types.ts";
import { FolderRunStore } from "../storage/folder-run-store.ts";
import type { RunStore } from "../storage/run-store.ts";
import { removeRuns, removeWithStartups } from "./removal.ts";

/** Erasing all that a store holds of one user. */

export interface UserRemovalOptions {
  force?: boolean | undefined;
  dryRun?: boolean | undefined;
}

export function checkUser(user: string): void {
  if (user.trim() === "") {
    throw new RetakeError("bad_usage", "The user to remove is empty", {
      hint: "For example: retake rm --user u_4821",
    });
  }
  if (isAnonymous(user)) {
    throw new RetakeError("bad_usage", `${user} may stand for any number of users`, {
      hint: "Give the user's real id, or remove the runs by their ids.",
    });
  }
}

/**
 * The ids of a user's runs, and then of all that were forked from them or started by them, whatever their labels.
 * `forms` is the user's id, and then what it may have been stored as.
 */
async function runsOfUser(catalog: Catalog, forms: readonly string[]): Promise<string[]> {
  for (const form of forms) checkUser(form);
  const found = new Set<string>();
  const filters: RunFilter[] = [{ user: forms }];
  // An array's iterator visits what is added meanwhile.
  for (const filter of filters) {
    const added: string[] = [];
    for await (const { id } of allRuns(catalog, { ...filter, unlisted: true })) {
      if (!found.has(id)) added.push(id);
      found.add(id);
    }
    for (const ids of inBatches(added)) filters.push({ forkOf: ids }, { startedBy: ids });
  }
  return [...found];
}

/** As `removeUser`, and returns what a folder knows of each run. */
export async function removeUserFromFolder(
  store: FolderRunStore,
  forms: readonly string[],
  options: UserRemovalOptions = {},
): Promise<StoredRun[]> {
  const removed = await removeRuns(store, await markErased(store, forms, options), options);
  return removed.filter(({ startup }) => !startup);
}

/** Removes `runsOfUser` from any store, and returns their ids. Without `force`, none if one is still being recorded. */
export async function removeUser(
  store: RunStore,
  forms: readonly string[],
  options: UserRemovalOptions = {},
): Promise<string[]> {
  if (store instanceof FolderRunStore)
    return (await removeUserFromFolder(store, forms, options)).map(({ id }) => id);
  await store.requireIndexed?.();
  const ids = await markErased(store, forms, options);
  for (const batch of options.force ? [] : inBatches(ids)) {
    const [running] = (await store.catalog.runs({ ids: batch, status: "running", limit: 1 })).runs;
    if (!running) continue;
    throw new RetakeError("refused", `Run ${running.id} is still being recorded`, {
      hint: "Wait for it to end, or add --force.",
    });
  }
  // Forks and children go first, so that an interrupted removal can still find the rest.
  await removeWithStartups(store, ids, options);
  return ids;
}

/** This comes before the removal, since a shipper sends a run again as soon as it is missing. */
async function markErased(store: RunStore, forms: readonly string[], { dryRun }: UserRemovalOptions) {
  const ids = await runsOfUser(store.catalog, forms);
  if (!dryRun) await store.erased?.add(ids);
  return ids;
}
