import type { Catalog } from "../types.ts";
import type { Sql } from "./database.ts";
import { countRuns, selectFacets, selectHits, selectRevision, selectRuns } from "./read.ts";
import { selectStats } from "./stats.ts";

/** How much must be indexed. Text costs the most, so only a search asks for it. */
export type Depth = "runs" | "text";

/** Brings the tables up to date with the tapes, and then calls `read`. */
export type WhenIndexed = <Result>(depth: Depth, read: (sql: Sql) => Promise<Result>) => Promise<Result>;

/** The catalog's queries, which are the same wherever the tapes are kept. */
export function sqlCatalog(project: string, whenIndexed: WhenIndexed): Catalog {
  return {
    runs: (query) => whenIndexed("runs", (sql) => selectRuns(sql, project, query)),
    count: (filter) => whenIndexed("runs", (sql) => countRuns(sql, project, filter)),
    search: (query) => whenIndexed("text", (sql) => selectHits(sql, project, query)),
    stats: (query) => whenIndexed("runs", (sql) => selectStats(sql, project, query)),
    facets: (text) => whenIndexed("runs", (sql) => selectFacets(sql, project, text)),
    revision: () => whenIndexed("runs", (sql) => selectRevision(sql, project)),
  };
}
