// better-sqlite3. Tested on 13.2, and written for the shape of 12 too.
import { createRequire } from "node:module";
import type { ErrorClass } from "../../tape/values.ts";
import { leaveToDriver } from "../boundaries/addons.ts";
import { noteDatabaseFile } from "../files/sqlite-file.ts";
import type { Patch } from "../patching/patch.ts";
import { wrapMethod } from "../platform.ts";
import { currentScope } from "../scope.ts";
import { asDriver, isUncaptured } from "./connection.ts";
import { queryOf, SqliteDatabase } from "./sqlite.ts";
import { type Form, Prepared, type RealStatement } from "./sqlite-statement.ts";

/**
 * The package's JavaScript keeps a native connection under a symbol, and builds `transaction`, `pragma` and the rest on
 * it. A `Handle` takes that connection's place, so all of that code runs as it is.
 */

type Method = (...args: unknown[]) => unknown;
type Instance = Record<symbol, unknown>;
type Setting = (typeof SETTINGS)[number];
type RowForm = NonNullable<Form["rows"]>;

interface NativeStatement extends RealStatement, Record<RowForm | "bind" | "safeIntegers", Method> {
  readonly source: string;
  readonly database: Instance;
  readonly busy: boolean;
}

interface Native extends Properties, Record<Setting | "exec" | "serialize" | "loadExtension", Method> {
  readonly open: boolean;
  readonly inTransaction: boolean;
  prepare(...args: unknown[]): NativeStatement;
}

interface Properties {
  readonly name: string;
  readonly memory: boolean;
  readonly readonly: boolean;
}

interface DatabaseClass {
  new (...args: unknown[]): Instance;
  prototype: Record<string, Method>;
  SqliteError: ErrorClass;
}

const SETTINGS = ["function", "aggregate", "table", "unsafeMode", "defaultSafeIntegers", "close"] as const;
const EXECUTIONS = ["run", "get", "all", "iterate", "columns"] as const;
const ADDON = /better[-_]sqlite3.*\.node$/;

export const betterSqlite3: Patch[] = [
  {
    packages: ["better-sqlite3"],
    file: /^lib\/(index|\w+-(x64|arm64))\.js$/,
    shape: [/module\.exports = require\('\.\/database'\)/],
    names: ["module"],
    apply(scope) {
      const module = scope.read<NodeJS.Module>("module");
      if (!leaveToDriver(module.exports.prototype)) return;
      const { getters } = module.require("./methods/wrappers");
      module.exports = wrapClass(module.exports, module.require("./util").cppdb, getters);
    },
  },
];

function wrapClass(Database: DatabaseClass, key: symbol, getters: PropertyDescriptorMap): DatabaseClass {
  const driverOf = (open: (location: string) => Instance) => ({
    name: "better-sqlite3",
    errors: [Database.SqliteError],
    open: (location: string) => open(location)[key] as Native,
    exec: (real: Native, sql: string) => real.exec(sql),
    isInTransaction: (real: Native) => real.inTransaction,
  });

  /** A database that the original class made cannot give up its native connection. Its methods run on one of these. */
  const standIns = new WeakMap<Instance, Instance>();
  function withHandle(instance: Instance): Instance {
    if (instance[key] instanceof Handle) return instance;
    let standIn = standIns.get(instance);
    if (!standIn) {
      const real = instance[key] as Native;
      const driver = driverOf(() => instance);
      const database = new SqliteDatabase(driver, real.memory ? "" : real.name, real);
      const value = new Handle(database, real, instance);
      standIn = Object.create(instance, { [key]: { value } }) as Instance;
      standIns.set(instance, standIn);
    }
    return standIn;
  }
  const handleOf = (instance: Instance) => withHandle(instance)[key] as Handle;

  const { prototype } = Database;
  const { backup } = prototype;
  for (const name of Object.keys(prototype)) {
    wrapMethod(prototype, name, (original) => {
      return function (this: Instance, ...args: unknown[]) {
        if (isUncaptured() && !(this[key] instanceof Handle)) return original.apply(this, args);
        if (name === "backup")
          return handleOf(this).copyTo(args[0], (real, to) => backup?.call({ [key]: real }, to, args[1]));
        const self = withHandle(this);
        const result = original.apply(self, args);
        return result === self ? this : result;
      };
    });
  }
  wrapEarlierStatements(handleOf);

  function construct(_: DatabaseClass, args: unknown[], target: object): Instance {
    if (isUncaptured()) return Reflect.construct(Database, args, target as DatabaseClass);
    const [given, options] = args as [unknown, { readonly?: boolean } | undefined];
    const name = nameOf(given);
    const location = typeof given === "string" ? given.trim() : "";
    const driver = driverOf((path) => new Database(path === location ? given : path, options));
    const database = new SqliteDatabase(driver, location);
    database.open();
    const memory = ["", ":memory:"].includes(name.trim());
    const instance = Object.create((target as DatabaseClass).prototype);
    const value = new Handle(database, { name, memory, readonly: options?.readonly ?? false }, instance);
    return Object.defineProperties(instance, { [key]: { value }, ...getters });
  }
  return new Proxy(Database, { construct, apply: (target, _self, args) => construct(target, args, target) });
}

function nameOf(given: unknown): string {
  if (typeof given === "number") return `fd:${given}`;
  return Buffer.isBuffer(given) ? ":memory:" : String(given ?? "");
}

