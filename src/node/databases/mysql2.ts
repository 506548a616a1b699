// mysql2, with its callback and promise APIs. Tested on 3.27.
//
// What a bundle must expose, which `inBundle` below finds:
// the classes `BaseConnection` (lib/base/connection.js), `BasePool` (lib/base/pool.js)
// and `ColumnDefinition` (lib/packets/column_definition.js), before the first connection is made. Only their
// prototypes are changed. Commands are told apart by their fields, so class names may be minified.
import { AsyncResource } from "node:async_hooks";
import { type EventEmitter, once } from "node:events";
import net from "node:net";
import { PassThrough } from "node:stream";
import { isRecord } from "../../base/json.ts";
import { collectClasses, type Patch, type PatchedModule, wrapOnce } from "../patching/patch.ts";
import { currentScope, isUnobserved } from "../scope.ts";
import { keyedRows, listedRows } from "./column-keys.ts";
import {
  asDriver,
  Connection,
  defersConnections,
  isInRun,
  isUncaptured,
  withholdsWrites,
} from "./connection.ts";
import { noteConversion, withConversions, withoutConversions } from "./conversions.ts";
import { connectOrFail } from "./failed-connection.ts";
import { meaningOfSql } from "./sql.ts";
import type { Query, Statement } from "./statement.ts";

type Callback = (error?: unknown, ...results: unknown[]) => void;
type TypeCast = (field: Record<string, unknown>, next: () => unknown) => unknown;

interface Options {
  sql?: string;
  values?: unknown;
  typeCast?: boolean | TypeCast | undefined;
  rowsAsArray?: boolean;
  nestTables?: boolean | string;
}

interface Config extends Options {
  stream?: unknown;
  isServer?: boolean;
  pool?: unknown;
  host: string;
  port: number;
  socketPath?: string;
  enableKeepAlive?: boolean;
  keepAliveInitialDelay?: number;
}

interface Command extends EventEmitter {
  constructor: new (options: unknown, callback?: Callback) => Command;
  onResult?: Callback | undefined;
  start?: () => null;
  /** Of a query and an execution. */
  sql?: string;
  statement?: { query: string; _connection: Client };
  _queryOptions?: Options;
  _executeOptions?: Options;
  _connection?: Client;
  _rows?: unknown[];
  _fields?: unknown[];
  /** Of a preparation. */
  query?: string;
  useCache?: boolean;
  /** Of a handshake. */
  handshake?: object;
}

interface Client extends EventEmitter {
  config: Config;
  stream: EventEmitter;
  authorized: boolean;
  _paused: boolean;
  _closing?: boolean;
  _fatalError: unknown;
  addCommand(command: Command): Command | undefined;
  _addCommandClosedState(command: Command): void;
  query(query: string | Command, callback?: Callback): Command;
  execute(...args: unknown[]): Command;
  resume(): void;
  destroy(): void;
}

interface Pool {
  getConnection(callback: Callback): unknown;
  emit(event: string, ...args: unknown[]): boolean;
}

/** The rows and columns of one statement, or the header of one that has no columns. */
interface ResultSet {
  rows: unknown;
  fields: unknown;
}

/** A stream gets the rows that came before an `error`. */
interface Answer {
  sets: ResultSet[];
  error?: unknown;
}

interface StoredSet {
  rows?: unknown[];
  keyed?: true;
  fields?: unknown[][];
  header?: object;
  rowCount?: unknown;
}

interface Prepared {
  columns: unknown[];
  parameters: unknown[];
}

const DRIVER = { driver: "mysql2" };
const READ_ONLY_TRANSACTION = 1792;
/** What `query` has added to a command, which its copy needs too. */
const FORMATTED_FIELDS = [
  "sql",
  "values",
  "namedPlaceholders",
  "_formattedSql",
  "_formatSqlMode",
  "_sqlForOtherMode",
  "_sqlForOtherModeError",
];
/** A column is stored as the list of these. */
const COLUMN_FIELDS = [
  "name",
  "columnType",
  "table",
  "orgName",
  "orgTable",
  "schema",
  "catalog",
  "characterSet",
  "encoding",
  "columnLength",
  "flags",
  "decimals",
  "extendedTypeName",
  "extendedFormat",
];
const CELL_READERS = ["string", "buffer", "geometry"];
const EMPTY_HEADER = {
  fieldCount: 0,
  affectedRows: 0,
  insertId: 0,
  info: "",
  serverStatus: 2,
  warningStatus: 0,
  changedRows: 0,
};

