import { RetakeError } from "../../../base/errors.ts";
import type { Span } from "../../../interop/otlp/span.ts";
import { catalogPart, type Sql } from "../../../storage/catalog/sql/database.ts";
import { SqlCatalog } from "../../../storage/catalog/sql/sql-catalog.ts";
import type { TapeHeader } from "../../../tape/events.ts";
import type { Backend } from "../../backend.ts";
import type { TapeRow, TeamDatabase } from "../schema.ts";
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
  const ingest = (spans: Span[]) => ingestSpans(database, project, spans, config);

  async function copyOf(id: string) {
    for (let attempt = 0; attempt < OPEN_ATTEMPTS; attempt++) {
      const row = await archive.row(id);
      if (!row) return undefined;
      const tape = await mirror.open(row);
      if (tape) return { tape, path: mirror.pathOf(row) };
    }
    throw new RetakeError("unavailable", `Run ${id} keeps being replaced while it is read`);
  }

  const backend: Backend = {
    catalog: new TeamCatalog(database, indexer, project),
    prices: config.prices,
    ingest,

    async importFile(file, maxBytes) {
      const { importIntoProject } = await import("./import-file.ts");
      return importIntoProject({ archive, ingest }, file, { maxBytes, redact: config.redact });
    },

    async state(id) {
      const row = await archive.row(id);
      if (!row) return undefined;
      return {
        version: `${row.epoch}:${row.size}`,
        isLive: liveUntil(row) > Date.now(),
        sidecar: sidecarOf(row),
      };
    },

    open: async (id) => (await copyOf(id))?.tape,

    async linkedRuns(id) {
      const headers: TapeHeader[] = [];
      for (const row of await tapesStartedBy(database, project, id)) {
        const tape = await mirror.open(row);
        if (tape) headers.push(tape.header);
        tape?.close();
      }
      return () => headers;
    },

    async pathOf(id) {
      const copy = await copyOf(id);
      copy?.tape.close();
      return copy?.path;
    },
  };
  return { backend, archive };
}

/** As far as the catalog knows now, since a live page must not wait for indexing. */
function tapesStartedBy({ db }: TeamDatabase, project: string, id: string): Promise<TapeRow[]> {
  return db
    .selectFrom("runs")
    .innerJoin("tapes", (join) =>
      join.onRef("tapes.run", "=", "runs.run").onRef("tapes.project", "=", "runs.project"),
    )
    .selectAll("tapes")
    .where("runs.started_by", "=", id)
    .where("runs.project", "=", project)
    .execute();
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
