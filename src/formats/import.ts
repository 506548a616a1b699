import { realpathSync } from "node:fs";
import { RetakeError } from "../events/errors.ts";
import type { Store } from "../store/store.ts";
import type { Companions, Importer } from "./format.ts";
import type { Input } from "./input/input.ts";
import { type InputSource, type OpenOptions, openInput } from "./input/open-input.ts";
import { findFormat, IMPORTERS, namesOf } from "./registry.ts";
import type { BuildOptions } from "./run-builder.ts";
import { Staging, type StoredRun } from "./staging.ts";

export interface ImportOptions extends OpenOptions, BuildOptions {
  /** An importer's name. By default the content decides. */
  format?: string | undefined;
}

export interface ImportResult {
  format: string;
  runs: StoredRun[];
  /** The real paths of the other files that went into these runs, such as the logs of sub-agents. */
  companions: string[];
}

/** The input is in none of our formats, as opposed to a damaged file in one of them. */
export const UNKNOWN_FORMAT = Symbol("unknown format");

/** Imports every run of one file, stream or buffer, or throws a `RetakeError` and imports none. */
export async function importRuns(
  store: Store,
  source: InputSource,
  options: ImportOptions = {},
): Promise<ImportResult> {
  const chosen = options.format === undefined ? undefined : findFormat(IMPORTERS, options.format);
  const input = await openInput(source, options);
  const staging = new Staging(store, input, options);
  const seen = new Set(input.path === undefined ? [] : [realPath(input.path)]);
  const companions: Companions = {
    async read(path, use) {
      if (seen.has(realPath(path))) return;
      seen.add(realPath(path));
      const companion = await openInput({ path }, options);
      try {
        await use(companion);
      } finally {
        companion.close();
      }
    },
  };

  try {
    const importer = chosen ?? detectFormat(input);
    for (const run of importer.read(input, companions)) {
      if ("tape" in run) staging.copy(run.tape);
      else await staging.build(importer.name, run);
    }
    if (staging.isEmpty) throw input.error(`it holds no run in the ${importer.name} format`);
    return { format: importer.name, runs: staging.commit(), companions: [...seen].slice(1) };
  } catch (error) {
    // JSON inside a string escapes the scanner's limits, and meets the engine's own.
    if (error instanceof RangeError) throw input.error(`a value is too large or too deep: ${error.message}`);
    throw error;
  } finally {
    staging.discard();
    input.close();
  }
}

export function detectFormat(input: Input): Importer {
  const importer = IMPORTERS.find((candidate) => candidate.detect(input));
  if (importer) return importer;

  const start = input.bytes.read(0, 4096).toString().trimStart();
  // Damage is the likelier reason, and has a line to name.
  if (/^(?:\{|\[\s*(?:[[{]|$))/.test(start)) for (const _ of input.records());
  const problem = start === "" ? "the file is empty" : "this is not a format that Retake can import";
  throw new RetakeError("bad_input", `${input.label}:${input.lineAt(input.first?.start ?? 0)}: ${problem}`, {
    hint: `The formats are ${namesOf(IMPORTERS)}. With --format, the error says what that format is missing.`,
    cause: UNKNOWN_FORMAT,
  });
}

/** A pipe has no real path. */
export function realPath(path: string): string {
  try {
    return realpathSync(path);
  } catch {
    return path;
  }
}