/** Like the driver's own class, which it does not export. */
class ResultSetHeader {}
Object.defineProperty(ResultSetHeader, "name", { value: "ResultSetHeader" });

let columnPrototype: object = Object.prototype;
const sessions = new WeakMap<Client, Session>();

function wrapConnection(Class: { new (options: { config: Config }): Client; prototype: Client }): void {
  const { prototype } = Class;
  const { addCommand } = prototype;
  const driver: Driver = {
    connect: (config) => new Class({ config }),
    add: (client, command) => addCommand.call(client, command),
  };
  function sessionOf(client: Client): Session {
    const session = sessions.get(client) ?? new Session(client, driver);
    sessions.set(client, session);
    return session;
  }

  if (Object.hasOwn(prototype, "config")) return;
  // The constructor connects at once, and this assignment is all that comes before.
  Object.defineProperty(prototype, "config", {
    configurable: true,
    set(this: Client, value: Config) {
      Object.defineProperty(this, "config", { value, enumerable: true, writable: true, configurable: true });
      if (currentScope() && !isUncaptured() && !value.isServer) sessionOf(this).beforeConnecting();
    },
  });
  wrapOnce(prototype, "addCommand", (original) => {
    return function addCommand(this: Client, command) {
      if (this.config.isServer) return original.call(this, command);
      if (isInRun() || sessions.get(this)?.isStandIn) sessionOf(this).add(command);
      else original.call(this, command);
      return command;
    };
  });
  wrapOnce(prototype, "execute", (original) => {
    return function execute(this: Client, ...args) {
      return sessionOf(this).executing(() => original.apply(this, args));
    };
  });
  wrapOnce(prototype, "resume", (original) => {
    return function resume(this: Client) {
      asDriver(() => original.call(this));
      sessions.get(this)?.resumed();
    };
  });
}

/** A pool calls back in the async context of whoever freed a connection, so each caller's own is put back. */
function wrapPool({ prototype }: { prototype: Pool }): void {
  const waiting = new WeakSet<Callback>();
  wrapOnce(prototype, "getConnection", (original) => {
    return function getConnection(this: Pool, callback) {
      // The pool asks again for a caller whose connection was lost.
      if (waiting.has(callback) || isUncaptured()) return original.call(this, callback);
      const connect = (done: Callback) => {
        waiting.add(done);
        original.call(this, done);
      };
      return connectOrFail(DRIVER, connect, callback);
    };
  });
  // These events depend on how warm the pool is, so nothing that their listeners do may be recorded.
  wrapOnce(prototype, "emit", (original) => {
    return function emit(this: Pool, event, ...args) {
      const emit = () => original.call(this, event, ...args);
      return /^(connection|acquire|release|enqueue)$/.test(String(event)) ? asDriver(emit) : emit();
    };
  });
}

/** One copy of the driver, with what reaches the server. */
interface Driver {
  connect(config: Config): Client;
  add(client: Client, command: Command): unknown;
}

/**
 * Retake's side of one connection. One that is made while a tape is followed is a stand-in with no socket, and
 * gets a second, real connection at its first live statement.
 */
class Session {
  isStandIn = false;
  readonly #client: Client;
  readonly #driver: Driver;
  #connection = this.#newConnection();
  /** The real connection of a stand-in. */
  #hidden: Client | undefined;
  /** What a pool's listeners have asked of a stand-in. Each real connection gets it first. */
  readonly #setUp: Command[] = [];
  #withholdsWrites = false;
  #isInTransaction = false;
  readonly #pending = new Set<Promise<unknown>>();
  readonly #paused: (() => void)[] = [];
  /** Set while `execute` runs, which adds a preparation and then an execution. */
  #executing: { preparation?: Command } | undefined;

