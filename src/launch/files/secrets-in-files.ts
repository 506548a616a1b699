import { isUtf8 } from "node:buffer";
import { posix, resolve } from "node:path";
import type { StepRecord } from "../../analysis/step-record.ts";
import { listIn } from "../../base/lists.ts";
import { holdsPlaceholder } from "../../redaction/placeholders.ts";
import { ANY_PLACEHOLDER, MARK, shapeOf } from "../../redaction/redacted-lines.ts";
import { Scrubber } from "../../redaction/scrubber.ts";
import type { Secrets } from "../../redaction/secrets.ts";
import { substitute } from "../../redaction/substitution.ts";
import type { WorkingFolder } from "./working-folder.ts";

/**
 * A tool or command may have read a file that holds a password. The tape lacks it, and a fork must send the history
 * as it was, so the value is taken from the same line of the file that the step names.
 */

/** A line that has placeholders. Its shape has no escapes or white space, and so is the same inside JSON. */
interface Line {
  shape: string;
  names: string[];
}

/** What a tool or command gave the program, if that has a placeholder. */
export function redactedOutput({ start, chunks, yielded, end }: StepRecord): string | undefined {
  if (start.kind === "http" || start.kind === "model") return undefined;
  const output = [chunks.map(({ text }) => text ?? "").join(""), JSON.stringify([yielded, end?.result])];
  return output.some(holdsPlaceholder) ? output.join("\n") : undefined;
}

/** Binds each placeholder in `output` for which the files that it or `call` names have exactly one value. */
export function bindFromFiles(call: string, output: string, folder: WorkingFolder, secrets: Secrets): void {
  const lines = linesWithPlaceholders(output);
  // A search prints a file's name on each line that it finds.
  const paths = namedFiles([call, ...lines.map(({ shape }) => shape)].join(" "), folder);
  const found = new Map<string, string[]>();
  for (const path of paths) {
    const entry = folder.read(path);
    if (entry?.type !== "file" || !entry.bytes || !isUtf8(entry.bytes)) continue;
    const content = entry.bytes.toString();
    for (const [name, value] of valuesIn(content, lines)) listIn(found, name).push(value);
    if (output.includes("<redacted:")) noteKeys(path, content, secrets);
  }
  for (const [name, [value = "", ...others]] of found)
    if (others.every((other) => other === value)) secrets.bind(name, value);
}

function noteKeys(path: string, content: string, { redactedLines }: Secrets): void {
  const found = new Scrubber().find(content, 0, content.length, { isJson: false, blobs: false });
  const keys = found.filter(({ replacement }) => replacement.startsWith("<redacted:"));
  const values = keys.map(({ start, end }) => content.slice(start, end));
  redactedLines.set(path, substitute(content, found), values);
}

function namedFiles(text: string, folder: WorkingFolder): string[] {
  const words = [...new Set(text.replace(/\\+[nrt]/g, " ").match(/[\p{L}\p{N}_@./+-]+/gu))];
  const paths = words.flatMap((word) => folder.pathsOf(resolve(folder.root, word)));
  const files = paths.filter((path) => folder.stat(path)?.isFile());
  // A tool may work in a folder below the run's, so a file is also looked for by its base name.
  const baseNames = new Set(
    words.filter((word) => /\.[a-z]+$/.test(word)).map((word) => posix.basename(word)),
  );
  if (files.length > 0 || baseNames.size === 0) return files;
  return [...(folder.scan()?.keys() ?? [])].filter((path) => baseNames.has(posix.basename(path)));
}

/** The names in `lines`, each with the value that `content` has in its place. */
function* valuesIn(content: string, lines: Line[]): Generator<[name: string, value: string]> {
  const scrubber = new Scrubber();
  const own = new Map<string, string[]>();
  for (const { shape, names } of linesWithPlaceholders(scrubber.redact(content)))
    if (/\w/.test(shape)) listIn(own, shape).push(...names);

  // The output may have more on a line, such as its number, so each line takes the longest shape that it holds.
  const shapes = [...own.keys()].sort((a, b) => b.length - a.length);
  const recorded = new Map<string, string[]>();
  for (const line of lines) {
    const shape = shapes.find((one) => line.shape.includes(one));
    if (shape === undefined) continue;
    const skipped = marksIn(line.shape.slice(0, line.shape.indexOf(shape)));
    listIn(recorded, shape).push(...line.names.slice(skipped, skipped + marksIn(shape)));
  }

  // Lines that are alike are paired in order, but only if both sides have as many values.
  for (const [shape, names] of recorded) {
    const [theirs, ours] = [[...new Set(names)], [...new Set(own.get(shape))]];
    if (theirs.length !== ours.length) continue;
    for (const [index, name] of theirs.entries()) {
      const value = scrubber.secrets.valueOf(ours[index] ?? "");
      if (name !== "" && value !== undefined) yield [name, value];
    }
  }
}

function linesWithPlaceholders(stored: string): Line[] {
  return stored
    .split(/\\+n|\n/)
    .filter(holdsPlaceholder)
    .map((line) => ({
      shape: shapeOf(line),
      names: Array.from(line.matchAll(ANY_PLACEHOLDER), ([, name = ""]) => name),
    }));
}

function marksIn(shape: string): number {
  return shape.split(MARK).length - 1;
}
