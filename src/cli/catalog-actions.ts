import { RetakeError } from "../base/errors.ts";
import { bytes, count, plural } from "../base/format.ts";
import { LocalCatalog } from "../storage/catalog/local.ts";
import { allRuns } from "../storage/catalog/pages.ts";
import { cursorAfter } from "../storage/catalog/sql/read.ts";
import { planPrune, planRemoval, type StoredRun } from "../storage/catalog/tidy.ts";
import type { Grouping, RunFilter } from "../storage/catalog/types.ts";
import { findRun } from "../storage/find-run.ts";
import { Store } from "../storage/store.ts";
import { hitLines, removalLines, runLines, statsLines } from "./print/catalog.ts";
import { jsonLines, printJsonArray } from "./print/json.ts";
import { printLines, Screen } from "./print/screen.ts";
import { Progress } from "./progress.ts";
import { say, warn } from "./terminal.ts";

const PAGE = 30;
const EVERYTHING = 1_000_000_000;
const MAX_WARNINGS = 5;

interface FilterOptions extends Pick<RunFilter, "name" | "status" | "model" | "tool" | "since" | "until"> {
  tag?: string[];
  minCost?: number;
  maxCost?: number;
  json?: boolean;
}

interface RemovalOptions {
  dryRun?: boolean;
  json?: boolean;
}

export interface PruneOptions extends RemovalOptions {
  olderThan?: number;
  maxSize?: number;
}

export function list(options: FilterOptions & { limit?: number; after?: string }): Promise<void> {
  return withCatalog(async (catalog, store) => {
    const filter = filterOf(options);
    const cursor = options.after === undefined ? undefined : await cursorOf(catalog, store, options.after);
    if (options.json && options.limit === undefined) {
      await printJsonArray(allRuns(catalog, filter, cursor));
    } else {
      const { runs, next } = await catalog.runs({ ...filter, cursor, limit: options.limit ?? PAGE });
      if (options.json) await printJsonArray(runs);
      else if (runs.length > 0) await printLines(runLines(new Screen(), runs));
      else await sayNothingFound(catalog, store, "no run matches");
      if (next !== null && !options.json) say(`there are more. Add --after ${runs.at(-1)?.id} to see them.`);
    }
    await warnOfUnreadable(catalog);
  });
}

export function search(text: string, options: FilterOptions & { limit?: number }): Promise<void> {
  if (!/[\p{L}\p{N}]/u.test(text)) {
    const hint = "Search finds words and numbers, and ignores punctuation.";
    throw new RetakeError("bad_usage", `There is no word to search for in ${JSON.stringify(text)}`, { hint });
  }
  return withCatalog(async (catalog, store) => {
    const limit = options.limit ?? (options.json ? EVERYTHING : PAGE);
    const { hits, hasMore } = await catalog.search({ ...filterOf(options), text, limit });
    if (options.json) await printJsonArray(hits);
    else if (hits.length > 0) await printLines(hitLines(new Screen(), hits));
    else await sayNothingFound(catalog, store, "nothing matches");
    if (hasMore && !options.json) say("there are more. Add words or filters, or raise --limit.");
    await warnOfUnreadable(catalog);
  });
}

export function stats(options: FilterOptions & { by: Grouping }): Promise<void> {
  return withCatalog(async (catalog, store) => {
    const found = await catalog.stats({ ...filterOf(options), by: options.by });
    if (options.json) await printLines(jsonLines(found));
    else if (found.groups.length > 0) await printLines(statsLines(new Screen(), found));
    else await sayNothingFound(catalog, store, "no call matches");
    await warnOfUnreadable(catalog);
  });
}

export function remove(runs: string[], options: RemovalOptions & { force?: boolean }): Promise<void> {
  return withCatalog(async (catalog, store) =>
    carryOut(catalog, store, await planRemoval(store, catalog, runs, options), options),
  );
}

export function prune({ olderThan, maxSize, ...options }: PruneOptions): Promise<void> {
  return withCatalog(async (catalog, store) => {
    const before = olderThan === undefined ? undefined : Date.now() - olderThan;
    await carryOut(catalog, store, await planPrune(store, catalog, { before, maxBytes: maxSize }), options);
  });
}

async function carryOut(
  catalog: LocalCatalog,
  store: Store,
  plan: StoredRun[],
  { dryRun, json }: RemovalOptions,
) {
  if (!dryRun) {
    // Last first, so that a removal which is cut short leaves no run without the one that started it.
    for (const { id } of plan.toReversed()) store.remove(id);
    // Now, and not at the next command, so that their text leaves the catalog with them.
    await catalog.revision();
  }
  if (json) return printJsonArray(plan);
  if (plan.length > 0) await printLines(removalLines(new Screen(), plan));
  const size = bytes(plan.reduce((sum, run) => sum + run.bytes, 0));
  say(`${dryRun ? "would remove" : "removed"} ${plural(plan.length, "run")}, ${size}.`);
}

async function withCatalog<Result>(use: (catalog: LocalCatalog, store: Store) => Promise<Result>) {
  const store = new Store();
  const progress = new Progress();
  const catalog = new LocalCatalog(store, {
    onProgress(done, total) {
      if (done < total) progress.update(() => `indexing runs: ${count(done)} of ${count(total)}`);
      else progress.clear();
    },
  });
  try {
    return await use(catalog, store);
  } finally {
    await catalog.close();
  }
}

function filterOf({
  name,
  tag,
  status,
  model,
  tool,
  since,
  until,
  minCost,
  maxCost,
}: FilterOptions): RunFilter {
  return { name, tags: tag, status, model, tool, since, until, minCostUsd: minCost, maxCostUsd: maxCost };
}

async function cursorOf(catalog: LocalCatalog, store: Store, run: string): Promise<string> {
  const [summary] = (await catalog.runs({ ids: [findRun(store, run).id ?? ""], limit: 1 })).runs;
  if (summary) return cursorAfter(summary);
  throw new RetakeError("bad_usage", `${run} is not in the list`, {
    hint: "--after takes a run that `list` shows.",
  });
}

async function sayNothingFound(catalog: LocalCatalog, store: Store, otherwise: string): Promise<void> {
  const isEmpty = (await catalog.runs({ limit: 1 })).runs.length === 0;
  say(
    isEmpty
      ? `${store.dir} holds no runs yet. Record one with \`retake record -- node agent.js\`.`
      : `${otherwise}.`,
  );
}

async function warnOfUnreadable(catalog: LocalCatalog): Promise<void> {
  const tapes = await catalog.unreadable();
  for (const { id, problem } of tapes.slice(0, MAX_WARNINGS)) {
    warn(`${problem}. It is left out, and \`retake rm ${id}\` removes it.`);
  }
  if (tapes.length > MAX_WARNINGS) warn(`${count(tapes.length - MAX_WARNINGS)} more tapes cannot be read.`);
}