  constructor(client: Client, driver: Driver) {
    this.#client = client;
    this.#driver = driver;
  }

  beforeConnecting(): void {
    const client = this.#client;
    const { config } = client;
    const { stream } = config;
    this.isStandIn = this.#connection.defer();
    this.#withholdsWrites = withholdsWrites();
    config.stream = (options: unknown) => {
      config.stream = stream;
      if (this.isStandIn) return new PassThrough().on("finish", () => this.#closeHidden());
      return asDriver(() => (typeof stream === "function" ? stream(options) : (stream ?? connect(config))));
    };
    if (!config.pool && !this.isStandIn) this.#emitInContext();
  }

  executing<Result>(execute: () => Result): Result {
    const outer = this.#executing;
    this.#executing = {};
    try {
      return execute();
    } finally {
      this.#executing = outer;
    }
  }

  resumed(): void {
    for (const resume of this.#paused.splice(0)) resume();
  }

  add(command: Command): void {
    if ("handshakeInit" in command) this.#shakeHands(command);
    else if (isUnobserved() && isStatement(command)) this.#addSetUp(command);
    else if (command._queryOptions || command._executeOptions) this.#track(this.#query(command));
    else if ("parameterDefinitions" in command) {
      if (this.#executing) this.#executing.preparation = command;
      else this.#track(this.#prepare(command));
    } else if ("pingResponse" in command) this.#track(this.#ping(command));
    else if ("registerResponse" in command || "binlogData" in command) this.#replicate(command);
    else this.#housekeep(command);
  }

  #newConnection(): Connection {
    const control = (sql: string) => this.#call((real, done) => real.query(sql, done));
    return new Connection({
      ...DRIVER,
      open: () => this.#open(),
      beginReadOnly: (isInTransaction) => {
        this.#isInTransaction = isInTransaction;
        return isInTransaction || control("START TRANSACTION READ ONLY");
      },
      endReadOnly: (isInTransaction) => isInTransaction || control("ROLLBACK"),
      isReadOnlyError: (error) => isRecord(error) && error.errno === READ_ONLY_TRANSACTION,
    });
  }

  /** The socket's events come in no run. A failure to connect is a step. */
  #emitInContext(): void {
    const client = this.#client;
    const emit = AsyncResource.bind(client.emit.bind(client));
    let connected: Callback | undefined;
    connectOrFail(
      DRIVER,
      (done) => {
        connected = done;
      },
      (error) => emit("error", error),
    );
    function value(event: string, ...args: unknown[]): boolean {
      const fail = event === "error" ? connected : undefined;
      if (event === "connect" || fail) connected = undefined;
      if (!fail) return emit(event, ...args);
      fail(args[0]);
      return true;
    }
    Object.defineProperty(client, "emit", { value, writable: true, configurable: true });
  }

  #shakeHands(command: Command): void {
    const client = this.#client;
    if (!this.isStandIn) return void this.#driver.add(client, command);
    const pretend = (done: Callback) => process.nextTick(done);
    const finish: Callback = (error) => {
      if (error) return this.#fail(error);
      client.authorized = true;
      command.handshake = { connectionId: 0 };
      command.emit("end");
    };
    if (client.config.pool) pretend(finish);
    else connectOrFail(DRIVER, pretend, finish);
  }

