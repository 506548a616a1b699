import type { Ending, NamedCall, StepHandle } from "../../engine/boundary.ts";
import type { DbArgs } from "../../engine/kinds/db.ts";
import type { Scope } from "../../engine/run.ts";
import { currentScope, unobserved } from "../scope.ts";
import { mayBeStray, scopeForEffect } from "../stray-calls.ts";
import type { Link, MaybePromise, Sending, Statement } from "./statement.ts";
import { UnsentStatements } from "./unsent-statements.ts";

/** Work that is written once for both kinds of driver. It yields what may be a promise, and gets its value. */
type Work<Result> = Generator<unknown, Result, unknown>;

/** True while a tape from before db steps is followed. The socket and add-on boundaries then see the driver. */
export function isUncaptured(): boolean {
  return currentScope()?.run.strategy.expectsNewKinds() === false;
}

/** Whether a statement that is issued now is for a `Connection`. One in no run may be a replayed function's. */
export function isInRun(): boolean {
  return !isUncaptured() && (currentScope() !== undefined || mayBeStray());
}

/** Whether the run sends none of the writes that the program makes outside tools. */
export function withholdsWrites(): boolean {
  return currentScope()?.run.strategy.withholdsWrites?.(undefined) ?? false;
}

/** Whether a connection that is asked for now must only seem to open. */
export function defersConnections(): boolean {
  return currentScope()?.run.strategy.followsTape === true && !isUncaptured();
}

/**
 * Runs a driver's own work, such as connecting or closing, where no boundary sees it. A callback of the program
 * that it is given must first be bound to its caller, with `AsyncResource.bind`.
 */
export function asDriver<Result>(work: () => Result): Result {
  return isUncaptured() ? work() : unobserved(work);
}

/**
 * One session with a database, whose statements are steps of the run that issues each. It may outlive runs. Where
 * a pool picks a session for one statement, that statement has a `Connection` of its own.
 */
export class Connection {
  readonly #link: Link;
  readonly #unsent = new UnsentStatements();
  #isDeferred = false;
  /** The end of the live statements that take turns, since each may need others around it. */
  #lastTurn: Promise<unknown> | undefined;

  constructor(link: Link) {
    this.#link = link;
  }

  /** True while the program takes it for open, and it is not. */
  get isDeferred(): boolean {
    return this.#isDeferred;
  }

  /** Call this when the program connects. If it returns true, only pretend to: `Link.open` is called when needed. */
  defer(): boolean {
    this.#isDeferred = defersConnections();
    return this.#isDeferred;
  }

