import { statSync } from "node:fs";
import type { RunSummary } from "../../analysis/types.ts";
import { attempt } from "../../base/attempt.ts";
import { RetakeError } from "../../base/errors.ts";
import { fileSource } from "../../tape/bytes.ts";
import { isGzip } from "../../tape/members.ts";
import { isPulledPart, isWriterAliveIn } from "../copies.ts";
import { findRun, readHeader, tryReadHeader } from "../find-run.ts";
import { ABANDONED_TAPE_AFTER_MS, isWriterElsewhere } from "../liveness.ts";
import type { Store } from "../store.ts";
import { allRuns, withLinkedRuns } from "./pages.ts";
import { assertNotNeeded, startupsFreedBy } from "./startups.ts";
import type { Catalog } from "./types.ts";

export interface StoredRun {
  id: string;
  name: string | null;
  createdAt: string;
  /** The size on disk. */
  bytes: number;
  /** It holds a server's start-up, and goes because the last request that needs it does. */
  startup?: true;
}

interface Candidate extends StoredRun {
  parent: string | undefined;
  isRunning: boolean;
  names: string[] | undefined;
}

/**
 * The runs to remove: `runs`, the runs that they started, and the start-up runs that no other request needs. Forks are
 * self-contained, and are kept.
 */
export async function planRemoval(store: Store, catalog: Catalog, runs: string[], { force = false } = {}) {
  const named = runs.map((run) => {
    const { id, path } = findRun(store, run);
    if (id !== undefined) return id;
    throw new RetakeError("bad_usage", `${path} is not in the store at ${store.dir}`, {
      hint: "Only the store's runs can be removed. Delete that file as you would any other.",
    });
  });
  const plan: StoredRun[] = [];
  const family = await withLinkedRuns(catalog, named);
  await assertNotNeeded(catalog, family);
  for (const id of family) {
    const [summary] = (await catalog.runs({ ids: [id], limit: 1 })).runs;
    if (!force && (summary?.status === "running" || isStartupOfLiveServer(store, id))) {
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
  for (const id of await startupsFreedBy(catalog, family, (id) => mayBeServing(store, id))) {
    const [summary] = (await catalog.runs({ ids: [id], limit: 1 })).runs;
    plan.push({ ...storedRun(store, id, summary), startup: true });
  }
  return plan;
}

/**
 * The runs that started before `before`, and then the oldest others until the rest fit in `maxBytes`. A run is
 * removed with the runs that it started, and kept while any of them is still being recorded. A start-up run is
 * removed with the last request that needs it, unless its server lives.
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
      names: summary?.startup,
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

  const startupsOf = ({ names = [] }: Candidate) =>
    new Set(names.flatMap((id) => runs.get(id) ?? []).map((run) => rootOf(run, runs)));
  /** For each family of start-up runs, how many of the remaining runs need it. */
  const needs = new Map<Candidate, number>();
  for (const run of runs.values()) {
    for (const root of startupsOf(run)) needs.set(root, (needs.get(root) ?? 0) + 1);
  }

  const plan: StoredRun[] = [];
  function removeIfUnused(root: Candidate): void {
    const family = families.get(root);
    if (!family || needs.get(root)) return;
    const isStartup = needs.has(root);
    const isInUse = ({ id, isRunning }: Candidate) =>
      isRunning ||
      (isStartup
        ? mayBeServing(store, id)
        : mayBeRecordedElsewhere(store, id) || isStartupOfLiveServer(store, id));
    if (family.some(isInUse)) return;
    families.delete(root);
    for (const { parent: _parent, isRunning: _isRunning, names: _names, ...run } of family.reverse()) {
      plan.push(isStartup ? { ...run, startup: true } : run);
      bytes -= run.bytes;
    }
    for (const startup of family.flatMap((run) => [...startupsOf(run)])) {
      needs.set(startup, (needs.get(startup) ?? 1) - 1);
      removeIfUnused(startup);
    }
  }

  const oldestFirst = [...families.keys()].sort((a, b) => Date.parse(a.createdAt) - Date.parse(b.createdAt));
  for (const root of oldestFirst) {
    if (Date.parse(root.createdAt) >= before && bytes <= maxBytes) break;
    removeIfUnused(root);
  }
  return plan;
}

/** For a start-up run: whether its server may yet record a request that names it. */
function mayBeServing(store: Store, id: string): boolean {
  const header = tryReadHeader(store, id);
  return (header !== undefined && isWriterAliveIn(store, header)) || mayBeRecordedElsewhere(store, id);
}

/** A start-up ends while its process goes on, and so has no exit code. No request need name it just now. */
function isStartupOfLiveServer(store: Store, id: string): boolean {
  const header = tryReadHeader(store, id);
  if (header?.process?.entry !== "program" || header.parent || !isWriterAliveIn(store, header)) return false;
  const tape = store.open(id);
  const last = attempt(() => tape.lastEvent());
  tape.close();
  return last?.type === "run.end" && last.status === "completed" && last.exitCode === undefined;
}

/** True for a tape that is not sealed, has changed lately, and has a writer whose process cannot be seen from here. */
export function mayBeRecordedElsewhere(store: Store, id: string): boolean {
  const path = store.tapePath(id);
  const file = statSync(path, { throwIfNoEntry: false });
  if (!file || Date.now() - file.mtimeMs > ABANDONED_TAPE_AFTER_MS) return false;
  if (isPulledPart(store, id)) return false;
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
