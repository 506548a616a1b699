import { setTimeout as sleep } from "node:timers/promises";
import type { Project } from "./project.ts";
import type { Change } from "./types.ts";

/** Polling works on every file system and across replicas, where notifications do not. */
const POLL_MS = 150;
const POLLS_PER_CATALOG_CHECK = 4;

export interface Watched {
  catalog?: boolean | undefined;
  runs: string[];
  job?: string | undefined;
}

interface Watch extends Omit<Change, "revision"> {
  read(): Promise<string | undefined>;
  revision?: string;
}

/** Yields the revision of each watched thing at once, and again whenever it changes, until `signal` aborts. */
export async function* watchChanges(
  project: Project,
  watched: Watched,
  signal: AbortSignal,
): AsyncGenerator<Change> {
  const watches = watchesOf(project, watched);
  for (let poll = 0; !signal.aborted; poll++) {
    for (const watch of watches) {
      if (watch.kind === "catalog" && poll % POLLS_PER_CATALOG_CHECK !== 0) continue;
      // A client sees the error itself when it fetches what changed.
      const revision = (await watch.read().catch(() => undefined)) ?? "unavailable";
      if (revision === watch.revision) continue;
      watch.revision = revision;
      yield { kind: watch.kind, id: watch.id, revision };
    }
    await sleep(POLL_MS);
  }
}

function watchesOf({ store, runs, jobs }: Project, { catalog, runs: ids, job }: Watched): Watch[] {
  const watches = ids.map(
    (id): Watch => ({ kind: "run", id, read: async () => (await runs.get(id)).revision }),
  );
  if (catalog) watches.push({ kind: "catalog", id: null, read: () => store.catalog.revision() });
  if (job) {
    const read = async () => {
      const view = jobs?.view(job);
      return view && [view.run, view.messages.length, view.result !== null || view.error !== null].join();
    };
    watches.push({ kind: "job", id: job, read });
  }
  return watches;
}
