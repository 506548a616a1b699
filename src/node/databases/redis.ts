// node-redis 5 and 6. Its pools, clusters and sentinels send through the same clients.
import { AsyncResource } from "node:async_hooks";
import { type EventEmitter, once } from "node:events";
import type { ErrorClass } from "../../tape/values.ts";
import { collectClasses, type Patch, prototypeOf, wrapOnce } from "../patching/patch.ts";
import { asDriver } from "./connection.ts";
import { queryOfBatch, type RedisCommand } from "./redis-commands.ts";
import { redisSessions, refuseMonitor } from "./redis-session.ts";
import { Subscription } from "./redis-subscriptions.ts";
import type { Query } from "./statement.ts";

type Method = (this: RedisClient, ...args: unknown[]) => Promise<unknown>;
type Listener = (...message: unknown[]) => void;
type Sender =
  "sendCommand" | "_executeCommand" | "_executeScript" | "_executeMulti" | "_executePipeline" | "reset";
type Subscriber = `${"" | "P" | "S"}${"" | "UN"}SUBSCRIBE`;

interface CommandOptions {
  typeMapping?: Record<string, { name: string } | undefined>;
}

/** The program holds views of a client, each with its own options. `_self` is the client itself. */
export interface RedisClient
  extends EventEmitter,
    Record<Sender | Subscriber | "MONITOR" | "QUIT" | "close", Method> {
  _self: RedisClient;
  _commandOptions?: CommandOptions;
  readonly isOpen: boolean;
  connect(): Promise<RedisClient>;
  destroy(): void;
  duplicate(): RedisClient;
  unref(): void;
}

export interface RedisPool {
  execute(task: (client: RedisClient) => unknown): Promise<unknown>;
}

const errors: ErrorClass[] = [];
/** Of the clients that only seem to be open: those that have said that they are ready. */
const ready = new WeakSet<RedisClient>();
const unreferenced = new WeakSet<RedisClient>();
/** What the driver is given in place of each listener of a client. It needs the same function to unsubscribe. */
const receivers = new WeakMap<object, WeakMap<Listener, Listener>>();

const sessionOf = redisSessions<RedisClient>({
  name: "redis",
  errors,
  async openCopy(client) {
    const copy = client.duplicate().on("error", () => {});
    if (unreferenced.has(client)) copy.unref();
    // `connect` would try again for ever, and `once` rejects at the first error.
    await Promise.all([once(copy, "ready"), copy.connect()]).catch((error) => {
      if (copy.isOpen) copy.destroy();
      throw error;
    });
    return copy;
  },
  destroy: (copy) => copy.isOpen && copy.destroy(),
});

export function wrapRedisClient(prototype: RedisClient): void {
  wrapConnecting(prototype);
  const parsed = (args: unknown[]) => (args[1] as { redisArgs: RedisCommand }).redisArgs;
  const listed = (args: unknown[]) => (args[0] as { args: RedisCommand }[]).map((command) => command.args);
  // Steps are made above the client-side cache and the retry of a script, since both depend on what came before.
  wrapSender(prototype, "_executeCommand", (args) => ({ command: parsed(args), given: args[2] }));
  wrapSender(prototype, "_executeScript", (args) => ({ command: parsed(args), given: args[2] }));
  wrapSender(prototype, "sendCommand", ([command, given]) => ({ command: command as RedisCommand, given }));
  wrapSender(prototype, "reset", () => ({ command: ["RESET"] }));
  wrapSender(prototype, "_executePipeline", (args) => ({ batch: listed(args) }));
  wrapSender(prototype, "_executeMulti", (args) => ({ batch: [["MULTI"], ...listed(args), ["EXEC"]] }));
  for (const kind of ["", "p", "s"] as const) wrapSubscribing(prototype, kind);
  wrapOnce(
    prototype,
    "MONITOR",
    (original) =>
      async function (...args) {
        refuseMonitor();
        return original.apply(this, args);
      },
  );
}

function wrapSender(
  prototype: RedisClient,
  method: Sender,
  describe: (
    args: unknown[],
  ) => ({ command: RedisCommand } | { batch: RedisCommand[] }) & { given?: unknown },
): void {
  wrapOnce(
    prototype,
    method,
    (original) =>
      function (...args) {
        const session = sessionOf(this._self);
        if (!session.seesCall) return original.apply(this, args);
        const asked = describe(args);
        const options = formOf({ ...this._commandOptions, ...(asked.given as CommandOptions) });
        const send = (real: RedisClient) => original.apply(viewOf(real, this), args);
        if ("batch" in asked) return session.query({ ...queryOfBatch(asked.batch), options }, send);
        return session.command(asked.command, options, send);
      },
  );
}

