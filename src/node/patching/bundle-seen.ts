import { resolve } from "node:path";
import { shared } from "../../base/shared.ts";

/** What this thread has loaded of bundles. */

/** The runtime of Turbopack or webpack in a Next.js build, which evaluates the modules of its chunks on demand. */
export const CHUNK_LOADER = /[\\/](\[turbopack\]_runtime|webpack(-api)?-runtime)\.js$/;

/** Few files that people write are longer, and no bundle of an SDK is shorter. */
const BUNDLE_LENGTH = 50_000;
const launchFolder = process.cwd();

const state = shared("bundle-seen", () => ({ hasSeen: false, hasChunks: false, files: new Set<string>() }));

/** For each loaded file that is not in a package. */
export function noteOwnFile(path: string, length: number): void {
  state.hasChunks ||= CHUNK_LOADER.test(path);
  state.hasSeen ||= state.hasChunks || length > BUNDLE_LENGTH;
  state.files.add(path);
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

/** `file` is a URL, or is relative to the folder in which the process started. */
export function isLoadedChunk(file: string): boolean {
  return state.files.has(file) || state.files.has(resolve(launchFolder, file));
}
