import type { RunSummary } from "../../analysis/types.ts";
import { RetakeError } from "../../base/errors.ts";
import { allRuns, withLinkedRuns } from "./pages.ts";
import { inBatches } from "./sql/database.ts";
import type { Catalog } from "./types.ts";

/**
 * Which start-up runs a removal must leave, and which go with it. A request needs the runs that its header names,
 * and those linked to them.
 */

/** Throws if a request that is to stay needs one of `leaving`. */
export async function assertNotNeeded(catalog: Catalog, leaving: readonly string[]): Promise<void> {
  const need = await firstNeed(catalog, leaving, new Set(leaving));
  if (!need) return;
  const startup = need.startup?.find((id) => leaving.includes(id)) ?? leaving[0];
  const message = `Run ${startup} holds the start-up of a server, which request ${need.id} needs to replay`;
  throw new RetakeError("refused", message, {
    hint: "Remove that server's requests, with `retake rm` or `retake prune`. Its start-up goes with the last one.",
  });
}

/** The start-up runs, with those linked to them, that only `leaving` need and whose server has stopped. */
export async function startupsFreedBy(
  catalog: Catalog,
  leaving: readonly string[],
  isServing: (id: string) => boolean | Promise<boolean>,
): Promise<string[]> {
  const gone = new Set(leaving);
  const servers = new Map<string, string[]>();
  for (const { startup } of await summariesOf(catalog, leaving)) {
    if (startup) servers.set(startup.join(), startup);
  }

  const freed = new Set<string>();
  for (const named of servers.values()) {
    if ((await Promise.all((await withLinkedRuns(catalog, named)).map(isServing))).includes(true)) continue;
    for (const { id } of await summariesOf(catalog, named)) {
      const family = await withLinkedRuns(catalog, [id]);
      if (await firstNeed(catalog, family, gone)) continue;
      for (const member of family) if (!gone.has(member)) freed.add(member);
    }
  }
  return [...freed];
}

/** A request that is not among `leaving`, and names one of `ids` or a run that started one. */
async function firstNeed(catalog: Catalog, ids: readonly string[], leaving: ReadonlySet<string>) {
  const lineage = new Set<string>();
  for (let next = ids; next.length > 0; ) {
    for (const id of next) lineage.add(id);
    next = (await summariesOf(catalog, next))
      .flatMap(({ parent }) => parent?.run ?? [])
      .filter((id) => !lineage.has(id));
  }
  for (const startup of inBatches([...lineage])) {
    for await (const run of allRuns(catalog, { startup, unlisted: true }))
      if (!leaving.has(run.id)) return run;
  }
  return undefined;
}

async function summariesOf(catalog: Catalog, all: readonly string[]): Promise<RunSummary[]> {
  const summaries: RunSummary[] = [];
  for (const ids of inBatches(all)) for await (const run of allRuns(catalog, { ids })) summaries.push(run);
  return summaries;
}
