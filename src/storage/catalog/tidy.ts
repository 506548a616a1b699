import { existsSync, statSync } from "node:fs";
import type { RunSummary } from "../../analysis/types.ts";
import { RetakeError } from "../../base/errors.ts";
import { fileSource } from "../../tape/bytes.ts";
import { isGzip } from "../../tape/members.ts";
import { findRun, readHeader } from "../find-run.ts";
import { ABANDONED_TAPE_AFTER_MS, isWriterElsewhere } from "../liveness.ts";
import type { Store } from "../store.ts";
import { allRuns, withLinkedRuns } from "./pages.ts";
import type { Catalog } from "./types.ts";

export interface StoredRun {
  id: string;
  name: string | null;
  createdAt: string;
  /** The size on disk. */
  bytes: number;
}

interface Candidate extends StoredRun {
  parent: string | undefined;
  isRunning: boolean;
}

/** The runs to remove: `runs` and the runs that they started. Forks are self-contained, and are kept. */
export async function planRemoval(store: Store, catalog: Catalog, runs: string[], { force = false } = {}) {
  const named = runs.map((run) => {
    const { id, path } = findRun(store, run);
    if (id !== undefined) return id;
    throw new RetakeError("bad_usage", `${path} is not in the store at ${store.dir}`, {
      hint: "Only the store's runs can be removed. Delete that file as you would any other.",
    });
  });
  const plan: StoredRun[] = [];
  for (const id of await withLinkedRuns(catalog, named)) {
    const [summary] = (await catalog.runs({ ids: [id], limit: 1 })).runs;
    if (summary?.status === "running" && !force) {
      throw new RetakeError("refused", `Run ${id} is still being recorded`, {
        hint: "Wait for it to end, or add --force.",
      });
    }
    if (!force && mayBeRecordedElsewhere(store, id)) {
      throw new RetakeError(
        "refused",
        `Run ${id} may still be being recorded, by another host or container`,
        {
          hint: "If it has stopped, add --force. It counts as stopped a day after its last sign of life.",
        },
      );
    }
    plan.push(storedRun(store, id, summary));
  }
  return plan;
}

/**
 * The runs that started before `before`, and then the oldest others until the rest fit in `maxBytes`. A run is
 * removed with the runs that it started, and kept while any of them is still being recorded.
 */
export async function planPrune(
  store: Store,
  catalog: Catalog,
  { before = Number.NEGATIVE_INFINITY, maxBytes = Number.POSITIVE_INFINITY },
): Promise<StoredRun[]> {
  const runs = new Map<string, Candidate>();
  const add = (id: string, summary?: RunSummary) =>
    runs.set(id, {
      ...storedRun(store, id, summary),
      parent: summary?.parent?.run,
      isRunning: summary?.status === "running",
    });
  // The folder is listed first, so that a run which starts meanwhile is not mistaken for an unreadable tape.
  const ids = store.ids();
  for await (const summary of allRuns(catalog, {})) add(summary.id, summary);
  // What is left is a launcher, which no list shows, or cannot be read.
  for (const id of ids) if (!runs.has(id)) add(id, (await catalog.runs({ ids: [id], limit: 1 })).runs[0]);

  const families = new Map<Candidate, Candidate[]>();
  let bytes = 0;
  for (const run of runs.values()) {
    const root = rootOf(run, runs);
    const family = families.get(root) ?? [];
    families.set(root, family);
    family.push(run);
    bytes += run.bytes;
  }

  const plan: StoredRun[] = [];
  const oldestFirst = [...families].sort(([a], [b]) => Date.parse(a.createdAt) - Date.parse(b.createdAt));
  for (const [root, family] of oldestFirst) {
    if (Date.parse(root.createdAt) >= before && bytes <= maxBytes) break;
    if (family.some(({ id, isRunning }) => isRunning || mayBeRecordedElsewhere(store, id))) continue;
    for (const { parent: _parent, isRunning: _isRunning, ...run } of family.reverse()) {
      plan.push(run);
      bytes -= run.bytes;
    }
  }
  return plan;
}

/** True for a tape that is not sealed, has changed lately, and has a writer whose process cannot be seen from here. */
export function mayBeRecordedElsewhere(store: Store, id: string): boolean {
  const path = store.tapePath(id);
  const file = statSync(path, { throwIfNoEntry: false });
  if (!file || Date.now() - file.mtimeMs > ABANDONED_TAPE_AFTER_MS) return false;
  if (existsSync(store.pulledMarkPath(id))) return false;
  try {
    return !isSealed(path) && isWriterElsewhere(readHeader(path));
  } catch (error) {
    // The writer has yet to write the header, is of a later release, or is another user.
    return file.size === 0 || !(error instanceof RetakeError && error.code === "damaged_tape");
  }
}

function isSealed(path: string): boolean {
  const file = fileSource(path);
  try {
    return isGzip(file.read(0, 2));
  } finally {
    file.close();
  }
}

/** A tape that cannot be read has no summary, and is dated by its file. */
function storedRun(store: Store, id: string, summary: RunSummary | undefined): StoredRun {
  const [tape, spans] = [store.tapePath(id), store.spanLogPath(id)].map((path) =>
    statSync(path, { throwIfNoEntry: false }),
  );
  return {
    id,
    name: summary?.name ?? null,
    createdAt: summary?.createdAt ?? (tape?.mtime ?? new Date()).toISOString(),
    bytes: (tape?.size ?? 0) + (spans?.size ?? 0),
  };
}

function rootOf(run: Candidate, runs: Map<string, Candidate>): Candidate {
  const seen = new Set<Candidate>();
  let root = run;
  for (let next: Candidate | undefined = run; next && !seen.has(next); next = runs.get(next.parent ?? "")) {
    seen.add(next);
    root = next;
  }
  return root;
}