  #fail(error: unknown): void {
    this.#client._fatalError = error;
    this.#client.destroy();
    this.#client.emit("error", error);
  }

  async #open(): Promise<void> {
    const { config } = this.#client;
    const hidden = this.#driver.connect(Object.assign(Object.create(Object.getPrototypeOf(config)), config));
    this.#hidden = hidden;
    await once(hidden, "connect");
    // A statement that is under way gets the error too, and closes the stand-in.
    hidden.on("error", (error) => this.#pending.size > 0 || this.#fail(error));
    for (const command of this.#setUp.splice(0)) this.#addSetUp(command);
  }

  #closeHidden(): void {
    asDriver(() => this.#hidden?.destroy());
    this.#hidden = undefined;
  }

  /** A statement of a pool's listener is no step. */
  #addSetUp(command: Command): void {
    const sql = command.sql ?? command.statement?.query;
    if (this.#withholdsWrites && sql && meaningOfSql(sql, "mysql").access !== "control") return;
    if (this.isStandIn && !this.#hidden) this.#setUp.push(command);
    else this.#send(command);
  }

  #send(command: Command): void {
    const real = this.#hidden ?? this.#client;
    if (real._closing || real._fatalError || (this.isStandIn && !this.#hidden))
      real._addCommandClosedState(command);
    else this.#driver.add(real, command);
  }

  #call(send: (real: Client, done: Callback) => void): Promise<unknown> {
    return new Promise((resolve, reject) => {
      send(this.#hidden ?? this.#client, (error, result) => (error ? reject(error) : resolve(result)));
    });
  }

  #track(work: Promise<unknown>): void {
    this.#pending.add(work);
    // An exception of the program's callback is uncaught, as it is without Retake.
    work.catch((error: unknown) => process.nextTick(rethrow, error)).then(() => this.#pending.delete(work));
  }

  #step<Result>(statement: Statement<Result>): Promise<Result> {
    return this.#connection.query({
      ...statement,
      send: (how) => {
        if (how.isReadOnly && this.#isInTransaction) how.refuse(TOOL_TRANSACTION);
        return statement.send(how);
      },
    });
  }

  async #query(command: Command): Promise<void> {
    const client = this.#client;
    const preparation = this.#executing?.preparation;
    const options = command._queryOptions ?? command._executeOptions ?? {};
    const typeCast = [options.typeCast, client.config.typeCast].find((given) => typeof given === "function");
    let ended: Promise<unknown> | undefined;
    command._connection = client;

    const send = () =>
      new Promise<Answer>((resolve, reject) => {
        const copy = new command.constructor(
          { ...options, ...(typeCast && { typeCast: noting(typeCast) }) },
          (error) => {
            const sets = (copy._rows ?? []).map((rows, at) => ({ rows, fields: copy._fields?.[at] }));
            // A query that has timed out still holds its connection.
            if (isRecord(error) && error.code === "PROTOCOL_SEQUENCE_TIMEOUT") ended = once(copy, "end");
            if (!error) resolve({ sets });
            else if (command.onResult || sets.length === 0) reject(error);
            else resolve({ sets, error });
          },
        );
        if (command._executeOptions) {
          if (preparation) this.#send(preparing(preparation, options, copy));
          this.#send(copy);
        } else if (this.#hidden) {
          // Only the real connection knows how its server wants values escaped.
          this.#hidden.query(copy);
        } else {
          for (const field of FORMATTED_FIELDS) Reflect.set(copy, field, Reflect.get(command, field));
          this.#send(copy);
        }
      });
    const asked = describe(command, options, client.config);
    const answer = await this.#step<Answer>({
      ...asked,
      send,
      store,
      restore: (stored) => restore(stored, typeCast, asked.options?.rowsAsArray === true),
    }).catch((error: unknown): Answer => ({ sets: [], error }));

    await this.#emitSets(command, answer.sets);
    if (answer.error === undefined) {
      // The driver ends a command, which frees a pool's connection, before it calls back.
      command.emit("end");
      const [only] = answer.sets.length === 1 ? answer.sets : [];
      const rows = only ? only.rows : answer.sets.map((set) => set.rows);
      const fields = only ? only.fields : answer.sets.map((set) => set.fields);
      return fields ? command.onResult?.(null, rows, fields) : command.onResult?.(null, rows);
    }
    this.#report(command, answer.error);
    if (ended) void ended.then(() => command.emit("end"));
    else if (!isFatal(answer.error)) command.emit("end");
  }

  async #emitSets(command: Command, sets: ResultSet[]): Promise<void> {
    const resumed = () => new Promise<void>((resolve) => this.#paused.push(resolve));
    for (const [index, { rows, fields }] of sets.entries()) {
      command.emit("fields", fields, ...(fields && command._executeOptions ? [index] : []));
      if (!fields) command.emit("result", rows);
      else if (!command.onResult) {
        for (const row of rows as unknown[]) {
          while (this.#client._paused) await resumed();
          command.emit("result", row, index);
        }
      }
    }
    while (this.#client._paused && !command.onResult) await resumed();
  }

  /** A fatal error closes the connection, and goes there if the command has no callback. */
  #report(command: Command, error: unknown): void {
    const client = this.#client;
    if (isFatal(error) && this.isStandIn) client.destroy();
    if (command.onResult) command.onResult(error);
    else if (!isFatal(error)) command.emit("error", error);
    else if (!client.config.pool) client.emit("error", error);
  }

  async #prepare(command: Command): Promise<void> {
    const sql = command.query ?? "";
    const storedColumns = (list: unknown[]) => list.map(storedColumn);
    await this.#step<Prepared>({
      name: `PREPARE ${meaningOfSql(sql, "mysql").name}`,
      access: "read",
      text: sql,
      options: { prepare: true },
      send: async () => {
        const made = await this.#call((_, done) => this.#send(new command.constructor({ sql }, done)));
        return this.#hidden ? this.#statement(sql, made as Prepared) : (made as Prepared);
      },
      store: ({ columns, parameters }) => ({
        columns: storedColumns(columns),
        parameters: storedColumns(parameters),
      }),
      restore: (stored) => {
        const { columns = [], parameters = [] } = (stored ?? {}) as Record<string, unknown[][]>;
        return this.#statement(sql, { columns: columns.map(columnOf), parameters: parameters.map(columnOf) });
      },
    }).then(
      (statement) => command.onResult?.(null, statement),
      (error: unknown) => this.#report(command, error),
    );
    command.emit("end");
  }

  /** A prepared statement that the server may not have. Its executions prepare it when they are live. */
  #statement(query: string, { columns, parameters }: Prepared): Prepared {
    const client = this.#client;
    const execute = (...args: unknown[]) => client.execute(query, ...args);
    const statement = { query, id: 0, columns, parameters, parameterCount: parameters.length };
    return Object.assign(statement, { _connection: client, execute, close() {} });
  }

  async #ping(command: Command): Promise<void> {
    await this.#step({
      name: "PING",
      access: "read",
      text: "PING",
      send: () => this.#call((_, done) => this.#send(new command.constructor(done))),
    }).then(
      () => command.onResult?.(),
      (error: unknown) => this.#report(command, error),
    );
    command.emit("end");
  }

  #replicate(command: Command): void {
    const context = new AsyncResource("retake.mysql2");
    const { onResult } = command;
    if (currentScope()?.blocked({ what: "statement", target: "BINLOG", via: DRIVER.driver }))
      return this.#report(command, new Error("Retake's replay blocked a binary log stream"));
    command.onResult = onResult && context.bind(onResult);
    command.emit = context.bind(command.emit.bind(command));
    const send = () => this.#send(command);
    asDriver(() => this.#connection.query({ name: "BINLOG", text: "BINLOG", access: "read", send })).catch(
      (error: unknown) => this.#report(command, error),
    );
  }

  /** Quitting, resetting, changing the user and closing a statement are no steps, and follow those before them. */
  #housekeep(command: Command): void {
    const earlier = Promise.allSettled(this.#pending);
    const { onResult } = command;
    if (onResult) {
      command.onResult = AsyncResource.bind((...args: Parameters<Callback>) => {
        void earlier.then(() => process.nextTick(onResult, ...args));
      });
    }
    if (this.isStandIn) void earlier.then(() => this.#pretend(command));
    else if (defersConnections()) void earlier.then(() => asDriver(() => this.#send(command)));
    else asDriver(() => this.#driver.add(this.#client, command));
  }

  #pretend(command: Command): void {
    const client = this.#client;
    if ("resetConnectionResponse" in command || "currentConfig" in command) {
      for (const field of ["user", "password", "passwordSha1", "database", "charsetNumber"])
        if (field in command) Reflect.set(client.config, field, Reflect.get(command, field));
      const fresh = this.#newConnection();
      if (fresh.defer()) this.#connection = fresh;
      else if (this.#hidden) return asDriver(() => this.#send(command));
    } else if ("onResult" in command) {
      client._closing = true;
      setImmediate(() => client.emit("end"));
    } else return;
    this.#closeHidden();
    command.onResult?.();
    command.emit("end");
  }
}

const TOOL_TRANSACTION = "a tool has a transaction open on its connection, which MySQL cannot make read-only";

function connect({ socketPath, port, host, enableKeepAlive, keepAliveInitialDelay }: Config): net.Socket {
  if (socketPath) return net.connect(socketPath);
  const socket = net.connect(port, host).setNoDelay(true);
  return enableKeepAlive
    ? socket.once("connect", () => socket.setKeepAlive(true, keepAliveInitialDelay))
    : socket;
}

function isStatement(command: Command): boolean {
  return ["_queryOptions", "_executeOptions", "parameterDefinitions", "pingResponse"].some(
    (key) => key in command,
  );
}

function isFatal(error: unknown): boolean {
  return isRecord(error) && error.fatal === true;
}

function rethrow(error: unknown): never {
  throw error;
}

/** A copy of the preparation that `execute` adds, which gives its statement or its error to `execution`. */
function preparing(preparation: Command, options: Options, execution: Command): Command {
  const copy = new preparation.constructor(options, (error, statement) => {
    if (!error) return void Object.assign(execution, { statement });
    execution.start = () => null;
    execution.onResult?.(error);
  });
  return Object.assign(copy, { useCache: preparation.useCache });
}

function describe(command: Command, options: Options, config: Config): Query {
  const text = String(options.sql ?? command.statement?.query);
  const { rowsAsArray = config.rowsAsArray, nestTables = config.nestTables, values } = options;
  const form = {
    ...(command._executeOptions && { execute: true }),
    ...(rowsAsArray && { rowsAsArray }),
    ...(nestTables && { nestTables }),
  };
  return {
    // A value can hold SQL, so the class is that of the text with its values.
    ...meaningOfSql(String(command.sql ?? text), "mysql"),
    text,
    params: Array.isArray(values) && values.length === 0 ? undefined : paramsOf(values, 0),
    options: Object.keys(form).length > 0 ? form : undefined,
  };
}

/** `raw()` keeps its SQL in a function, which a tape cannot compare. */
function paramsOf(value: unknown, depth: number): unknown {
  if (depth > 3) return value;
  if (Array.isArray(value)) return value.map((item) => paramsOf(item, depth + 1));
  if (!isRecord(value)) return value;
  if (typeof value.toSqlString === "function") return { sql: value.toSqlString() };
  if (Object.getPrototypeOf(value) !== Object.prototype) return value;
  return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, paramsOf(item, depth + 1)]));
}

