import type { Access } from "../../engine/kinds/db.ts";
import type { ErrorClass } from "../../tape/values.ts";

/** What a driver's file tells `Connection` and `Cursor`. */

export type MaybePromise<Value> = Value | Promise<Value>;

/** What a statement's text says. `meaningOfSql` finds it for SQL. */
export interface Meaning {
  /** Short, as in `SELECT messages`. It must be the same whatever the parameters are. */
  name: string;
  access: Access;
  /** Set for a read that calls a function which is not known to change nothing, as in `SELECT refund(1)`. */
  mayWrite?: true | undefined;
  /**
   * What it does to its connection. `savepoint` is any other control of the open transaction, `local` a setting
   * that ends with it, and `session` one that lasts.
   */
  change?: "begin" | "commit" | "rollback" | "savepoint" | "local" | "session" | undefined;
}

/** What the program asks for. It goes on the tape, and is matched. */
export interface Query extends Meaning {
  /** Without its parameters. A fork answers an unsent write with the recorded one that has this text. */
  text: string;
  /** Values, and not wire bytes, so that the tape is readable and redacted. */
  params?: unknown;
  /** What a write acts on, where that is a parameter. Of the recorded writes with this text, a fork prefers its own. */
  key?: string | undefined;
  /** Whatever else decides the form of the stored result. */
  options?: Record<string, unknown> | undefined;
  /** Set by `Cursor`. */
  offset?: number | undefined;
}

export interface Statement<Result> extends Query {
  /**
   * Really sends it, through the driver's unpatched method. No boundary sees this code. A statement with a
   * `change` that was served may be sent later, ahead of the first live one, and its result is then dropped.
   */
  send(how: Sending): MaybePromise<Result>;
  /**
   * The form for the tape, by default the result itself. Keep rows as objects, under `rows`: a secret is found by
   * its column's name, and views count them.
   */
  store?(result: Result): unknown;
  /**
   * The result for a step that was not sent. `stored` may also be `undefined`, for a `control` statement that a
   * fork only acknowledges, or any JSON that a fork's `--result` gave, such as a list of rows.
   */
  restore?(stored: unknown): Result;
}

export interface Sending {
  /** It runs between `Link.beginReadOnly` and `endReadOnly`. */
  isReadOnly: boolean;
  /** Stops the replay or fork with exit code 4. `reason` completes "Stopped at step 3 (db SELECT a): ". */
  refuse(reason: string): never;
}

/** The real connection behind a `Connection`. No boundary sees its methods run. A synchronous driver's return no promise. */
export interface Link {
  /** The driver's package, such as `pg`. */
  driver: string;
  /** The classes that recorded errors are restored to. */
  errors?: readonly ErrorClass[] | undefined;
  /** Really connects, ahead of the first live statement of a connection that was deferred. */
  open?(): MaybePromise<unknown>;
  /** Makes what follows unable to write. `isInTransaction`: a live tool has really opened one. */
  beginReadOnly?(isInTransaction: boolean, how: Sending): MaybePromise<unknown>;
  /** Undoes `beginReadOnly`, and rolls back whatever ran since. */
  endReadOnly?(isInTransaction: boolean): MaybePromise<unknown>;
  /** Whether the database refused a statement because it tried to write. */
  isReadOnlyError?(error: unknown): boolean;
}
