import { createHash } from "node:crypto";
import { statSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { attempt } from "../../base/attempt.ts";
import { systemCode } from "../../base/errors.ts";
import type { Scope } from "../../engine/run.ts";
import type { ErrorClass } from "../../tape/values.ts";
import { filesOf } from "../files/run-files.ts";
import { noteDatabaseFile, pathForSqlite } from "../files/sqlite-file.ts";
import { currentScope } from "../scope.ts";
import { asDriver, Connection, defersConnections, isUncaptured } from "./connection.ts";
import { Cursor, type CursorSource, type Page } from "./cursor.ts";
import { meaningOfSql } from "./sql.ts";
import type { Query, Sending, Statement } from "./statement.ts";

/** What the drivers of an embedded SQLite database share. */

/** `Real` is the driver's own connection. All of these are synchronous. */
export interface SqliteDriver<Real> {
  name: string;
  errors: ErrorClass[];
  open(location: string): Real;
  exec(real: Real, sql: string): void;
  isInTransaction(real: Real): boolean;
}

export interface SqliteCall<Real, Result> extends Omit<Statement<Result>, "send"> {
  send(real: Real): Result;
}

type Refuse = Sending["refuse"];

const IN_MEMORY = /^(file:)?(:memory:|$)|^file:.*[?&]mode=memory/;
const REMOTE = /^(libsql|https?|wss?):/;
const REACHES_FILE = /(^|;)\s*(attach\s|vacuum\s+(\w+\s+)?into\b)/i;
/** State of a connection that `meaningOfSql` takes for a write. */
const CONNECTION_STATE = /^\s*((at|de)tach\s|create\s+temp|pragma\s+((hex)?key|cipher\w*|legacy\w*)\b)/i;
const LEADING_PRAGMAS = /^(\s*pragma\s[^;]*;)+/i;
const FAILED = "failed";

export function queryOf(text: string): Query {
  return { ...meaningOfSql(text, "sqlite"), text };
}

/** A database as the program sees it. While a tape is followed, the real one is opened only for a live statement. */
export class SqliteDatabase<Real> {
  readonly driver: SqliteDriver<Real>;
  readonly #location: string;
  readonly #connection: Connection;
  #real: Real | undefined;
  /** Functions and options that the real connection is given once it opens. */
  readonly #settings: ((real: Real) => unknown)[] = [];
  /** What was served since the program opened the database. Absent where that really opened it. */
  #served: { query: Query; send(real: Real): unknown }[] | undefined;
  /** The real database began empty, and is the run's alone. It gets the served writes, so that it has the program's tables. */
  #isScratch = false;
  /** The scope of the latest call, while a tape is followed. Its run decides which file is opened. */
  #scope: Scope | undefined;
  /** Set where the real connection has not seen the statement that decided this. */
  #isInTransaction: boolean | undefined;

  /** `real` is given for a database that was opened before the driver could be patched. */
  constructor(driver: SqliteDriver<Real>, location: string, real?: Real) {
    this.driver = driver;
    this.#location = location;
    this.#real = real;
    this.#connection = new Connection({
      driver: driver.name,
      errors: driver.errors,
      beginReadOnly: (_, { refuse }) => driver.exec(this.real(refuse), "PRAGMA query_only = 1"),
      endReadOnly: () => driver.exec(this.real(), "PRAGMA query_only = 0"),
      isReadOnlyError: (error) => systemCode(error) === "SQLITE_READONLY",
    });
    const file = fileOf(location);
    if (file) noteDatabaseFile(file);
  }

  get isInTransaction(): boolean {
    const real = this.#real;
    // A replay that has ended may have left a transaction open, which the real connection never began.
    const served = defersConnections() ? this.#isInTransaction : undefined;
    return served ?? (real !== undefined && asDriver(() => this.driver.isInTransaction(real)));
  }

  open(): void {
    if (defersConnections()) this.#served = [];
    this.setUp("OPEN", "OPEN", () => true, true);
  }

  /** The real connection, in the state that the program takes it to be in. Call it only from a live step. */
  real(refuse: Refuse = fail): Real {
    const real = this.#real ?? this.#open(refuse);
    for (const { query, send } of this.#served?.splice(0) ?? []) {
      if (this.#isScratch || CONNECTION_STATE.test(query.text)) {
        this.#checkReach(query, refuse);
        // Its recorded outcome stands, whatever happens now.
        attempt(() => send(real));
      } else {
        for (const pragma of settingsOfScript(query)) this.driver.exec(real, pragma);
      }
    }
    return real;
  }

  /** Applies something that reads and changes no data, such as a user function or closing. */
  configure(apply: (real: Real) => unknown): void {
    const real = this.#real;
    if (real === undefined) this.#settings.push(apply);
    else asDriver(() => apply(real));
  }

  loadExtension(load: (real: Real) => unknown): void {
    let isLoaded = false;
    const work = (real: Real) => {
      load(real);
      isLoaded = true;
      return true;
    };
    this.setUp("LOAD EXTENSION", "LOAD EXTENSION", work, true);
    if (!isLoaded && this.#served) this.configure(load);
  }

  /**
   * Does work such as preparing, which is a step only if it fails. Its small result is kept like a reading of the
   * clock. `guess` stands in where the tape has none, as for a statement that an earlier request had prepared.
   */
  setUp<Facts>(name: string, text: string, work: (real: Real) => Facts, guess: Facts): Facts {
    const scope = this.#enter();
    if (!scope) return asDriver(() => work(this.real()));
    let failure: { error: unknown } | undefined;
    const facts = scope.read<Facts | typeof FAILED>(siteOf(name, text), () => {
      const { isLive, withholdsWrites } = scope.run.strategy;
      if (!isLive || (withholdsWrites && !scope.tool)) return guess;
      try {
        return asDriver(() => work(this.real()));
      } catch (error) {
        failure = { error };
        return FAILED;
      }
    });
    if (facts !== FAILED) return facts;
    const send = ({ refuse }: Sending) => {
      if (failure) throw failure.error;
      return work(this.real(refuse));
    };
    return this.#connection.querySync({ name, text, access: "read", send });
  }

  query<Result>(call: SqliteCall<Real, Result>): Result {
    const { statement, finish } = this.#follow(call);
    let hasFailed = true;
    try {
      const result = this.#connection.querySync(statement);
      hasFailed = false;
      return result;
    } finally {
      finish(hasFailed);
    }
  }

  /** `sendLater` is the asynchronous form of `call.send`. */
  async queryAsync<Result>(
    call: SqliteCall<Real, Result>,
    sendLater: (real: Real) => Promise<Result>,
  ): Promise<Result> {
    const { statement, finish } = this.#follow(call, sendLater);
    let hasFailed = true;
    try {
      const result = await this.#connection.query(statement);
      hasFailed = false;
      return result;
    } finally {
      finish(hasFailed);
    }
  }

  cursor<P extends Page>(source: CursorSource<P>): (count: number) => P {
    const cursor = new Cursor(this.#connection, source);
    return (count) => {
      this.#enter();
      return cursor.readSync(count);
    };
  }

  /** Where SQLite must really write the file that the program names. */
  locate(file: string, refuse: Refuse = fail): string {
    const path = this.#scope ? pathForSqlite(this.#scope, file) : file;
    return path ?? refuse(`no private copy of ${file} can be made. Check that its folder exists`);
  }

  #enter(): Scope | undefined {
    const scope = isUncaptured() ? undefined : currentScope();
    this.#scope = scope?.run.strategy.followsTape ? scope : undefined;
    return scope;
  }

  #open(refuse: Refuse): Real {
    const file = fileOf(this.#location);
    const path = file && this.locate(file, refuse);
    const files = this.#scope && filesOf(this.#scope);
    const isPrivate = files && !files.becomesReal && (files.isSandboxed || files.view !== undefined);
    this.#isScratch = path
      ? isPrivate === true && !statSync(path, { throwIfNoEntry: false })?.size
      : IN_MEMORY.test(this.#location);
    const real = this.driver.open(path && path !== file ? path : this.#location);
    this.#real = real;
    for (const apply of this.#settings.splice(0)) apply(real);
    return real;
  }

  /** Makes a statement of `call`. `finish` notes what it did to the connection, whether it was sent or not. */
  #follow<Result>(call: SqliteCall<Real, Result>, sendLater?: (real: Real) => Promise<Result>) {
    const scope = this.#enter();
    let sent: Sending | undefined;
    let isFinished = false;
    const send = (how: Sending) => {
      const real = this.real(how.refuse);
      // A scratch database has just been given every served statement.
      if (isFinished && this.#isScratch) return undefined as Result;
      this.#checkReach(call, how.refuse);
      sent = how;
      // A served statement may be sent ahead of a synchronous one, which cannot wait for it.
      return sendLater && !isFinished ? sendLater(real) : call.send(real);
    };
    const finish = (hasFailed: boolean) => {
      isFinished = true;
      if (!sent && call.access !== "read") this.#served?.push({ query: call, send: call.send });
      if (sent && !sent.isReadOnly) this.#isInTransaction = undefined;
      if (!scope || !(hasFailed || call.change)) return;
      // The text cannot say: an error may roll back, a savepoint may begin a transaction, and END may close a trigger.
      const isIn = scope.read(siteOf("TRANSACTION", call.text), () =>
        sent || hasFailed ? this.isInTransaction : (OPENS[call.change ?? ""] ?? this.isInTransaction),
      );
      if (!sent) this.#isInTransaction = isIn;
    };
    return { statement: { ...call, send } satisfies Statement<Result>, finish };
  }

  #checkReach({ text }: Query, refuse: Refuse): void {
    const files = this.#scope && filesOf(this.#scope);
    if (files?.view && !files.becomesReal && REACHES_FILE.test(text))
      refuse("ATTACH and VACUUM INTO reach another file, which only the sandbox can keep private");
  }
}

const OPENS: Record<string, boolean> = { begin: true, commit: false, rollback: false };

/** `undefined` for a database in memory or on a server. */
function fileOf(location: string): string | undefined {
  if (IN_MEMORY.test(location) || REMOTE.test(location)) return undefined;
  if (!location.startsWith("file:")) return location;
  const [url = ""] = location.split("?");
  return attempt(() => (url.startsWith("file:/") ? fileURLToPath(url) : decodeURIComponent(url.slice(5))));
}

/** The settings at the top of a script, which as a whole is a write and is never sent late. */
function settingsOfScript({ text, access }: Query): string[] {
  const pragmas = access === "write" ? LEADING_PRAGMAS.exec(`${text};`)?.[0].split(";") : undefined;
  return pragmas?.filter((pragma) => queryOf(pragma).change === "session") ?? [];
}

function siteOf(name: string, text: string): string {
  return `sqlite ${name} ${createHash("sha1").update(text).digest("hex").slice(0, 10)}`;
}

function fail(reason: string): never {
  throw new Error(`Retake did not open this database: ${reason}`);
}
