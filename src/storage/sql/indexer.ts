import { setTimeout as sleep } from "node:timers/promises";
import { sql } from "kysely";
import pLimit from "p-limit";
import { ofRuns } from "../catalog/sql/write.ts";
import { isUnavailable } from "../unavailable.ts";
import { type IndexContext, indexBatch } from "./index-batch.ts";
import type { TapeRow } from "./schema.ts";
import { TapeCache } from "./tape-cache.ts";
import { INDEX_DELAY_MS } from "./tapes.ts";

const BATCH_RUNS = 16;
const POLL_MS = 250;
/** If a replica dies while indexing, another takes over after this long. */
const LEASE_MS = 30_000;
/** With a long backlog, a reader waits only this long, and then sees what has been indexed so far. */
const MAX_CATCH_UP_MS = 5000;

export interface IndexerOptions extends Omit<IndexContext, "cache"> {
  onFault(message: string, error: unknown, fields?: { project: string; run: string }): void;
}

/** An indexer, in this thread or another. */
export interface Indexing {
  /** Resolves once the project's runs that are due, or only run `id`, have been indexed. */
  catchUp(project: string, id?: string): Promise<void>;
  /** Deletes its copies of the tapes that have been removed. */
  dropRemoved(): Promise<void>;
  stop(): Promise<void>;
}

/**
 * A write is acknowledged once its bytes are committed, and marks its run as due. Every replica indexes due runs in
 * the background, and a reader first indexes those of its project, so that it sees what was written before it asked.
 */
export class Indexer implements Indexing {
  readonly #context: IndexContext;
  readonly #onFault: IndexerOptions["onFault"];
  readonly #stopping = new AbortController();
  readonly #background: Promise<void>;
  /** Batches run one at a time, so that concurrent readers share the work. */
  readonly #lock = pLimit(1);

  constructor({ onFault, ...context }: IndexerOptions) {
    this.#context = { ...context, cache: new TapeCache(context.database) };
    this.#onFault = onFault;
    this.#background = this.#work();
  }

  async catchUp(project: string, id?: string): Promise<void> {
    const due = this.#dueBy(Date.now() + INDEX_DELAY_MS).where("project", "=", project);
    const wanted = id === undefined ? due : due.where("run", "=", id);
    // Fast path, outside the lock: nothing is due.
    if ((await wanted.limit(1).execute()).length === 0) return;

    const indexNext = () => this.#lock(async () => this.#index(await wanted.limit(BATCH_RUNS).execute()));
    const tooLong = sleep(MAX_CATCH_UP_MS, 0, { ref: false });
    const giveUpAt = Date.now() + MAX_CATCH_UP_MS;
    while (Date.now() < giveUpAt) {
      const indexed = await Promise.race([tooLong, indexNext()]);
      if (indexed === 0) return;
    }
  }

  dropRemoved(): Promise<void> {
    return this.#context.cache.dropRemoved();
  }

  async stop(): Promise<void> {
    this.#stopping.abort();
    await this.#background;
    await this.#lock(() => this.#context.cache.close());
  }

  async #work(): Promise<void> {
    const { signal } = this.#stopping;
    while (!signal.aborted) {
      const indexLeased = async () => this.#index(await this.#lease());
      const count = await this.#lock(indexLeased).catch((error) => {
        // An outage is already in the log, as the status of each request.
        if (!isUnavailable(error)) this.#onFault("indexing failed", error);
        return 0;
      });
      if (count < BATCH_RUNS) await sleep(POLL_MS, undefined, { signal }).catch(() => {});
    }
  }

  async #lease(): Promise<TapeRow[]> {
    const now = Date.now();
    const due = await this.#dueBy(now).where("leased_until", "<", now).limit(BATCH_RUNS).execute();
    if (due.length === 0) return [];
    return this.#context.database.transact(({ db }) =>
      db
        .updateTable("tapes")
        .set("leased_until", now + LEASE_MS)
        .where(
          "run",
          "in",
          due.map(({ run }) => run),
        )
        .where("due_at", "<=", now)
        .where("leased_until", "<", now)
        .returningAll()
        .execute(),
    );
  }

  #dueBy(time: number) {
    return this.#context.database.db
      .selectFrom("tapes")
      .selectAll()
      .where("due_at", "<=", time)
      .orderBy("due_at");
  }

  async #index(rows: TapeRow[]): Promise<number> {
    for (const project of new Set(rows.map((row) => row.project))) {
      await this.#indexOrSkip(
        project,
        rows.filter((row) => row.project === project),
      );
    }
    return rows.length;
  }

  /** A tape that cannot be indexed is left out until it changes. Its bytes are kept, and can be pulled. */
  async #indexOrSkip(project: string, rows: TapeRow[]): Promise<void> {
    try {
      await indexBatch(this.#context, project, rows);
    } catch (error) {
      if (isUnavailable(error)) throw error;
      const [only] = rows;
      if (rows.length > 1 || !only) {
        for (const row of rows) await this.#indexOrSkip(project, [row]);
        return;
      }
      this.#onFault("a run cannot be indexed", error, { project, run: only.run });
      await this.#context.database.db
        .updateTable("tapes")
        .set({
          indexed_version: only.version,
          leased_until: 0,
          due_at: sql`case when version > ${only.version} then due_at end`,
        })
        .where(ofRuns(project, [only.run]))
        .where("epoch", "=", only.epoch)
        .execute();
    }
  }
}
