import { isRecord } from "../../base/json.ts";
import { keyedRow, keysOf, listedRow } from "./column-keys.ts";
import { asDriver } from "./connection.ts";
import { queryOf, type SqliteDatabase } from "./sqlite.ts";
import type { Query } from "./statement.ts";

/** A prepared statement of better-sqlite3 or libSQL, which share this part of their API. */
export interface RealStatement {
  readonly reader: boolean;
  readonly readonly?: boolean;
  run(...params: unknown[]): unknown;
  get(...params: unknown[]): unknown;
  all(...params: unknown[]): unknown[];
  iterate(...params: unknown[]): Iterator<unknown>;
  columns(): { name: string }[];
}

/** What decides the form of a result. Only what is switched on is set. */
export interface Form {
  rows?: "raw" | "pluck" | "expand";
  safeIntegers?: true;
}

interface Rows {
  rows: unknown[];
  /** The keys of stored rows that the program gets as lists or single values. */
  columns?: string[];
  /** What reading the next row threw. */
  error?: unknown;
}

const PAGE_ROWS = 100;
const RETURNS_ROWS = /\breturning\b|^\s*pragma\s+(journal_mode|[^=]*$)/i;

/** Executes one prepared statement as steps, each of the run that asks. It is really prepared only once that is needed. */
export class Prepared<Real, Native extends RealStatement> {
  readonly text: string;
  form: Form = {};
  /** Parameters that the real statement already holds. */
  bound: unknown[] | undefined;
  readonly #database: SqliteDatabase<Real>;
  readonly #query: Query;
  readonly #prepare: (real: Real) => Native;
  #native: Native | undefined;
  readonly #settings: ((native: Native) => unknown)[] = [];

  constructor(database: SqliteDatabase<Real>, text: string, prepare: (real: Real) => Native) {
    this.text = text;
    this.#database = database;
    this.#query = queryOf(String(text));
    this.#prepare = prepare;
  }

  /** The real statement, if it has been prepared. */
  get native(): Native | undefined {
    return this.#native;
  }

  /** Throws what preparing throws. Returns whether the statement gives rows, and whether it only reads. */
  prepare(): [reader: boolean, readonly: boolean] {
    const { name, text, access } = this.#query;
    const guess: [boolean, boolean] = [access === "read" || RETURNS_ROWS.test(text), access !== "write"];
    const describe = ({ reader, readonly = false }: Native): typeof guess => [reader, readonly];
    return this.#database.setUp(
      `PREPARE ${name}`,
      `PREPARE ${text}`,
      (real) => describe(this.#on(real)),
      guess,
    );
  }

  configure(apply: (native: Native) => unknown): void {
    const native = this.#native;
    if (native) asDriver(() => apply(native));
    else this.#settings.push(apply);
  }

