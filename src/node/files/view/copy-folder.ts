import * as fs from "node:fs";
import { dirname, resolve } from "node:path";
import { isWithin } from "../paths.ts";

/** The parts of `cpSync` that Node 22 and later do natively, written with calls that reach a view. */

export function cpSyncCheckPaths(from: string, to: string, dereference: unknown, recursive: unknown): void {
  const stat = dereference ? fs.statSync : fs.lstatSync;
  const source = stat(from, { bigint: true });
  const target = fs.existsSync(dirname(to)) ? stat(to, { bigint: true, throwIfNoEntry: false }) : undefined;
  if (target?.ino === source.ino && target.dev === source.dev)
    refuse("ERR_FS_CP_EINVAL", `src and dest cannot be the same ${to}`);
  if (target && source.isDirectory() && !target.isDirectory())
    refuse("ERR_FS_CP_DIR_TO_NON_DIR", `Cannot overwrite non-directory ${from} with directory ${to}`);
  if (target?.isDirectory() && !source.isDirectory())
    refuse("ERR_FS_CP_NON_DIR_TO_DIR", `Cannot overwrite directory ${to} with non-directory ${from}`);
  if (source.isDirectory() && isWithin(resolve(from), resolve(to)))
    refuse("ERR_FS_CP_EINVAL", `Cannot copy ${from}/ to a subdirectory of self ${to}`);
  if (source.isDirectory() && !recursive)
    refuse("ERR_FS_EISDIR", `Recursive option not enabled, cannot copy a directory: ${from}/`);
  if (source.isSocket()) refuse("ERR_FS_CP_SOCKET", `Cannot copy a socket file: ${to}`);
  if (source.isFIFO()) refuse("ERR_FS_CP_FIFO_PIPE", `Cannot copy a FIFO pipe: ${to}`);
  if (!fs.existsSync(dirname(to))) fs.mkdirSync(dirname(to), { recursive: true });
}

export function cpSyncOverrideFile(
  from: string,
  to: string,
  mode: unknown,
  preserveTimestamps: unknown,
): void {
  fs.unlinkSync(to);
  fs.cpSync(from, to, { mode: mode as number, dereference: true, preserveTimestamps: !!preserveTimestamps });
}

export function cpSyncCopyDir(from: string, to: string, ...flags: unknown[]): void {
  const [force, dereference, errorOnExist, verbatimSymlinks, preserveTimestamps] = flags.map(Boolean);
  const options = { force, dereference, errorOnExist, verbatimSymlinks, preserveTimestamps };
  // With a filter, Node walks the folder in JavaScript.
  fs.cpSync(from, to, { ...options, recursive: true, filter: () => true } as fs.CopySyncOptions);
}

function refuse(code: string, message: string): never {
  throw Object.assign(new Error(message), { code });
}
