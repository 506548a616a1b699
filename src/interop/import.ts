import { RetakeError } from "../base/errors.ts";
import type { Store } from "../storage/store.ts";
import { isGzip } from "../tape/members.ts";
import { CompanionFiles } from "./companions.ts";
import type { Importer } from "./format.ts";
import type { Input } from "./input/input.ts";
import { type InputSource, type OpenOptions, openInput } from "./input/open-input.ts";
import { ImportLedger, type Ledger } from "./ledger.ts";
import { findFormat, IMPORTERS, namesOf } from "./registry.ts";
import type { BuildOptions } from "./run-builder.ts";
import { Staging, type StoredRun } from "./staging.ts";

const LIKE_JSON = /^\s*(?:\{|\[\s*(?:[[{]|$))/;

/** By their first bytes, in hex. */
const ARCHIVES: [start: string, kind: string][] = [
  ["504b0304", "a zip archive"],
  ["425a68", "compressed with bzip2"],
  ["fd377a585a00", "compressed with xz"],
];

export interface ImportOptions extends OpenOptions, BuildOptions {
  /** An importer's name. By default the content decides. */
  format?: string | undefined;
  /** The store's ledger, where the caller keeps it open across files. */
  ledger?: Ledger | undefined;
  /** Leaves out the runs whose `revision` is the one that was last imported. */
  onlyChanged?: boolean | undefined;
}

export interface ImportResult {
  format: string;
  runs: StoredRun[];
  /** The real paths of the other files that went into these runs, such as the logs of sub-agents. */
  companions: string[];
}

/** A file holds no runs, as opposed to damaged ones. */
export class NotRuns extends RetakeError {
  readonly reason: string;

  constructor(place: string, reason: string, hint: string) {
    super("bad_input", `${place}: ${reason}`, { hint });
    this.reason = reason;
  }
}

/** Imports every run of one file, stream or buffer, or throws a `RetakeError` and imports none. */
export async function importRuns(
  store: Store,
  source: InputSource,
  options: ImportOptions = {},
): Promise<ImportResult> {
  const chosen = options.format === undefined ? undefined : findFormat(IMPORTERS, options.format);
  const input = await openInput(source, options);
  const ledger = options.ledger ?? new ImportLedger(store);
  const staging = new Staging(store, ledger, input, options);
  const companions = new CompanionFiles(input, options);

  try {
    if (isGzip(input.bytes.read(0, 2))) {
      throw input.error("it is gzipped twice", "Unpack it once: `zcat FILE | retake import -`.");
    }
    const importer = chosen ?? detectFormat(input);
    let hasUnchanged = false;
    for (const run of importer.read(input, companions)) {
      if ("lines" in run) staging.copy(run);
      else if ("spans" in run) await staging.join(importer.name, run);
      else if (!(options.onlyChanged && staging.isUnchanged(importer.name, run)))
        await staging.build(importer.name, run);
      else hasUnchanged = true;
    }
    if (staging.isEmpty && !hasUnchanged) {
      const hint = "If it is a log that has only just begun, import it again later.";
      throw new NotRuns(input.label, `it holds no run in the ${importer.name} format`, hint);
    }
    return { format: importer.name, runs: staging.commit(), companions: [...companions.included] };
  } catch (error) {
    // The scanner's limits do not cover JSON inside a string, which can overflow the stack instead.
    if (error instanceof RangeError) throw input.error(`a value is too large or too deep: ${error.message}`);
    throw error;
  } finally {
    staging.discard();
    companions.close();
    input.close();
    if (!options.ledger) ledger.close();
  }
}

export function detectFormat(input: Input): Importer {
  const importer = IMPORTERS.find((candidate) => candidate.detect(input));
  if (importer) return importer;

  const start = input.bytes.read(0, 4096).toString().trimStart();
  // Text that starts like JSON is more likely damaged than of another format, and a scan names the line.
  if (LIKE_JSON.test(start.replaceAll("\0", ""))) for (const _ of input.records());
  let problem = "this is not a format that Retake can import";
  const archive = ARCHIVES.find(([magic]) => input.bytes.read(0, 8).toString("hex").startsWith(magic));
  if (archive) throw new NotRuns(input.label, `it is ${archive[1]}`, "Unpack it, and import what it holds.");
  if (start === "") problem = "the file is empty";
  else if (!/^[[{]/.test(start))
    problem += `: it starts with ${JSON.stringify(start.slice(0, 12))}, not with JSON`;
  const hint = `The formats are ${namesOf(IMPORTERS)}. With --format, the error says what that format is missing.`;
  throw new NotRuns(`${input.label}:${input.lineAt(input.first?.start ?? 0)}`, problem, hint);
}
