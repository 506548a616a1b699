import type { RunSummary } from "../analysis/types.ts";
import { RetakeError } from "../base/errors.ts";
import type { Patterns } from "../redaction/user-patterns.ts";
import { allRuns } from "../storage/catalog/pages.ts";
import type {
  RunPage,
  RunQuery,
  SearchPage,
  SearchQuery,
  Sort,
  Stats,
  StatsQuery,
} from "../storage/catalog/types.ts";
import { findRun } from "../storage/find-run.ts";
import { FolderRunStore } from "../storage/folder-run-store.ts";
import { maskedLabel } from "../storage/pseudonym-key.ts";
import type { RunStore } from "../storage/run-store.ts";
import type { Store } from "../storage/store.ts";

/** Questions about many runs: listing, search and statistics. Each is answered from the store's catalog. */

const MAX_ANCESTOR_LEVELS = 8;
const NO_LIMIT = 1_000_000_000;

export interface LocalRuns {
  store: FolderRunStore;
  /** The tapes that the catalog leaves out because they cannot be read. */
  unreadable(): Promise<{ id: string; problem: string }[]>;
}

export interface RunList extends RunPage {
  /** How many runs match the filter, on all pages. */
  total: number;
  /** The runs that those on this page were forked from or started by, unless they are on the page too. */
  ancestors: RunSummary[];
}

/** Opens a folder's catalog, and closes it when `use` has finished. `onProgress` is called while tapes are indexed. */
export async function withLocalRuns<Result>(
  folder: Store,
  use: (runs: LocalRuns) => Promise<Result>,
  options: { onProgress?: (done: number, total: number) => void } = {},
): Promise<Result> {
  // Imported here, so that a program which imports the library loads SQLite only if it lists runs.
  const { LocalCatalog } = await import("../storage/catalog/local.ts");
  const catalog = new LocalCatalog(folder, options);
  const store = new FolderRunStore(folder, catalog);
  try {
    return await use({ store, unreadable: () => catalog.unreadable() });
  } finally {
    await store.close();
  }
}

/** One page of runs. */
export function runPage({ catalog }: RunStore, query: RunQuery): Promise<RunPage> {
  return catalog.runs(query);
}

/** One page of runs, with what a front end needs to show them as a tree and to count the pages. */
export async function runList(
  store: RunStore,
  { limit, cursor, sort, ...filter }: RunQuery,
): Promise<RunList> {
  const page = await runPage(store, { ...filter, limit, cursor, sort });
  return {
    ...page,
    total: await store.catalog.count(filter),
    ancestors: await ancestorsOf(store, page.runs),
  };
}

/** Every run that matches. Only one page is in memory at a time. */
export function matchingRuns(
  { catalog }: RunStore,
  filter: Omit<RunQuery, "limit" | "cursor"> = {},
  cursor?: string,
): AsyncIterable<RunSummary> {
  return allRuns(catalog, filter, cursor);
}

export async function hasRuns(store: RunStore): Promise<boolean> {
  return (await runPage(store, { limit: 1 })).runs.length > 0;
}

/** The cursor that continues a listing after `run`. */
export async function cursorAfterRun(store: FolderRunStore, run: string, sort?: Sort): Promise<string> {
  const { cursorAfter } = await import("../storage/catalog/sql/read.ts");
  const [summary] = (await runPage(store, { ids: [findRun(store.folder, run).id ?? ""], limit: 1 })).runs;
  if (summary) return cursorAfter(summary, sort);
  throw new RetakeError("bad_usage", `${run} is not in the list`, {
    hint: "--after takes a run that `list` shows.",
  });
}

/** Finds words in messages, tool calls and decisions. Without a `limit`, it returns as many as the store allows. */
export function searchRuns(
  { catalog }: RunStore,
  { limit = NO_LIMIT, ...query }: Omit<SearchQuery, "limit"> & { limit?: number | undefined },
): Promise<SearchPage> {
  return catalog.search({ ...query, limit });
}

/** A value that a pattern matches is stored as its pseudonym. Runs from before the pattern have the value itself, and follow. */
export async function searchWithPseudonyms(
  store: RunStore,
  query: Parameters<typeof searchRuns>[1],
  patterns: Patterns | undefined,
): Promise<SearchPage> {
  const texts = [maskedLabel(query.text, patterns) ?? [], query.text].flat();
  const pages = await Promise.all(texts.map((text) => searchRuns(store, { ...query, text })));
  const found = pages.flatMap((page) => page.hits);
  const hits = found.slice(0, query.limit);
  return { hits, hasMore: hits.length < found.length || pages.some((page) => page.hasMore) };
}

/** Calls, tokens, cost, errors and latency, in groups. */
export function runStats({ catalog }: RunStore, query: StatsQuery): Promise<Stats> {
  return catalog.stats(query);
}

async function ancestorsOf(store: RunStore, runs: RunSummary[]): Promise<RunSummary[]> {
  const known = new Set(runs.map(({ id }) => id));
  const ancestors: RunSummary[] = [];
  for (let level = 0, children = runs; level < MAX_ANCESTOR_LEVELS; level++) {
    const parents = children.flatMap(({ forkedFrom, parent }) => (parent ?? forkedFrom)?.run ?? []);
    const ids = [...new Set(parents)].filter((id) => !known.has(id));
    if (ids.length === 0) break;
    for (const id of ids) known.add(id);
    children = (await runPage(store, { ids, limit: ids.length })).runs;
    ancestors.push(...children);
  }
  return ancestors;
}
