import type { Allowance } from "../../base/divergence.ts";
import { listIn } from "../../base/lists.ts";
import type { Scrubber } from "../../redaction/scrubber.ts";
import type { FileVersion } from "../../tape/file-events.ts";
import { TIME_GRAIN_MS } from "./change-tracker.ts";
import type { FileHistory } from "./file-history.ts";
import { storedHash } from "./stored-content.ts";
import type { WorkingFolder } from "./working-folder.ts";
import type { Writes } from "./write-entries.ts";

/** Works out what to write into a private view, so that it holds the files of an earlier moment. */

const MAX_NAMED_FILES = 10;

export interface WriteContext {
  folder: WorkingFolder;
  history: FileHistory;
  scrubber: Scrubber;
  allow(allowance: Allowance): void;
}

export interface Wanted {
  path: string;
  version: FileVersion | undefined;
}

/** Today's files with the run's own changes undone. */
export function undoingWrites(context: WriteContext): Writes {
  const { folder, history, scrubber, allow } = context;
  const versions = history.versions();
  const unfinished = new Set(history.unfinished.map(({ path }) => path));
  const lineage = new Map<string, (FileVersion | undefined)[]>();
  for (const { path, before, after } of history.lineage()) listIn(lineage, path).push(before, after);
  const wanted: Wanted[] = [];
  for (const { path: stored, before, after } of history.toUndo()) {
    const path = scrubber.secrets.restore(stored);
    const today = folder.read(path);
    const isAt = (version: FileVersion | undefined) => history.isAt(today, version, scrubber);
    if (isAt(before) && !changesMode(before, after)) continue;
    // A log has a version for each step, so those between the first and the last are known by their hash alone.
    const hash = today?.type === "file" ? storedHash(today.bytes, scrubber) : undefined;
    const isBetween = (version: FileVersion | undefined) =>
      version?.type === "file" ? hash !== undefined && version.hash === hash : isAt(version);
    const ends = lineage.get(stored) ?? [];
    if (today && !ends.some(isAt) && !versions.get(stored)?.some(isBetween)) {
      const how = unfinished.has(stored)
        ? "was being written when the run was killed"
        : "was edited after the run changed it";
      const message = `${path} ${how}, and is shown as the run found it`;
      allow({ reason: "hidden_edit", step: null, path, message });
    }
    wanted.push({ path, version: before });
  }
  return writesFor(wanted, context);
}

/** Nothing tells what a killed run's command wrote from a later edit, so such files stay as they are, and are named. */
export function unfinishedCommand({ folder, history }: WriteContext, writes: Writes): Allowance[] {
  const since = history.unfinishedCommandAt;
  if (since === undefined) return [];
  const paths = [...(folder.scan() ?? [])]
    .filter(
      ([path, stats]) => !stats.isDirectory() && stats.ctimeMs >= since - TIME_GRAIN_MS && !writes.has(path),
    )
    .map(([path]) => path);
  const more = paths.length > MAX_NAMED_FILES ? `, and ${paths.length - MAX_NAMED_FILES} more` : "";
  const named =
    paths.length > 0 ? `. Written since: ${paths.slice(0, MAX_NAMED_FILES).join(", ")}${more}` : "";
  const message = `the run was killed during a command, and what that changed or removed is not undone${named}`;
  return [{ reason: "file_not_restored", step: null, message }];
}

/** A file whose content was not kept is left as it is, and listed as allowed. */
export function writesFor(
  wanted: Iterable<Wanted>,
  { folder, history, scrubber, allow }: WriteContext,
): Writes {
  const writes: Writes = new Map();
  for (const { path, version } of wanted) {
    const entry = version && history.entryFor(version, folder.read(path), scrubber);
    if (entry?.type !== "file" || entry.bytes) {
      writes.set(path, entry);
    } else {
      const message = `${path} stays as it is, since its recorded content is neither on the tape nor in this store`;
      allow({ reason: "file_not_restored", step: null, path, message });
    }
  }
  return writes;
}

export function changesMode(before: FileVersion | undefined, after: FileVersion | undefined): boolean {
  return before?.type === "file" && after?.type === "file" && before.mode !== after.mode;
}
