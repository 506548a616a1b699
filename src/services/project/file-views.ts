import { isUtf8 } from "node:buffer";
import { existsSync } from "node:fs";
import type { FileView } from "../../analysis/types.ts";
import { bytes } from "../../base/format.ts";
import { listIn } from "../../base/lists.ts";
import { FileHistory, type HistorySource, type PlacedChange } from "../../launch/files/file-history.ts";
import { filesOfCommit } from "../../launch/files/git-files.ts";
import { WorkingFolder } from "../../launch/files/working-folder.ts";
import { type Listing, readListing } from "../../storage/files/listing.ts";
import { FolderRunStore } from "../../storage/folder-run-store.ts";
import { loadProvenance } from "../../storage/provenance.ts";
import type { FileChange, FileVersion } from "../../tape/file-events.ts";
import { isSameVersion, netChanges } from "../../tape/files.ts";
import type { Tape } from "../../tape/tape.ts";
import type { OpenRun } from "./open-run.ts";
import type { Project } from "./project.ts";
import { UnknownStep } from "./run-views.ts";
import type { FileContent, FileVersions, FolderView } from "./types.ts";

/** A run's files as the web app shows them. Contents come only from what was recorded, and so are redacted. */

const MAX_SHOWN_BYTES = 1024 * 1024;
const MAX_LISTED = 5000;

/** What a path held: `undefined` where it held nothing, and `"unknown"` where the recording does not say. */
type Held = FileVersion | undefined | "unknown";

interface RunFiles {
  history: FileHistory;
  byPath: Map<string, PlacedChange[]>;
  /** What each path held when the run started, where that is known. */
  atStart: Map<string, Held>;
  /** The folder as it was kept, if it was. */
  listing: Listing | undefined;
  forkedFrom: string | undefined;
}

const recent = new WeakMap<OpenRun, { revision: string; files: RunFiles }>();

export async function folderAt(project: Project, id: string, step: number): Promise<FolderView> {
  const files = await filesOf(project, id);
  const recorded = [...files.atStart.keys()].sort().flatMap((path) => {
    const earlier = changesBefore(files, path, step);
    if (!isFile(heldAfter(files, path, earlier))) return [];
    return { path, change: netChanges(earlier)[0]?.change ?? null, isRecorded: true };
  });
  const others = otherPaths(project, id, files.listing).filter((path) => !files.atStart.has(path));
  const all = [...recorded, ...others.sort().map((path) => ({ path, change: null, isRecorded: false }))];
  return { files: all.slice(0, MAX_LISTED), omitted: Math.max(0, all.length - MAX_LISTED) };
}

export async function fileAt(
  project: Project,
  id: string,
  { path, step }: { path: string; step?: number | undefined },
): Promise<FileVersions> {
  const files = await filesOf(project, id);
  const own = (files.byPath.get(path) ?? []).filter((change) => step === undefined || change.step === step);
  const [first, last] = [own[0], own.at(-1)];
  const before = first
    ? heldBy(first, "before")
    : heldAfter(files, path, step === undefined ? [] : changesBefore(files, path, step));
  return { before: contentOf(files, before), after: contentOf(files, last ? heldBy(last, "after") : before) };
}

/** `change` leads from A's file to B's. */
export async function differingFiles(project: Project, ids: { a: string; b: string }): Promise<FileView[]> {
  const [a, b] = [await filesOf(project, ids.a), await filesOf(project, ids.b)];
  const paths = [...new Set([...a.byPath.keys(), ...b.byPath.keys()])].sort();
  return paths.flatMap((path): FileView[] => {
    const [[, inA], [, inB]] = leftBy(ids, a, b, path);
    if (!isFile(inA) && !isFile(inB)) return [];
    if (inA !== "unknown" && inB !== "unknown" && isSameVersion(inA, inB)) return [];
    return [{ path, change: !isFile(inA) ? "added" : isFile(inB) ? "changed" : "removed" }];
  });
}

export async function comparedFile(
  project: Project,
  ids: { a: string; b: string },
  path: string,
): Promise<FileVersions> {
  const [inA, inB] = leftBy(ids, await filesOf(project, ids.a), await filesOf(project, ids.b), path);
  return { before: contentOf(...inA), after: contentOf(...inB) };
}

