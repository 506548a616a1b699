import type { RunSummary } from "../analysis/types.ts";
import { EXIT, RetakeError } from "../base/errors.ts";
import { plural } from "../base/format.ts";
import type { StoredRun } from "../interop/staging.ts";
import { importPaths } from "../services/import.ts";
import { Store } from "../storage/store.ts";
import { Progress } from "./progress.ts";
import { inert, paintFor, print, printJson, say, sayError, warn } from "./terminal.ts";

const DISCOVER_HINT =
  "It looks for Claude Code, Codex, Gemini CLI, pi, OpenCode and Cursor. If the logs are elsewhere, name their folder.";

export async function importRuns(
  paths: string[],
  { format, json, discover }: { format?: string; json?: boolean; discover?: boolean },
): Promise<void> {
  if (discover ? format !== undefined : paths.length === 0) {
    const problem = discover
      ? "--discover finds several formats, so it takes no --format"
      : "Name what to import";
    throw new RetakeError("bad_usage", problem, {
      hint: "Give files or folders, or use --discover to find the logs of your coding agents.",
    });
  }
  const store = new Store();
  const progress = new Progress();
  let position = "";
  const { ids, skipped, files } = await importPaths(store, paths, {
    format,
    discover,
    onDiscovered(folders) {
      for (const { agent, path, files } of folders)
        say(`found ${plural(files.length, "log")} of ${agent} in ${path}`);
    },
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
    warn(`passed over ${plural(skipped.length, "file")}:`);
    for (const { path, reason } of skipped) say(`  ${path}: ${reason}`);
  }
  if (files.unchanged > 0) say(`${plural(files.unchanged, "file")} had not changed since the last import.`);
  if (json) await printSummaries(store, ids);
  else if (ids.length > 0)
    say(`read ${plural(ids.length, "run")}. Look at one with \`retake show ${ids.at(-1)}\`.`);

  const hasRuns = files.imported + files.unchanged > 0;
  if (files.failed > 0 && hasRuns) sayError(`${plural(files.failed, "file")} could not be imported`);
  if (files.failed === 0 && !hasRuns) {
    const places = [...paths, ...(discover ? ["the usual folders of coding agents"] : [])];
    sayError(`There are no runs to import in ${places.join(", ")}`, discover ? DISCOVER_HINT : undefined);
  }
  if (files.failed > 0 || !hasRuns) process.exitCode = EXIT.badInput;
}

async function printSummaries(store: Store, ids: string[]): Promise<void> {
  const { runSummary } = await import("../services/runs.ts");
  const summaries: RunSummary[] = [];
  for (const id of ids) summaries.push(await runSummary(store, id));
  await printJson(summaries);
}

function runLine({ header, change, repeated }: StoredRun, format: string): string {
  const { bold, dim } = paintFor(process.stdout);
  const { origin } = header;
  const notes = [format, origin ? "read only" : "recorded"];
  if (origin?.incomplete) notes.push("incomplete");
  if (repeated) notes.push(`repeats ${plural(repeated, "response")} that other runs count`);
  if (origin?.lacks.length) notes.push(`lacks ${origin.lacks.join(", ")}`);
  const oneLine = (text: string) => inert(text).replaceAll("\n", " ");
  return `${bold(header.id)}  ${change.padEnd(9)}  ${oneLine(header.name ?? "")}  ${dim(`(${oneLine(notes.join("; "))})`)}`;
}

function megabytes(bytes: number): string {
  return (bytes / 1e6).toFixed(1);
}