  /** Like `configure`, for a setting that the real statement may refuse. */
  setUp(name: string, apply: (native: Native) => unknown): void {
    let isApplied = false;
    const work = (real: Real) => {
      apply(this.#on(real));
      isApplied = true;
      return true;
    };
    this.#database.setUp(`${name} ${this.#query.name}`, `${name} ${this.text}`, work, true);
    if (!isApplied) this.configure(apply);
  }

  run(params: unknown[]): unknown {
    return this.#database.query({
      ...this.#queryWith(params, "run"),
      send: (real) => this.#on(real).run(...params),
      restore: (stored) => (isRecord(stored) ? stored : { changes: 0, lastInsertRowid: 0 }),
    });
  }

  get(params: unknown[]): unknown {
    const read = (native: Native) => [native.get(...params)].filter((row) => row !== undefined);
    return this.#rows(params, "get", read)[0];
  }

  all(params: unknown[]): unknown[] {
    return this.#rows(params, "all", (native) => native.all(...params));
  }

  columns(): unknown {
    const { name, text } = this.#query;
    const send = (real: Real) => this.#on(real).columns();
    return this.#database.query({
      name: `COLUMNS ${name}`,
      text: `COLUMNS OF ${text}`,
      access: "read",
      send,
    });
  }

  /** Reads the first page at once, since that is when the drivers check the parameters. */
  iterate(params: unknown[]): IterableIterator<unknown> {
    let real: Iterator<unknown> | undefined;
    const native = () => this.#on(this.#database.real());
    const read = this.#database.cursor<Rows>({
      ...this.#queryWith(params, "iterate"),
      ...this.#codec(),
      next(count) {
        real ??= native().iterate(...params);
        return take(real, count);
      },
      all: () => take(native().iterate(...params), Infinity),
    });
    return pagedIterator(read, () => asDriver(() => real?.return?.()));
  }

  #rows(params: unknown[], method: string, read: (native: Native) => unknown[]): unknown[] {
    const send = (real: Real): Rows => ({ rows: read(this.#on(real)) });
    return this.#database.query({ ...this.#queryWith(params, method), ...this.#codec(), send }).rows;
  }

  #queryWith(given: unknown[], method: string): Query {
    const list = given.length > 0 ? given : (this.bound ?? []);
    const [first] = list;
    const isWhole = list.length === 1 && typeof first === "object" && first && !ArrayBuffer.isView(first);
    const params = isWhole ? first : list.length > 0 ? list : undefined;
    return { ...this.#query, params, options: { method, ...this.form } };
  }

  /** Rows are stored as objects in every form, so that a secret is found by its column's name. */
  #codec() {
    const form = this.form.rows;
    const isKeyed = form === "raw" || form === "pluck";
    return {
      store: (result: Rows): Rows => {
        if (!isKeyed || result.rows.length === 0) return result;
        const names = asDriver(() => this.#native?.columns() ?? []).map(({ name }) => name);
        const lists = form === "raw" ? (result.rows as unknown[][]) : result.rows.map((value) => [value]);
        return { ...result, ...rowsByColumn(form === "raw" ? names : names.slice(0, 1), lists) };
      },
      restore(stored: unknown): Rows {
        const result = rowsIn(stored);
        if (!isKeyed) return result;
        const lists = listsOf(result);
        return { ...result, rows: form === "raw" ? lists : lists.map(([value]) => value) };
      },
    };
  }

  #on(real: Real): Native {
    this.#native ??= this.#prepare(real);
    for (const apply of this.#settings.splice(0)) apply(this.#native);
    return this.#native;
  }
}

/** Rows that were lists, for the tape. */
export function rowsByColumn(names: string[], lists: ArrayLike<unknown>[]): Rows {
  const columns = keysOf(names.map((name) => ({ name })));
  return { columns, rows: lists.map((list) => keyedRow(columns, list)) };
}

/** The reverse of `rowsByColumn`. */
export function listsOf({ columns, rows }: Rows): unknown[][] {
  return rows.map((row) => listedRow(columns, row));
}

/** A fork's `--result` may be only a list of rows. */
export function rowsIn(stored: unknown): Rows {
  if (Array.isArray(stored)) return { rows: stored };
  return { rows: [], ...(isRecord(stored) && stored) };
}

/** The rows before an error still reach the program. */
function take(iterator: Iterator<unknown>, count: number): Rows {
  const rows: unknown[] = [];
  try {
    while (rows.length < count) {
      const next = iterator.next();
      if (next.done) break;
      rows.push(next.value);
    }
    return { rows };
  } catch (error) {
    return { rows, error };
  }
}

function pagedIterator(read: (count: number) => Rows, close: () => void): IterableIterator<unknown> {
  let page: Rows | undefined = read(PAGE_ROWS);
  let index = 0;
  const iterator: IterableIterator<unknown> = {
    [Symbol.iterator]: () => iterator,
    next() {
      if (page && index === PAGE_ROWS && !page.error) [page, index] = [read(PAGE_ROWS), 0];
      if (page && index < page.rows.length) return { value: page.rows[index++], done: false };
      const error = page?.error;
      page = undefined;
      if (error) throw error;
      return { value: undefined, done: true };
    },
    return() {
      page = undefined;
      close();
      return { value: undefined, done: true };
    },
  };
  return iterator;
}