/** What each run left at `path`, with the run that has its content. A fork starts from the files of its parent. */
function leftBy(ids: { a: string; b: string }, a: RunFiles, b: RunFiles, path: string) {
  const startAlike =
    (a.forkedFrom ?? ids.a) === (b.forkedFrom ?? ids.b) || a.forkedFrom === ids.b || b.forkedFrom === ids.a;
  const left = (own: RunFiles, other: RunFiles): [RunFiles, Held] =>
    startAlike && !own.atStart.has(path)
      ? [other, heldAfter(other, path, [])]
      : [own, heldAfter(own, path, own.byPath.get(path) ?? [])];
  return [left(a, b), left(b, a)] as const;
}

function changesBefore({ history, byPath }: RunFiles, path: string, step: number): PlacedChange[] {
  const startedAt = history.stepTimes.get(step);
  if (startedAt === undefined) throw new UnknownStep(step, history.stepTimes.size);
  return (byPath.get(path) ?? []).filter((change) => change.at <= startedAt && (change.step ?? 0) < step);
}

function heldAfter({ atStart }: RunFiles, path: string, changes: PlacedChange[]): Held {
  const last = changes.at(-1);
  if (last) return heldBy(last, "after");
  return atStart.has(path) ? atStart.get(path) : "unknown";
}

/** An import says that a file changed, and not what it held. */
function heldBy(change: FileChange, side: "before" | "after"): Held {
  return (
    change[side] ?? (change.change === (side === "before" ? "added" : "removed") ? undefined : "unknown")
  );
}

function isFile(held: Held): boolean {
  return held === "unknown" || (held !== undefined && held.type !== "folder");
}

function contentOf({ history }: RunFiles, held: Held): FileContent {
  const unavailable = (reason: string) => ({ type: "unavailable", reason }) as const;
  if (held === "unknown") return unavailable("was not recorded");
  if (held === undefined || held.type === "folder") return { type: "absent" };
  if (held.type === "symlink") return unavailable(`is a link to ${held.target}`);
  const stored = history.content(held);
  if (!stored) return unavailable("was not kept in this store");
  if (!isUtf8(stored) || stored.includes(0)) return unavailable(`is binary, ${bytes(stored.length)}`);
  if (stored.length > MAX_SHOWN_BYTES) return unavailable(`is too large to show, at ${bytes(stored.length)}`);
  return { type: "text", text: stored.toString() };
}

/** The names of the files that the run did not record: those of the commit that it started on, or else today's. */
function otherPaths({ store }: Project, id: string, listing: Listing | undefined): string[] {
  if (!(store instanceof FolderRunStore)) return [];
  const root = loadProvenance(store.folder, id)?.cwd;
  if (root === undefined || !existsSync(root)) return [];
  if (!listing) {
    const today = new WorkingFolder(root, store.folder.dir).scan() ?? [];
    return [...today].flatMap(([path, stats]) => (stats.isDirectory() ? [] : path));
  }
  const absent = new Set(listing.absent);
  const committed = listing.commit === undefined ? undefined : filesOfCommit(root, listing.commit);
  return [...(committed?.keys() ?? [])].filter((path) => !absent.has(path));
}

async function filesOf(project: Project, id: string): Promise<RunFiles> {
  const run = await project.runs.get(id);
  const { revision } = run;
  const known = recent.get(run);
  if (known?.revision === revision) return known.files;
  const files = await readFiles(project, id);
  recent.set(run, { revision, files });
  return files;
}

async function readFiles({ store, runs }: Project, id: string): Promise<RunFiles> {
  const folder = store instanceof FolderRunStore ? store.folder : undefined;
  const tapes: Tape[] = [];
  try {
    const sources: HistorySource[] = [];
    for (const run of [id, ...(await store.linkedRuns(id))().map((linked) => linked.id)]) {
      const tape = await runs.openTape(run);
      tapes.push(tape);
      const kept = folder ? [folder.keptFiles(run), folder.keptFolder(run)] : [];
      sources.push({ header: tape.header, events: tape.events(), kept });
    }
    const history = new FileHistory(sources);
    const listing = folder && readListing(folder.keptFolder(id));
    const byPath = new Map<string, PlacedChange[]>();
    for (const change of history.changes) listIn(byPath, change.path).push(change);
    const atStart = new Map<string, Held>(listing?.files);
    // The earliest change of a path is set last, and so stands.
    for (const change of [...history.changes, ...history.undone].reverse())
      atStart.set(change.path, heldBy(change, "before"));
    return { history, byPath, atStart, listing, forkedFrom: tapes[0]?.header.forkedFrom?.run };
  } finally {
    for (const tape of tapes) tape.close();
  }
}
