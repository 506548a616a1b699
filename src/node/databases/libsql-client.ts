// @libsql/client. Tested on 0.18.
import type { ErrorClass } from "../../tape/values.ts";
import { collectClasses, type Patch, type PatchedModule, prototypeOf } from "../patching/patch.ts";
import { wrapMethod } from "../platform.ts";
import { asDriver, Connection, defersConnections, isUncaptured } from "./connection.ts";
import { databaseOf, type LibsqlDatabase, ownerOf, standInFor } from "./libsql.ts";
import { queryOf } from "./sqlite.ts";
import { listsOf, rowsByColumn, rowsIn } from "./sqlite-statement.ts";
import type { Query, Sending, Statement } from "./statement.ts";

/**
 * A local client runs on libsql, and each of its statements is a synchronous step: a transaction that waited for
 * a turn of the event loop would meet locks that it otherwise never does. Each call of a remote client is a step.
 */

type Method = (...args: unknown[]) => unknown;
type Given = string | { sql: string; args?: unknown } | [string, unknown?];
type Calls = Record<"execute" | "batch" | "executeMultiple", (...args: unknown[]) => Promise<unknown>>;

interface ResultSet {
  columns: string[];
  columnTypes: string[];
  rows: ArrayLike<unknown>[];
  rowsAffected: number;
  lastInsertRowid: bigint | undefined;
}

interface RealTransaction extends Calls, Record<"commit" | "rollback" | "close", Method> {
  readonly closed: boolean;
}

interface Client extends Calls, Record<"migrate" | "close" | "reconnect", Method> {
  transaction(mode?: string): Promise<RealTransaction>;
}

/** The classes of @libsql/core. Its ES and CommonJS builds each have their own. */
interface Classes {
  errors: ErrorClass[];
  ResultSetImpl?: new (...fields: unknown[]) => ResultSet;
}

const BEGIN: Record<string, string> = {
  write: "BEGIN IMMEDIATE",
  read: "BEGIN TRANSACTION READONLY",
  deferred: "BEGIN DEFERRED",
};
const OPENING_CHECK = "SELECT 1 AS checkThatTheDatabaseCanBeOpened";

export const libsqlClient: Patch[] = ["esm", "cjs"].flatMap((build): Patch[] => {
  const classes: Classes = { errors: [] };
  const at = (name: string, file: string) => ({
    packages: [`@libsql/${name}`],
    file: new RegExp(`^lib-${build}/${file}\\.js$`),
  });
  return [
    collectClasses<ErrorClass>(
      { ...at("core", "api"), names: ["LibsqlError", "LibsqlBatchError"] },
      (_, found) => classes.errors.push(found),
    ),
    collectClasses<Required<Classes>["ResultSetImpl"]>(
      { ...at("core", "util"), names: ["ResultSetImpl"] },
      (_, found) => Object.assign(classes, { ResultSetImpl: found }),
    ),
    {
      ...at("client", "sqlite3"),
      shape: [/\bfunction executeStmt\(db, stmt, intMode\)/],
      names: ["executeStmt", "ConnectionPool"],
      apply: (scope) => (scope.has("executeStmt") ? wrapLocal(scope, classes) : wrapPool(scope)),
    },
    {
      ...at("client", "http"),
      shape: [/\bclass HttpClient\b/],
      names: ["HttpClient"],
      apply: (scope) => wrapRemote(prototypeOf(scope, "HttpClient"), classes),
    },
    {
      ...at("client", "ws"),
      shape: [/\bclass WsClient\b/],
      names: ["WsClient", "_createClient"],
      apply(scope) {
        wrapRemote(prototypeOf(scope, "WsClient"), classes);
        deferSocket(scope);
      },
    },
  ];
});

function wrapLocal(scope: PatchedModule, classes: Classes): void {
  type Execute = (db: LibsqlDatabase, given: Given, intMode: string) => ResultSet;
  scope.replace<Execute>("executeStmt", (original) => (db, given, intMode) => {
    const database = databaseOf(db);
    if (!database) return original(db, given, intMode);
    const { errors } = database.driver;
    errors.push(...classes.errors.filter((one) => !errors.includes(one)));
    const send = (real: LibsqlDatabase) => original(real, given, intMode);
    if (given !== OPENING_CHECK)
      return database.query({ ...queryFor(given), ...resultCodec(classes), send }) as ResultSet;
    database.setUp("OPEN", OPENING_CHECK, (real) => send(real).rows.length, 1);
    return restoreResult(classes, undefined);
  });
}

