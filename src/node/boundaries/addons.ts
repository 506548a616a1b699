import { createRequire } from "node:module";
import { isOwnSqlite } from "../../base/own-sqlite.ts";
import type { Engine } from "../../engine/boundary.ts";
import type { Run } from "../../engine/run.ts";
import { pathForSqlite } from "../files/sqlite-file.ts";
import { wrapMethod } from "../platform.ts";
import { currentScope } from "../scope.ts";

/**
 * Native add-ons reach files, sockets and processes past every other boundary. Those that are known to are
 * blocked when they are used, and not when they are loaded, since only served tools may use them.
 */

type Native = (this: unknown, ...args: unknown[]) => unknown;
type Call = (self: unknown, args: unknown[], run: (args: unknown[]) => unknown) => unknown;

/** By the package, or its build for one platform. Any other add-on is taken only to compute. */
const DOES_IO = new RegExp(
  `^(${[
    "better-sqlite3.*|sqlite3|@vscode/sqlite3|@journeyapps/sqlcipher|libsql|@libsql/.+|@tursodatabase/.+",
    "duckdb|@duckdb/node-bindings.*|@lancedb/.+|vectordb|kuzu|realm|chdb|@surrealdb/node.*|chromadb-js-bindings.*",
    "lmdb|@lmdb/.+|node-lmdb|leveldown|classic-level|rocksdb(-native)?|@prisma/(client|engines)|\\.prisma",
    "libpq|oracledb|odbc|ibm_db|msnodesqlv8|couchbase|@couchbase/.+|aerospike|@valkey/valkey-glide.*",
    "zeromq|node-rdkafka|@confluentinc/kafka-javascript|@temporalio/core-bridge|node-libcurl|impit(-.+)?",
    "(@[^/]+/)?node-pty.*|nodegit|raw-socket|unix-dgram|node-datachannel|@roamhq/wrtc.*|@livekit/rtc-.+",
    "@serialport/bindings.*|usb|node-hid|robotjs|@nut-tree(-fork)?/libnut.*|keytar|@napi-rs/keyring.*",
  ].join("|")})$`,
);
/** What packages call while they load. */
const SET_UP = /^_?(set[A-Z]|init|register|(get_?)?\w*version$|constructor$|to[A-Z])/i;
/** With these, a database in memory reaches a file. */
const REACHES_FILE = /\b(attach\s|vacuum\s+(\w+\s+)?into\b)/i;
const FILE_METHOD = /backup|extension/i;
const OPENS_DATABASE = /^database(sync|open)?$/i;
/** Such a location is a server's or has options. One letter is a drive. */
const URL_SCHEME = /^\w{2,}:/;
/** SQL that programs run at each start, and that changes no row. */
const SET_UP_SQL = /^\s*(pragma\s|create\s+(\w+\s+)?(table|index|view)\s+if\s+not\s+exists\s|$)/i;
const RUNS_NO_SQL = /prepare|close/i;

/** The SQLite files that each run has opened itself. */
const openedBy = new WeakMap<object, Run>();
/** Databases that are in memory or are Retake's own, and the statements made from them. */
const harmless = new WeakSet<object>();
const guarded = new WeakSet<object>();

const HAS_DRIVER = Symbol.for("retake.hasDriver");

/** Lets the methods of a class pass, since a file of `databases/` makes steps of them. False if that was already done. */
export function leaveToDriver(prototype: object): boolean {
  return !(HAS_DRIVER in prototype) && Reflect.defineProperty(prototype, HAS_DRIVER, { value: true });
}

export function install(): void {
  wrapMethod(
    process,
    "dlopen",
    (original) =>
      (module: { exports: unknown }, file: string, ...rest: unknown[]) => {
        const result = original.call(process, module, file, ...rest);
        guardAddon(file, module);
        return result;
      },
  );
  for (const [file, module] of Object.entries(createRequire(import.meta.url).cache)) {
    if (module && file.endsWith(".node")) guardAddon(file, module);
    // A package that has already loaded may hold the native functions themselves, so its class is guarded too.
    else if (module) guardClass(file, module.exports);
  }
  const sqlite = builtInSqlite();
  if (sqlite) new Guard("node:sqlite").exportsOf(sqlite);
}

function ioPackageOf(file: string): string | undefined {
  const name = /.*node_modules\/((?:@[^/]+\/)?[^/]+)/.exec(file.replaceAll("\\", "/"))?.[1];
  return name && DOES_IO.test(name) ? name : undefined;
}

function guardClass(file: string, exported: unknown): void {
  const name = typeof exported === "function" ? ioPackageOf(file) : undefined;
  const { prototype } = name ? (exported as Native) : { prototype: undefined };
  if (name && isObject(prototype)) new Guard(name).exportsOf(prototype);
}

