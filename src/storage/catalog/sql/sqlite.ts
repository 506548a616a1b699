import {
  CompiledQuery,
  type DatabaseConnection,
  type Driver,
  Kysely,
  type QueryResult,
  SqliteAdapter,
  SqliteIntrospector,
  SqliteQueryCompiler,
} from "kysely";
import type Libsql from "libsql";
import { RetakeError, systemCode } from "../../../base/errors.ts";
import { openOwnSqlite } from "../../../base/own-sqlite.ts";
import type { Database } from "./database.ts";

const MAX_WAIT_MS = 10 * 60_000;
/** A process that waits for a lock tries again at least this often. */
export const MAX_LOCK_POLL_MS = 20;
const CACHED_STATEMENTS = 200;

/** Uses a driver of its own, because Kysely's blocks the thread on a lock, and starts transactions without one. */
export async function openSqlite<Tables>(location: string, pragmas: string[]): Promise<Database<Tables>> {
  const driver = new LibsqlDriver(openOwnSqlite(location));
  const db = new Kysely<Tables>({
    dialect: {
      createDriver: () => driver,
      createAdapter: () => new SqliteAdapter(),
      createQueryCompiler: () => new SqliteQueryCompiler(),
      createIntrospector: (db) => new SqliteIntrospector(db),
    },
  });
  try {
    for (const pragma of ["case_sensitive_like = on", "secure_delete = on", ...pragmas]) {
      await db.executeQuery(CompiledQuery.raw(`pragma ${pragma}`));
    }
  } catch (error) {
    await db.destroy();
    throw error;
  }
  return {
    engine: "sqlite",
    db,
    transact: (work) => db.transaction().execute((db) => work({ engine: "sqlite", db })),
    close: () => db.destroy(),
  };
}

/** One connection, used by one caller at a time. */
class LibsqlDriver implements Driver, DatabaseConnection {
  readonly #native: Libsql.Database;
  /** Statements are reused: their native memory waits for a garbage collection, and does not trigger one. */
  readonly #statements = new Map<string, Libsql.Statement>();
  readonly #waiting: (() => void)[] = [];
  #isAcquired = false;

  constructor(native: Libsql.Database) {
    this.#native = native;
  }

  async init(): Promise<void> {}

  async acquireConnection(): Promise<DatabaseConnection> {
    if (this.#isAcquired) await new Promise<void>((resolve) => this.#waiting.push(resolve));
    this.#isAcquired = true;
    return this;
  }

  async releaseConnection(): Promise<void> {
    const next = this.#waiting.shift();
    if (next) next();
    else this.#isAcquired = false;
  }

  async beginTransaction(): Promise<void> {
    await this.#whenUnlocked(() => this.#native.exec("begin immediate"));
  }

  async commitTransaction(): Promise<void> {
    await this.#whenUnlocked(() => this.#native.exec("commit"));
  }

  async rollbackTransaction(): Promise<void> {
    // Some errors, such as a full disk, have already ended the transaction.
    if (this.#native.inTransaction) this.#native.exec("rollback");
  }

  async destroy(): Promise<void> {
    this.#statements.clear();
    this.#native.close();
  }

  async executeQuery<Row>({ sql, parameters }: CompiledQuery): Promise<QueryResult<Row>> {
    const statement =
      this.#statements.get(sql) ?? (await this.#whenUnlocked(() => this.#native.prepare(sql)));
    // The statement is cached again only if it succeeds, since a failed one cannot take new parameters.
    this.#statements.delete(sql);
    // Each retry must use this same statement. One that met a lock stays active until it finishes, and SQLite
    // commits nothing on a connection that has an active write.
    const result = await this.#whenUnlocked(() =>
      statement.reader
        ? { rows: statement.all(parameters) as Row[] }
        : { rows: [], numAffectedRows: BigInt(statement.run(parameters).changes) },
    );
    if (this.#statements.size >= CACHED_STATEMENTS) this.#statements.clear();
    this.#statements.set(sql, statement);
    return result;
  }

  streamQuery(): never {
    throw new Error("The catalog's queries are paged, not streamed");
  }

  async #whenUnlocked<Result>(attempt: () => Result): Promise<Result> {
    for (
      let waited = 0, pause = 1;
      waited < MAX_WAIT_MS;
      waited += pause, pause = Math.min(pause * 2, MAX_LOCK_POLL_MS)
    ) {
      try {
        return attempt();
      } catch (error) {
        if (!systemCode(error)?.startsWith("SQLITE_BUSY")) throw error;
      }
      await new Promise((resolve) => setTimeout(resolve, pause));
    }
    throw new RetakeError("unavailable", "Another process has kept the database locked for ten minutes", {
      hint: "Look for a Retake process that is suspended or stuck.",
    });
  }
}
