// postgres.js. Tested on 3.4 (ES modules and CommonJS) and 4.4.
//
// What a bundle must expose, which `inBundle` below finds. The class `Query` is enough to record. To replay with no
// server, version 3 also needs each `sql` that `Postgres` returns, and version 4 needs `Pool` to be replaceable.
// Instances from custom types and transforms, and listeners, need `parseOptions` to be replaceable.
import { AsyncResource } from "node:async_hooks";
import fs from "node:fs";
import { isRecord } from "../../base/json.ts";
import type { ErrorClass } from "../../tape/values.ts";
import { collectClasses, type Patch, type PatchedModule, wrapOnce } from "../patching/patch.ts";
import { currentScope } from "../scope.ts";
import { keyedRows, listedRows } from "./column-keys.ts";
import { asDriver, Connection, defersConnections } from "./connection.ts";
import { noteConversion, withConversions, withoutConversions } from "./conversions.ts";
import { Cursor } from "./cursor.ts";
import { connectOrFail } from "./failed-connection.ts";
import { meaningOfSql } from "./sql.ts";
import type { Query as Asked, Sending } from "./statement.ts";

type Convert = (...input: unknown[]) => unknown;
type Handler = ((query: Query) => void) & { debug?: unknown; options?: Options };

interface Options {
  max: number;
  types: Record<string, { from?: unknown; parse?: Convert }>;
  parsers?: Record<string, Convert | undefined>;
  transform: { undefined?: unknown; column: object; value?: { from?: Convert }; row?: { from?: Convert } };
  connection?: { replication?: unknown };
  onnotify?: Convert | undefined;
}

interface Query extends Promise<unknown> {
  constructor: new (strings: readonly string[], args: unknown[], handler: Handler) => Query;
  strings: readonly string[];
  args: unknown[];
  tagged: boolean;
  handler: Handler;
  options: { simple?: boolean; onexecute?: ((connection: Connection3) => unknown) | undefined };
  executed: boolean;
  active: boolean;
  cancelled?: unknown;
  isRaw?: true | "values";
  onlyDescribe?: boolean;
  streaming?: boolean;
  cursorRows?: number;
  cursorFn?(rows: Result): unknown;
  forEachFn?(row: unknown, result: unknown): void;
  resolve(result: unknown): void;
  reject(error: unknown): void;
  cancel(): Promise<unknown> | undefined;
  handle(): unknown;
  cursor(): AsyncIterable<unknown>;
  /** Version 3. The driver's own queries, such as the one for array types, have none. */
  canceller?: unknown;
  /** Version 4. */
  run?(): void;
  build?(): { text: string; values: unknown[] };
  parts?: Query[];
}

/** How the copy of a query that is sent gives its rows. */
type Changes = Pick<Query, "cursorRows" | "cursorFn" | "forEachFn">;

/** Sends a copy of the program's query. `inBatch` makes it read-only by itself. */
type Send = (changes: Changes, inBatch?: boolean) => Promise<unknown>;

/** A real connection that no other statements use. */
interface Lease {
  send(query: Query): void;
  release(): void;
}

/** The real pool of one `postgres()`. Without the preload only `send` may be known. */
interface Pool {
  send(query: Query): void;
  lease?(): Promise<Lease>;
  options?: Options;
  errors?: ErrorClass[];
  /** The statements that have no answer yet. */
  pending: Set<Promise<unknown>>;
  /** Given where there is no `lease`, and so no way to tell whose transaction a statement is in. */
  transactions?: { unsent: number };
  /** The session of a pool with one connection, on which a program may open transactions by itself. */
  only?: Session;
}

/** What a statement gave. `forEach` takes `rows` out of the result, and gets them even if an `error` follows. */
interface Answer {
  result?: unknown;
  rows?: unknown[];
  error?: unknown;
}

interface Column {
  name: string;
  type: number;
  table: number;
  number: number;
}

interface Stored {
  command?: string | null;
  rowCount?: number | null;
  keyed?: true;
  rows?: unknown[];
  columns?: Column[] | null;
  types?: number[] | undefined;
  results?: Stored[];
  error?: unknown;
}

/** Like the driver's own class, which it does not export. */
class Result extends Array<unknown> {
  declare command: string | null;
  declare count: number | null;
  declare columns: Column[] | null;
  declare statement: { types?: number[] } | null;

  static override get [Symbol.species]() {
    return Array;
  }
}
Object.defineProperty(Result, "name", { value: "Result" });

