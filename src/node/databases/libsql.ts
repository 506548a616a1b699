// libsql and libsql/promise. Tested on 0.5.29.
import { attempt } from "../../base/attempt.ts";
import { isOwnSqlite } from "../../base/own-sqlite.ts";
import type { ErrorClass } from "../../tape/values.ts";
import { leaveToDriver } from "../boundaries/addons.ts";
import type { Patch } from "../patching/patch.ts";
import { wrapMethod } from "../platform.ts";
import { currentScope, unobserved } from "../scope.ts";
import { asDriver, isUncaptured } from "./connection.ts";
import { queryOf, SqliteDatabase, type SqliteDriver } from "./sqlite.ts";
import { Prepared, type RealStatement } from "./sqlite-statement.ts";

/**
 * The two classes hold the same native connection, and `libsql/promise` reads rows synchronously too. So both
 * prepare through the synchronous class, which can do so as late as the first live execution.
 */

type Method = (...args: unknown[]) => unknown;
type Methods = Record<(typeof METHODS)[number], Method>;

export interface LibsqlDatabase extends Methods {
  open: boolean;
  readonly inTransaction: boolean;
}

interface NativeStatement extends RealStatement, Record<"raw" | "safeIntegers" | "interrupt", Method> {}

interface DatabaseClass {
  new (...args: unknown[]): LibsqlDatabase;
  prototype: Methods;
  SqliteError: ErrorClass;
}

const METHODS = [
  "prepare",
  "exec",
  "sync",
  "syncUntil",
  "maxWriteReplicationIndex",
  "loadExtension",
  "authorizer",
  "defaultSafeIntegers",
  "interrupt",
  "close",
] as const;

/** A property, so that it is also found through a proxy that a tracer puts around the database. */
const DATABASE = Symbol("database");
/** The driver's own objects behind what the program holds. Their methods call through. */
const reals = new WeakSet<object>();
/** Set once the program has chosen. */
const defaultSafeIntegers = new WeakMap<SqliteDatabase<LibsqlDatabase>, boolean>();