/** Notes what `typeCast` read from a cell, so that a replay can give it the same. */
function noting(typeCast: TypeCast): TypeCast {
  let reads: unknown[] = [];
  const noted = (value: unknown) => reads[reads.push(value) - 1];
  const fields = new WeakMap<object, Record<string, unknown>>();
  function watched(field: Record<string, unknown>): Record<string, unknown> {
    const copy = { ...field };
    for (const name of CELL_READERS)
      copy[name] = (...args: unknown[]) => noted((field[name] as (...args: unknown[]) => unknown)(...args));
    fields.set(field, copy);
    return copy;
  }
  return (field, next) => {
    reads = [];
    const result = typeCast(fields.get(field) ?? watched(field), () => noted(next()));
    if (reads.includes(result)) return result;
    noteConversion("typeCast", result, () => [
      Object.fromEntries(Object.entries(field).filter(([name]) => !CELL_READERS.includes(name))),
      ...reads,
    ]);
    return result;
  };
}

function store({ sets, error }: Answer): unknown {
  const stored = sets.map(({ rows, fields }): StoredSet => {
    if (Array.isArray(fields))
      return {
        ...keyedRows(withoutConversions(rows as unknown[]), fields),
        fields: fields.map(storedColumn),
      };
    const header: Record<string, unknown> = { ...(rows as object) };
    return { rows: [], rowCount: header.affectedRows, header };
  });
  return {
    ...(stored.length === 1 ? stored[0] : { results: stored }),
    ...(error !== undefined && { error }),
  };
}

