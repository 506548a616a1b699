import { isUtf8 } from "node:buffer";
import { createTwoFilesPatch, OMIT_HEADERS } from "diff";
import type { FileChange, FileVersion } from "../tape/file-events.ts";
import { changeOf } from "../tape/files.ts";
import { binaryHunk, blobId, NO_BLOB } from "./binary-patch.ts";

/** Past this many changed lines a patch replaces the whole file, since a shorter one takes quadratic time to find. */
const MAX_EDITS = 4000;
const EMPTY = Buffer.alloc(0);

export interface PatchOptions {
  /** A file's stored content, if it was kept. */
  contentOf(version: FileVersion | undefined): Buffer | undefined;
  /** If given, a binary file, or a text that fails this test, gets git's binary patch in place of a note. */
  isPrintable?: ((text: string) => boolean) | undefined;
}

/** One change as a unified diff that `git apply` takes. What cannot be shown becomes a note, which git passes over. */
export function patchOf(fileChange: FileChange, options: PatchOptions): string {
  const { path, change, before, after } = fileChange;
  const { contentOf, isPrintable } = options;
  // Git changes a file into a link, or back, by removing one and adding the other.
  if (gitMode(before) && gitMode(after) && before?.type !== after?.type)
    return patchOf(changeOf(path, before), options) + patchOf(changeOf(path, undefined, after), options);

  const bytesOf = (version: FileVersion | undefined) =>
    version?.type === "symlink" ? Buffer.from(version.target) : contentOf(version);
  const isAdded = change === "added" || before?.type === "folder";
  const isRemoved = change === "removed" || after?.type === "folder";
  const [old, current] = [isAdded ? EMPTY : bytesOf(before), isRemoved ? EMPTY : bytesOf(after)];
  if (!old || !current) return `# ${quoted(path)} was ${change}, but its content was not kept\n`;

  const [from, to] = [quoted(`a/${path}`), quoted(`b/${path}`)];
  const head = [`diff --git ${from} ${to}`, ...modeLines(before, after), ""].join("\n");
  if (old.equals(current)) return head;
  const isText = (bytes: Buffer) =>
    isUtf8(bytes) && !bytes.includes(0) && (isPrintable?.(bytes.toString()) ?? true);
  if (!isText(old) || !isText(current)) {
    if (!isPrintable) return `# ${quoted(path)} was ${change}, and is binary\n`;
    const index = `index ${isAdded ? NO_BLOB : blobId(old)}..${isRemoved ? NO_BLOB : blobId(current)}`;
    return `${head}${index}\n${binaryHunk(current)}`;
  }
  const [was, now] = [old.toString(), current.toString()];
  const settings = { context: 3, maxEditLength: MAX_EDITS, headerOptions: OMIT_HEADERS };
  const hunks = createTwoFilesPatch("", "", was, now, "", "", settings) ?? wholeReplacement(was, now);
  return `${head}--- ${isAdded ? "/dev/null" : from}\n+++ ${isRemoved ? "/dev/null" : to}\n${hunks}`;
}

function modeLines(before: FileVersion | undefined, after: FileVersion | undefined): string[] {
  const [was, now] = [gitMode(before), gitMode(after)];
  if (was === now) return [];
  if (was && now) return [`old mode ${was}`, `new mode ${now}`];
  return [was ? `deleted file mode ${was}` : `new file mode ${now}`];
}

function gitMode(version: FileVersion | undefined): string | undefined {
  if (version?.type === "file") return version.mode & 0o100 ? "100755" : "100644";
  return version?.type === "symlink" ? "120000" : undefined;
}

/** Git reads a name in quotes with the escapes of C. */
function quoted(name: string): string {
  return /["\\\s]/.test(name) ? JSON.stringify(name) : name;
}

function wholeReplacement(was: string, now: string): string {
  const linesOf = (text: string): string[] => text.match(/[^\n]*\n|[^\n]+/g) ?? [];
  const [removed, added] = [linesOf(was), linesOf(now)];
  const marked = (mark: string, lines: string[]) =>
    lines
      .map((line) => mark + (line.endsWith("\n") ? line : `${line}\n\\ No newline at end of file\n`))
      .join("");
  const range = ({ length }: string[]) => `${length > 0 ? 1 : 0},${length}`;
  return `@@ -${range(removed)} +${range(added)} @@\n${marked("-", removed)}${marked("+", added)}`;
}
