import type { Statement } from "./statement.ts";

type AnyStatement = Statement<unknown>;

/** What must be sent for a live statement to find its connection as the program left it. */
export interface Owed {
  before: AnyStatement[];
  /** For a read-only statement: the settings of the program's transaction, which is not opened for it. */
  inside: AnyStatement[];
  /** Whether a transaction is really open once `before` has been sent. */
  isInTransaction: boolean;
}

/** The statements of one connection that the program has issued, and that the database has not seen. */
export class UnsentStatements {
  /** Whether a transaction is really open. */
  isInTransaction = false;
  #entries: { place: number; statement: AnyStatement }[] = [];
  #count = 0;

  get isEmpty(): boolean {
    return this.#entries.length === 0;
  }

  /** `isWithheld`: it is one of the program's own, whose writes this run is meant to do without. Returns its place. */
  add(statement: AnyStatement, { isWithheld }: { isWithheld: boolean }): number {
    const place = ++this.#count;
    const mayWrite = statement.access === "write" || statement.mayWrite;
    if (statement.change || (mayWrite && !isWithheld)) this.#entries.push({ place, statement });
    return place;
  }

  /** A BEGIN that failed, as each call of a stopped replay does, must not be sent ahead of a later statement. */
  noteFailure(place: number | undefined): void {
    if (place === undefined) return;
    this.#entries = this.#entries.filter(
      (entry) => entry.place !== place || entry.statement.change !== "begin",
    );
  }

  /** Call this as `live` is about to be sent. `undefined` where that could commit a part of a transaction. */
  takeBefore(place = Infinity, live: AnyStatement, isReadOnly: boolean): Owed | undefined {
    const earlier = this.#entries.filter((entry) => entry.place < place);
    const later = this.#entries.filter((entry) => entry.place > place);
    const before: AnyStatement[] = [];
    /** The program's open transaction, as far as it is unsent. */
    let open: typeof earlier | undefined = this.isInTransaction ? [] : undefined;
    for (const entry of earlier) {
      const { change, access } = entry.statement;
      if (change === "begin") open ??= [];
      if (change === "commit" || change === "rollback") open = undefined;
      else if (change !== "session") open?.push(entry);
      else if (access === "control") before.push(entry.statement);
    }

    const statements = (open ?? []).map(({ statement }) => statement);
    const controls = statements.filter(({ access }) => access === "control");
    if (isReadOnly) {
      this.#entries = [...(open ?? []), ...later];
      const inside = controls.filter(({ change }) => change === "local");
      return { before, inside, isInTransaction: this.isInTransaction };
    }
    if (controls.length < statements.length && live.change !== "rollback") return undefined;
    this.#entries = later;
    const ends = live.change === "commit" || live.change === "rollback";
    // A recording's transactions are not followed, so none is taken to be open.
    this.isInTransaction = !ends && (open !== undefined || (place < Infinity && live.change === "begin"));
    return { before: [...before, ...controls], inside: [], isInTransaction: open !== undefined };
  }
}
