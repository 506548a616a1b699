import { loadConfigForWriting } from "../../storage/config.ts";
import { FolderRunStore } from "../../storage/folder-run-store.ts";
import { keyedPatterns } from "../../storage/pseudonym-key.ts";
import { openTeamDatabase } from "../../storage/sql/database.ts";
import type { Indexing } from "../../storage/sql/indexer.ts";
import { Keys } from "../../storage/sql/keys.ts";
import { claimResponses } from "../../storage/sql/response-claims.ts";
import type { TeamDatabase } from "../../storage/sql/schema.ts";
import { SqlSpanLogs } from "../../storage/sql/span-logs.ts";
import { eraseRemoved, SqlRunStore } from "../../storage/sql/sql-run-store.ts";
import { TapeCache } from "../../storage/sql/tape-cache.ts";
import { countUnindexed, removeExpired } from "../../storage/sql/tapes.ts";
import { Store } from "../../storage/store.ts";
import { removeAbandonedFolders } from "../../storage/temporary-folders.ts";
import { pruneRuns } from "../removal.ts";
import { folderProject } from "./folder-project.ts";
import { type IndexerListeners, startIndexerWorker } from "./indexer-worker.ts";
import { Project, type ProjectOptions } from "./project.ts";
import { workerCatalog } from "./worker-catalog.ts";

/** All the projects of a team server. Nothing in them is ever executed. */
export interface Projects {
  get(name: string): Project;
  /** Removes the runs that are older than `time`, and returns how many. */
  expire(time: number): Promise<number>;
  /** How many runs are waiting to be indexed. */
  backlog(): Promise<number>;
  close(): Promise<void>;
}

export interface Team {
  keys: Keys;
  projects: Projects;
  /** The database's engine, or `store` where the runs are in the local store. */
  engine: TeamDatabase["engine"] | "store";
  /** Throws if the database cannot be queried. */
  checkHealth(): Promise<void>;
  close(): Promise<void>;
}

type TeamListeners = IndexerListeners & Pick<ProjectOptions, "onIngest">;

/** Opens the database at the URL `db`, or without one the local store. */
export async function openTeam(
  db: string | undefined,
  { onIngest, ...listeners }: TeamListeners,
): Promise<Team> {
  const settings = loadConfigForWriting();
  const config = { ...settings, redact: keyedPatterns(settings.redact, undefined) };
  removeAbandonedFolders();
  const database = await openTeamDatabase(db, listeners.onRetry);
  try {
    const projects =
      db === undefined
        ? folderProjects(new Store(), onIngest)
        : sqlProjects(database, await startIndexerWorker({ db, config }, listeners), {
            config: () => config,
            onIngest,
          });
    return {
      keys: new Keys(database),
      projects,
      engine: db === undefined ? "store" : database.engine,
      async checkHealth() {
        await database.db.selectFrom("retake_migrations").select("version").limit(1).execute();
      },
      async close() {
        await projects.close();
        await database.close();
      },
    };
  } catch (error) {
    await database.close();
    throw error;
  }
}

/** `close` also stops the indexer, and leaves the database open. */
export function sqlProjects(
  database: TeamDatabase,
  indexer: Indexing,
  options: Pick<ProjectOptions, "config" | "onIngest">,
): Projects {
  const cache = new TapeCache(database);
  const opened = new Map<string, Project>();
  function open(name: string): Project {
    const store = new SqlRunStore({ database, indexer, cache }, name);
    const project = new Project({
      ...options,
      store,
      spanLogs: new SqlSpanLogs(database, name),
      claimResponses: (runs) => claimResponses(database, name, runs),
    });
    opened.set(name, project);
    return project;
  }
  return {
    get: (name) => opened.get(name) ?? open(name),
    async expire(time) {
      const count = await removeExpired(database, time);
      if (count > 0) await eraseRemoved({ database, indexer, cache });
      return count;
    },
    backlog: () => countUnindexed(database),
    async close() {
      for (const project of opened.values()) await project.close();
      await indexer.stop();
      cache.close();
    },
  };
}

/** A folder holds one project, whatever its name. */
function folderProjects(folder: Store, onIngest: ProjectOptions["onIngest"]): Projects {
  const catalog = workerCatalog(folder);
  const project = folderProject(folder, { catalog, onIngest });
  return {
    get: () => project,
    async expire(time) {
      return (await pruneRuns(new FolderRunStore(folder, catalog), { olderThanMs: Date.now() - time }))
        .length;
    },
    backlog: async () => 0,
    close: () => project.close(),
  };
}
