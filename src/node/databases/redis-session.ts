import { AsyncResource } from "node:async_hooks";
import type { ErrorClass } from "../../tape/values.ts";
import { nextTurn } from "../platform.ts";
import { currentScope, unobserved } from "../scope.ts";
import { asDriver, Connection, isInRun, isUncaptured } from "./connection.ts";
import { connectOrFail } from "./failed-connection.ts";
import { queryOfCommand, type RedisCommand } from "./redis-commands.ts";
import { Subscriptions } from "./redis-subscriptions.ts";
import type { Query } from "./statement.ts";

/** What a session needs from its driver. */
export interface RedisDriver<Client> {
  name: string;
  errors: readonly ErrorClass[];
  /** Connects a new client with the same settings. */
  openCopy(client: Client): Promise<Client>;
  destroy(copy: Client): void;
}

/**
 * One Redis client of the program. In a replay it only seems to connect. If a fork then has a live command, a copy
 * of the client sends it, so that the program sees no second connection.
 */
export class RedisSession<Client> {
  /** Channels, patterns and shard channels have names of their own. */
  readonly subscriptions = { "": new Subscriptions(), p: new Subscriptions(), s: new Subscriptions() };
  /** The program takes its client for open, and it is not. */
  isPretended = false;
  readonly #client: Client;
  readonly #driver: RedisDriver<Client>;
  readonly #connection: Connection;
  readonly #pending = new Set<Promise<unknown>>();
  #copy: Client | undefined;
  #isInMulti = false;
  /** Where the program connected. The socket is opened unobserved, and the program's listeners must not be. */
  #context: AsyncResource | undefined;
  /** Resolves once a pretended connection has said that it is ready. */
  #announced: Promise<void> | undefined;

  constructor(client: Client, driver: RedisDriver<Client>) {
    this.#client = client;
    this.#driver = driver;
    const open = async () => {
      if (!this.isPretended) return;
      this.#copy = await driver.openCopy(client);
      if (!this.isPretended) this.#dropCopy();
    };
    this.#connection = new Connection({ driver: driver.name, errors: driver.errors, open });
  }

  /** False for the driver's own commands, such as its handshake, and for those that are in no run. */
  get seesCall(): boolean {
    return this.isPretended || isInRun();
  }

  /** `announce` emits the events of a connection that only seems to open. */
  connect(really: () => Promise<unknown>, announce: () => void): Promise<unknown> {
    if (currentScope() || !this.#context) this.#context = new AsyncResource("retake.redis");
    if (!this.#connection.defer()) return asDriver(really);
    this.isPretended = true;
    this.#announced = nextTurn().then(announce);
    return this.#announced;
  }

  /** For a `connect` that the program itself calls, and whose failure it gets. */
  connectOrFail(connect: () => Promise<unknown>): Promise<void> {
    if (isUncaptured()) return connect().then(() => {});
    const { name: driver, errors } = this.#driver;
    return new Promise((resolve, reject) =>
      connectOrFail(
        { driver, errors, name: "CONNECT Redis" },
        (done) => connect().then(() => done(undefined), done),
        (error) => (error ? reject(error) : resolve()),
      ),
    );
  }

  /** Runs the program's listeners for an event of its client. */
  emit<Result>(emit: () => Result): Result {
    return this.#context && !currentScope() ? this.#context.runInAsyncScope(emit) : emit();
  }

  /** `send` gets the client that is really connected. */
  command<Result>(command: RedisCommand, options: Query["options"], send: (real: Client) => Promise<Result>) {
    const query = queryOfCommand(command, { isQueued: this.#isInMulti });
    if (query.change && query.access === "write") this.#isInMulti = query.change === "begin";
    return this.query({ ...query, options }, send);
  }

  query<Result>(query: Query, send: (real: Client) => Promise<Result>): Promise<Result> {
    const step = this.#connection.query<Result>({
      ...query,
      send: () => send(this.#copy ?? this.#client),
      restore: (stored) => (stored === undefined && query.access === "control" ? "OK" : stored) as Result,
    });
    const result = this.isPretended ? step.finally(() => this.#announced) : step;
    const settled: Promise<unknown> = result.then(
      () => this.#pending.delete(settled),
      () => this.#pending.delete(settled),
    );
    this.#pending.add(settled);
    return result;
  }

  /** Closes after the commands that were issued before, whose results the program gets first. */
  async quit<Result>(really: () => Promise<Result>, pretend: () => Result): Promise<Result> {
    if (this.isPretended || this.#pending.size > 0)
      await Promise.allSettled([this.#announced, ...this.#pending]).then(nextTurn);
    if (!this.isPretended) return asDriver(really);
    this.endPretence();
    return pretend();
  }

  endPretence(): void {
    this.isPretended = false;
    this.#dropCopy();
  }

  #dropCopy(): void {
    const copy = this.#copy;
    this.#copy = undefined;
    if (copy) unobserved(() => this.#driver.destroy(copy));
  }
}

/** `""`, `p` or `s`, for the three kinds of subscription. */
export type SubscriptionKind = keyof RedisSession<unknown>["subscriptions"];

/** Gives each client its session. */
export function redisSessions<Client extends object>(driver: RedisDriver<Client>) {
  const sessions = new WeakMap<Client, RedisSession<Client>>();
  return (client: Client): RedisSession<Client> => {
    const session = sessions.get(client) ?? new RedisSession(client, driver);
    sessions.set(client, session);
    return session;
  };
}

/** `MONITOR` shows what other clients do, which no step holds. Throws where a replay refuses it. */
export function refuseMonitor(): void {
  if (currentScope()?.blocked({ what: "socket", target: "Redis, for MONITOR" }))
    throw new Error("Retake cannot replay Redis's MONITOR");
}
