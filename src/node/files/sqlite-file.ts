import { appendFileSync, existsSync, readFileSync, realpathSync, writeFileSync } from "node:fs";
import { basename, dirname, join, resolve } from "node:path";
import { attempt } from "../../base/attempt.ts";
import { shared } from "../../base/shared.ts";
import type { Scope } from "../../engine/run.ts";
import { unobserved } from "../scope.ts";
import { filesOf } from "./run-files.ts";

/**
 * The path at which SQLite must open a database, since it reads the disk past any view. In a view that is a
 * private copy. `undefined` where none can be made.
 */
export function pathForSqlite(scope: Scope, given: string): string | undefined {
  const files = filesOf(scope);
  const view = files?.becomesReal ? undefined : files?.view;
  if (!view) return given;
  try {
    const path = resolve(given);
    // Writing nothing brings the file into the view.
    view.enter(() => appendFileSync(path, ""));
    const copy = view.locate(path);
    // The latest commits may be only in the write-ahead log.
    const log = view.enter(() => existsSync(`${path}-wal`) && readFileSync(`${path}-wal`));
    unobserved(() => copy && log && !existsSync(`${copy}-wal`) && writeFileSync(`${copy}-wal`, log));
    return copy;
  } catch {
    return undefined;
  }
}

const databaseFiles = shared("database-files", () => new Set<string>());

/** Keeps a database out of the record of files from now on, since its statements are steps. */
export function noteDatabaseFile(given: string): void {
  const path = resolve(given);
  const real = (one: string) => unobserved(() => attempt(() => realpathSync(one)));
  databaseFiles.add(real(path) ?? join(real(dirname(path)) ?? dirname(path), basename(path)));
}

/** Whether `path`, which is absolute and holds no link, is a noted database or a file that SQLite keeps beside one. */
export function isDatabaseFile(path: string): boolean {
  if (databaseFiles.size === 0) return false;
  return databaseFiles.has(path) || databaseFiles.has(path.replace(/-(wal|shm|journal|info)$/, ""));
}