/** `value` may also be what a fork gave: nothing, a list of rows, or a header's fields. */
function restore(value: unknown, typeCast: TypeCast | undefined, wantsLists: boolean): Answer {
  const stored = (Array.isArray(value) ? { rows: value } : (value ?? {})) as StoredSet & {
    results?: StoredSet[];
    error?: unknown;
  };
  function castAgain(_name: string, [field, ...reads]: unknown[]): unknown {
    const next = () => reads.shift();
    const readers = Object.fromEntries(CELL_READERS.map((name) => [name, next]));
    return typeCast ? typeCast({ ...(field as object), ...readers }, next) : next();
  }
  const sets = (stored.results ?? [stored]).map((set): ResultSet => {
    if (set.rows && !set.header) {
      const fields = (set.fields ?? []).map(columnOf);
      const rows = set.keyed || (wantsLists && !set.fields) ? listedRows(set.rows, fields) : set.rows;
      return { rows: withConversions(rows, castAgain), fields };
    }
    return { rows: Object.assign(new ResultSetHeader(), EMPTY_HEADER, set.header ?? set), fields: undefined };
  });
  return { sets, error: stored.error };
}

function storedColumn(column: unknown): unknown[] {
  const values = COLUMN_FIELDS.map((name) => (column as Record<string, unknown>)[name] ?? null);
  return values.slice(0, values.findLastIndex((value) => value !== null) + 1);
}

