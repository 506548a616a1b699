import { setTimeout as sleep } from "node:timers/promises";
import pLimit from "p-limit";
import { RetakeError } from "../../base/errors.ts";
import { loadConfig } from "../config.ts";
import type { Store } from "../store.ts";
import { CatalogFile, isInaccessible, type LocalDatabase, openInMemory } from "./local/catalog-file.ts";
import { eraseSomeText } from "./local/erase-text.ts";
import { LOCAL_PROJECT, type SyncOptions } from "./local/source.ts";
import { sync } from "./local/sync.ts";
import { catalogPart } from "./sql/database.ts";
import { type Depth, sqlCatalog } from "./sql/sql-catalog.ts";
import { MAX_LOCK_POLL_MS } from "./sql/sqlite.ts";
import type { Catalog, RunFilter, RunQuery, SearchQuery, StatsQuery } from "./types.ts";

/** How long text is erased before other readers are given a turn. */
const ERASE_FOR_MS = 250;

type Options = Pick<SyncOptions, "onProgress">;

/** The catalog of a store, in a SQLite file beside its tapes. It is a cache: a damaged one is rebuilt. */
export class LocalCatalog implements Catalog {
  readonly #store: Store;
  readonly #file: CatalogFile;
  readonly #options: Options;
  readonly #lock = pLimit(1);
  readonly #queries = sqlCatalog(LOCAL_PROJECT, (depth, read) =>
    this.#use(depth, (database) => read(catalogPart(database))),
  );
  #open: { database: LocalDatabase; identity: string } | undefined;

  constructor(store: Store, options: Options = {}) {
    this.#store = store;
    this.#file = new CatalogFile(store);
    this.#options = options;
  }

  runs = (query: RunQuery) => this.#queries.runs(query);
  count = (filter: RunFilter) => this.#queries.count(filter);
  search = (query: SearchQuery) => this.#queries.search(query);
  stats = (query: StatsQuery) => this.#queries.stats(query);
  facets = (text?: string) => this.#queries.facets(text);
  revision = () => this.#queries.revision();

  /** The tapes that are left out because they cannot be read. */
  unreadable(): Promise<{ id: string; problem: string }[]> {
    return this.#use("runs", ({ db }) =>
      db
        .selectFrom("sources")
        .select(["run as id", "problem"])
        .where("problem", "is not", null)
        .orderBy("run")
        .$narrowType<{ problem: string }>()
        .execute(),
    );
  }

  /** Resolves once no catalog in the store holds text of a run that was removed. */
  async eraseRemoved(): Promise<void> {
    // A full disk may have left this catalog in memory, and the removal may have made room for the file again.
    await this.close();
    this.#file.deleteOtherVersions();
    async function eraseForAWhile(database: LocalDatabase): Promise<boolean> {
      const until = performance.now() + ERASE_FOR_MS;
      while (await eraseSomeText(database)) if (performance.now() > until) return true;
      return false;
    }
    while (await this.#use("runs", eraseForAWhile)) await sleep(1.2 * MAX_LOCK_POLL_MS);
  }

  close(): Promise<void> {
    return this.#lock(() => this.#release());
  }

  /** Tries the existing file, then a rebuilt one, and last a catalog in memory. */
  #use<Result>(depth: Depth, read: (database: LocalDatabase) => Promise<Result>): Promise<Result> {
    const attempt = async (open: () => Promise<LocalDatabase>) => {
      if (this.#open?.identity !== this.#file.identity()) await this.#release();
      this.#open ??= { database: await open(), identity: this.#file.identity() };
      await sync(this.#open.database, this.#store, { ...this.#options, depth, prices: loadConfig().prices });
      return read(this.#open.database);
    };
    const rebuild = () => {
      this.#file.delete();
      return this.#file.open();
    };

    return this.#lock(async () => {
      for (const open of [() => this.#file.open(), rebuild]) {
        try {
          return await attempt(open);
        } catch (error) {
          if (error instanceof RetakeError) throw error;
          await this.#release();
          if (isInaccessible(error)) break;
        }
      }
      return attempt(openInMemory);
    });
  }

  async #release(): Promise<void> {
    const open = this.#open;
    this.#open = undefined;
    await open?.database.close();
  }
}
