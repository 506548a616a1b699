import { isUtf8 } from "node:buffer";
import { createTwoFilesPatch, OMIT_HEADERS } from "diff";
import type { FileChange, FileVersion } from "../tape/events.ts";

/** Past this many changed lines a patch replaces the whole file, since a shorter one takes quadratic time to find. */
const MAX_EDITS = 4000;

/** One change as a unified diff that `git apply` takes. `contentOf` gives a file's stored content, if it was kept. */
export function patchOf(
  { path, change, before, after }: FileChange,
  contentOf: (version: FileVersion | undefined) => Buffer | undefined,
): string {
  function textOf(version: FileVersion | undefined): string | undefined {
    if (version?.type === "symlink") return version.target;
    const stored = contentOf(version);
    return stored && isUtf8(stored) && !stored.includes(0) ? stored.toString() : undefined;
  }

  const isAdded = change === "added" || before?.type === "folder";
  const isRemoved = change === "removed" || after?.type === "folder";
  const [from, to] = [quoted(`a/${path}`), quoted(`b/${path}`)];
  const head = [`diff --git ${from} ${to}`, ...modeLines(before, after), ""].join("\n");
  const [was, now] = [isAdded ? "" : textOf(before), isRemoved ? "" : textOf(after)];
  if (was === undefined || now === undefined) return `${head}The content is binary, or was not kept\n`;
  if (was === now) return head;
  const options = { context: 3, maxEditLength: MAX_EDITS, headerOptions: OMIT_HEADERS };
  const hunks = createTwoFilesPatch("", "", was, now, "", "", options) ?? wholeReplacement(was, now);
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
