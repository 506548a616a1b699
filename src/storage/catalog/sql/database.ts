import { hash } from "node:crypto";
import type { Insertable, Kysely } from "kysely";
import type { CatalogTables } from "./schema.ts";

export type DatabaseEngine = "sqlite" | "postgres" | "cockroach";

/** A connection or an open transaction. Only text search and locking depend on the engine. */
export interface Sql<Tables = CatalogTables> {
  engine: DatabaseEngine;
  db: Kysely<Tables>;
}

export interface Database<Tables = CatalogTables> extends Sql<Tables> {
  /** `work` may run again after a conflict with another transaction, so it must have no other side effects. */
  transact<Result>(work: (transaction: Sql<Tables>) => Promise<Result>): Promise<Result>;
  close(): Promise<void>;
}

/** Narrows a database with further tables to the catalog's. Kysely's type is not covariant, so this needs a cast. */
export function catalogPart<Tables extends CatalogTables>(sql: Sql<Tables>): Sql {
  return sql as unknown as Sql;
}

/** Keeps a statement well under every engine's limit on parameters. */
const BATCH_ROWS = 500;

export function* inBatches<Item>(items: readonly Item[], size = BATCH_ROWS): Generator<Item[]> {
  for (let start = 0; start < items.length; start += size) yield items.slice(start, start + size);
}

export async function insertAll<Tables, Table extends keyof Tables & string>(
  db: Kysely<Tables>,
  table: Table,
  rows: readonly Insertable<Tables[Table]>[],
): Promise<void> {
  for (const batch of inBatches(rows)) {
    await db
      .insertInto(table)
      .values(batch as never)
      .execute();
  }
}

/** Short enough for an index entry. */
const MAX_KEY_LENGTH = 500;

/** PostgreSQL refuses NUL in text, and SQLite's driver cuts text there. */
export function storable(text: string): string {
  return text.replaceAll("\0", "\uFFFD");
}

export function storableKey(text: string): string {
  return storable(text.slice(0, MAX_KEY_LENGTH));
}

/** Like `storableKey`, for a session or a user. Two that differ never get the same key. */
export function distinctKey(text: string): string {
  const isStorable = storableKey(text) === text && !/\p{Cs}/u.test(text);
  return isStorable ? text : hash("sha256", JSON.stringify(text));
}
