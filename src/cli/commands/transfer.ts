import type { Command } from "commander";
import type { RunSummary } from "../../analysis/types.ts";
import { EXIT, RetakeError } from "../../base/errors.ts";
import type { StoredRun } from "../../interop/staging.ts";
import type { Store } from "../../storage/store.ts";
import { Progress } from "../progress.ts";
import { inert, paintFor, print, printJson, say, sayError, warn } from "../terminal.ts";

const IMPORT_HELP = `
Formats: tape, otlp, langfuse, atif, claude-code, codex, swe-agent, mini-swe-agent,
openhands, tau-bench, messages, daimon, decisions, envelopes. Any may be gzipped.

Examples:
  retake import ~/.claude/projects/my-app
  curl -s https://example.com/trace.json | retake import -`;

const EXPORT_HELP = `
Formats: tape, otlp, atif, messages, decisions, envelopes, csv, html.

Examples:
  retake export last -o tapes/refund.retake
  retake export last --format otlp --endpoint http://localhost:4318`;

export function addTransferCommands(program: Command): void {
  program
    .command("import")
    .description("bring in runs from other tools, and tapes")
    .argument("<files...>", "files, folders, or - for standard input")
    .option("--format <format>", "read them as this format, instead of detecting it")
    .option("--json", "print the summaries of the runs as JSON")
    .addHelpText("after", IMPORT_HELP)
    .action(importCommand);

  program
    .command("export")
    .description("write a run in another format, or as a tape to share")
    .argument("<run>", "an id, a prefix, a name, `last` or a tape's path")
    .option("--format <format>", "by default the one that the output's extension names, else tape")
    .option("-o, --output <file>", "write to this file instead of standard output")
    .option("--endpoint <url>", "send it there (otlp; by default $OTEL_EXPORTER_OTLP_ENDPOINT, if set)")
    .addHelpText("after", EXPORT_HELP)
    .action(exportCommand);
}

async function importCommand(
  paths: string[],
  { format, json }: { format?: string; json?: boolean },
): Promise<void> {
  const { importFiles } = await import("../../interop/import-files.ts");
  const { findFormat, IMPORTERS } = await import("../../interop/registry.ts");
  const { loadConfig } = await import("../../storage/config.ts");
  const { Store } = await import("../../storage/store.ts");
  if (format !== undefined) findFormat(IMPORTERS, format);

  const store = new Store();
  const progress = new Progress();
  const ids = new Set<string>();
  const skipped: string[] = [];
  let failed = 0;
  let position = "";
  const outcomes = importFiles(store, paths, {
    format,
    redact: loadConfig().redact,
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
  });

  for await (const outcome of outcomes) {
    if (outcome.status === "skipped") {
      skipped.push(outcome.path);
    } else if (outcome.status === "failed") {
      failed++;
      progress.clear();
      sayError(outcome.error.message, outcome.error.hint);
    } else {
      for (const run of outcome.runs) {
        ids.add(run.header.id);
        if (json) continue;
        progress.clear();
        await print(describe(run, outcome.format));
      }
    }
  }
  progress.clear();

  if (skipped.length > 0) {
    const others = skipped.length > 1 ? ` and ${count(skipped.length - 1, "other file")}` : "";
    warn(`found no runs in ${skipped[0]}${others}`);
  }
  if (json) await printJson(await summariesOf(store, ids));
  else if (ids.size > 0)
    say(`read ${count(ids.size, "run")}. Look at one with \`retake show ${[...ids].at(-1)}\`.`);
  if (failed > 0 && ids.size > 0) sayError(`${count(failed, "file")} could not be imported`);
  if (failed === 0 && ids.size === 0) sayError(`There are no runs to import in ${paths.join(", ")}`);
  if (failed > 0 || ids.size === 0) process.exitCode = EXIT.badInput;
}

async function summariesOf(store: Store, ids: Iterable<string>): Promise<RunSummary[]> {
  const { withRun } = await import("../../services/runs.ts");
  const { summarize } = await import("../../analysis/outline.ts");
  const summaries: RunSummary[] = [];
  for (const id of ids)
    summaries.push(await withRun(store, id, ({ tape, options }) => summarize(tape, options)));
  return summaries;
}

function describe({ header, change }: StoredRun, format: string): string {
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

function count(number: number, noun: string): string {
  return `${number} ${noun}${number === 1 ? "" : "s"}`;
}

async function exportCommand(
  run: string,
  { format, output, endpoint }: { format?: string; output?: string; endpoint?: string },
): Promise<void> {
  const { exportRun, exportToFile } = await import("../../interop/export.ts");
  const { exporterFor } = await import("../../interop/registry.ts");
  const { withRun } = await import("../../services/runs.ts");
  const { Store } = await import("../../storage/store.ts");

  const exporter = exporterFor(format ?? (endpoint === undefined ? undefined : "otlp"), output);
  if (endpoint !== undefined && (!exporter.send || output !== undefined)) {
    throw new RetakeError("bad_usage", "--endpoint goes with --format otlp, and without --output");
  }
  const store = new Store();
  await withRun(store, run, async ({ tape, options, isInStore }) => {
    const source = { tape, options, store: isInStore ? store : undefined, onWarning: warn };
    const sent = output === undefined ? await exporter.send?.(source, { endpoint }) : undefined;
    if (sent !== undefined) {
      say(sent);
    } else if (output === undefined || output === "-") {
      await exportRun(exporter, source, process.stdout);
    } else {
      await exportToFile(exporter, source, output);
      say(`wrote run ${tape.header.id} to ${output}`);
    }
  });
}
