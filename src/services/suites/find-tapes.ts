import { statSync } from "node:fs";
import { relative, resolve, sep } from "node:path";
import { globSync, isDynamicPattern } from "tinyglobby";
import { RetakeError } from "../../base/errors.ts";
import { TAPE_EXTENSION } from "../../storage/store.ts";

/** Where `retake/testing` keeps its tapes. They record functions, so `retake test` cannot replay them. */
export const TEST_TAPES_FOLDER = "__tapes__";

const ANY_TAPE = `**/*${TAPE_EXTENSION}`;
const NOT_SEARCHED = ["**/node_modules/**", `**/${TEST_TAPES_FOLDER}/**`];

/** The absolute paths of the tapes that match these files, folders and globs. Throws if one matches no tape. */
export function findTapes(patterns: readonly string[], from: string): string[] {
  const found = patterns.flatMap((pattern) => {
    const tapes = tapesMatching(pattern, from);
    if (tapes.length > 0) return tapes;
    throw new RetakeError("bad_usage", `No tapes were found at ${resolve(from, pattern)}`, {
      hint: `Check the path, or make a tape with \`retake export last --format tape -o tapes/NAME${TAPE_EXTENSION}\`.`,
    });
  });
  return [...new Set(found)];
}

export function tapesMatching(pattern: string, from: string): string[] {
  const path = resolve(from, pattern);
  const stats = statSync(path, { throwIfNoEntry: false });
  if (stats?.isFile()) return [path];
  if (stats) return search(ANY_TAPE, path, NOT_SEARCHED);
  return isDynamicPattern(pattern) ? search(pattern, from, ["**/node_modules/**"]) : [];
}

/** A tape's name in reports and baselines: the same on every system. */
export function tapeName(path: string, from: string): string {
  return relative(from, path).replaceAll(sep, "/");
}

function search(glob: string, cwd: string, ignore: string[]): string[] {
  return globSync(glob, { cwd, ignore, absolute: true })
    .filter((path) => path.endsWith(TAPE_EXTENSION))
    .map((path) => resolve(path))
    .sort();
}
