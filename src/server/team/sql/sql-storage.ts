import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { catalogPart, type Sql } from "../../../catalog/sql/database.ts";
import { SqlCatalog } from "../../../catalog/sql/sql-catalog.ts";
import { RetakeError } from "../../../events/errors.ts";
import { pushTape } from "../../../store/remote/push.ts";
import { Store } from "../../../store/store.ts";
import type { Backend } from "../../backend.ts";
import type { TeamDatabase } from "../schema.ts";
import type { Project, Storage } from "../storage.ts";
import type { IndexContext } from "./index-batch.ts";
import type { Indexing } from "./indexer.ts";
import { ingestSpans } from "./ingest.ts";
import { Mirror } from "./mirror.ts";
import { SqlArchive } from "./sql-archive.ts";
import { liveUntil, removeTapes, sidecarOf } from "./tapes.ts";

const EXPIRED_PER_QUERY = 1000;
const OPEN_ATTEMPTS = 3;

/** Tapes and catalog in one database, which any number of replicas may share. */
export function sqlStorage(
  database: TeamDatabase,
  config: IndexContext["config"],
  indexer: Indexing,
): Storage {
  const context: IndexContext = { database, config, mirror: new Mirror(database) };
  return {
    project: (name) => sqlProject(context, indexer, name),
    expire: (time) => expire(database, time),
    backlog: () => backlog(database),
    async close() {
      await indexer.stop();
      context.mirror.close();
    },
  };
}

class TeamCatalog extends SqlCatalog {
  readonly #database: TeamDatabase;
  readonly #indexer: Indexing;

  constructor(database: TeamDatabase, indexer: Indexing, project: string) {
    super(project);
    this.#database = database;
    this.#indexer = indexer;
  }

  protected async whenFresh<Result>(_depth: unknown, read: (sql: Sql) => Promise<Result>): Promise<Result> {
    await this.#indexer.catchUp(this.project);
    return read(catalogPart(this.#database));
  }
}

function sqlProject({ database, config, mirror }: IndexContext, indexer: Indexing, project: string): Project {
  const archive = new SqlArchive(database, indexer, project);
  const backend: Backend = {
    catalog: new TeamCatalog(database, indexer, project),
    prices: config.prices,
    ingest: (spans) => ingestSpans(database, project, spans, config),

    async state(id) {
      const row = await archive.row(id);
      if (!row) return undefined;
      return {
        version: `${row.epoch}:${row.size}`,
        isLive: liveUntil(row) > Date.now(),
        sidecar: sidecarOf(row),
      };
    },

    async open(id) {
      for (let attempt = 0; attempt < OPEN_ATTEMPTS; attempt++) {
        const row = await archive.row(id);
        const tape = row && (await mirror.open(row));
        if (!row || tape) return tape;
      }
      throw new RetakeError("unavailable", `Run ${id} keeps being replaced while it is read`);
    },

    /** Importers write to a store, so this lends them one and pushes what they made. */
    async importFile(file, maxBytes) {
      const { importRuns } = await import("../../../formats/import.ts");
      const store = new Store({ dir: mkdtempSync(join(tmpdir(), "retake-import-")) });
      try {
        const warnings: string[] = [];
        const onWarning = (text: string) => warnings.push(text);
        const { format, runs } = await importRuns(store, file, {
          maxBytes,
          redact: config.redact,
          onWarning,
        });
        for (const { header } of runs)
          await pushTape(store, header.id, archive, { force: header.origin !== undefined });
        return { format, runs: runs.map(({ header: { id, name } }) => ({ id, name })), warnings };
      } finally {
        rmSync(store.dir, { recursive: true, force: true });
      }
    },
  };
  return { backend, archive };
}

async function backlog({ db }: TeamDatabase): Promise<number> {
  const { runs } = await db
    .selectFrom("tapes")
    .select(db.fn.countAll<number>().as("runs"))
    .where("due_at", "is not", null)
    .whereRef("indexed_version", "<", "version")
    .executeTakeFirstOrThrow();
  return runs;
}

async function expire(database: TeamDatabase, time: number): Promise<number> {
  let count = 0;
  for (let isMore = true; isMore; ) {
    const rows = await database.db
      .selectFrom("tapes")
      .select(["run", "project"])
      .where("updated_at", "<", time)
      .limit(EXPIRED_PER_QUERY)
      .execute();
    for (const project of new Set(rows.map((row) => row.project))) {
      const ids = rows.filter((row) => row.project === project).map(({ run }) => run);
      count += await removeTapes(database, project, ids, time);
    }
    isMore = rows.length === EXPIRED_PER_QUERY;
  }
  return count;
}
