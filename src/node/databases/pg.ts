// node-postgres, with its pool, pg-cursor and pg-query-stream. Tested on pg 8.23.

import { AsyncResource } from "node:async_hooks";
import { EventEmitter } from "node:events";
import { setImmediate as nextTurn } from "node:timers/promises";
import { isRecord } from "../../base/json.ts";
import type { ErrorClass } from "../../tape/values.ts";
import { type Patch, wrapOnce } from "../patching/patch.ts";
import { currentScope, isUnobserved, unobserved } from "../scope.ts";
import { keysOf } from "./column-keys.ts";
import {
  asDriver,
  Connection,
  defersConnections,
  isInRun,
  isUncaptured,
  withholdsWrites,
} from "./connection.ts";
import { Cursor } from "./cursor.ts";
import { connectOrFail } from "./failed-connection.ts";
import { meaningOfSql } from "./sql.ts";
import type { Link, Query } from "./statement.ts";

type Callback = (error: unknown, ...results: unknown[]) => void;
type Parser = (raw: unknown) => unknown;

interface Types {
  getTypeParser(oid: number, format?: string): Parser;
}

/** What `client.query` can submit: a query, a cursor, or a stream around one. */
interface Submittable {
  text?: string | undefined;
  name?: string | undefined;
  values?: unknown;
  callback?: Callback | undefined;
  query_timeout?: number | undefined;
  cursor?: unknown;
  _result: { _types?: Types | undefined; addFields(fields: Field[]): void };
  submit(connection: unknown): unknown;
  handleRowDescription(message: { fields: Field[] }): void;
  handleDataRow(message: { fields: unknown[] }): void;
  handleCommandComplete(message: { text: string }, connection: unknown): void;
  handlePortalSuspended(connection: unknown): void;
  handleReadyForQuery(connection: unknown): void;
  handleError(error: unknown, connection: unknown): void;
}

interface PgCursor extends Submittable {
  _shiftQueue(): void;
  read(count: number, callback: Callback): void;
  close(callback: Callback): void;
}

interface Client extends EventEmitter {
  _types: Types;
  _Promise?: PromiseConstructor;
  _ending: boolean;
  _queryable: boolean;
  _txStatus: string | null;
  connect(callback?: Callback): unknown;
  query(...args: unknown[]): unknown;
  end(callback?: () => void): unknown;
  setTypeParser(oid: number, ...rest: unknown[]): unknown;
  ref(): void;
  unref(): void;
}

interface Pool {
  options: {
    onConnect?: (client: Client) => unknown;
    verify?: (client: Client, done: Callback) => void;
  };
  Promise: PromiseConstructor;
  Client: { prototype: object };
  connect(callback?: Callback): unknown;
  newClient(pending: unknown): unknown;
  emit(event: string, ...args: unknown[]): boolean;
}

export interface PgClasses {
  Client: { prototype: Client; Query: new (...args: unknown[]) => Submittable };
  DatabaseError?: ErrorClass | undefined;
}

/** One copy of the driver, with the methods that reach the server. */
interface Driver extends Pick<Link, "driver" | "errors"> {
  Query: PgClasses["Client"]["Query"];
  real: Pick<Client, "connect" | "query">;
}

