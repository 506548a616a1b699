import { createHash } from "node:crypto";
import { existsSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type Libsql from "libsql";
import { messageOf, RetakeError, systemCode } from "../base/errors.ts";
import { openOwnSqlite } from "../base/own-sqlite.ts";
import type { Store } from "../storage/store.ts";
import { OWNER_ONLY } from "../tape/writer.ts";

const SET_UP = `
  pragma busy_timeout = 60000;
  pragma journal_mode = wal;
  pragma synchronous = normal;
  create table if not exists facts (subject text primary key, value text not null) without rowid`;

interface Connection {
  database: Libsql.Database;
  select: Libsql.Statement;
  insert: Libsql.Statement;
}

/** What is remembered between imports: which run counts each response, and which revision of a source was last read. */
export interface Ledger {
  /** The run that counts this response, unless it has been removed. */
  runCounting(response: string): string | undefined;
  revisionOf(source: string): string | undefined;
  noteResponses(runs: ReadonlyMap<string, string>): void;
  noteRevisions(revisions: ReadonlyMap<string, string>): void;
  close(): void;
}

/** A folder's ledger. Subjects are hashed, so it holds no path and no text of a log. */
export class ImportLedger implements Ledger {
  readonly #store: Store;
  readonly #path: string;
  #connection: Connection | undefined;

  constructor(store: Store) {
    this.#store = store;
    this.#path = join(store.dir, "imports.db");
  }

  runCounting(response: string): string | undefined {
    const run = this.#get(`response ${response}`);
    return run !== undefined && this.#store.has(run) ? run : undefined;
  }

  revisionOf(source: string): string | undefined {
    return this.#get(`source ${source}`);
  }

  noteResponses(runs: ReadonlyMap<string, string>): void {
    this.#set(Array.from(runs, ([response, run]) => [`response ${response}`, run]));
  }

  noteRevisions(revisions: ReadonlyMap<string, string>): void {
    this.#set(Array.from(revisions, ([source, revision]) => [`source ${source}`, revision]));
  }

  close(): void {
    this.#connection?.database.close();
    this.#connection = undefined;
  }

  #get(subject: string): string | undefined {
    if (!this.#connection && !existsSync(this.#path)) return undefined;
    const row = this.#use(({ select }) => select.get([hashOf(subject)]));
    return (row as { value: string } | undefined)?.value;
  }

  #set(facts: [subject: string, value: string][]): void {
    if (facts.length === 0) return;
    this.#store.create();
    this.#use(({ database, insert }) =>
      database
        .transaction(() => {
          for (const [subject, value] of facts) insert.run([hashOf(subject), value]);
        })
        .immediate(),
    );
  }

  #use<Result>(work: (connection: Connection) => Result): Result {
    try {
      this.#connection ??= connect(this.#path);
      return work(this.#connection);
    } catch (cause) {
      if (!systemCode(cause)?.startsWith("SQLITE_")) throw cause;
      throw new RetakeError("unavailable", `${this.#path}: ${messageOf(cause)}`, {
        hint: "If the file is damaged, delete it and import your logs again. No run is lost.",
        cause,
      });
    }
  }
}

function connect(path: string): Connection {
  if (!existsSync(path)) writeFileSync(path, "", { flag: "a", mode: OWNER_ONLY });
  const database = openOwnSqlite(path);
  database.exec(SET_UP);
  return {
    database,
    select: database.prepare("select value from facts where subject = ?"),
    insert: database.prepare("insert or replace into facts values (?, ?)"),
  };
}

function hashOf(subject: string): string {
  return createHash("sha256").update(subject).digest().toString("base64", 0, 15);
}