function wrapSubscribing(prototype: RedisClient, kind: "" | "p" | "s"): void {
  const prefix = kind.toUpperCase() as Uppercase<typeof kind>;
  for (const method of [`${prefix}SUBSCRIBE`, `${prefix}UNSUBSCRIBE`] as const) {
    wrapOnce(
      prototype,
      method,
      (original) =>
        function (channels, given, asBuffers) {
          const session = sessionOf(this._self);
          const subscriptions = session.subscriptions[kind];
          const listener = given as Listener | undefined;
          const known = receivers.get(subscriptions) ?? new WeakMap<Listener, Listener>();
          receivers.set(subscriptions, known);
          if (!session.seesCall)
            return original.call(this, channels, listener && (known.get(listener) ?? listener), asBuffers);

          const isRemoval = method.includes("UN");
          if (listener && !isRemoval && !known.has(listener)) {
            known.set(listener, (...message) => {
              const subscription = subscriptions.find(message[1], listener);
              if (subscription) subscription.receive(message);
              else listener(...message);
            });
          }
          const names = [channels ?? []].flat();
          const receiver = listener && (known.get(listener) ?? listener);
          const send = (real: RedisClient) => original.call(real, channels, receiver, asBuffers);
          const result = session.command([method, ...names], asBuffers ? { buffers: true } : undefined, send);
          if (isRemoval) subscriptions.removeAfter(result, names, listener);
          else
            subscriptions.add(names, listener, new Subscription(result, (message) => listener?.(...message)));
          return result;
        },
    );
  }
}

function wrapConnecting(prototype: RedisClient): void {
  wrapOnce(
    prototype,
    "connect",
    (original) =>
      async function (this: RedisClient) {
        const session = sessionOf(this._self);
        if (session.isPretended) throw new Error("Socket already opened");
        if (this.isOpen) return original.call(this);
        ready.delete(this._self);
        const announce = () => {
          if (!session.isPretended) return;
          this._self.emit("connect");
          ready.add(this._self);
          this._self.emit("ready");
        };
        await session.connectOrFail(() => session.connect(() => original.call(this), announce));
        return this;
      },
  );

  for (const method of ["QUIT", "close"] as const) {
    wrapOnce(
      prototype,
      method,
      (original) =>
        function () {
          const session = sessionOf(this._self);
          if (!session.seesCall) return original.call(this);
          return session.quit(
            () => original.call(this),
            () => {
              this._self.emit("end");
              return method === "QUIT" ? "OK" : undefined;
            },
          );
        },
    );
  }

  wrapOnce(
    prototype,
    "destroy",
    (original) =>
      function (this: RedisClient) {
        const session = sessionOf(this._self);
        if (!session.isPretended) return asDriver(() => original.call(this));
        session.endPretence();
        this._self.emit("end");
      },
  );

  wrapOnce(
    prototype,
    "unref",
    (original) =>
      function (this: RedisClient) {
        unreferenced.add(this._self);
        original.call(this);
      },
  );

  wrapOnce(
    prototype,
    "emit",
    (original) =>
      function (this: RedisClient, event: string | symbol, ...args: unknown[]) {
        const emit = () => original.call(this, event, ...args);
        return this._self ? sessionOf(this._self).emit(emit) : emit();
      },
  );

  wrapGetter(prototype, "isOpen", () => true);
  wrapGetter(prototype, "isReady", (client) => ready.has(client));
}

/** A task that waits for a free client would otherwise run in the context of the task before it. */
export function wrapRedisPool(prototype: RedisPool): void {
  wrapOnce(
    prototype,
    "execute",
    (original) =>
      function (this: RedisPool, task) {
        return original.call(this, AsyncResource.bind(task));
      },
  );
}

function wrapGetter(prototype: RedisClient, name: string, pretended: (client: RedisClient) => boolean): void {
  const original = Object.getOwnPropertyDescriptor(prototype, name)?.get;
  Object.defineProperty(prototype, name, {
    configurable: true,
    get(this: RedisClient) {
      return sessionOf(this._self).isPretended ? pretended(this._self) : original?.call(this);
    },
  });
}

/** `real` with the options of the program's view. */
function viewOf(real: RedisClient, view: RedisClient): RedisClient {
  if (real === view._self) return view;
  return Object.assign(Object.create(real), { _commandOptions: view._commandOptions });
}

function formOf({ typeMapping = {} }: CommandOptions): Query["options"] {
  const types = Object.entries(typeMapping).map(([type, mapped]) => [type, mapped?.name]);
  return types.length > 0 ? { typeMapping: Object.fromEntries(types) } : undefined;
}

const packages = ["@redis/client"];

export const redis: Patch[] = [
  {
    packages,
    file: /^dist\/lib\/client\/index\.js$/,
    shape: [/async _executeCommand\(/, /async _executeMulti\(/],
    names: ["RedisClient"],
    inBundle: {
      marker: "_executeMulti",
      classes: { RedisClient: { method: "_executeMulti", has: /Client reconnected after WATCH/ } },
    },
    apply: (module) => wrapRedisClient(prototypeOf(module, "RedisClient")),
  },
  {
    packages,
    file: /^dist\/lib\/client\/pool\.js$/,
    shape: [/execute\(fn\)/],
    names: ["RedisClientPool"],
    inBundle: {
      marker: "waiting for a client",
      classes: { RedisClientPool: { method: "execute", has: /Timeout waiting for a client/ } },
    },
    apply: (module) => wrapRedisPool(prototypeOf(module, "RedisClientPool")),
  },
  collectClasses<ErrorClass>(
    {
      packages,
      file: /^dist\/lib\/errors\.js$/,
      names: `AbortError AbortReadError BlobError ClientClosedError ClientOfflineError ConnectionTimeoutError
        DisconnectsClientError ErrorReply ReconnectStrategyError SimpleError SocketClosedUnexpectedlyError
        SocketTimeoutError TimeoutError TimeoutReadError WatchError`.split(/\s+/),
      inBundle: {
        marker: "watched keys",
        classes: { WatchError: { method: "constructor", has: /of the watched keys has been changed/ } },
      },
    },
    (_name, found) => errors.push(found),
  ),
];
