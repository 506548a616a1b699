import { Socket } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { Kysely, PostgresDialect, type PostgresPool, type PostgresPoolClient, sql } from "kysely";
import pg from "pg";
import { messageOf, RetakeError, systemCode } from "../../base/errors.ts";
import type { Database } from "../catalog/sql/database.ts";

const POOL_SIZE = 10;
const CONNECT_TIMEOUT_MS = 5000;
/** Much longer than the pool keeps an idle connection, so only a query to a lost server reaches this limit. */
const SILENCE_LIMIT_MS = 60_000;
const MAX_ATTEMPTS = 12;

/** A serialisation failure or a deadlock: the transaction was rolled back, and can be retried. */
const CONFLICTS = ["40001", "40P01"];
/**
 * The codes of an outage: connection, resource, shutdown and system errors, a read-only standby, a commit with an
 * unknown result, and CockroachDB losing a node.
 */
const OUTAGE = /^(08|53|57|58|25006|40003|XXUUU|XXC)/;

/** The driver returns big integers as text to keep their precision. All of Retake's fit in a number. */
const types = new pg.TypeOverrides();
types.setTypeParser(pg.types.builtins.INT8, Number);
types.setTypeParser(pg.types.builtins.NUMERIC, Number);

/** PostgreSQL or CockroachDB. While the server is down, every query fails with the code `unavailable`. */
export async function openPostgres<Tables>(url: string, onRetry?: () => void): Promise<Database<Tables>> {
  const db = new Kysely<Tables>({ dialect: new PostgresDialect({ pool: createPool(url) }) });
  const { rows } = await sql<{ version: string }>`select version()`.execute(db).catch(async (error) => {
    await db.destroy();
    throw error;
  });
  const engine = rows[0]?.version.startsWith("CockroachDB") ? "cockroach" : "postgres";
  return {
    engine,
    db,
    close: () => db.destroy(),
    async transact(work) {
      for (let attempt = 1; ; attempt++) {
        try {
          return await db.transaction().execute((db) => work({ engine, db }));
        } catch (error) {
          if (!CONFLICTS.includes(systemCode(error) ?? "")) throw error;
          if (attempt === MAX_ATTEMPTS) throw unavailable(error);
        }
        onRetry?.();
        await sleep(Math.random() * Math.min(500, 5 * 2 ** attempt));
      }
    },
  };
}

function createPool(url: string): PostgresPool {
  const pool = new pg.Pool({
    connectionString: url,
    application_name: "retake",
    max: POOL_SIZE,
    connectionTimeoutMillis: CONNECT_TIMEOUT_MS,
    keepAlive: true,
    types,
    stream: createSocket,
  });
  // A lost connection fails the query that uses it. Without a listener, the error would also end the process.
  pool.on("error", () => {});
  pool.on("connect", (client) => client.on("error", () => {}));
  return {
    end: () => pool.end(),
    async connect() {
      const client = await pool.connect().catch((error) => Promise.reject(unavailable(error)));
      let isLost = false;
      const query = (text: string, values: unknown[]) =>
        client.query(text, values).catch((error) => {
          isLost = !(error instanceof pg.DatabaseError) || OUTAGE.test(error.code ?? "");
          // CockroachDB refuses a rollback after a failed commit. The caller should see the commit's error.
          if (text === "rollback") return { rows: [] };
          throw isLost ? unavailable(error) : error;
        });
      return { query, release: () => client.release(isLost) } as unknown as PostgresPoolClient;
    },
  };
}

function createSocket(): Socket {
  const socket = new Socket();
  return socket.setTimeout(SILENCE_LIMIT_MS, () =>
    socket.destroy(new Error("the database server stopped answering")),
  );
}

/** The cause may name hosts and users, so it stays out of the message that clients are sent. */
export function unavailable(cause?: unknown): RetakeError {
  return new RetakeError("unavailable", "The database is not available", {
    hint: "Try again shortly.",
    cause,
  });
}

/** Why the database is not available, for the server's operator. */
export function reasonOf(error: unknown): string {
  const cause = error instanceof RetakeError ? (error.cause ?? error) : error;
  return messageOf(cause) || (systemCode(cause) ?? "unknown");
}