/**
 * For a client that was loaded before Retake, whose statements are libsql's steps. It asks its connections whether
 * they are in a transaction, and they must answer for served statements too.
 */
function wrapPool(scope: PatchedModule): void {
  const pool = prototypeOf<Record<"acquire" | "release", Method>>(scope, "ConnectionPool");
  wrapMethod(pool, "acquire", (original) => {
    return async function (this: object, ...args: unknown[]) {
      const db = (await original.apply(this, args)) as LibsqlDatabase;
      return isUncaptured() ? db : standInFor(db);
    };
  });
  wrapMethod(pool, "release", (original) => {
    return function (this: object, db: LibsqlDatabase) {
      const owner = ownerOf(db);
      if (owner !== db && db.inTransaction) db.exec("ROLLBACK");
      return original.call(this, owner);
    };
  });
}

/** By a client that only seems to be connected, what makes the real one. */
const deferred = new WeakMap<Client, { make(): Client; real?: Client }>();

/** A WebSocket client connects as it is made. */
function deferSocket(scope: PatchedModule): void {
  const prototype = prototypeOf<Client>(scope, "WsClient");
  scope.replace<(config: unknown) => Client>("_createClient", (original) => (config) => {
    const make = () => asDriver(() => original(config));
    if (!defersConnections()) return make();
    const client = Object.assign(Object.create(prototype), { closed: false, protocol: "ws" });
    deferred.set(client, { make });
    return client;
  });
}

function realOf(client: Client): Client {
  const entry = deferred.get(client);
  if (!entry) return client;
  entry.real ??= entry.make();
  return entry.real;
}

function wrapRemote(prototype: Client, classes: Classes): void {
  const begin = prototype.transaction;
  const beginOn = (client: Client) => (mode: string) => begin.call(realOf(client), mode);
  const connect = () => new Connection({ driver: "@libsql/client", errors: classes.errors });

  for (const method of ["execute", "batch", "migrate", "executeMultiple"] as const) {
    wrapMethod(prototype, method, (original) => {
      return async function (this: Client, ...args: unknown[]) {
        const send = () => original.apply(realOf(this), args);
        return connect().query(remoteStatement(classes, method, args, send, beginOn(this)));
      };
    });
  }
  wrapMethod(prototype, "transaction", () => {
    return function (this: Client, mode = "write") {
      return new Transaction(connect(), classes, beginOn(this)).begin(mode);
    };
  });
  for (const method of ["close", "reconnect"] as const) {
    wrapMethod(prototype, method, (original) => {
      return function (this: Client) {
        const entry = deferred.get(this);
        if (!entry) return asDriver(() => original.call(this));
        // The next live statement connects anew.
        entry.real?.close();
        delete entry.real;
        Object.assign(this, { closed: method === "close" });
        return method === "close" ? undefined : Promise.resolve();
      };
    });
  }
}

type Begin = (mode: string) => Promise<RealTransaction>;

/** A statement that must change nothing runs in a read-only transaction of its own. */
function remoteStatement(
  classes: Classes,
  method: keyof Calls | "migrate",
  [first, second]: unknown[],
  send: () => unknown,
  begin: Begin,
): Statement<unknown> {
  const given = method === "execute" && typeof first === "string" ? { sql: first, args: second } : first;
  async function sendReadOnly(): Promise<unknown> {
    const transaction = await begin("read");
    try {
      return await transaction[method === "migrate" ? "batch" : method](given);
    } finally {
      transaction.close();
    }
  }
  const sending = { send: ({ isReadOnly }: Sending) => (isReadOnly ? sendReadOnly() : send()) };
  if (method === "executeMultiple") return { ...queryOf(String(first)), ...sending };
  if (method === "execute") return { ...queryFor(given as Given), ...resultCodec(classes), ...sending };

  const queries = (first as Given[]).map(queryFor);
  return {
    ...queryOf(queries.map(({ text }) => text).join(";\n")),
    ...sending,
    // In one list, as the placeholders of the joined text are.
    params: queries.flatMap(({ params }) => params ?? []),
    options: { method, ...(second !== undefined && { mode: second }) },
    store: (results) => (results as ResultSet[]).map(storeResult),
    restore: (stored) => queries.map((_, index) => restoreResult(classes, (stored as unknown[])?.[index])),
  };
}

