import { RetakeError } from "../base/errors.ts";
import { atifExporter } from "./atif/export.ts";
import { atifImporter } from "./atif/import.ts";
import { claudeCode } from "./claude-code/import.ts";
import { codex } from "./codex/import.ts";
import { csv } from "./csv.ts";
import { daimon } from "./daimon.ts";
import type { Exporter, Importer } from "./format.ts";
import { geminiCli } from "./gemini-cli/import.ts";
import { htmlExporter } from "./html/export.ts";
import { langfuseImporter } from "./langfuse.ts";
import { messagesExporter } from "./messages/export.ts";
import { messagesImporter } from "./messages/import.ts";
import { miniSweAgent } from "./mini-swe-agent.ts";
import { openCode } from "./opencode/import.ts";
import { openHands } from "./openhands/import.ts";
import { otlpExporter } from "./otlp/exporter.ts";
import { otlpImporter } from "./otlp/importer.ts";
import { pi } from "./pi.ts";
import { decisionsExporter, decisionsImporter } from "./rust/decisions.ts";
import { envelopesExporter, envelopesImporter } from "./rust/envelopes.ts";
import { sweAgent } from "./swe-agent.ts";
import { tapeExporter, tapeImporter } from "./tape.ts";
import { tauBench } from "./tau-bench.ts";

/** The first importer whose `detect` accepts an input reads it, so specific formats come before general ones. */
export const IMPORTERS: readonly Importer[] = [
  tapeImporter,
  otlpImporter,
  langfuseImporter,
  atifImporter,
  claudeCode,
  codex,
  geminiCli,
  pi,
  openCode,
  miniSweAgent,
  sweAgent,
  openHands,
  tauBench,
  daimon,
  decisionsImporter,
  envelopesImporter,
  messagesImporter,
];

export const EXPORTERS: readonly Exporter[] = [
  tapeExporter,
  otlpExporter,
  atifExporter,
  messagesExporter,
  decisionsExporter,
  envelopesExporter,
  csv,
  htmlExporter,
];

export function findFormat<Format extends { name: string }>(
  formats: readonly Format[],
  name: string,
): Format {
  const format = formats.find((candidate) => candidate.name === name.toLowerCase());
  if (format) return format;
  throw new RetakeError("bad_usage", `There is no format "${name}" for this command`, {
    hint: `The formats are ${namesOf(formats)}.`,
  });
}

export function namesOf(formats: readonly { name: string }[]): string {
  return formats.map(({ name }) => name).join(", ");
}

/** The exporter with this name or, with none, the one whose files are named like `path`. A tape by default. */
export function exporterFor(name: string | undefined, path: string | undefined): Exporter {
  if (name !== undefined) return findFormat(EXPORTERS, name);
  if (path === undefined || path === "-") return tapeExporter;
  const matching = EXPORTERS.filter(({ extension }) => path.toLowerCase().endsWith(extension));
  if (matching.length === 1 && matching[0]) return matching[0];
  throw new RetakeError("bad_usage", `The name ${path} does not say which format to write`, {
    hint: `Add --format with one of ${namesOf(EXPORTERS)}.`,
  });
}