function columnOf(values: unknown[]): { name: string } {
  const column = Object.create(columnPrototype);
  for (const [at, name] of COLUMN_FIELDS.entries()) {
    const value = values[at] ?? undefined;
    if (value !== undefined) Object.defineProperty(column, name, { value, enumerable: true, writable: true });
  }
  return Object.assign(column, { type: column.columnType });
}

const packages = ["mysql2"];

/** Older releases have no base classes, and so another name for each class. */
const classIn = <Class>(module: PatchedModule, name: string) =>
  module.read<Class>(module.has(`Base${name}`) ? `Base${name}` : name);

export const mysql2: Patch[] = [
  collectClasses<{ prototype: object }>(
    {
      packages,
      file: /^lib\/packets\/column_definition\.js$/,
      names: ["ColumnDefinition"],
      inBundle: {
        marker: "_orgTableStart",
        classes: { ColumnDefinition: { method: "inspect", has: /orgTable:\s*this\.orgTable/ } },
      },
    },
    (_, { prototype }) => {
      columnPrototype = prototype;
    },
  ),
  {
    packages,
    file: /^lib\/(base\/)?connection\.js$/,
    shape: [/this\.config = opts\.config;/, /\baddCommand\(cmd\) \{/],
    names: ["BaseConnection", "Connection"],
    inBundle: {
      marker: "_addCommandClosedState",
      classes: { BaseConnection: { method: "addCommand", has: /\._commands\.push\(/ } },
    },
    apply: (module) => wrapConnection(classIn(module, "Connection")),
  },
  {
    packages,
    file: /^lib\/(base\/)?pool\.js$/,
    shape: [/\bgetConnection\(cb\) \{/],
    names: ["BasePool", "Pool"],
    inBundle: {
      marker: "_freeConnections",
      classes: {
        BasePool: { method: "getConnection", has: /\._freeConnections\b.*\.waitForConnections\b/s },
      },
    },
    apply: (module) => wrapPool(classIn(module, "Pool")),
  },
];
