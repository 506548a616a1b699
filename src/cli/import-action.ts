import type { RunSummary } from "../analysis/types.ts";
import { EXIT } from "../base/errors.ts";
import { plural } from "../base/format.ts";
import type { StoredRun } from "../interop/staging.ts";
import { importPaths } from "../services/import.ts";
import { Store } from "../storage/store.ts";
import { Progress } from "./progress.ts";
import { inert, paintFor, print, printJson, say, sayError, warn } from "./terminal.ts";

export async function importRuns(
  paths: string[],
  { format, json }: { format?: string; json?: boolean },
): Promise<void> {
  const store = new Store();
  const progress = new Progress();
  let position = "";
  const { ids, skipped, failed } = await importPaths(store, paths, {
    format,
    onFile(index, count) {
      position = count > 1 ? ` (file ${index + 1} of ${count})` : "";
    },
    onProgress(label, bytes, total) {
      const size = () =>
        total === undefined ? megabytes(bytes) : `${megabytes(bytes)} of ${megabytes(total)}`;
      progress.update(() => `reading ${label}: ${size()} MB${position}`);
    },
    onWarning(message) {
      progress.clear();
      warn(message);
    },
    async onOutcome(outcome) {
      if (outcome.status === "failed") {
        progress.clear();
        sayError(outcome.error.message, outcome.error.hint);
      } else if (outcome.status === "imported" && !json) {
        progress.clear();
        for (const run of outcome.runs) await print(runLine(run, outcome.format));
      }
    },
  });
  progress.clear();

  if (skipped.length > 0) {
    const others = skipped.length > 1 ? ` and ${plural(skipped.length - 1, "other file")}` : "";
    warn(`found no runs in ${skipped[0]}${others}`);
  }
  if (json) await printSummaries(store, ids);
  else if (ids.length > 0)
    say(`read ${plural(ids.length, "run")}. Look at one with \`retake show ${ids.at(-1)}\`.`);
  if (failed.length > 0 && ids.length > 0) sayError(`${plural(failed.length, "file")} could not be imported`);
  if (failed.length === 0 && ids.length === 0) sayError(`There are no runs to import in ${paths.join(", ")}`);
  if (failed.length > 0 || ids.length === 0) process.exitCode = EXIT.badInput;
}

async function printSummaries(store: Store, ids: string[]): Promise<void> {
  const { runSummary } = await import("../services/runs.ts");
  const summaries: RunSummary[] = [];
  for (const id of ids) summaries.push(await runSummary(store, id));
  await printJson(summaries);
}

function runLine({ header, change }: StoredRun, format: string): string {
  const { bold, dim } = paintFor(process.stdout);
  const { origin } = header;
  const notes = [format, origin ? "read only" : "recorded"];
  if (origin?.incomplete) notes.push("incomplete");
  if (origin?.lacks.length) notes.push(`lacks ${origin.lacks.join(", ")}`);
  const oneLine = (text: string) => inert(text).replaceAll("\n", " ");
  return `${bold(header.id)}  ${change.padEnd(9)}  ${oneLine(header.name ?? "")}  ${dim(`(${oneLine(notes.join("; "))})`)}`;
}

function megabytes(bytes: number): string {
  return (bytes / 1e6).toFixed(1);
}