/** Statements that were prepared before the package was patched are native objects, which know their SQL. */
function wrapEarlierStatements(handleOf: (instance: Instance) => Handle): void {
  for (const [file, addon] of Object.entries(createRequire(import.meta.url).cache)) {
    const prototype = ADDON.test(file) ? addon?.exports.Statement?.prototype : undefined;
    if (!prototype || !leaveToDriver(prototype)) continue;
    for (const name of EXECUTIONS) {
      wrapMethod(prototype, name, (original) => {
        return function (this: NativeStatement, ...args: unknown[]) {
          if (!currentScope() || isUncaptured()) return original.apply(this, args);
          return new Prepared(handleOf(this.database).database, this.source, () => this)[name](args);
        };
      });
    }
  }
}

class Handle implements Properties {
  readonly database: SqliteDatabase<Native>;
  readonly name: string;
  readonly memory: boolean;
  readonly readonly: boolean;
  open = true;
  readonly #owner: Instance;
  /** Unknown until the program sets it, since it may have done so before the package was patched. */
  #safeIntegers: boolean | undefined;

  constructor(database: SqliteDatabase<Native>, { name, memory, readonly }: Properties, owner: Instance) {
    this.database = database;
    this.name = name;
    this.memory = memory;
    this.readonly = readonly;
    this.#owner = owner;
  }

  get inTransaction(): boolean {
    return this.open && this.database.isInTransaction;
  }

  prepare(sql: string, _owner: Instance, ...modes: unknown[]): Statement {
    const prepared = new Prepared(this.database, sql, (real) => real.prepare(sql, this.#owner, ...modes));
    const statement = new Statement(prepared, this.#owner, modes[0] === true);
    return this.#safeIntegers === undefined ? statement : statement.safeIntegers(this.#safeIntegers);
  }

  exec(sql: string): void {
    this.database.query({ ...queryOf(String(sql)), send: (real) => void real.exec(sql) });
  }

  serialize(schema: string): unknown {
    const send = (real: Native) => real.serialize(schema);
    return this.database.query({ name: "SERIALIZE", text: `SERIALIZE ${schema}`, access: "read", send });
  }

  /** A backup is one step, and a served one writes no file. */
  copyTo(file: unknown, backup: (real: Native, to: unknown) => unknown): Promise<unknown> {
    const { database } = this;
    const isNamed = typeof file === "string" && file.trim() !== "";
    if (isNamed) noteDatabaseFile(file.trim());
    return database.queryAsync<unknown>(
      { name: "BACKUP", text: "BACKUP", params: [file], access: "write", send() {} },
      async (real) => backup(real, isNamed ? database.locate(file.trim()) : file),
    );
  }

  loadExtension(...args: unknown[]): void {
    this.database.loadExtension((real) => real.loadExtension(...args));
  }

  function(...args: unknown[]): void {
    this.#configure("function", args);
  }

  aggregate(...args: unknown[]): void {
    this.#configure("aggregate", args);
  }

  table(...args: unknown[]): void {
    this.#configure("table", args);
  }

  unsafeMode(...args: unknown[]): void {
    this.#configure("unsafeMode", args);
  }

  defaultSafeIntegers(...args: unknown[]): void {
    this.#configure("defaultSafeIntegers", args);
    this.#safeIntegers = args[0] !== false;
  }

  close(): void {
    this.#configure("close", []);
    this.open = false;
  }

  #configure(method: Setting, args: unknown[]): void {
    this.database.configure((real) => real[method](...args));
  }
}

/** Stands for the native class of this name. */
class Statement {
  readonly reader: boolean;
  readonly readonly: boolean;
  readonly source: string;
  readonly database: Instance;
  readonly #prepared: Prepared<Native, NativeStatement>;

  constructor(prepared: Prepared<Native, NativeStatement>, database: Instance, isPragma: boolean) {
    const [reader, readonly] = prepared.prepare();
    this.reader = reader || isPragma;
    this.readonly = readonly;
    this.source = prepared.text;
    this.database = database;
    this.#prepared = prepared;
  }

  get busy(): boolean {
    return this.#prepared.native?.busy ?? false;
  }

  run(...params: unknown[]): unknown {
    return this.#prepared.run(params);
  }

  get(...params: unknown[]): unknown {
    return this.#prepared.get(params);
  }

  all(...params: unknown[]): unknown[] {
    return this.#prepared.all(params);
  }

  iterate(...params: unknown[]): IterableIterator<unknown> {
    return Object.assign(this.#prepared.iterate(params), { statement: this });
  }

  columns(): unknown {
    return this.#prepared.columns();
  }

  bind(...params: unknown[]): this {
    this.#prepared.setUp("BIND", (native) => native.bind(...params));
    this.#prepared.bound = params;
    return this;
  }

  pluck(...toggle: unknown[]): this {
    return this.#giveRowsAs("pluck", toggle);
  }

  expand(...toggle: unknown[]): this {
    return this.#giveRowsAs("expand", toggle);
  }

  raw(...toggle: unknown[]): this {
    return this.#giveRowsAs("raw", toggle);
  }

  safeIntegers(...toggle: unknown[]): this {
    this.#prepared.configure((native) => native.safeIntegers(...toggle));
    if (toggle[0] === false) delete this.#prepared.form.safeIntegers;
    else this.#prepared.form.safeIntegers = true;
    return this;
  }

  toString(): string {
    const { native } = this.#prepared;
    return native ? asDriver(() => String(native)) : this.source;
  }

  #giveRowsAs(rows: RowForm, toggle: unknown[]): this {
    if (!this.reader) throw new TypeError(`The ${rows}() method is only for statements that return data`);
    const { form } = this.#prepared;
    this.#prepared.configure((native) => native[rows](...toggle));
    if (toggle[0] !== false) form.rows = rows;
    else if (form.rows === rows) delete form.rows;
    return this;
  }
}