function guardAddon(file: string, module: { exports: unknown }): void {
  const name = ioPackageOf(file);
  if (!name || !isObject(module.exports)) return;
  const guard = new Guard(name);
  if (typeof module.exports === "function") module.exports = guard.function(module.exports as Native, "");
  else guard.exportsOf(module.exports);
}

/** An import of a built-in module cannot be intercepted, so it is loaded now, without its warning. */
function builtInSqlite(): object | undefined {
  const { emitWarning } = process;
  process.emitWarning = () => {};
  try {
    return process.getBuiltinModule("node:sqlite");
  } finally {
    process.emitWarning = emitWarning;
  }
}

/** Asks the engine before each call into one add-on. */
class Guard {
  readonly #name: string;
  #allowedBy: Engine | undefined;

  constructor(name: string) {
    this.#name = name;
  }

  /** Guards the functions of an object in place, and the methods of those that are classes. */
  exportsOf(owner: object): void {
    if (guarded.has(owner)) return;
    guarded.add(owner);
    for (const [key, { value }] of Object.entries(Object.getOwnPropertyDescriptors(owner))) {
      if (typeof value !== "function" || SET_UP.test(key)) continue;
      Reflect.defineProperty(owner, key, { value: this.function(value, key) });
    }
  }

  function(native: Native, key: string): Native {
    if (isObject(native.prototype)) this.exportsOf(native.prototype);
    this.exportsOf(native);
    const call: Call = (...parts) => this.#call(key, ...parts);
    function apply(_: Native, self: unknown, args: unknown[]): unknown {
      return call(self, args, (given) => Reflect.apply(native, self, given));
    }
    function construct(_: Native, args: unknown[], target: unknown): object {
      const make = (given: unknown[]) =>
        Reflect.construct(native, given, target === proxy ? native : (target as Native));
      return call(undefined, args, make) as object;
    }
    const proxy: Native = new Proxy(native, { apply, construct });
    return proxy;
  }

  /** Throws where the call must not be made. */
  #call(key: string, ...[self, args, run]: Parameters<Call>): unknown {
    if (isOwnSqlite(self) || isOnMemory(key, self, args)) return markHarmless(run(args));
    const scope = currentScope();
    if (!scope || (isObject(self) && HAS_DRIVER in self && scope.run.strategy.expectsNewKinds()))
      return run(args);
    const opens = OPENS_DATABASE.test(key);
    if (scope === this.#allowedBy && !opens) return run(args);

    // A program may open and set up a SQLite file at its start, and query it only in tools.
    const [first, ...rest] = args;
    const isFile = opens && this.#isSqlite && typeof first === "string" && first && !URL_SCHEME.test(first);
    const path = isFile ? pathForSqlite(scope, first) : undefined;
    if (path !== undefined) {
      const database = run([path, ...rest]);
      if (isObject(database)) openedBy.set(database, scope.run);
      return database;
    }
    if ([self, first].some((value) => isObject(value) && openedBy.get(value) === scope.run)) {
      if (isSetUpSql(args.find((value) => typeof value === "string"))) return markHarmless(run(args));
      if (RUNS_NO_SQL.test(key)) return run(args);
    }

    if (scope.blocked({ what: "addon", target: this.#name })) {
      throw new Error(`Retake's replay blocked the native add-on ${this.#name}`);
    }
    this.#allowedBy = scope;
    return run(args);
  }

  get #isSqlite(): boolean {
    return /sqlite|libsql/.test(this.#name);
  }
}

function isSetUpSql(sql: string | undefined): boolean {
  const statements = sql?.replace(/^\s*--.*/gm, "").split(";");
  return statements?.every((statement) => SET_UP_SQL.test(statement)) ?? false;
}

/** Whether the call opens or uses a database in memory, and stays there. */
function isOnMemory(key: string, self: unknown, args: unknown[]): boolean {
  const [first] = args;
  if (OPENS_DATABASE.test(key)) return /^(file:)?:memory:/.test(String(first));
  if (![self, first].some((value) => isObject(value) && (harmless.has(value) || isInMemory(value))))
    return false;
  return !FILE_METHOD.test(key) && !args.some((sql) => typeof sql === "string" && REACHES_FILE.test(sql));
}

/** The classes of better-sqlite3 and libSQL say so themselves. */
function isInMemory(database: object): boolean {
  return Reflect.get(database, "memory") === true;
}

/** A method may return its database, which stays what it was. */
function markHarmless(value: unknown): unknown {
  if (isObject(value) && !openedBy.has(value)) harmless.add(value);
  if (value instanceof Promise) value.then(markHarmless, () => {});
  return value;
}

function isObject(value: unknown): value is object {
  return (typeof value === "object" && value !== null) || typeof value === "function";
}
