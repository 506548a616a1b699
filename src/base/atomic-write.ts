import { mkdirSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import { newRunId } from "./ids.ts";

/**
 * Replaces the file at `path`, so that a reader sees all of the old one or all of the new one. `write` fills the
 * temporary file that it is given, and may return a promise. If it fails, the old file stays.
 */
export function replaceFile(path: string, write: (temporary: string) => Promise<void>): Promise<void>;
export function replaceFile(path: string, write: (temporary: string) => void): void;
export function replaceFile(path: string, write: (temporary: string) => unknown): Promise<void> | void {
  const temporary = `${path}.${newRunId()}.tmp`;
  const commit = () => renameSync(temporary, path);
  function discard(error: unknown): never {
    rmSync(temporary, { force: true });
    throw error;
  }
  try {
    const written = write(temporary);
    return written instanceof Promise ? written.then(commit).catch(discard) : commit();
  } catch (error) {
    discard(error);
  }
}

/** Replaces a file with `data`, and makes its folder if need be. With `isPrivate`, only the owner can read them. */
export function writeFileAtomically(
  path: string,
  data: string | Uint8Array,
  { isPrivate = false } = {},
): void {
  mkdirSync(dirname(path), { recursive: true, mode: isPrivate ? 0o700 : undefined });
  replaceFile(path, (temporary) => writeFileSync(temporary, data, { mode: isPrivate ? 0o600 : undefined }));
}