/** Stands for a remote client's transaction, which is really begun ahead of its first live statement. */
class Transaction {
  readonly #connection: Connection;
  readonly #classes: Classes;
  readonly #begin: Begin;
  #real: RealTransaction | undefined;
  #isClosed = false;

  constructor(connection: Connection, classes: Classes, begin: Begin) {
    this.#connection = connection;
    this.#classes = classes;
    this.#begin = begin;
  }

  get closed(): boolean {
    return this.#isClosed || this.#real?.closed === true;
  }

  async begin(mode: string): Promise<this> {
    const send = async () => {
      this.#real = await this.#begin(mode);
    };
    await this.#connection.query({ ...queryOf(BEGIN[mode] ?? "BEGIN"), send });
    return this;
  }

  execute(given: unknown): Promise<unknown> {
    return this.#call("execute", given);
  }

  batch(given: unknown): Promise<unknown> {
    return this.#call("batch", given);
  }

  executeMultiple(sql: string): Promise<unknown> {
    return this.#call("executeMultiple", sql);
  }

  commit(): Promise<void> {
    return this.#end("commit");
  }

  async rollback(): Promise<void> {
    if (!this.#isClosed) await this.#end("rollback");
  }

  close(): void {
    this.#isClosed = true;
    asDriver(() => this.#real?.close());
  }

  async #call(method: keyof Calls, given: unknown): Promise<unknown> {
    const send = () => this.#real?.[method](given);
    return this.#connection.query(remoteStatement(this.#classes, method, [given], send, this.#begin));
  }

  async #end(method: "commit" | "rollback"): Promise<void> {
    const send = async () => void (await this.#real?.[method]());
    try {
      await this.#connection.query({ ...queryOf(method.toUpperCase()), send });
    } finally {
      this.close();
    }
  }
}

function queryFor(given: Given): Query {
  if (typeof given === "string") return queryOf(given);
  const [sql, args] = Array.isArray(given) ? given : [given.sql, given.args];
  return { ...queryOf(String(sql)), params: Array.isArray(args) && args.length === 0 ? undefined : args };
}

function resultCodec(classes: Classes) {
  return {
    store: (result: unknown) => storeResult(result as ResultSet),
    restore: (stored: unknown) => restoreResult(classes, stored),
  };
}

function storeResult({ columns, columnTypes, rows, rowsAffected, lastInsertRowid }: ResultSet): unknown {
  if (columns.length === 0) return { rowsAffected, lastInsertRowid };
  const keyed = rowsByColumn(columns, rows);
  const names = new Set(columns).size < columns.length && { names: columns };
  return {
    ...keyed,
    ...names,
    columnTypes,
    rowsAffected,
    ...(lastInsertRowid !== undefined && { lastInsertRowid }),
  };
}

function restoreResult({ ResultSetImpl }: Classes, stored: unknown): ResultSet {
  const found = rowsIn(stored);
  const {
    names,
    columnTypes,
    rowsAffected = 0,
    lastInsertRowid,
  } = found as Partial<ResultSet> & { names?: string[] };
  const columns = names ?? found.columns ?? Object.keys(found.rows[0] ?? {});
  const rows = listsOf(found).map((values) => rowOf(columns, values));
  const result = {
    columns,
    columnTypes: columnTypes ?? columns.map(() => ""),
    rows,
    rowsAffected,
    lastInsertRowid,
  };
  return ResultSetImpl ? new ResultSetImpl(...Object.values(result)) : result;
}

/** A row has its values by name, and hidden ones by position. */
function rowOf(columns: string[], values: unknown[]): ArrayLike<unknown> {
  const row = Object.defineProperty({}, "length", { value: values.length });
  for (const [index, value] of values.entries()) {
    const name = columns[index] ?? "";
    Object.defineProperty(row, index, { value });
    if (!Object.hasOwn(row, name))
      Object.defineProperty(row, name, { value, enumerable: true, writable: true, configurable: true });
  }
  return row as ArrayLike<unknown>;
}
