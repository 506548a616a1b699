import { appendFileSync, existsSync, readFileSync, writeFileSync } from "node:fs";
import { resolve } from "node:path";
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
