import { accessSync, closeSync, constants, openSync, readSync, statSync } from "node:fs";
import { delimiter, dirname, join, resolve } from "node:path";

/** Where a command runs. */
export interface Place {
  cwd: string;
  /** The value of `PATH`. */
  path: string;
  /** A package manager chooses what `python` stands for. */
  choosesPython?: boolean;
}

/** Longer than any script that only starts a program. */
export const MAX_SCRIPT_BYTES = 64 * 1024;

/** The file that a command's name stands for. */
export function findExecutable(name: string, { cwd, path }: Place): string | undefined {
  const folders = /[\\/]/.test(name) ? [""] : path.split(delimiter);
  return folders.map((folder) => resolve(cwd, folder, name)).find(isExecutable);
}

function isExecutable(file: string): boolean {
  try {
    accessSync(file, constants.X_OK);
    return statSync(file).isFile();
  } catch {
    return false;
  }
}

/** The first `MAX_SCRIPT_BYTES` of a file, or `undefined` where it cannot be read. */
export function readStart(file: string): string | undefined {
  try {
    if (!statSync(file).isFile()) return undefined;
    const descriptor = openSync(file, "r");
    const bytes = Buffer.allocUnsafe(MAX_SCRIPT_BYTES);
    const length = readSync(descriptor, bytes);
    closeSync(descriptor);
    return bytes.toString("utf8", 0, length);
  } catch {
    return undefined;
  }
}

/** A folder and those above it, nearest first. */
export function foldersUpward(folder: string): string[] {
  return dirname(folder) === folder ? [folder] : [folder, ...foldersUpward(dirname(folder))];
}

/** The place as package managers set it up, with the commands of installed packages first. */
export function withPackageCommands({ cwd, path }: Place): Place {
  const folders = foldersUpward(cwd).map((folder) => join(folder, "node_modules", ".bin"));
  return { cwd, path: [...folders, path].join(delimiter) };
}
