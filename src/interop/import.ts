import { realpathSync } from "node:fs";
import { RetakeError } from "../base/errors.ts";
import type { Store } from "../storage/store.ts";
import { isGzip } from "../tape/members.ts";
import type { Companions, Importer } from "./format.ts";
import type { Input } from "./input/input.ts";
import { type InputSource, type OpenOptions, openInput } from "./input/open-input.ts";
import { findFormat, IMPORTERS, namesOf } from "./registry.ts";
import type { BuildOptions } from "./run-builder.ts";
import { Staging, type StoredRun } from "./staging.ts";

const LIKE_JSON = /^\s*(?:\{|\[\s*(?:[[{]|$))/;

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

/** The `cause` of an error about a file that holds no runs, as opposed to damaged ones. */
export const NOT_RUNS = Symbol("not runs");

/** Imports every run of one file, stream or buffer, or throws a `RetakeError` and imports none. */
export async function importRuns(
  store: Store,
  source: InputSource,
  options: ImportOptions = {},
): Promise<ImportResult> {
  const chosen = options.format === undefined ? undefined : findFormat(IMPORTERS, options.format);
  const input = await openInput(source, options);
  const staging = new Staging(store, input, options);
  const opened = new Map<string, Input>();
  const companions: Companions = {
    async open(path) {
      const real = realPath(path);
      if (opened.has(real) || real === realPath(input.path ?? "")) return undefined;
      opened.set(real, await openInput({ path }, options));
      return opened.get(real);
    },
  };

  try {
    if (isGzip(input.bytes.read(0, 2))) {
      throw input.error("it is gzipped twice", "Unpack it once: `zcat FILE | retake import -`.");
    }
    const importer = chosen ?? detectFormat(input);
    for (const run of importer.read(input, companions)) {
      if ("lines" in run) staging.copy(run);
      else if ("spans" in run) await staging.join(importer.name, run);
      else await staging.build(importer.name, run);
    }
    if (staging.isEmpty) {
      throw new RetakeError("bad_input", `${input.label}: it holds no run in the ${importer.name} format`, {
        hint: "If it is a log that has only just begun, import it again later.",
        cause: NOT_RUNS,
      });
    }
    return { format: importer.name, runs: staging.commit(), companions: [...opened.keys()] };
  } catch (error) {
    // The scanner's limits do not cover JSON inside a string, which can overflow the stack instead.
    if (error instanceof RangeError) throw input.error(`a value is too large or too deep: ${error.message}`);
    throw error;
  } finally {
    staging.discard();
    for (const each of [input, ...opened.values()]) each.close();
  }
}

export function detectFormat(input: Input): Importer {
  const importer = IMPORTERS.find((candidate) => candidate.detect(input));
  if (importer) return importer;

  const start = input.bytes.read(0, 4096).toString().trimStart();
  // Text that starts like JSON is more likely damaged than of another format, and a scan names the line.
  if (LIKE_JSON.test(start.replaceAll("\0", ""))) for (const _ of input.records());
  let problem = "this is not a format that Retake can import";
  if (start === "") problem = "the file is empty";
  else if (!/^[[{]/.test(start))
    problem += `: it starts with ${JSON.stringify(start.slice(0, 12))}, not with JSON`;
  throw new RetakeError("bad_input", `${input.label}:${input.lineAt(input.first?.start ?? 0)}: ${problem}`, {
    hint: `The formats are ${namesOf(IMPORTERS)}. With --format, the error says what that format is missing.`,
    cause: NOT_RUNS,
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