export const libsql: Patch[] = [false, true].map((isAsync) => ({
  packages: ["libsql"],
  file: isAsync ? /^promise\.js$/ : /^index\.js$/,
  shape: [/\bdatabasePrepare(Sync|Async)\.call\(this\.db\b/],
  names: ["module", "Statement"],
  apply(scope) {
    const module = scope.read<NodeJS.Module>("module");
    const Database: DatabaseClass = module.exports;
    if (!leaveToDriver(Database.prototype)) return;
    if (!scope.has("Statement")) refuseEarlierStatements(Database);
    module.exports = wrapClass(Database, isAsync ? module.require("./index.js") : Database);
  },
}));

/** `undefined` unless the patched class made `instance`, or one of its methods has seen it. */
export function databaseOf(instance: object): SqliteDatabase<LibsqlDatabase> | undefined {
  return Reflect.get(instance, DATABASE);
}

/** An object like `instance` whose `inTransaction` follows served statements too, which that of the original class cannot. */
export function standInFor(instance: LibsqlDatabase): LibsqlDatabase {
  return Object.create(instance, { inTransaction: { get: () => isInTransaction(instance) } });
}

function isInTransaction(instance: LibsqlDatabase): boolean {
  // The driver aborts the process if it is asked about a closed database.
  return instance.open && (databaseOf(instance)?.isInTransaction ?? false);
}

function wrapClass(Database: DatabaseClass, Sync: DatabaseClass): DatabaseClass {
  const isAsync = Database !== Sync;
  const sync = Sync.prototype;
  function driverOf(open: (location: string) => LibsqlDatabase): SqliteDriver<LibsqlDatabase> {
    return {
      name: "libsql",
      errors: [Database.SqliteError],
      open: (location) => asReal(open(location)),
      exec: (real, sql) => sync.exec.call(real, sql),
      isInTransaction: (real) => real.inTransaction,
    };
  }

  /** A database that the original class made is its own real connection. */
  function adopt(instance: LibsqlDatabase): SqliteDatabase<LibsqlDatabase> {
    const real = asReal(Object.create(instance) as LibsqlDatabase);
    const list = () => (sync.prepare.call(real, "PRAGMA database_list") as RealStatement).get();
    const main = instance.open ? (unobserved(() => attempt(list)) as { file?: string }) : undefined;
    const driver = driverOf(() => real);
    const database = new SqliteDatabase(driver, main?.file ?? "", real);
    Object.defineProperty(instance, DATABASE, { value: database });
    return database;
  }

  function call(self: LibsqlDatabase, name: keyof Methods, args: unknown[]): unknown {
    const database = databaseOf(self) ?? adopt(self);
    const apply = (real: LibsqlDatabase) => real[name](...args);
    const applyNow = (real: LibsqlDatabase) => sync[name].apply(real, args);
    switch (name) {
      case "prepare": {
        const prepared = new Prepared(
          database,
          args[0] as string,
          (real) => applyNow(real) as NativeStatement,
        );
        const make = (Class: typeof Statement) => new Class(prepared, defaultSafeIntegers.get(database));
        return isAsync ? new Promise((resolve) => resolve(make(AsyncStatement))) : make(Statement);
      }
      case "exec":
      case "sync":
      case "syncUntil": {
        const query = queryOf(name === "exec" ? String(args[0]) : "SYNC");
        const step = { ...query, ...(name === "syncUntil" && { params: args }), send: applyNow };
        return isAsync ? database.queryAsync(step, async (real) => apply(real)) : database.query(step);
      }
      case "maxWriteReplicationIndex":
        return database.query({ name, text: name, access: "read", send: apply });
      case "loadExtension":
        return database.loadExtension(apply);
      case "defaultSafeIntegers":
        database.configure(apply);
        defaultSafeIntegers.set(database, args[0] !== false);
        return self;
      case "close":
        database.configure(apply);
        self.open = false;
        return undefined;
      default:
        return database.configure(apply);
    }
  }

  for (const name of METHODS) {
    wrapMethod(Database.prototype, name, (original) => {
      return function (this: LibsqlDatabase, ...args: unknown[]) {
        const callsThrough = reals.has(this) || isOwnSqlite(this) || (isUncaptured() && !databaseOf(this));
        return callsThrough ? original.apply(this, args) : call(ownerOf(this), name, args);
      };
    });
  }

  return new Proxy(Database, {
    construct(_, args, target) {
      if (isOwnSqlite() || isUncaptured()) return Reflect.construct(Database, args, target);
      const [given, options] = args;
      const location = String(given);
      const driver = driverOf((path) => new Database(path === location ? given : path, options));
      const database = new SqliteDatabase(driver, location);
      database.open();
      const instance = Object.create(target.prototype);
      Object.defineProperty(instance, DATABASE, { value: database });
      Object.assign(instance, { memory: given === ":memory:", readonly: false, name: "", open: true });
      return Object.defineProperty(instance, "inTransaction", { get: () => isInTransaction(instance) });
    },
  });
}

/** The database behind a result of `standInFor`. Any other is its own. */
export function ownerOf(instance: LibsqlDatabase): LibsqlDatabase {
  return Object.hasOwn(instance, "open") ? instance : Object.getPrototypeOf(instance);
}

function asReal(real: LibsqlDatabase): LibsqlDatabase {
  reals.add(real);
  return real;
}

/** A statement that was prepared before the package was patched does not know its SQL, so it can be no step. */
function refuseEarlierStatements(Database: DatabaseClass): void {
  function refuse(sample: unknown): void {
    const prototype: Record<string, Method> = Object.getPrototypeOf(sample);
    for (const name of ["run", "get", "iterate"]) {
      wrapMethod(prototype, name, (original) => {
        return function (this: object, ...args: unknown[]) {
          const target = "libsql (a statement that was prepared before the first run)";
          if (!isOwnSqlite(this) && !isUncaptured() && currentScope()?.blocked({ what: "addon", target }))
            throw new Error(`Retake's replay blocked the native add-on ${target}`);
          return original.apply(this, args);
        };
      });
    }
  }
  const sample = unobserved(() => new Database(":memory:").prepare("SELECT 1"));
  if (sample instanceof Promise) sample.then(refuse, () => {});
  else refuse(sample);
}

/** Stands for the package's class of this name. */
class Statement {
  readonly reader: boolean;
  pluckMode = false;
  readonly #prepared: Prepared<LibsqlDatabase, NativeStatement>;

  constructor(prepared: Prepared<LibsqlDatabase, NativeStatement>, safeIntegers: boolean | undefined) {
    [this.reader] = prepared.prepare();
    this.#prepared = prepared;
    if (safeIntegers !== undefined) this.safeIntegers(safeIntegers);
  }

  run(...params: unknown[]): unknown {
    return this.#prepared.run(params);
  }

  get(...params: unknown[]): unknown {
    return this.#prepared.get(params);
  }

  all(...params: unknown[]): unknown {
    const rows = this.#prepared.all(params);
    return this.pluckMode ? rows.map((row) => Object.values(row as object)[0]) : rows;
  }

  iterate(...params: unknown[]): unknown {
    return this.#prepared.iterate(params);
  }

  columns(): unknown {
    return this.#prepared.columns();
  }

  pluck(toggle?: boolean): this {
    this.pluckMode = toggle ?? true;
    return this;
  }

  raw(toggle?: boolean): this {
    if (!this.reader) throw new Error("The raw() method is only for statements that return data");
    this.#prepared.configure((native) => native.raw(toggle));
    if (toggle === false) delete this.#prepared.form.rows;
    else this.#prepared.form.rows = "raw";
    return this;
  }

  safeIntegers(toggle?: boolean): this {
    this.#prepared.configure((native) => native.safeIntegers(toggle));
    if (toggle === false) delete this.#prepared.form.safeIntegers;
    else this.#prepared.form.safeIntegers = true;
    return this;
  }

  interrupt(): void {
    asDriver(() => this.#prepared.native?.interrupt());
  }
}

class AsyncStatement extends Statement {
  override async all(...params: unknown[]): Promise<unknown> {
    return super.all(...params);
  }

  override async iterate(...params: unknown[]): Promise<unknown> {
    return super.iterate(...params);
  }
}