const COPIED_FIELDS = ["canceller", "isRaw", "onlyDescribe", "untransformed", "ownParsers", "built"];
const DRIVER = "postgres";
const CLIENT_STREAM = /\bstd(in|out)\b/i;
const READ_ONLY_TRANSACTION = "25006";

const errorClasses: ErrorClass[] = [];

/** The statements of a transaction or a reserved connection, or one statement that the pool may send anywhere. */
class Session {
  readonly connection: Connection;
  lease: Lease | undefined;
  readonly #pool: Pool;
  readonly #pending = new Set<Promise<unknown>>();
  /** Any query of the program, whose class and handler the session's own statements take. */
  #sample: Query | undefined;
  #isReleased = false;

  constructor(pool: Pool) {
    this.#pool = pool;
    let isBorrowed = false;
    this.connection = new Connection({
      driver: DRIVER,
      errors: pool.errors ?? errorClasses,
      open: async () => {
        if (this.#isReleased) throw new Error("The transaction or reserved connection has ended");
        this.lease = await pool.lease?.();
      },
      beginReadOnly: async (isInTransaction) => {
        if (!pool.lease) return;
        if (isInTransaction) return this.#control("savepoint retake; set local transaction_read_only = on");
        isBorrowed = !this.lease;
        this.lease ??= await pool.lease();
        return this.#control("begin read only");
      },
      endReadOnly: async (isInTransaction) => {
        try {
          await this.#control(isInTransaction ? "rollback to retake; release retake" : "rollback");
        } finally {
          if (isBorrowed) {
            this.lease?.release();
            [this.lease, isBorrowed] = [undefined, false];
          }
        }
      },
      isReadOnlyError: (error) => isRecord(error) && error.code === READ_ONLY_TRANSACTION,
    });
  }

  /** Answers a query of the program. The driver gets a copy of it, and only if the step is live. */
  issue(query: Query): Promise<void> {
    this.#sample = query;
    const asked = describe(query, this.#pool.options);
    if (this.#pool.options?.connection?.replication) return this.#passOn(query, asked, "START_REPLICATION");
    if (query.streaming || (asked.name.startsWith("COPY") && CLIENT_STREAM.test(asked.text)))
      return this.#passOn(query, asked, asked.name);

    let copy: Query | undefined;
    let isCancelled = false;
    query.active = true;
    query.cancel = () => {
      isCancelled = true;
      return asDriver(() => copy?.cancel()) ?? Promise.resolve();
    };
    const send: Send = (changes, inBatch) => {
      const own = copyOf(query, changes);
      copy = inBatch ? readOnlyBatch(own) : own;
      const result = this.#send(copy);
      if (isCancelled) copy.cancel()?.catch(() => {});
      return inBatch ? result.then((results) => (results as unknown[])[1]) : result;
    };
    const { transactions } = this.#pool;
    if (transactions && asked.change === "begin") transactions.unsent++;
    const answered = query.cursorFn
      ? this.#readPages(query, asked, send)
      : this.#readWhole(query, asked, send);
    if (transactions?.unsent && (asked.change === "commit" || asked.change === "rollback"))
      void Promise.allSettled([answered]).then(() => transactions.unsent--);
    return answered.then(
      (result) => resolve(query, result),
      (error: unknown) => reject(query, asDriverError(error, query, asked, this.#pool)),
    );
  }

  release(): void {
    const release = () => {
      this.#isReleased = true;
      asDriver(() => this.lease?.release());
    };
    // Only a recording has already given its statements to the driver.
    if (defersConnections() || this.connection.isDeferred)
      void Promise.allSettled(this.#pending).then(release);
    else release();
  }

  async #readWhole(query: Query, asked: Asked, send: Send) {
    const answer = await this.#awaiting(
      this.connection.query<Answer>({
        ...asked,
        send: (how) => {
          const needsBatch = !this.#pool.lease && this.#checkWithoutLease(query, asked, how);
          if (!query.forEachFn) return send({}, needsBatch).then((result) => ({ result }));
          const rows: unknown[] = [];
          let current: unknown;
          const forEachFn = (row: unknown, result: unknown) => {
            rows.push(row);
            current = result;
          };
          return send({ forEachFn }).then(
            (result) => ({ result, rows }),
            (error: unknown) => (rows.length > 0 ? { result: current, rows, error } : Promise.reject(error)),
          );
        },
        store: ({ result, rows, error }) => ({
          ...store(result, rows),
          ...(error !== undefined && { error }),
        }),
        restore: (stored) => {
          const { error } = (stored ?? {}) as Stored;
          const result = restore(stored, asked, this.#pool.options) as Result;
          if (query.onlyDescribe) return { result: result.statement };
          const first = "command" in result ? result : (result as Result[])[0];
          return query.forEachFn ? { result, rows: first?.splice(0) ?? [], error } : { result };
        },
      }),
    );
    for (const row of answer.rows ?? []) query.forEachFn?.(row, answer.result);
    if (answer.error !== undefined) throw answer.error;
    return answer.result;
  }

  async #readPages(query: Query, asked: Asked, send: Send) {
    const close = closeValueOf(query);
    const size = query.cursorRows || Infinity;
    const { options } = this.#pool;
    const pageOf = (result: unknown) => ({ result: result as Result, rows: [...(result as Result)] });
    let real: Promise<unknown> | undefined;
    let onPage: (result: Result) => void;
    let resume: ((value?: unknown) => void) | undefined;
    // The last page has a command. It is taken from the query's result, since the commit may still fail.
    const cursorFn = (result: Result) => {
      if (result.command) return undefined;
      onPage(result);
      return new Promise((resolve) => {
        resume = resolve;
      });
    };
    const cursor = new Cursor(this.connection, {
      ...asked,
      next: () =>
        new Promise((resolve, reject) => {
          onPage = resolve;
          real ??= send({ cursorFn, cursorRows: query.cursorRows ?? 1 });
          real.then(resolve, reject);
          resume?.();
        }).then(pageOf),
      all: () => send({}, !this.#pool.lease).then(pageOf),
      store: ({ result, rows }) => store(result, rows),
      restore: (stored) => pageOf(restore(stored, asked, options)),
    });

    try {
      for (;;) {
        const { result, rows } = await this.#awaiting(cursor.read(size));
        // A fork cuts its pages from the whole result.
        const page = rows.length === result.length ? result : resultOf(rows, store(result), asked, options);
        const isClosed = rows.length > 0 && (await query.cursorFn?.(page)) === (await close);
        if (isClosed || rows.length < size) return page;
      }
    } finally {
      resume?.(await close);
      await real?.catch(() => {});
    }
  }

  /** A statement whose data is streamed is no step. The driver gets the program's own query. */
  async #passOn(query: Query, asked: Asked, target: string): Promise<void> {
    try {
      if (currentScope()?.blocked({ what: "statement", target, via: DRIVER }))
        throw new Error(`Retake's replay blocked ${target}`);
      const send = () => (this.lease ?? this.#pool).send(query);
      await asDriver(() => this.connection.query({ ...asked, access: "write", send }));
    } catch (error) {
      query.reject(error);
    }
  }

  /** Returns whether the statement must be sent in a read-only batch. */
  #checkWithoutLease(query: Query, { text, change }: Asked, { isReadOnly, refuse }: Sending): boolean {
    const { transactions = { unsent: 0 } } = this.#pool;
    if (change === "begin") transactions.unsent--;
    else if (!isReadOnly && transactions.unsent > 0 && defersConnections())
      refuse(`${LOADED_FIRST}, so a transaction whose BEGIN was not sent cannot go on`);
    if (!isReadOnly || query.onlyDescribe) return false;
    if (query.forEachFn || query.parts || /;\s*\S/.test(text))
      refuse(`${LOADED_FIRST}, so this statement cannot be made read-only`);
    return true;
  }

  #awaiting<Value>(answer: Promise<Value>): Promise<Value> {
    const sets = [this.#pending, this.#pool.pending];
    const forget = () => sets.map((set) => set.delete(answer));
    for (const set of sets) set.add(answer);
    answer.then(forget, forget);
    return answer;
  }

  #control(text: string): Promise<unknown> | undefined {
    return this.#sample && this.#pool.lease && this.#send(simpleQuery(this.#sample, text));
  }

  #send(query: Query): Promise<unknown> {
    const result = settled(query);
    (this.lease ?? this.#pool).send(query);
    return result;
  }
}

const LOADED_FIRST = "postgres.js was loaded before Retake";

function issueInPool(pool: Pool, query: Query): void {
  if (pool.options?.max === 1) pool.only ??= new Session(pool);
  void (pool.only ?? new Session(pool)).issue(query);
}

/** A session for a transaction or a reserved connection. `take` is called unless the connection is deferred. */
function leasedSession(pool: Pool, take: () => Promise<Lease>): Promise<Session> {
  const session = new Session(pool);
  async function connect(): Promise<void> {
    if (!session.connection.defer()) session.lease = await asDriver(take);
  }
  return new Promise((resolve, reject) => {
    connectOrFail(
      { driver: DRIVER, errors: pool.errors },
      (done) => void connect().then(() => done(null), done),
      (error) => (error ? reject(error) : resolve(session)),
    );
  });
}

/** The driver waits for its statements before it ends, and so must a program whose statements are served. */
async function endAfterPending(pool: Pool, end: () => Promise<unknown>): Promise<void> {
  if (defersConnections()) {
    // A query starts one microtask after it is awaited.
    await undefined;
    await Promise.allSettled(pool.pending);
  }
  await asDriver(end);
  await Promise.allSettled(pool.pending);
}

/** A query that has not been run, and that only its caller passes to the driver. */
function copyOf(query: Query, changes: Changes): Query {
  const copy = new query.constructor(query.strings, query.args, query.handler);
  for (const field of COPIED_FIELDS) if (field in query) Reflect.set(copy, field, Reflect.get(query, field));
  if (query.parts) copy.parts = query.parts.map((part) => copyOf(part, {}));
  return Object.assign(
    copy,
    { executed: true, options: { ...query.options, onexecute: undefined } },
    changes,
  );
}

function simpleQuery(sample: Query, text: string): Query {
  const query = new sample.constructor([text], [], sample.handler);
  return Object.assign(query, { executed: true, options: { simple: true } });
}

/** A batch of version 4 is one transaction, which needs no connection of its own. */
function readOnlyBatch(query: Query): Query {
  const setting = simpleQuery(query, "select set_config('transaction_read_only', 'on', true)");
  // The batch rejects with the error of its parts.
  for (const part of [setting, query]) settled(part).catch(() => {});
  return Object.assign(simpleQuery(query, ""), { parts: [setting, query] });
}

/** The driver's `CLOSE`, which ends a cursor. A bundle has no name for it, but leaving a cursor's loop gives it. */
function closeValueOf(sample: Query): unknown {
  const query = Object.assign(simpleQuery(sample, ""), { active: true });
  const pages = query.cursor()[Symbol.asyncIterator]();
  void pages.next();
  const close = query.cursorFn?.(new Result());
  void pages.return?.();
  return close;
}

/** The query's own `then` would change the stack of an error. */
function settled(query: Query): Promise<unknown> {
  return Promise.prototype.then.call(query);
}

function resolve(query: Query, result: unknown): void {
  for (const [index, part] of query.parts?.entries() ?? []) part.resolve((result as unknown[])[index]);
  query.resolve(result);
}

function reject(query: Query, error: unknown): void {
  for (const part of query.parts ?? []) {
    settled(part).catch(() => {});
    part.reject(error);
  }
  query.reject(error);
}

/** A served error lacks the driver's hidden fields, and its class if a bundle now gives that another name. */
function asDriverError(error: unknown, { args }: Query, { text, params = [] }: Asked, pool: Pool): unknown {
  if (!(error instanceof Error) || !("code" in error) || "query" in error) return error;
  if ("severity" in error && pool.errors?.[0]) Object.setPrototypeOf(error, pool.errors[0].prototype);
  for (const [name, value] of Object.entries({ query: text, parameters: params, args, types: [] }))
    Reflect.defineProperty(error, name, { value, configurable: true, writable: true });
  return error;
}

function describe(query: Query, options: Options | undefined): Asked {
  const parts = (query.parts ?? [query]).map((part) => build(part, options));
  const text = parts.map((part) => part.text).join(";\n");
  const values = parts.map((part) => part.values);
  const meaning = meaningOfSql(text, "postgres");
  const form = {
    ...(query.isRaw && { rows: query.isRaw === true ? "raw" : "values" }),
    ...(query.onlyDescribe && { describe: true }),
    ...(query.parts && { batch: true }),
  };
  return {
    ...(query.onlyDescribe ? { name: meaning.name, access: "read" } : meaning),
    text,
    params: values.every((list) => list.length === 0) ? undefined : query.parts ? values : values[0],
    options: Object.keys(form).length > 0 ? form : undefined,
  };
}

function build(query: Query, options: Options | undefined): { text: string; values: unknown[] } {
  try {
    return query.build?.() ?? build3(query, options ?? { transform: { column: {} } });
  } catch {
    // The driver fails in the same way, and its error is the step's result.
    return { text: query.strings.join("?"), values: [] };
  }
}

/** Version 3 builds a statement only once it has a connection. */
function build3(query: Query, options: Pick<Options, "transform">): { text: string; values: unknown[] } {
  type Helper = { value: unknown; type?: unknown; build?(...args: unknown[]): unknown };
  const values: unknown[] = [];
  const types: unknown[] = [];
  const isQuery = (value: unknown): value is Query => value instanceof query.constructor;
  const isHelper = (value: unknown): value is Helper =>
    isRecord(value) && typeof value.finally === "function";

  function parameter(arg: unknown): string {
    const value = isHelper(arg) ? arg.value : arg;
    types.push(0);
    return `$${values.push(value === undefined ? options.transform.undefined : value)}`;
  }
  function part(before: string, arg: unknown): unknown {
    if (isQuery(arg)) return textOf(arg);
    if (Array.isArray(arg) && isQuery(arg[0])) return arg.map((item) => ` ${textOf(item)}`).join("");
    if (!isHelper(arg) || "type" in arg) return parameter(arg);
    return arg.build ? arg.build(before, values, types, options) : arg.value;
  }
  function textOf({ strings, args }: Query): string {
    return strings.reduce((text, string, index) => `${text}${part(text, args[index - 1])}${string}`);
  }

  const text = textOf(query);
  if (!query.tagged) for (const arg of query.args) parameter(arg);
  return { text, values };
}

/** `rows` are given where they are not those of `result`. */
function store(result: unknown, rows?: unknown[]): Stored {
  // Several statements, or a batch, give a plain list of results. A description is no list.
  if (Array.isArray(result) && !("command" in result))
    return { results: result.map((one, index) => store(one, index === 0 ? rows : undefined)) };
  const { command, count, columns, statement = result as Result["statement"] } = result as Result;
  const given = Array.isArray(result) ? (rows ?? result) : undefined;
  return {
    ...(given && { command, rowCount: count, ...keyedRows(withoutConversions(given), columns ?? []) }),
    columns: columns?.map(columnOf) ?? null,
    ...(statement?.types?.length && { types: statement.types }),
  };
}

function columnOf({ name, type, table, number }: Column): Column {
  return { name, table, number, type };
}

function restore(value: unknown, asked: Asked, options: Options | undefined): unknown {
  const stored = (Array.isArray(value) ? { rows: value } : (value ?? {})) as Stored;
  if (stored.results) return stored.results.map((one) => restore(one, asked, options));
  const { rows: given = [], keyed, columns } = stored;
  const wereLists = keyed || (asked.options?.rows !== undefined && columns === undefined);
  const rows = withConversions(wereLists ? listedRows(given, columns) : given, (name, input) => {
    const convert = options && convertersOf(options).get(name);
    return convert ? convert(...input) : input[0];
  });
  return resultOf(rows, stored, asked, options);
}

function resultOf(rows: unknown[], stored: Stored, asked: Asked, options: Options | undefined): Result {
  const {
    command = asked.name.split(" ")[0],
    rowCount: count = stored.rows?.length ?? null,
    types = [],
  } = stored;
  const columns = stored.columns?.map(({ name, ...column }) => {
    return { name, parser: options?.parsers?.[column.type], ...column };
  });
  const statement = { string: asked.text, types, name: "", columns };
  const result = new Result();
  for (const row of rows) result.push(row);
  // The real `state` holds the key that cancels a connection's statements.
  const state = { pid: 0, secret: 0 };
  for (const [name, value] of Object.entries({ count, state, command, columns: columns ?? null, statement }))
    Object.defineProperty(result, name, { value, writable: true });
  return result;
}

function convertersOf({ types, transform }: Options): Map<string, Convert | undefined> {
  return new Map([
    ...Object.entries(types).map(([name, type]) => [`types.${name}`, type.parse] as const),
    ["transform.value", transform.value?.from],
    ["transform.row", transform.row?.from],
  ]);
}

/** Wraps the program's own functions among the options. */
function watchOptions(module: PatchedModule): void {
  const noting = (name: string, convert: Convert): Convert => {
    return (...input) => {
      const result = convert(...input);
      noteConversion(name, result, () => (input[1] ? [input[0], columnOf(input[1] as Column)] : input));
      return result;
    };
  };
  module.replace<(...args: unknown[]) => Options>("parseOptions", (parseOptions) => (given, ...rest) => {
    const options = parseOptions(given, ...rest);
    const { onnotify } = options;
    // Notifications come from the socket, in no run.
    options.onnotify &&= AsyncResource.bind((...args: unknown[]) => {
      currentScope()?.blocked({ what: "notification", target: "LISTEN", via: DRIVER });
      return onnotify?.(...args);
    });
    // A pool for LISTEN or replication gets options that are already parsed.
    if (options === given) return options;
    const { parsers, transform } = options;
    options.types = { ...options.types };
    for (const [name, type] of Object.entries(options.types)) {
      if (!type.parse) continue;
      const parse = noting(`types.${name}`, type.parse);
      for (const oid of [type.from].flat().map(String))
        if (parsers?.[oid] === type.parse) parsers[oid] = parse;
      options.types[name] = { ...type, parse };
    }
    for (const name of ["value", "row"] as const) {
      const step = transform[name];
      if (step?.from) step.from = noting(`transform.${name}`, step.from);
    }
    return options;
  });
}

// Version 3 keeps its pool in a closure, so its statements are taken from `Query`.

interface Connection3 {
  queue: { remove(connection: Connection3): unknown };
  idleTimer: { cancel(): void };
  /** Called when it has answered all that it was sent. Without `release`, a transaction's end frees it. */
  reserved?: (() => void) & { release?: boolean };
  onclose?(error: unknown): void;
  /** False if it can take no more for now. */
  execute(query: Query): unknown;
}

interface Sql3 {
  (...args: unknown[]): unknown;
  options: Options;
  PostgresError: ErrorClass;
  unsafe(...args: unknown[]): Query;
  file(path: string, ...rest: unknown[]): Query;
  reserve(): Promise<Sql3 & { release(): void }>;
  end(options?: unknown): Promise<unknown>;
}

const NO_QUEUE = { remove() {} };
/** Only a transaction's handler watches for errors. It passes each query to the connection that `begin` was given. */
const TRANSACTION_HANDLER = /\.catch\(/;

/** The pool behind each handler. Version 4 has an entry only where `Pool` could not be replaced. */
const pools = new WeakMap<Handler, Pool>();
const reservedSessions = new WeakMap<object, Session>();

/** Takes the connection on which the pool sends the first query, as the driver's `begin` does. */
class Lease3 implements Lease {
  connection: Connection3 | undefined;
  onClose: ((error: unknown) => void) | undefined;
  readonly #sendToPool: Handler;
  readonly #waiting: Query[] = [];
  /** Set where the lease outlasts transactions. It is the query that gives the connection back. */
  readonly #last: Query | undefined;
  #isFull = true;
  #isReleased = false;
  #closed: { error: unknown } | undefined;

  constructor(sendToPool: Handler, last?: Query) {
    this.#sendToPool = sendToPool;
    this.#last = last;
  }

  send(query: Query): void {
    if (this.#closed) query.reject(this.#closed.error);
    else if (this.#isReleased) this.#sendToPool(query);
    else if (!this.connection) {
      query.options.onexecute = (connection) => this.#hold(connection);
      this.#sendToPool(query);
    } else if (this.#isFull) this.#waiting.push(query);
    else this.#isFull = !this.connection.execute(query);
  }

  release(): void {
    const reserved = this.connection?.reserved;
    if (this.#last && reserved && !this.#isReleased) {
      reserved.release = false;
      settled(this.#last).catch(() => {});
      this.connection?.execute(this.#last);
    }
    this.#isReleased = true;
  }

  #hold(connection: Connection3): void {
    this.connection = connection;
    connection.queue.remove(connection);
    connection.queue = NO_QUEUE;
    connection.reserved = () => {
      const next = this.#waiting.shift();
      this.#isFull = false;
      if (next) this.send(next);
    };
    connection.reserved.release = this.#last !== undefined;
    connection.onclose = (error) => {
      if (this.#isReleased) return;
      this.#closed = { error };
      for (const query of this.#waiting.splice(0)) query.reject(error);
      this.onClose?.(error);
    };
  }
}

function poolOf3(query: Query, handler: Handler): Pool {
  const known = pools.get(handler);
  if (known) return known;
  const pool: Pool = {
    send: handler,
    pending: new Set(),
    async lease() {
      const lease = new Lease3(handler, simpleQuery(query, "select 1"));
      // The pool does not name a connection whose socket is full.
      while (!lease.connection) {
        const first = simpleQuery(query, "select 1");
        lease.send(first);
        await settled(first);
      }
      return lease;
    },
  };
  pools.set(handler, pool);
  return pool;
}

function issue3(query: Query, handler: Handler): void {
  const pool = poolOf3(query, handler);
  const { onexecute } = query.options;
  if (!onexecute) {
    const session = reservedSessions.get(query);
    return session ? void session.issue(query) : issueInPool(pool, query);
  }

  // The driver's `begin` gets a stand-in for its connection, and sends the transaction's queries there.
  const session = new Session(pool);
  const standIn: Connection3 = {
    queue: NO_QUEUE,
    idleTimer: { cancel() {} },
    execute(next) {
      if (next.cancelled) return true;
      const isLast = /^(commit$|rollback$|prepare transaction ')/.test(next.strings[0] ?? "");
      void session.issue(next).then(() => isLast && session.release());
      return true;
    },
  };
  if (!session.connection.defer()) {
    session.lease = Object.assign(new Lease3(handler), {
      onClose: (error: unknown) => standIn.onclose?.(error),
    });
  }
  onexecute(standIn);
  standIn.queue.remove(standIn);
  void session.issue(query);
}

function captureQueries3(prototype: Query): void {
  wrapOnce(prototype, "handle", (handle) => {
    return function (this: Query) {
      const { handler } = this;
      const isProgram = this.canceller || this.cancelled;
      // A query that has no text yet is a file's.
      const isForPool =
        this.strings.length > 0 && (pools.has(handler) || !TRANSACTION_HANDLER.test(`${handler}`));
      if (!this.executed && isProgram && isForPool) {
        this.handler = Object.assign(() => void (this.cancelled || issue3(this, handler)), handler);
      }
      return handle.call(this);
    };
  });
}

/** Covers what does not begin with a query: files, reserved connections and the end. */
function capturePool3(sql: Sql3): void {
  const sample = sql.unsafe("");
  const { handler } = sample;
  const pool = Object.assign(poolOf3(sample, handler), { options: sql.options, errors: [sql.PostgresError] });
  const { file, reserve, end } = sql;

  sql.end = (options) => endAfterPending(pool, () => end(options));
  sql.file = (path, ...rest) => {
    const query = file(path, ...rest);
    query.handler = () =>
      fs.readFile(path, "utf8", (error, text) => {
        if (error) return query.reject(error);
        query.strings = [text];
        issue3(query, handler);
      });
    return query;
  };
  sql.reserve = async () => {
    const session = await leasedSession(pool, async () => {
      const real = await reserve();
      return { send: real.unsafe("").handler, release: real.release };
    });
    const inSession =
      (make: (...args: never[]) => unknown) =>
      (...args: never[]) => {
        const made = make(...args) as Query;
        reservedSessions.set(made, session);
        return made;
      };
    const reserved = inSession(sql) as unknown as Sql3;
    const shared = ["types", "typed", "array", "json"].map((name) => [name, Reflect.get(sql, name)]);
    return Object.assign(reserved, Object.fromEntries(shared), {
      unsafe: inSession(sql.unsafe),
      file: inSession(sql.file),
      notify: async (channel: string, payload: unknown) =>
        reserved`select pg_notify(${channel}, ${`${payload}`})`,
      release: () => session.release(),
    });
  };
}

/** `postgres()` binds `largeObject` to each new `sql`, just before it adds the pool's methods, of which `end` is last. */
function capturePools3(module: PatchedModule): void {
  const largeObject = module.read<{ bind(self: unknown, sql: Sql3): unknown }>("largeObject");
  wrapOnce(largeObject, "bind", (bind) => {
    return function (this: unknown, self, sql) {
      Object.defineProperty(sql, "end", {
        configurable: true,
        set(value: Sql3["end"]) {
          Object.defineProperty(sql, "end", { value, enumerable: true, writable: true });
          capturePool3(sql);
        },
      });
      return bind.call(this, self, sql);
    };
  });
}

// Version 4 has a pool object, which takes all statements and gives out leases.

interface Lease4 extends Lease {
  connection: object;
  /** Rejects when the connection is lost. */
  closed: Promise<unknown>;
  error?: unknown;
  cancel(): Promise<unknown>;
}

interface Pool4 {
  query(query: Query): void;
  lease(kind: string, handle?: object): Promise<Lease4>;
  end(options?: unknown): Promise<unknown>;
}

const capturedOptions = new WeakSet<Options>();

function capturePool4(real: Pool4, options: Options, errors: ErrorClass[]): Pool4 {
  const pool: Pool = {
    send: real.query,
    lease: () => real.lease("reserve"),
    options,
    errors,
    pending: new Set(),
  };
  capturedOptions.add(options);

  async function lease(kind: string, handle?: object): Promise<Lease4> {
    const session = await leasedSession(pool, () => real.lease(kind, handle));
    const taken = session.lease as Lease4 | undefined;
    return {
      connection: taken?.connection ?? { id: 0, closed: null },
      closed: taken?.closed ?? new Promise(() => {}),
      get error() {
        return taken?.error;
      },
      send: (query) => (query.cancelled ? real.query(query) : void session.issue(query)),
      cancel: () => asDriver(async () => (session.lease as Partial<Lease4> | undefined)?.cancel?.()),
      release: () => session.release(),
    };
  }

  return {
    ...real,
    lease,
    // The pool rejects a cancelled query without a connection.
    query: (query) => (query.cancelled ? real.query(query) : issueInPool(pool, query)),
    end: (given) => endAfterPending(pool, () => real.end(given)),
  };
}

/** For a pool that was made before Retake was loaded. */
function captureQueries4(prototype: Query): void {
  const counts = new WeakMap<Options, { unsent: number }>();
  wrapOnce(prototype, "run", (run) => {
    return function (this: Query) {
      const { handler } = this;
      const { options } = handler;
      const isFile = this.strings.length === 0 && !this.parts;
      if (!options || capturedOptions.has(options) || isFile || this.cancelled) return run.call(this);
      const transactions = counts.get(options) ?? { unsent: 0 };
      counts.set(options, transactions);
      const pool = pools.get(handler) ?? { send: handler, options, transactions, pending: new Set() };
      pools.set(handler, pool);
      issueInPool(pool, this);
    };
  });
}

/** Only in a bundle can the function that the program calls be replaced. */
function captureBundledPools3(module: PatchedModule): void {
  module.replace<(...args: unknown[]) => Sql3>("Postgres", (Postgres) => (...args) => {
    const sql = Postgres(...args);
    if (!sql.unsafe("").run) capturePool3(sql);
    return sql;
  });
}

const TWO_PARAMETERS = /\([\w$]+,\s*[\w$]+\)/;
const packages = ["postgres"];
const source = (name: string) => new RegExp(`^(cjs/)?src/${name}\\.js$`);

export const postgres: Patch[] = [
  collectClasses<ErrorClass>(
    {
      packages,
      file: source("errors"),
      names: ["PostgresError"],
      // Only version 4 has this method. Version 3's class comes from `sql`.
      inBundle: {
        marker: "(B) is not supported",
        classes: {
          PostgresError: { method: "toJSON", has: /\{\s*\.\.\.this,\s*message:\s*this\.message\s*\}/ },
        },
      },
    },
    (_, found) => errorClasses.push(found),
  ),
  {
    packages,
    file: source("query"),
    shape: [/class Query extends Promise/, /this\.handler\(this\)/],
    names: ["Query"],
    inBundle: { marker: "cursorRows", classes: { Query: { method: "cursor", has: /\.cursorRows\s*=/ } } },
    apply(module) {
      const Class = module.read<{ prototype: Query }>("Query");
      (Class.prototype.run ? captureQueries4 : captureQueries3)(Class.prototype);
    },
  },
  {
    packages,
    file: source("index"),
    shape: [/function parseOptions\(/],
    names: ["parseOptions"],
    inBundle: {
      marker: "no_subscribe",
      functions: {
        // A minifier may move it into `Postgres`, which must not fit too.
        parseOptions: { parameters: TWO_PARAMETERS, has: /^[^{]*\{[^{]*\.shared\b.*PGDATABASE/s },
      },
    },
    apply: watchOptions,
  },
  {
    packages,
    file: source("index"),
    shape: [/largeObject\.bind\(null, sql\)[^}]*\breserve,[^}]*\bend\s*\}/, /function onexecute\(/],
    names: ["largeObject"],
    inBundle: {
      marker: "no_subscribe",
      functions: { Postgres: { parameters: TWO_PARAMETERS, has: /\.no_subscribe\s*\|\|.*\blargeObject:/s } },
    },
    apply: (module) => (module.has("largeObject") ? capturePools3(module) : captureBundledPools3(module)),
  },
  {
    packages,
    file: source("pool"),
    shape: [/function Pool\(options,/, /function lease\(kind, handle\)/],
    names: ["Pool", "PostgresError"],
    inBundle: {
      marker: "QUEUE_TIMEOUT",
      functions: { Pool: { parameters: TWO_PARAMETERS, has: /^[^.]*\.timers\b.*QUEUE_TIMEOUT/s } },
    },
    apply(module) {
      const errors = module.has("PostgresError") ? [module.read<ErrorClass>("PostgresError")] : errorClasses;
      module.replace<(options: Options, ...rest: unknown[]) => Pool4>("Pool", (Pool) => {
        return (options, ...rest) => capturePool4(Pool(options, ...rest), options, errors);
      });
    },
  },
];
