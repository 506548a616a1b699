import { createRequire } from "node:module";
import type Libsql from "libsql";
import { shared } from "./shared.ts";

const own = shared("own-sqlite", () => ({ isOpening: false, objects: new WeakSet<object>() }));

/** Opens a database of Retake's own. A program may use the same copy of libSQL, and only its calls are steps. */
export function openOwnSqlite(location: string): Libsql.Database {
  // `require` is faster here: `import` would first scan the CommonJS source for exports.
  const Database: typeof Libsql = createRequire(import.meta.url)("libsql");
  own.isOpening = true;
  try {
    const database = markOwn(new Database(location));
    const prepare = (sql: string) => markOwn(Database.prototype.prepare.call(database, sql));
    return Object.assign(database, { prepare });
  } finally {
    own.isOpening = false;
  }
}

/** Whether a call on this database or statement is Retake's own. So is any call that `openOwnSqlite` makes. */
export function isOwnSqlite(target?: unknown): boolean {
  return own.isOpening || own.objects.has(target as object);
}

function markOwn<Value extends object>(value: Value): Value {
  own.objects.add(value);
  return value;
}
