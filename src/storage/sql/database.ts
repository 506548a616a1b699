import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { RetakeError, systemCode } from "../../base/errors.ts";
import { OWNER_ONLY } from "../../tape/writer.ts";
import { openSqlite } from "../catalog/sql/sqlite.ts";
import { Store } from "../store.ts";
import { openPostgres, reasonOf } from "./postgres.ts";
import { migrate, type TeamDatabase, type TeamTables } from "./schema.ts";

/**
 * Opens `postgres://…` or `sqlite:FILE`, and brings its schema up to date. No error repeats the URL's password.
 * Without a URL, opens the file that holds the local store's access keys.
 */
export async function openTeamDatabase(url: string | undefined, onRetry?: () => void): Promise<TeamDatabase> {
  let database: TeamDatabase | undefined;
  try {
    database = await connect(url ?? localKeysUrl(), onRetry);
    await migrate(database);
    return database;
  } catch (cause) {
    await database?.close();
    if (cause instanceof RetakeError && cause.code !== "unavailable") throw cause;
    throw new RetakeError("unavailable", `Cannot use the database: ${reasonOf(cause)}`, {
      hint: "Check the URL, that the server is up, and that the database exists and its user may create tables.",
      cause,
    });
  }
}

function connect(url: string, onRetry?: () => void): Promise<TeamDatabase> {
  if (/^postgres(ql)?:\/\//.test(url)) return openPostgres<TeamTables>(url, onRetry);
  const path = /^sqlite:(?:\/\/)?(.+)/.exec(url)?.[1];
  if (path === undefined) {
    throw new RetakeError("bad_usage", "The database's URL must start with postgres:// or sqlite:", {
      hint: "For example postgres://retake@localhost/retake. CockroachDB takes the same form.",
    });
  }
  try {
    writeFileSync(path, "", { flag: "wx", mode: OWNER_ONLY });
  } catch (error) {
    if (systemCode(error) !== "EEXIST") throw error;
  }
  return openSqlite<TeamTables>(path, ["journal_mode = wal", "synchronous = full"]);
}

function localKeysUrl(): string {
  const store = new Store();
  store.create();
  return `sqlite:${join(store.dir, "keys.db")}`;
}
