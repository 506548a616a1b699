import { AsyncResource } from "node:async_hooks";
import type { Scope } from "../../engine/run.ts";
import { realSetImmediate } from "../platform.ts";
import { currentScope } from "../scope.ts";

/** What a driver calls the program's listener with. */
type Message = unknown[];

/** One subscribe command. Each of its messages is a wake and a read of the run that subscribed. */
export class Subscription {
  readonly #deliver: (message: Message) => void;
  readonly #context = new AsyncResource("retake.redis");
  /** Absent in a tool, which a replay skips whole. */
  readonly #scope: Scope | undefined;
  readonly #key: string;
  readonly #confirmed: Promise<unknown>;

  constructor(confirmed: Promise<unknown>, deliver: (message: Message) => void) {
    const scope = currentScope();
    this.#scope = scope?.tool ? undefined : scope;
    this.#key = `Redis subscription #${this.#scope?.count("Redis subscription")}`;
    this.#deliver = deliver;
    this.#confirmed = confirmed.catch(() => {});
    this.#expectRecorded();
  }

  /** A message from the server. Results reach the program a turn late, so it does too, and keeps its place among them. */
  receive(message: Message): void {
    const pass = () => {
      const scope = this.#scope?.run.isActive ? this.#scope : undefined;
      scope?.wake({ type: "subscription", key: this.#key, release() {} }).isDue();
      scope?.read(this.#key, () => message);
      this.#context.runInAsyncScope(this.#deliver, undefined, message);
    };
    void this.#confirmed.then(() => realSetImmediate(pass));
  }

  #expectRecorded(): void {
    const scope = this.#scope;
    if (!scope || scope.upcoming(this.#key).length === 0) return;
    const release = () => {
      const message = scope.read<Message | undefined>(this.#key, () => undefined);
      if (!message) return;
      this.#expectRecorded();
      this.#context.runInAsyncScope(this.#deliver, undefined, message);
    };
    scope.wake({ type: "subscription", key: this.#key, release }).isDue();
  }
}

/** The subscriptions of one client, by channel or pattern, and by listener where each has its own. */
export class Subscriptions {
  readonly #byName = new Map<string, Map<unknown, Subscription>>();

  add(names: readonly unknown[], listener: unknown, subscription: Subscription): void {
    for (const name of names.map(String))
      this.#byName.set(name, (this.#byName.get(name) ?? new Map()).set(listener, subscription));
  }

  /** Messages still come until the server has confirmed. With no names or no listener, it removes all. */
  removeAfter(confirmed: Promise<unknown>, names: readonly unknown[], listener?: unknown): void {
    const ending = (names.length > 0 ? names.map(String) : [...this.#byName.keys()]).flatMap((name) =>
      [...(this.#byName.get(name) ?? [])]
        .filter(([own]) => listener === undefined || own === listener)
        .map(([own, subscription]) => ({ name, own, subscription })),
    );
    const remove = () => {
      for (const { name, own, subscription } of ending) {
        const listeners = this.#byName.get(name);
        if (listeners?.get(own) === subscription) listeners.delete(own);
        if (listeners?.size === 0) this.#byName.delete(name);
      }
    };
    confirmed.then(remove, () => {});
  }

  /** A pattern's listener is told only the channel, so it is also looked for under other names. */
  find(name: unknown, listener?: unknown): Subscription | undefined {
    const named = this.#byName.get(String(name))?.get(listener);
    if (named || listener === undefined) return named;
    return [...this.#byName.values()].find((listeners) => listeners.has(listener))?.get(listener);
  }
}
