import { messageOf, RetakeError, systemCode } from "../../base/errors.ts";
import { listIn } from "../../base/lists.ts";
import { Folders } from "../../engine/replay/folders.ts";
import type { FileChange } from "../../tape/file-events.ts";
import { changeOf, listedChanges, netChanges } from "../../tape/files.ts";
import type { FileHistory } from "./file-history.ts";
import { changesMode, type WriteContext } from "./starting-files.ts";
import { hasPlaceholder, replacesRedactedValue, translated } from "./stored-content.ts";
import { type Entry, isSameEntry } from "./working-folder.ts";
import { type Writes, writeAllOrNothing } from "./write-entries.ts";

const MAX_LISTED_CONFLICTS = 10;
const STOP_SIGNALS = ["SIGINT", "SIGTERM", "SIGHUP"] as const;

type Context = Omit<WriteContext, "allow">;

type Listed = Pick<FileChange, "path" | "change">;

/**
 * Gives the user's own folder a run's last version of each file that it changed, and with `undoParent`, takes back
 * what only its ancestors changed. It does all of that, or nothing.
 */
export function applyChanges(context: Context, { undoParent = false } = {}): Listed[] {
  const { folder, history, scrubber } = context;
  const inAncestors = new Map<string, FileChange["after"][]>();
  for (const { path, before, after } of history.undone) listIn(inAncestors, path).push(before, after);
  const folders = new Folders([history.root ?? folder.root], [folder.root]);
  const writes: Writes = new Map();
  const applied: FileChange[] = [];
  const conflicts: string[] = [];

  const undoing = undoParent ? undoingOfAncestors(history) : [];
  const changes = [...netChanges(history.changes), ...undoing];
  const removed = new Set(changes.filter(({ after }) => !after).map(({ path }) => path));
  const withNewSecrets = pathsWithNewSecrets(history, [...history.changes, ...undoing]);
  for (const { path, before, after } of changes) {
    if (after && withNewSecrets.has(path)) {
      conflicts.push(`${path} got a new value that was redacted, and so cannot be written`);
      continue;
    }
    const today = folder.read(path);
    const isAt = (version: FileChange["after"]) => history.isAt(today, version, scrubber);
    if (isAt(after) && !changesMode(before, after)) continue;
    const restored = after && history.entryFor(after, today, scrubber);
    const entry = translated(restored, folders);
    if (entry && isSameEntry(today, entry)) continue;
    const replacesFolder = today?.type === "folder" && entry !== undefined;

    if (![before, after, ...(inAncestors.get(path) ?? [])].some(isAt)) {
      conflicts.push(`${path} is not as the run or its parent found or left it`);
    } else if (replacesFolder && !folder.below(path).every((inner) => removed.has(inner))) {
      conflicts.push(`${path} is a folder that holds other files`);
    } else if (entry?.type === "file" && !entry.bytes) {
      conflicts.push(`${path} has a content that is neither on the tape nor in this store`);
    } else if (
      restored?.isExact === false ||
      hasPlaceholder(entry?.type === "symlink" ? path + entry.target : path)
    ) {
      conflicts.push(`${path} holds a redacted value that cannot be put back`);
    } else {
      writes.set(path, changesMode(before, after) ? entry : withModeOf(today, entry));
      applied.push(changeOf(path, today, entry));
    }
  }
  if (conflicts.length > 0) throw refusal(conflicts);
  writeWhole(folder.root, writes);
  return listedChanges(applied);
}

/** The changes that a fork's ancestors made and it did not, where the folder still has them. */
export function leftByAncestors({ folder, history, scrubber }: Context): Listed[] {
  const versions = history.versions();
  const undoing = undoingOfAncestors(history);
  const withNewSecrets = pathsWithNewSecrets(history, undoing);
  const left = undoing.flatMap(({ path, before, after }) => {
    const today = folder.read(path);
    const isAt = (version: FileChange["after"]) => history.isAt(today, version, scrubber);
    const hasOtherMode = changesMode(before, after) && changesMode(today, after);
    const isUndone = isAt(after) && !hasOtherMode && !withNewSecrets.has(path);
    return !isUndone && versions.get(path)?.some(isAt) ? changeOf(path, after, today) : [];
  });
  return listedChanges(left);
}

/** For each path that only ancestors left changed, the change that takes it back to how the fork had it. */
function undoingOfAncestors(history: FileHistory): FileChange[] {
  const own = new Set(netChanges(history.changes).map(({ path }) => path));
  const inherited = new Set(history.undone.map(({ path }) => path));
  return history
    .toUndo()
    .filter(({ path }) => inherited.has(path) && !own.has(path))
    .map(({ path, before, after }) => changeOf(path, after, before));
}

/** Today's line fits the old placeholder and the new one alike, so applying would keep the old value unnoticed. */
function pathsWithNewSecrets(history: FileHistory, changes: FileChange[]): Set<string> {
  const replacing = changes.filter(({ before, after }) => {
    const [was, now] = [history.content(before), history.content(after)];
    return was && now && replacesRedactedValue(was, now);
  });
  return new Set(replacing.map(({ path }) => path));
}

function withModeOf(today: Entry | undefined, entry: Entry | undefined): Entry | undefined {
  return today?.type === "file" && entry?.type === "file" ? { ...entry, mode: today.mode } : entry;
}

function writeWhole(root: string, writes: Writes): void {
  // A signal that has a listener waits until this synchronous work is done.
  const wait = () => {};
  for (const signal of STOP_SIGNALS) process.on(signal, wait);
  try {
    writeAllOrNothing(root, writes);
  } catch (cause) {
    if (cause instanceof RetakeError || !systemCode(cause)) throw cause;
    const hint = "Remove that cause, and apply the run again.";
    throw new RetakeError("refused", `No file was changed: ${messageOf(cause)}`, { hint, cause });
  } finally {
    for (const signal of STOP_SIGNALS) process.off(signal, wait);
  }
}

function refusal(conflicts: string[]): RetakeError {
  const more = conflicts.length - MAX_LISTED_CONFLICTS;
  const listed = [...conflicts.slice(0, MAX_LISTED_CONFLICTS), ...(more > 0 ? [`and ${more} more`] : [])];
  return new RetakeError("refused", `No file was changed: ${listed.join("; ")}`, {
    hint: "See the run's changes with --patch, or write its files to a new folder with --to DIR.",
  });
}
