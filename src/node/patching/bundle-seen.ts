import { createHash } from "node:crypto";
import { resolve } from "node:path";
import { shared } from "../../base/shared.ts";

/** What this thread has loaded of bundles. */

/** The runtime of Turbopack or webpack in a Next.js build, which evaluates the modules of its chunks on demand. */
export const CHUNK_LOADER = /[\\/](\[turbopack\]_runtime|webpack(-api)?-runtime)\.js$/;

/** Few files that people write are longer, and no bundle of an SDK is shorter. */
const BUNDLE_LENGTH = 50_000;
const launchFolder = process.cwd();

const DECLARED_FUNCTION = /function[ *]+[\w$]+/g;

const state = shared("bundle-seen", () => ({
  hasSeen: false,
  hasChunks: false,
  /** Each loaded file, with a hash of its functions' names if it is a chunk. */
  files: new Map<string, string | undefined>(),
}));

/** For each loaded file that is not in a package. */
export function noteOwnFile(path: string, text: string): void {
  state.hasChunks ||= CHUNK_LOADER.test(path);
  state.hasSeen ||= state.hasChunks || text.length > BUNDLE_LENGTH;
  const names = state.hasChunks ? text.match(DECLARED_FUNCTION)?.join() : undefined;
  state.files.set(path, names && createHash("sha256").update(names).digest("hex").slice(0, 6));
}

/**
 * What follows a chunk's name in the site of a minified function. A rebuild may keep the file's name and give the
 * function's to another, and the file then counts as another chunk.
 */
export function namingOf(path: string): string {
  const hash = state.files.get(path);
  return hash ? `#${hash}` : "";
}

export function noteBundle(): void {
  state.hasSeen = true;
}

/** A bundle may be why a tool or a driver was not captured. */
export function hasSeenBundle(): boolean {
  return state.hasSeen;
}

export function runsChunks(): boolean {
  return state.hasChunks;
}

/** `file` is a URL, or is relative to the folder in which the process started. Its `namingOf` may follow. */
export function isLoadedChunk(file: string): boolean {
  const [, name = file, naming] = /^(.*)(#[\da-f]{6})$/.exec(file) ?? [];
  return [name, resolve(launchFolder, name)].some(
    (path) => state.files.has(path) && (naming === undefined || naming === namingOf(path)),
  );
}
