import type { Hash } from "node:crypto";
import { sep } from "node:path";
import type { FileChange, FileVersion } from "./file-events.ts";

/** Rules for the paths and changes of `files` events, which readers and the recorder share. */

/** On Windows a backslash also divides a path, and a colon names a drive or a stream. */
const WINDOWS_SPECIALS = /[\\:]/;

/** Whether `path` names something below the working folder, and outside any git repository's own files. */
export function isInnerPath(path: unknown): boolean {
  if (typeof path !== "string" || path.includes("\0")) return false;
  if (sep === "\\" && WINDOWS_SPECIALS.test(path)) return false;
  return path.split("/").every((part) => !/^(\.{0,2}|\.git)$/i.test(part));
}

/** The name of a file's content, which is of its stored form. */
export function hashOf(stored: Buffer): string {
  return startHash().update(stored).digest("hex");
}

export function startHash(): Hash {
  return process.getBuiltinModule("node:crypto").createHash("sha256");
}

export function changeOf(path: string, before?: FileVersion, after?: FileVersion): FileChange {
  return { path, change: !before ? "added" : after ? "changed" : "removed", before, after };
}

/** Changes as people are shown them: without folders, which only replay needs. */
export function listedChanges(changes: readonly FileChange[]): Pick<FileChange, "path" | "change">[] {
  return changes.flatMap(({ path, change, before, after }) => {
    const [wasFolder, isFolder] = [before?.type === "folder", after?.type === "folder"];
    if (!wasFolder && !isFolder) return { path, change };
    if (before && !wasFolder) return { path, change: "removed" };
    return after && !isFolder ? { path, change: "added" } : [];
  });
}

/** A file whose content is not known equals no other. */
export function isSameVersion(a: FileVersion | undefined, b: FileVersion | undefined): boolean {
  if (a?.type === "file" && b?.type === "file")
    return a.hash !== undefined && a.hash === b.hash && a.mode === b.mode;
  if (a?.type === "symlink" && b?.type === "symlink") return a.target === b.target;
  return a?.type === b?.type;
}

/** For each path, one change from its first version to its last. A file that came and went is left out. */
export function netChanges(changes: readonly FileChange[]): FileChange[] {
  const last = new Map(changes.map((change) => [change.path, change]));
  const first = new Map(changes.toReversed().map((change) => [change.path, change]));
  return [...last].flatMap(([path, { change, after }]): FileChange[] => {
    const { before, change: firstChange } = first.get(path) as FileChange;
    const [isNew, isGone] = [firstChange === "added", change === "removed"];
    if (isNew && isGone) return [];
    return [
      {
        path,
        change: isNew ? "added" : isGone ? "removed" : "changed",
        ...(before && { before }),
        ...(after && { after }),
      },
    ];
  });
}

/** Tells two versions of a path apart, in a few characters. Empty where the content is not known. */
export function versionDigest(version: FileVersion | undefined): string {
  if (version?.type === "symlink") return `-> ${version.target}`;
  return version?.type === "file" && version.hash ? `(${version.hash.slice(0, 12)})` : "";
}
