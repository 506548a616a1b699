import { isThenable } from "../../base/warn.ts";
import type { Connection } from "./connection.ts";
import type { MaybePromise, Query, Sending, Statement } from "./statement.ts";

/** Some of a result's rows, with anything else that the driver needs. Fewer rows than were asked for end it. */
export interface Page {
  rows: unknown[];
}

export interface CursorSource<P extends Page> extends Query, Pick<Statement<P>, "store" | "restore"> {
  /** The next rows of the real cursor, which the first call opens. */
  next(count: number): MaybePromise<P>;
  /** The whole result, with no cursor left open. A fork reads this once, where it cannot use `next`. */
  all(): MaybePromise<P>;
}

/** A result that the program reads in pages. Each page is a step. Closing is none, and is left to the driver. */
export class Cursor<P extends Page> {
  readonly #connection: Connection;
  readonly #source: CursorSource<P>;
  #offset = 0;
  /** How many rows the real cursor has given. */
  #sent = 0;
  #whole: P | undefined;

  constructor(connection: Connection, source: CursorSource<P>) {
    this.#connection = connection;
    this.#source = source;
  }

  /** Wait for one page before asking for the next. */
  async read(count: number): Promise<P> {
    return this.#advance(await this.#connection.query(this.#statement(count)));
  }

  readSync(count: number): P {
    return this.#advance(this.#connection.querySync(this.#statement(count)));
  }

  #advance(page: P): P {
    this.#offset += page.rows.length;
    return page;
  }

  #statement(count: number): Statement<P> {
    const offset = this.#offset;
    const { name, access, mayWrite, text, params, options, store, restore } = this.#source;
    const send = (how: Sending) => this.#fetch(offset, count, how);
    return { name, access, mayWrite, text, params, options, offset, store, restore, send };
  }

  #fetch(offset: number, count: number, { isReadOnly, refuse }: Sending): MaybePromise<P> {
    const source = this.#source;
    if (!isReadOnly && !this.#whole && this.#sent === offset) {
      return then(source.next(count), (page) => {
        this.#sent += page.rows.length;
        return page;
      });
    }
    if (source.access !== "read")
      refuse("its first rows were served, and the rest would need its write again");
    return then(this.#whole ?? source.all(), (whole) => {
      this.#whole = whole;
      return { ...whole, rows: whole.rows.slice(offset, offset + count) };
    });
  }
}

function then<From, To>(value: MaybePromise<From>, next: (value: From) => To): MaybePromise<To> {
  return isThenable(value) ? (value as Promise<From>).then(next) : next(value as From);
}
