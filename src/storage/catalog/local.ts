import { RetakeError } from "../../base/errors.ts";
import { loadConfig } from "../config.ts";
import type { Store } from "../store.ts";
import { CatalogFile, isOutOfReach, type LocalDatabase, openInMemory } from "./local/catalog-file.ts";
import { LOCAL_PROJECT } from "./local/source.ts";
import { type SyncOptions, sync } from "./local/sync.ts";
import { catalogPart, type Sql } from "./sql/database.ts";
import { type Depth, SqlCatalog } from "./sql/sql-catalog.ts";
import { Turns } from "./turns.ts";

type Options = Pick<SyncOptions, "onProgress">;

/** The catalog of a store, in a SQLite file beside its tapes. It is only a cache, and never the reason for a failure. */
export class LocalCatalog extends SqlCatalog {
  readonly #store: Store;
  readonly #file: CatalogFile;
  readonly #options: Options;
  readonly #turns = new Turns();
  #open: { database: LocalDatabase; identity: string } | undefined;

  constructor(store: Store, options: Options = {}) {
    super(LOCAL_PROJECT);
    this.#store = store;
    this.#file = new CatalogFile(store);
    this.#options = options;
  }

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

  close(): Promise<void> {
    return this.#turns.take(() => this.#release());
  }

  protected whenFresh<Result>(depth: Depth, read: (sql: Sql) => Promise<Result>): Promise<Result> {
    return this.#use(depth, (database) => read(catalogPart(database)));
  }

  /** Tries the file, then a new one in its place, and where neither will do builds the catalog in memory. */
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

    return this.#turns.take(async () => {
      for (const open of [() => this.#file.open(), rebuild]) {
        try {
          return await attempt(open);
        } catch (error) {
          if (error instanceof RetakeError) throw error;
          await this.#release();
          if (isOutOfReach(error)) break;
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