  /** Call this in the async context of the code that issued the statement, before any queue of the driver. */
  query<Result>(statement: Statement<Result>): Promise<Result> {
    const scope = scopeFor(statement);
    if (!scope) return asDriver(() => this.#sendInTurn(statement, undefined));
    const result = new Promise<Result>((resolve, reject) => {
      let live: { result: Result } | undefined;
      const place = this.#note(scope, statement);
      scope.step(this.#callOf(statement, true), {
        run: (step) =>
          void unobserved(() => this.#sendInTurn(statement, step, place))
            .then((result): Ending => {
              live = { result };
              return succeeded(statement, result);
            })
            .catch(failed)
            .then((ending) => step.deliverLater(ending)),
        receive: (delivery) => {
          if (delivery.type !== "end") return;
          if (delivery.outcome !== "ok") this.#unsent.noteFailure(place);
          // The program may not be waiting for a call that a stopped replay fails.
          if (delivery.refused) queueMicrotask(() => result.catch(() => {}));
          try {
            resolve(resultOf(statement, delivery, live));
          } catch (error) {
            reject(error);
          }
        },
      });
    });
    return result;
  }

  /** Like `query`, for a driver that returns no promise. */
  querySync<Result>(statement: Statement<Result>): Result {
    const scope = scopeFor(statement);
    if (!scope) return asDriver(() => runSync(this.#send(statement, undefined)));
    let live: { result: Result } | undefined;
    let ending: Ending | undefined;
    const place = this.#note(scope, statement);
    scope.step(this.#callOf(statement, false), {
      run: (step) => {
        let sent: Ending;
        try {
          live = { result: unobserved(() => runSync(this.#send(statement, step, place))) };
          sent = succeeded(statement, live.result);
        } catch (error) {
          sent = failed(error);
        }
        step.deliver({ ...sent, sync: true });
      },
      receive(delivery) {
        if (delivery.type === "end") ending = delivery;
      },
    });
    if (ending?.outcome !== "ok") this.#unsent.noteFailure(place);
    if (!ending) throw new Error(`Retake's replay has no result for ${statement.name}`);
    return resultOf(statement, ending, live);
  }

  /** Returns its place among the statements that may stay unsent. In a recording none does. */
  #note({ run: { strategy }, tool }: Scope, statement: Statement<unknown>): number | undefined {
    if (!strategy.followsTape) return undefined;
    return this.#unsent.add(statement, { isWithheld: strategy.withholdsWrites?.(tool) ?? false });
  }

  #callOf(statement: Statement<unknown>, isAsync: boolean): NamedCall {
    const { name, text, params, key, options, offset, access } = statement;
    const { driver, errors } = this.#link;
    const args: DbArgs = {
      driver,
      statement: text,
      ...(params !== undefined && { params }),
      ...(key !== undefined && { key }),
      ...(options && { options }),
      ...(offset !== undefined && { offset }),
      access,
    };
    const mustBeSent = access === "control" && this.#unsent.isInTransaction;
    return { kind: "db", name, args, errors, isAsync, mustBeSent };
  }

  async #sendInTurn<Result>(statement: Statement<Result>, step: StepHandle | undefined, place?: number) {
    // Fast path: a recording leaves order and pipelining to the driver.
    if (place === undefined && !this.#isDeferred && !this.#lastTurn && this.#unsent.isEmpty)
      return statement.send(sending(step));
    const send = () => runAsync(this.#send(statement, step, place));
    const turn = this.#lastTurn ? this.#lastTurn.then(send, send) : send();
    this.#lastTurn = turn;
    try {
      return await turn;
    } finally {
      if (this.#lastTurn === turn) this.#lastTurn = undefined;
    }
  }

  /** Brings the real connection to the state that the program takes it to be in, and sends the statement. */
  *#send<Result>(statement: Statement<Result>, step: StepHandle | undefined, place?: number): Work<Result> {
    const link = this.#link;
    const how = sending(step);
    const owed = this.#unsent.takeBefore(place, statement, how.isReadOnly);
    if (!owed) return how.refuse(HALF_A_TRANSACTION);
    const { isInTransaction } = owed;
    if (this.#isDeferred) yield link.open?.();
    this.#isDeferred = false;
    for (const earlier of owed.before) yield earlier.send({ ...how, isReadOnly: false });
    if (!how.isReadOnly) return (yield statement.send(how)) as Result;

    yield link.beginReadOnly?.(isInTransaction, how);
    let outcome: { result: Result } | { error: unknown };
    try {
      for (const setting of owed.inside) yield setting.send(how);
      outcome = { result: (yield statement.send(how)) as Result };
    } catch (error) {
      outcome = { error };
    }
    yield link.endReadOnly?.(isInTransaction);
    if ("result" in outcome) return outcome.result;
    if (link.isReadOnlyError?.(outcome.error)) how.refuse(NOT_A_READ);
    throw outcome.error;
  }
}

const HALF_A_TRANSACTION =
  "its transaction has earlier statements that may write and were not sent, so going on would commit only a part of it";
const NOT_A_READ = "it looks like a read but tried to write, and the database refused it";

/** A write that is in no run, during a function's replay, may be that function's. */
function scopeFor({ access }: Statement<unknown>): Scope | undefined {
  if (isUncaptured()) return undefined;
  return currentScope() ?? scopeForEffect(access === "write" ? "write to a database" : "query a database");
}

function sending(step: StepHandle | undefined): Sending {
  return {
    isReadOnly: step?.isReadOnly ?? false,
    refuse(reason) {
      step?.refuse(reason);
      throw new Error(`Retake did not send this statement: ${reason}`);
    },
  };
}

function succeeded<Result>(statement: Statement<Result>, result: Result): Ending {
  return { type: "end", outcome: "ok", value: statement.store ? statement.store(result) : result };
}

function failed(error: unknown): Ending {
  return { type: "end", outcome: "error", value: error };
}

/** A statement that was sent gives the program the driver's own result. */
function resultOf<Result>(statement: Statement<Result>, ending: Ending, live?: { result: Result }): Result {
  if (ending.outcome !== "ok") throw ending.value;
  if (live) return live.result;
  return statement.restore ? statement.restore(ending.value) : (ending.value as Result);
}

function runSync<Result>(work: Work<Result>): Result {
  let next = work.next();
  while (!next.done) next = work.next(next.value);
  return next.value;
}

async function runAsync<Result>(work: Work<Result>): Promise<Result> {
  let next = work.next();
  while (!next.done) {
    next = await Promise.resolve(next.value as MaybePromise<unknown>).then(
      (value) => work.next(value),
      (error: unknown) => work.throw(error),
    );
  }
  return next.value;
}
