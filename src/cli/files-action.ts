import { RetakeError } from "../base/errors.ts";
import { plural } from "../base/format.ts";
import { shellLine } from "../base/shell.ts";
import { type Applied, ChangedFiles, type ListedChange } from "../services/files.ts";
import { Store } from "../storage/store.ts";
import { printLines, Screen } from "./print/screen.ts";
import { fileSpans } from "./print/timeline.ts";
import { MARK_COLOURS } from "./print/value-change.ts";
import { inert, paintFor, printJson, say, warn } from "./terminal.ts";

export interface FilesFlags {
  step?: number;
  patch?: boolean;
  to?: string;
  apply?: boolean;
  undoParent?: boolean;
  json?: boolean;
}

export async function files(run: string, flags: FilesFlags): Promise<void> {
  const { step, patch, to, apply, undoParent = false, json } = flags;
  if ([patch, to, apply].filter((flag) => flag !== undefined).length > 1 || (apply && step !== undefined)) {
    throw new RetakeError("bad_usage", "Those flags cannot be combined", {
      hint: "Give one of --patch, --to and --apply. --step goes with the first two.",
    });
  }
  if (undoParent && !apply) {
    throw new RetakeError("bad_usage", "--undo-parent goes with --apply", { hint: "Give both." });
  }
  const changed = new ChangedFiles(new Store(), run);
  const screen = new Screen();

  if (to !== undefined) {
    for (const { message } of changed.writeTo(to, step)) warn(`${message}.`);
    return say(
      `wrote the folder as it was ${step === undefined ? "at the end" : `before step ${step}`} to ${to}`,
    );
  }
  if (apply) {
    const { folder, applied, leftByParent } = changed.apply({ undoParent });
    await (json ? printJson(applied) : printLines(applied.map((file) => screen.line(fileSpans(file)))));
    if (applied.length > 0) say(`changed ${plural(applied.length, "file")} in ${folder}`);
    else say(`changed no file: ${folder} lacks none of the run's own changes.`);
    return sayLeftByParent(leftByParent, run);
  }

  // A patch in a pipe is for git, and must be exact. On a terminal it is for a reader.
  const isForGit = !json && !process.stdout.isTTY;
  const changes = changed.list({
    step,
    withPatches: patch,
    isPrintable: isForGit ? needsNoEscape : undefined,
  });
  if (json) return printJson(changes);
  if (changes.length === 0)
    return say(`${step === undefined ? `run ${changed.runId}` : `step ${step}`} changed no file.`);
  await printLines(patch ? patchLines(changes) : listLines(changes, screen));
}

function sayLeftByParent(left: Applied["leftByParent"], run: string): void {
  if (left.length === 0) return;
  warn(`the folder still has ${plural(left.length, "change")} that the parent made and this fork did not:`);
  for (const { change, path } of left) say(`  ${change} ${path}`);
  say(`to take that back too: ${shellLine(["retake", "files", run, "--apply", "--undo-parent"])}`);
}

function listLines(changes: ListedChange[], screen: Screen): string[] {
  const labels = changes.map(({ step }) => (step === null ? "program" : `step ${step}`));
  const width = labels.reduce((widest, label) => Math.max(widest, label.length), 0);
  return changes.map((file, index) =>
    screen.line([[`${labels[index]?.padEnd(width)}  `, "dim"], ...fileSpans(file)]),
  );
}

function needsNoEscape(text: string): boolean {
  return inert(text) === text.replaceAll("\r\n", "\n");
}

/** Control characters are escaped, except for the carriage returns that a patch of such a file must have in a pipe. */
function* patchLines(changes: ListedChange[]): Generator<string> {
  const paint = paintFor(process.stdout);
  for (const { patch = "" } of changes) {
    for (const line of patch.slice(0, -1).split("\n")) {
      const ending = line.endsWith("\r") && !process.stdout.isTTY ? "\r" : "";
      const text = inert(line.replace(/\r$/, ""));
      const colour = MARK_COLOURS[`${text.charAt(0)} `];
      yield (colour && text.charAt(0) !== " " ? paint[colour](text) : text) + ending;
    }
  }
}
