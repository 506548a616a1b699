import { isUtf8 } from "node:buffer";
import { describeTextDifference } from "../../engine/replay/difference.ts";
import type { WriteKind } from "../../node/files/run-files.ts";
import { differsOnlyInSecrets } from "../../redaction/comparison.ts";
import type { Scrubber } from "../../redaction/scrubber.ts";
import type { OutputFile } from "../../tape/file-events.ts";
import type { FileHistory } from "./file-history.ts";
import { storedContent } from "./stored-content.ts";
import type { Entry, WorkingFolder } from "./working-folder.ts";

/** What the program writes outside tools is its output, like stdout. This file collects it and compares it. */

export interface Output extends Omit<OutputFile, "after"> {
  entry: Entry | undefined;
}

export interface OutputDifference {
  path: string;
  /** As in "the file x …". */
  what: string;
  diff?: string | undefined;
}

export class OutputFiles {
  readonly #folder: WorkingFolder;
  readonly #outputs = new Map<string, Output>();
  readonly #appended = new Set<string>();
  readonly #unread = new Set<Output>();

  /** By path, what it was before the program, or a tool that `asker` asked for, wrote it. */
  readonly #unclaimed = new Map<string, { asker: number; earlier: Output | undefined }>();

  constructor(folder: WorkingFolder) {
    this.#folder = folder;
  }

  /** `asker` is the latest model step whose tools may be running uncaptured. */
  beforeWrite(path: string, kind: WriteKind, asker: number | undefined): void {
    if (asker === undefined) this.#unclaimed.delete(path);
    else if (this.#unclaimed.get(path)?.asker !== asker) this.#setAside(path, asker);
    if (kind === "append") this.#appended.add(path);
    if (this.#appended.has(path)) return;
    const output = this.#outputs.get(path) ?? { path, existed: !!this.#folder.stat(path), entry: undefined };
    if (kind === "remove" && this.#folder.stat(path)?.isDirectory()) output.cleared = true;
    this.#outputs.set(path, output);
    this.#unread.add(output);
  }

  /** Returns the paths that were written since the reply of step `askedBy`. They are a tool's, and no output. */
  giveUp(askedBy: number, leaves: (path: string) => boolean): string[] {
    const taken = [...this.#unclaimed].filter(([path, { asker }]) => asker >= askedBy && !leaves(path));
    for (const [path, { earlier }] of taken) {
      const output = this.#outputs.get(path);
      if (output) this.#unread.delete(output);
      if (earlier) this.#outputs.set(path, earlier);
      else this.#outputs.delete(path);
      this.#unclaimed.delete(path);
    }
    return taken.map(([path]) => path);
  }

  #setAside(path: string, asker: number): void {
    const output = this.#outputs.get(path);
    if (output && this.#unread.delete(output)) output.entry = this.#folder.read(path);
    this.#unclaimed.set(path, { asker, earlier: output && { ...output } });
  }

  /** Reads what has been written, before a step can change it. */
  settle(): void {
    for (const output of this.#unread) output.entry = this.#folder.read(output.path);
    this.#unread.clear();
  }

  /** `superseded` has the paths that a step changed after the program had. */
  finish(superseded: ReadonlySet<string>): Output[] {
    return [...this.#outputs.values()].flatMap((output): Output[] => {
      const { path } = output;
      if (this.#appended.has(path) || this.#folder.isDatabase(path)) return [];
      if (superseded.has(path) && !this.#unread.has(output)) return [{ ...output, superseded: true }];
      return [{ ...output, entry: this.#folder.read(path) }];
    });
  }
}

interface Comparison {
  history: FileHistory;
  scrubber: Scrubber;
  /** Takes out of a text what is no difference. */
  comparable(text: string): string;
}

export function* outputDifferences(actual: Output[], comparison: Comparison): Generator<OutputDifference> {
  const recorded = new Map(comparison.history.outputs.map((output) => [output.path, output]));
  const written = new Map(actual.map((output) => [comparison.scrubber.redact(output.path), output]));
  const cleared = [...recorded.values()].filter((output) => output.cleared).map(({ path }) => `${path}/`);

  for (const path of new Set([...recorded.keys(), ...written.keys()])) {
    const [before, now] = [recorded.get(path), written.get(path)];
    // A folder is made on the way to a file, and one that is cleared may hold anything beforehand.
    const isIncidental =
      before?.after?.type === "folder" || cleared.some((folder) => path.startsWith(folder));
    if (before?.after && now?.entry) {
      const difference = contentDifference(before, now.entry, comparison);
      if (difference) yield { path, ...difference };
    } else if (before?.after) {
      if (before.after.type !== "folder") yield { path, what: "was not written" };
    } else if (now?.entry) {
      const isNewFolder = now.entry.type === "folder" && !now.existed;
      if (now.entry.type !== "folder" || isNewFolder)
        yield { path, what: "was written, but not in the recording" };
    } else if (!isIncidental && !before !== !now && (before ?? now)?.existed) {
      yield { path, what: before ? "was not removed" : "was removed, but not in the recording" };
    }
  }
}

function contentDifference(
  { after }: OutputFile,
  entry: Entry,
  { history, scrubber, comparable }: Comparison,
) {
  const what = "differs from the recording";
  if (after?.type === "symlink" && entry.type === "symlink") {
    const targets = [after.target, scrubber.redact(entry.target)].map(comparable) as [string, string];
    return targets[0] === targets[1] ? undefined : { what, diff: describeTextDifference(...targets) };
  }
  if (after?.type !== "file" || entry.type !== "file")
    return after?.type === entry.type ? undefined : { what };
  // The recording could not read this file, or keep it.
  if (after.hash === undefined) return undefined;

  const recorded = history.content(after);
  const stored = entry.bytes && storedContent(entry.bytes, scrubber);
  if (!recorded || !stored || !isUtf8(recorded) || !isUtf8(stored))
    return history.isAt(entry, after, scrubber) ? undefined : { what };
  const [was, now] = [comparable(recorded.toString()), comparable(stored.toString())];
  return was === now || differsOnlyInSecrets(was, now, scrubber)
    ? undefined
    : { what, diff: describeTextDifference(was, now) };
}