export const pg: Patch[] = [
  {
    packages: ["pg"],
    file: /^lib\/index\.js$/,
    shape: [/\bthis\.Client = /],
    names: ["Client", "DatabaseError"],
    inBundle: {
      marker: "getStartupConf",
      classes: {
        Client: { method: "getStartupConf", has: /\.application_name\b/ },
        DatabaseError: {
          method: "constructor",
          has: /\{\s*super\([\w$]+\)[,;]\s*this\.length ?= ?[\w$]+[,;]\s*this\.name ?= ?[\w$]+;?\s*\}$/,
        },
      },
    },
    apply(module) {
      const DatabaseError = module.has("DatabaseError")
        ? module.read<ErrorClass>("DatabaseError")
        : undefined;
      wrapPg({ Client: module.read("Client"), DatabaseError });
    },
  },
  {
    packages: ["pg-pool"],
    file: /^index\.js$/,
    shape: [/\bnewClient\(pendingItem\)/],
    names: ["Pool"],
    inBundle: {
      marker: "_pendingQueue",
      classes: { Pool: { method: "newClient", has: /new this\.Client\(/ } },
    },
    apply: (module) => wrapPgPool(module.read("Pool")),
  },
];

const DRIVER = Symbol("retake.pg");
const sessions = new WeakMap<Client, Session>();
/** True while a pool makes a client. */
let isPoolConnecting = false;

export function wrapPg({ Client, DatabaseError }: PgClasses): void {
  const { prototype } = Client;
  // The client of pg-native has another shape, and is refused as an add-on.
  if (!("getStartupConf" in prototype) || Object.hasOwn(prototype, DRIVER)) return;
  const { connect, query } = prototype;
  const errors = DatabaseError && [DatabaseError];
  const driver: Driver = {
    driver: "pg",
    errors,
    real: { connect, query },
    // In a bundle the class is patched before it is given this.
    get Query() {
      return Client.Query;
    },
  };
  Object.defineProperty(prototype, DRIVER, { value: driver });
  function sessionOf(client: Client): Session {
    const session = sessions.get(client) ?? new Session(client, driver);
    sessions.set(client, session);
    return session;
  }

  wrapOnce(prototype, "connect", (original) => {
    return function connect(this: Client, callback) {
      if (isUncaptured()) return original.call(this, callback);
      const session = sessionOf(this);
      // A pool's hooks run only for a new client, so nothing that they do may be recorded.
      if (isPoolConnecting) return session.connect((...args) => unobserved(() => callback?.(...args)));
      return promiseOrCallback(this._Promise, callback, (done) =>
        connectOrFail(driver, (connected) => session.connect(connected), done),
      );
    };
  });
  wrapOnce(prototype, "query", (original) => {
    return function query(this: Client, ...args) {
      const session = sessionOf(this);
      if (args[0] === null || args[0] === undefined || isUncaptured()) return original.apply(this, args);
      if (isUnobserved()) return session.setUp(args);
      if (isInRun() || session.wasInReplay) return session.query(args);
      // The socket's async context is one that no boundary sees.
      const bound = args.map((arg) =>
        typeof arg === "function" ? AsyncResource.bind(arg as Callback) : arg,
      );
      return original.apply(this, bound);
    };
  });
  wrapOnce(prototype, "end", (original) => {
    return function end(this: Client, callback) {
      const bound = callback && AsyncResource.bind(callback);
      if (sessions.get(this)?.isOnlyPretended && !this._ending) process.nextTick(() => this.emit("end"));
      return asDriver(() => original.call(this, bound));
    };
  });
  wrapOnce(prototype, "emit", (original) => {
    return function emit(this: Client, ...args: Parameters<Client["emit"]>) {
      const session = isUnobserved() ? sessions.get(this) : undefined;
      const emit = () => original.apply(this, args);
      return session ? session.emitToProgram(args[0], emit) : emit();
    };
  });
  wrapOnce(prototype, "setTypeParser", (original) => {
    return function setTypeParser(this: Client, oid, ...rest) {
      if (isUnobserved()) sessions.get(this)?.noteParser(oid);
      return original.call(this, oid, ...rest);
    };
  });
  // A socket that never connects would keep a listener for each of these calls.
  for (const name of (["ref", "unref"] as const).filter((name) => name in prototype)) {
    wrapOnce(prototype, name, (original) => {
      return function wrapper(this: Client) {
        if (!sessions.get(this)?.isOnlyPretended) original.call(this);
      };
    });
  }
}

/** A pool calls back in the async context of whoever freed a client, so each caller's own is put back. */
export function wrapPgPool({ prototype }: { prototype: Pool }): void {
  const lastCallers = new WeakMap<Pool, AsyncResource>();
  const withHooksWrapped = new WeakSet<Pool>();
  const driverOf = (pool: Pool) => Reflect.get(pool.Client.prototype ?? {}, DRIVER) as Driver | undefined;

  wrapOnce(prototype, "connect", (original) => {
    return function connect(this: Pool, callback) {
      const driver = driverOf(this);
      if (!driver || isUncaptured()) return original.call(this, callback && AsyncResource.bind(callback));
      const caller = new AsyncResource("retake.pg");
      if (!isUnobserved()) lastCallers.set(this, caller);
      if (defersConnections() && !withHooksWrapped.has(this)) {
        withHooksWrapped.add(this);
        stopAwaitingHooks(this.options);
      }
      return promiseOrCallback(this.Promise, callback, (done) =>
        connectOrFail(
          driver,
          (connected) => original.call(this, connected),
          (error, ...results: unknown[]) => {
            const session = sessions.get(results[0] as Client);
            if (session) session.user = caller;
            done(error, ...results);
          },
        ),
      );
    };
  });
  wrapOnce(prototype, "newClient", (original) => {
    return function newClient(this: Pool, pending) {
      const make = () => original.call(this, pending);
      const caller = lastCallers.get(this);
      isPoolConnecting = true;
      try {
        return caller ? caller.runInAsyncScope(make) : make();
      } finally {
        isPoolConnecting = false;
      }
    };
  });
  wrapOnce(prototype, "emit", (original) => {
    return function emit(this: Pool, event, ...args) {
      const emit = () => original.call(this, event, ...args);
      return /^(acquire|release|remove)$/.test(String(event)) ? asDriver(emit) : emit();
    };
  });
}

/** The statements of these hooks wait until their client really connects, so the pool must not wait for them. */
function stopAwaitingHooks(options: Pool["options"]): void {
  const { onConnect, verify } = options;
  const deferredSession = (client: Client) => {
    const session = sessions.get(client);
    return session?.isOnlyPretended ? session : undefined;
  };
  if (onConnect) {
    options.onConnect = (client) => {
      const session = deferredSession(client);
      return session ? session.awaitOnOpen(onConnect(client)) : onConnect(client);
    };
  }
  if (verify) {
    options.verify = (client, done) => {
      const session = deferredSession(client);
      if (!session) return verify(client, done);
      session.awaitOnOpen(promiseOrCallback(Promise, undefined, (verified) => verify(client, verified)));
      done(undefined);
    };
  }
}

/** Retake's side of one client. */
class Session {
  readonly connection: Connection;
  /** The async context of the code that holds the client. */
  user: AsyncResource | undefined;
  /** Whether it was connected while a tape was followed. */
  wasInReplay = false;
  readonly #client: Client;
  readonly #driver: Driver;
  /** The text of each prepared statement, which later calls may leave out. */
  readonly #prepared = new Map<string, string>();
  /** What a pool's hooks are still doing. */
  readonly #settingUp = new Set<Promise<unknown>>();
  /** The types whose parsers a hook has set after asking the server. A replay never gets that far. */
  readonly #lateTypes = new Set<number>();
  #hasSetUp = false;
  #withholdsWrites = false;
  #opening: Promise<void> | undefined;

  constructor(client: Client, driver: Driver) {
    this.#client = client;
    this.#driver = driver;
    const send = (text: string) => this.#send({ text });
    this.connection = new Connection({
      ...driver,
      open: () => {
        this.#opening ??= this.#open();
        return this.#opening;
      },
      beginReadOnly: (isInTransaction) =>
        send(isInTransaction ? "SAVEPOINT retake; SET LOCAL transaction_read_only = on" : "BEGIN READ ONLY"),
      endReadOnly: (isInTransaction) =>
        send(isInTransaction ? "ROLLBACK TO retake; RELEASE retake" : "ROLLBACK"),
      isReadOnlyError: (error) => isRecord(error) && error.code === "25006",
    });
  }

  get isOnlyPretended(): boolean {
    return this.connection.isDeferred && !this.#opening;
  }

  connect(callback: Callback): void {
    const client = this.#client;
    this.user = new AsyncResource("retake.pg");
    this.#withholdsWrites = withholdsWrites();
    this.wasInReplay = this.connection.defer();
    if (!this.wasInReplay) return void asDriver(() => this.#driver.real.connect.call(client, callback));
    process.nextTick(() => {
      client._txStatus = "I";
      callback(null, client);
      client.emit("connect");
    });
  }

  query(args: unknown[]): unknown {
    return this.#submit(args, (query) => {
      const cursor = [query, query.cursor].find(isCursor);
      if (cursor) return this.#readInPages(query, cursor);
      if (!(query instanceof this.#driver.Query)) return this.#sendUncaptured(query);
      const asked = this.#describe(query);
      const sent = { ...query, text: query.text ?? this.#prepared.get(query.name ?? "") };
      const results = this.connection.query<RawResult[]>({
        ...asked,
        send: () => this.#send(sent),
        store: (raw) => {
          const stored = raw.map((result) => storedResult(result, this.#lateParsers(query)));
          return stored.length === 1 ? stored[0] : { results: stored };
        },
        restore: (stored) => {
          this.#noteServed(asked);
          const list = isRecord(stored) && Array.isArray(stored.results) ? stored.results : [stored];
          return list.map((one) => restoredResult(one, asked.name));
        },
      });
      answer(query, results);
    });
  }

  /** A statement of a pool's hook is no step. On a client that only pretends, it waits in the driver's own queue. */
  setUp(args: unknown[]): unknown {
    this.#hasSetUp = true;
    if (!this.connection.isDeferred && !this.#withholdsWrites)
      return this.#driver.real.query.apply(this.#client, args);
    return this.#submit(args, (query) => {
      const { name, access } = this.#describe(query);
      const isGuarded = this.#withholdsWrites && access !== "control";
      if (isGuarded && access === "write") return answer(query, Promise.resolve([restoredResult([], name)]));
      if (isGuarded) this.awaitOnOpen(this.#send({ text: "BEGIN READ ONLY" }));
      const results = this.#send(query);
      this.awaitOnOpen(isGuarded ? this.#send({ text: "ROLLBACK" }) : results.catch(() => {}));
      answer(query, results);
    });
  }

  awaitOnOpen(work: unknown): void {
    const promise = Promise.resolve(work);
    promise.catch(() => {});
    if (this.connection.isDeferred) this.#settingUp.add(promise);
  }

  noteParser(oid: number): void {
    if (this.#hasSetUp) this.#lateTypes.add(oid);
  }

  /** The real connection's events come in no run. */
  emitToProgram(event: string | symbol, emit: () => boolean): boolean {
    if (event === "connect" && this.#opening) return false;
    const inRun = () => {
      if (event === "notification" && this.#client.listenerCount(event) > 0)
        currentScope()?.blocked({ what: "notification", target: "LISTEN", via: "pg" });
      return emit();
    };
    return this.user ? this.user.runInAsyncScope(inRun) : emit();
  }

  async #open(): Promise<void> {
    const client = this.#client;
    // The driver itself then says that the client was closed.
    if (client._ending) return;
    try {
      await this.#driver.real.connect.call(client);
      for (const work of this.#settingUp) {
        await work;
        await nextTurn();
      }
    } catch (error) {
      // A pool drops such a client.
      client._queryable = false;
      throw error;
    }
  }

  /** Reads the arguments of `client.query` as the driver does, and returns what it would. */
  #submit(args: unknown[], start: (query: Submittable) => void): unknown {
    const [config, ...rest] = args;
    const isSubmittable = isRecord(config) && typeof config.submit === "function";
    const query = isSubmittable ? (config as unknown as Submittable) : new this.#driver.Query(...args);
    const begin = (callback: Callback | undefined) => {
      query.callback = callback;
      if (query._result) query._result._types ??= this.#client._types;
      start(query);
    };
    if (isSubmittable) {
      begin(query.callback ?? (rest.find((arg) => typeof arg === "function") as Callback | undefined));
      return query;
    }
    if (query.callback && typeof query.callback !== "function")
      throw new TypeError("callback is not a function");
    query.query_timeout = (config as Submittable).query_timeout;
    return promiseOrCallback(this.#client._Promise, query.callback, begin);
  }

  #describe({ text: given, name, values }: Submittable): Query {
    if (name && given) this.#prepared.set(name, given);
    const text = String(given ?? this.#prepared.get(name ?? "") ?? `EXECUTE ${name}`);
    const params = Array.isArray(values) && values.length > 0 ? values.map(parameterOf) : undefined;
    return { ...meaningOfSql(text, "postgres"), text, params };
  }

  #noteServed({ change }: Query): void {
    if (change === "begin") this.#client._txStatus = "T";
    if (change === "commit" || change === "rollback") this.#client._txStatus = "I";
  }

  #lateParsers({ _result }: Submittable): Map<number, Parser> {
    const types = this.#client._types;
    const late = _result._types === types ? [...this.#lateTypes] : [];
    return new Map(late.map((oid) => [oid, types.getTypeParser(oid)]));
  }

  /** Really sends a query, and leaves its rows unparsed. */
  #send(config: Partial<Submittable>): Promise<RawResult[]> {
    return new Promise((resolve, reject) => {
      const results: RawResult[] = [];
      let open: RawResult | undefined;
      const callback: Callback = (error) => (error ? reject(error) : resolve(results));
      const query = new this.#driver.Query({ ...config, callback });
      const complete = query.handleCommandComplete;
      query.query_timeout = config.query_timeout;
      query.handleRowDescription = ({ fields }) => {
        open = { command: "", fields, rows: [] };
      };
      query.handleDataRow = ({ fields }) => open?.rows.push(fields);
      query.handleCommandComplete = (message, connection) => {
        results.push({ fields: [], rows: [], ...open, command: message.text });
        open = undefined;
        complete.call(query, message, connection);
      };
      this.#driver.real.query.call(this.#client, query);
    });
  }

  /** The program's cursor gets a connection that answers from steps. A second cursor reads from the server. */
  #readInPages(submitted: Submittable, cursor: PgCursor): void {
    const asked = this.#describe(cursor);
    const { text, values } = cursor;
    let real: PgCursor | undefined;
    const pages = new Cursor<RawResult>(this.connection, {
      ...asked,
      next: (count) =>
        new Promise((resolve, reject) => {
          if (!real) {
            const RealCursor = cursor.constructor as new (...args: unknown[]) => PgCursor;
            real = new RealCursor(text, values, { rowMode: "array", types: UNPARSED });
            this.#driver.real.query.call(this.#client, real);
          }
          real.read(Number.isFinite(count) ? count : 0, (error, rows, result) => {
            if (error) return reject(error);
            const { fields = [], command, rowCount } = (result ?? {}) as Record<string, never>;
            resolve({
              command: command ? `${command} ${rowCount ?? ""}` : "",
              fields,
              rows: rows as unknown[][],
            });
          });
        }),
      all: async () => (await this.#send({ text, values }))[0] ?? restoredResult([], asked.name),
      store: (page) => storedResult(page, this.#lateParsers(cursor)),
      restore: (stored) => restoredResult(stored, asked.name),
    });

    let reading: Promise<unknown> = Promise.resolve();
    let hasFailed = false;
    function give(page: RawResult, count: number): void {
      if (page.fields.length > 0) cursor._result.addFields(describedFields(cursor, page));
      for (const fields of page.rows) submitted.handleDataRow({ fields });
      if (page.rows.length < count)
        submitted.handleCommandComplete({ text: page.command || "SELECT" }, connection);
      else submitted.handlePortalSuspended(connection);
    }
    const connection = Object.assign(new EventEmitter(), NO_CONNECTION, {
      execute({ rows }: { rows: number }) {
        const count = rows || Infinity;
        reading = reading
          .then(() => pages.read(count))
          .then((page) => give(page, count))
          .catch((error: unknown) => {
            hasFailed = true;
            outsidePromise(() => submitted.handleError(error, connection));
          });
      },
      sync() {
        const close = (done: Callback) =>
          real && !hasFailed ? asDriver(() => real?.close(done)) : done(null);
        void reading
          .then(() => new Promise(close))
          .then(() =>
            outsidePromise(() => {
              if (!hasFailed) submitted.handleReadyForQuery(connection);
              connection.emit("readyForQuery");
            }),
          );
      },
      close() {
        // A cursor that has failed waits for this when it is closed.
        if (hasFailed) setImmediate(() => connection.emit("readyForQuery"));
      },
    });
    submitted.submit(connection);
    cursor._shiftQueue();
  }

  /** A stream of `COPY`, or any other class that speaks the protocol itself. */
  #sendUncaptured(query: Submittable): void {
    const asked = this.#describe(query);
    const target = query.text ? asked.name : (query as object).constructor.name;
    const fail = (error: unknown) => outsidePromise(() => query.handleError(error, NO_CONNECTION));
    if (currentScope()?.blocked({ what: "statement", target, via: "pg" }))
      return fail(new Error(`Retake's replay blocked ${target}`));
    // Its handlers are called from the socket, and go on to call the program.
    const context = new AsyncResource("retake.pg");
    for (const name of ["handleError", "handleCommandComplete", "handleReadyForQuery", "handleCopyData"]) {
      const handler: unknown = Reflect.get(query, name);
      if (typeof handler === "function") Reflect.set(query, name, context.bind(handler.bind(query)));
    }
    const send = () => void this.#driver.real.query.call(this.#client, query);
    unobserved(() => this.connection.query({ ...asked, access: "write", send })).catch(fail);
  }
}

const ignore = () => {};
const NO_CONNECTION = { parse: ignore, bind: ignore, describe: ignore, flush: ignore, sync: ignore };
const UNPARSED: Types = { getTypeParser: () => (raw) => raw };

function isCursor(value: unknown): value is PgCursor {
  return isRecord(value) && typeof value._shiftQueue === "function" && typeof value.read === "function";
}

/** Gives a query the server's messages, so that the program's own parsers and row mode make its result. */
function answer(query: Submittable, results: Promise<RawResult[]>): void {
  function give(all: RawResult[]): void {
    for (const result of all) {
      if (result.fields.length > 0) query.handleRowDescription({ fields: describedFields(query, result) });
      for (const fields of result.rows) query.handleDataRow({ fields });
      query.handleCommandComplete({ text: result.command || "SELECT" }, NO_CONNECTION);
    }
    query.handleReadyForQuery(NO_CONNECTION);
  }
  results.then(
    (all) => outsidePromise(() => give(all)),
    (error: unknown) => outsidePromise(() => query.handleError(error, NO_CONNECTION)),
  );
}

/** What a callback of the program throws must be an uncaught exception, as it is with the driver. */
function outsidePromise(work: () => void): void {
  queueMicrotask(work);
}

function promiseOrCallback(
  Class: PromiseConstructor | undefined,
  callback: Callback | undefined,
  start: (done: Callback) => void,
): Promise<unknown> | undefined {
  if (callback) return void start(callback);
  return new (Class ?? Promise)((resolve, reject) => {
    start((error, result) => (error ? reject(error) : resolve(result)));
  }).catch((error: unknown) => {
    // The driver does this too, so that the stack leads to the program.
    if (error instanceof Error) Error.captureStackTrace(error);
    throw error;
  });
}

function parameterOf(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(parameterOf);
  const custom = (value as { toPostgres?: unknown } | null | undefined)?.toPostgres;
  return typeof custom === "function" ? parameterOf(custom.call(value, parameterOf)) : (value ?? null);
}

/** A column, as the driver's class of this name has it. */
class Field {
  name = "";
  tableID = 0;
  columnID = 0;
  dataTypeID = 0;
  dataTypeSize = -1;
  dataTypeModifier = -1;
  format = "text";
}

/** One result as the server sent it. `command` is its tag, as in `INSERT 0 1`. */
interface RawResult {
  command: string;
  fields: Field[];
  rows: unknown[][];
  /** The types whose values are already parsed. */
  parsed?: number[] | undefined;
}

type StoredField = [
  name: string,
  type: number,
  table: number,
  column: number,
  size: number,
  modifier: number,
  format?: string,
];

interface StoredResult {
  command: string;
  fields?: StoredField[];
  rows: Record<string, unknown>[];
  parsed?: number[];
}

const TYPE = { bool: 16, bytea: 17, int2: 21, int4: 23, text: 25, float8: 701, byteaList: 1001, jsonb: 3802 };
const HEX_ITEM = /"\\\\x([\da-f]*)"/g;

function describedFields({ _result: result }: Submittable, { fields, parsed }: RawResult): Field[] {
  const types = result._types;
  if (parsed && types)
    result._types = {
      getTypeParser: (oid, format) => (parsed.includes(oid) ? UNPARSED : types).getTypeParser(oid, format),
    };
  return fields;
}

/** Values stay the server's text, but for those that are easier to read, search and redact in another form. */
function storedResult({ command, fields, rows }: RawResult, lateParsers: Map<number, Parser>): StoredResult {
  const keys = keysOf(fields);
  const parsers = fields.map(({ dataTypeID, format }): Parser => {
    const readable: Parser = (raw) => (format === "text" ? readableValue(raw as string, dataTypeID) : raw);
    return lateParsers.get(dataTypeID) ?? readable;
  });
  const parsed = [...lateParsers.keys()].filter((oid) => fields.some(({ dataTypeID }) => dataTypeID === oid));
  const storedField = (field: Field): StoredField => {
    const { name, dataTypeID, tableID, columnID, dataTypeSize, dataTypeModifier, format } = field;
    const stored: StoredField = [name, dataTypeID, tableID, columnID, dataTypeSize, dataTypeModifier];
    if (format !== "text") stored.push(format);
    return stored;
  };
  return {
    command,
    ...(fields.length > 0 && { fields: fields.map(storedField) }),
    rows: rows.map((row) =>
      Object.fromEntries(keys.map((key, at) => [key, row[at] === null ? null : parsers[at]?.(row[at])])),
    ),
    ...(parsed.length > 0 && { parsed }),
  };
}

/** `stored` may also be what a fork gave: nothing, a list of rows, one row, or an object with `rows`. */
function restoredResult(stored: unknown, name: string): RawResult {
  const isWhole = isRecord(stored) && Array.isArray(stored.rows);
  const given = (isWhole
    ? stored
    : { rows: [stored].flat().filter(isRecord) }) as unknown as Partial<StoredResult> &
    Pick<StoredResult, "rows"> & { rowCount?: number };
  const { rows, parsed, rowCount = rows.length } = given;
  const fields = (given.fields ?? guessedFields(rows)).map((field) => {
    const [name, dataTypeID, tableID, columnID, dataTypeSize, dataTypeModifier, format = "text"] = field;
    return Object.assign(new Field(), {
      name,
      tableID,
      columnID,
      dataTypeID,
      dataTypeSize,
      dataTypeModifier,
      format,
    });
  });
  const keys = keysOf(fields);
  const verb = name.split(" ", 1).join();
  return {
    command: given.command ?? (stored === undefined ? verb : `${verb} ${rowCount}`),
    fields,
    parsed,
    rows: rows.map((row) =>
      fields.map(({ dataTypeID }, at) => {
        const value = row[keys[at] ?? ""] ?? null;
        return value === null || parsed?.includes(dataTypeID) ? value : rawValue(value, dataTypeID);
      }),
    ),
  };
}

function guessedFields(rows: Record<string, unknown>[]): StoredField[] {
  return [...new Set(rows.flatMap(Object.keys))].map((name) => {
    const values = rows.map((row) => row[name] ?? null).filter((value) => value !== null);
    const are = (type: string) => values.every((value) => typeof value === type);
    const type = are("string")
      ? TYPE.text
      : are("number")
        ? TYPE.float8
        : are("boolean")
          ? TYPE.bool
          : TYPE.jsonb;
    return [name, type, 0, 0, -1, -1];
  });
}

function readableValue(raw: string, type: number): unknown {
  if (type === TYPE.bool) return raw === "t";
  if (type === TYPE.int2 || type === TYPE.int4) return Number(raw);
  if (type === TYPE.bytea && raw.startsWith("\\x")) return Buffer.from(raw.slice(2), "hex");
  if (type !== TYPE.byteaList || !/^[{},]*$/.test(raw.replace(HEX_ITEM, "").replaceAll("NULL", "")))
    return raw;
  const json = raw
    .replace(HEX_ITEM, '"$1"')
    .replaceAll("{", "[")
    .replaceAll("}", "]")
    .replaceAll("NULL", "null");
  return JSON.parse(json, (_key, item: unknown) =>
    typeof item === "string" ? Buffer.from(item, "hex") : item,
  );
}

function rawValue(value: unknown, type: number): string {
  if (Buffer.isBuffer(value)) return `\\x${value.toString("hex")}`;
  if (type === TYPE.byteaList && Array.isArray(value)) {
    const itemOf = (item: unknown) =>
      item === null ? "NULL" : Buffer.isBuffer(item) ? `"\\${rawValue(item, type)}"` : rawValue(item, type);
    return `{${value.map(itemOf).join(",")}}`;
  }
  if (type === TYPE.bool && typeof value === "boolean") return value ? "t" : "f";
  return typeof value === "string" ? value : JSON.stringify(value);
}
