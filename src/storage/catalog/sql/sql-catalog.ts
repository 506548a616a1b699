import type { Catalog, RunFilter, RunQuery, SearchQuery, StatsQuery } from "../types.ts";
import type { Sql } from "./database.ts";
import { countRuns, selectFacets, selectHits, selectRevision, selectRuns } from "./read.ts";
import { selectStats } from "./stats.ts";

/** Text costs the most to index, so it is brought up to date only for a search. */
export type Depth = "runs" | "text";

/** The queries, which are the same wherever the tapes are. A subclass keeps the tables in step with them. */
export abstract class SqlCatalog implements Catalog {
  protected readonly project: string;

  constructor(project: string) {
    this.project = project;
  }

  protected abstract whenFresh<Result>(depth: Depth, read: (sql: Sql) => Promise<Result>): Promise<Result>;

  runs(query: RunQuery) {
    return this.whenFresh("runs", (sql) => selectRuns(sql, this.project, query));
  }

  count(filter: RunFilter) {
    return this.whenFresh("runs", (sql) => countRuns(sql, this.project, filter));
  }

  search(query: SearchQuery) {
    return this.whenFresh("text", (sql) => selectHits(sql, this.project, query));
  }

  stats(query: StatsQuery) {
    return this.whenFresh("runs", (sql) => selectStats(sql, this.project, query));
  }

  facets() {
    return this.whenFresh("runs", (sql) => selectFacets(sql, this.project));
  }

  revision() {
    return this.whenFresh("runs", (sql) => selectRevision(sql, this.project));
  }
}
