import type { Command } from "commander";
import { say, warn } from "../terminal.ts";

const IMPORT_HELP = `
Formats: tape, otlp, langfuse, atif, claude-code, codex, gemini-cli, pi, opencode,
swe-agent, mini-swe-agent, openhands, tau-bench, messages, daimon, decisions,
envelopes. Any may be compressed with gzip or zstd.

Examples:
  retake import --discover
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
    .description("import tapes, and runs from other tools")
    .argument("[files...]", "files, folders, or - for standard input")
    .option("--discover", "import what is new in the usual folders of coding agents")
    .option("--format <format>", "read them as this format, instead of detecting it")
    .option("--json", "print the summaries of the runs as JSON")
    .addHelpText("after", IMPORT_HELP)
    .action(async (paths, flags) => (await import("../import-action.ts")).importRuns(paths, flags));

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

async function exportCommand(
  run: string,
  flags: { format?: string; output?: string; endpoint?: string },
): Promise<void> {
  const { exportAs } = await import("../../services/export.ts");
  const { Store } = await import("../../storage/store.ts");
  const done = await exportAs(new Store(), run, { ...flags, stream: process.stdout, onWarning: warn });
  if (done.to === "endpoint") say(done.message);
  if (done.to === "file") say(`wrote run ${done.id} to ${done.path}`);
}
