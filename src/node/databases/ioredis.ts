// ioredis 5 and 6, with Cluster and Sentinel.
import { AsyncResource } from "node:async_hooks";
import type { EventEmitter } from "node:events";
import { isRecord } from "../../base/json.ts";
import type { ErrorClass } from "../../tape/values.ts";
import type { ClassLandmark, InBundle } from "../patching/landmarks.ts";
import { collectClasses, type Patch, prototypeOf, wrapOnce } from "../patching/patch.ts";
import { realSetImmediate } from "../platform.ts";
import { asDriver } from "./connection.ts";
import { holdsPassword, queryOfBatch, type RedisCommand } from "./redis-commands.ts";
import { redisSessions, refuseMonitor, type SubscriptionKind } from "./redis-session.ts";
import { Subscription } from "./redis-subscriptions.ts";

type Callback = (error: unknown, value?: unknown) => void;

interface Command {
  name: string;
  args: unknown[];
  replyEncoding?: string | null;
  promise: Promise<unknown>;
  initPromise(): void;
  transformReply(reply: unknown): unknown;
  resolve(reply: unknown): void;
  reject(error: unknown): void;
}

/** A `Redis` or a `Cluster`. */
export interface IoredisClient extends EventEmitter {
  status: string;
  isCluster: boolean;
  options: { enableAutoPipelining?: boolean; lazyConnect?: boolean; monitor?: boolean };
  slots?: unknown[];
  setStatus(status: string): void;
  connect(callback?: Callback): Promise<unknown>;
  disconnect(reconnect?: boolean): void;
  quit(callback?: Callback): Promise<unknown>;
  duplicate(...overrides: unknown[]): IoredisClient;
  pipeline(): IoredisPipeline;
  sendCommand(command: Command, ...rest: unknown[]): unknown;
  delayUntilReady?(callback: () => void): void;
}

export interface IoredisPipeline {
  redis: IoredisClient;
  isCluster: boolean;
  _queue: Command[];
  _transactions: number;
  sendCommand(command: Command): unknown;
  exec(callback?: Callback): Promise<[error: unknown, value?: unknown][]>;
  reject(error: unknown): void;
}

const SUBSCRIPTION = /^([ps]?)(un)?subscribe$/i;
const MESSAGE = /^([ps]?)message(Buffer)?$/;

const errors: ErrorClass[] = [];
/** Commands of a pipeline whose step settles them, and which the driver must not send. */
const inStep = new WeakSet<Command>();
/** The event that a subscription is passing on to the program's listeners. */
let delivering: unknown;
/** Set for the call of `connect` that a command causes. */
let connectsForCommand = false;

const sessionOf = redisSessions<IoredisClient>({
  name: "ioredis",
  errors,
  async openCopy(client) {
    const lazy = { lazyConnect: true };
    const copy = client.isCluster ? client.duplicate([], lazy) : client.duplicate(lazy);
    for (const kind of ["", "p", "s"])
      for (const event of [`${kind}message`, `${kind}messageBuffer`])
        copy.on(event, (...args) => client.emit(event, ...args));
    let cause: unknown;
    copy.on("error", (error) => {
      cause = error;
    });
    await copy.connect().catch((error) => {
      copy.disconnect();
      throw cause ?? error;
    });
    return copy;
  },
  destroy: (copy) => copy.disconnect(),
});

/** Takes the prototype of `Redis` or of `Cluster`. */
export function wrapIoredisClient(prototype: IoredisClient): void {
  wrapConnecting(prototype);
  wrapOnce(
    prototype,
    "sendCommand",
    (original) =>
      function (this: IoredisClient, command, ...rest) {
        if (inStep.has(command)) return command.promise;
        const session = sessionOf(this);
        if (!session.seesCall) return original.call(this, command, ...rest);
        connectIfLazy(this);
        const result = session.command(wordsOf(command), formOf([command]), (real) => {
          const copy = copyOf(command);
          original.call(real, copy, ...rest);
          return copy.promise.catch((error) => Promise.reject(withoutPassword(error, command)));
        });
        noteSubscription(this, command, result);
        result.then((value) => resolve(command, value), command.reject);
        return command.promise;
      },
  );

  wrapOnce(
    prototype,
    "emit",
    (original) =>
      function (this: IoredisClient, event: string | symbol, ...args: unknown[]) {
        const session = sessionOf(this);
        const emit = () => original.call(this, event, ...args);
        // A cluster goes on with its own handshake in a listener for this event.
        if (event === "refresh") return emit();
        const kind = MESSAGE.exec(String(event))?.[1] as SubscriptionKind | undefined;
        const subscription =
          kind !== undefined && delivering !== event && session.subscriptions[kind].find(args[0]);
        delivering = undefined;
        if (!subscription) return session.emit(emit);
        // Each message is emitted both as text and as bytes.
        if (this.listenerCount(event) > 0) subscription.receive([event, ...args]);
        return true;
      },
  );

  // Auto-pipelining would batch the commands of several runs by their timing. The driver skips it for what says that
  // it is a pipeline, and then looks for the client in `redis`.
  const skipsBatching = (client: IoredisClient) =>
    client.options?.enableAutoPipelining && sessionOf(client).seesCall;
  defineDefault(prototype, "isPipeline", (client) => skipsBatching(client) || undefined);
  defineDefault(prototype, "redis", (client) => (client.options?.enableAutoPipelining ? client : undefined));
}

function wrapConnecting(prototype: IoredisClient): void {
  wrapOnce(
    prototype,
    "connect",
    (original) =>
      function (this: IoredisClient, callback) {
        const really = () => original.call(this);
        if (!["wait", "end", undefined].includes(this.status))
          return withCallback(asDriver(really), callback);
        if (this.options.monitor) refuseMonitor();
        // Only a client that waits for the program's own call gives it the failure.
        const isAsked = this.status === "wait" && this.options.lazyConnect && !connectsForCommand;
        connectsForCommand = false;
        const start = () => connect(this, really);
        const connected = isAsked ? sessionOf(this).connectOrFail(start) : start();
        return withCallback(connected, callback);
      },
  );

  wrapOnce(
    prototype,
    "quit",
    (original) =>
      function (this: IoredisClient, callback) {
        const session = sessionOf(this);
        if (!session.seesCall) return original.call(this, callback);
        if (!this.isCluster) connectIfLazy(this);
        const pretend = () => {
          announceEnd(this);
          return "OK";
        };
        return withCallback(
          session.quit(() => original.call(this), pretend),
          callback,
        );
      },
  );

  wrapOnce(
    prototype,
    "disconnect",
    (original) =>
      function (this: IoredisClient, reconnect) {
        const session = sessionOf(this);
        if (!session.isPretended) return asDriver(() => original.call(this, reconnect));
        if (reconnect) return;
        session.endPretence();
        announceEnd(this);
      },
  );

  if (!prototype.delayUntilReady) return;
  wrapOnce(
    prototype,
    "delayUntilReady",
    (original) =>
      function (this: IoredisClient, callback) {
        if (sessionOf(this).isPretended) process.nextTick(callback);
        else original.call(this, AsyncResource.bind(callback));
      },
  );
}

export function wrapIoredisPipeline(prototype: IoredisPipeline): void {
  wrapOnce(
    prototype,
    "exec",
    (original) =>
      function (this: IoredisPipeline, ...args) {
        const session = sessionOf(this.redis);
        if (!session.seesCall) return original.apply(this, args);
        // A copy of the pipeline is sent, and follows a cluster's redirections. This one only gathers the results.
        this.isCluster = false;
        // Inside a transaction, `exec` only adds its command to the queue.
        if (this._transactions > 0 || this._queue.length === 0) return original.apply(this, args);
        connectIfLazy(this.redis);
        const commands = [...this._queue];
        const query = { ...queryOfBatch(commands.map(wordsOf)), options: formOf(commands) };
        const results = session.query(query, async (real) => {
          const pipeline = real.pipeline();
          for (const command of commands) pipeline.sendCommand(copyOf(command));
          const replies = await original.call(pipeline);
          for (const [index, command] of commands.entries()) withoutPassword(replies[index]?.[0], command);
          return replies;
        });
        for (const command of commands) {
          inStep.add(command);
          noteSubscription(this.redis, command, results);
        }
        results
          .then((replies) => {
            for (const [index, command] of commands.entries()) {
              const [error, value] = replies[index] ?? [];
              if (error) command.reject(error);
              else resolve(command, value);
            }
          })
          .catch(this.reject);
        return original.apply(this, args);
      },
  );
}

function wordsOf({ name, args }: Command): RedisCommand {
  return [name, ...args];
}

/** The `Buffer` variant of a command has the same words. */
function formOf(commands: Command[]): { buffers: true } | undefined {
  return commands.some(({ replyEncoding, name }) => !replyEncoding && name !== "exec")
    ? { buffers: true }
    : undefined;
}

/** The driver settles a command as it reads the reply, and the program's must wait for its step. */
function copyOf(command: Command): Command {
  const copy: Command = Object.assign(Object.create(Object.getPrototypeOf(command)), command, {
    args: [...command.args],
    callback: undefined,
    errorStack: undefined,
  });
  Reflect.deleteProperty(copy, "transformReply");
  copy.initPromise();
  return copy;
}

/** A step's value has had the driver's transformations already. */
function resolve(command: Command, value: unknown): void {
  command.transformReply = (reply) => reply;
  command.resolve(value);
}

/** An error from the server names the command with its arguments. */
function withoutPassword(error: unknown, command: Command): unknown {
  if (isRecord(error) && isRecord(error.command) && holdsPassword(wordsOf(command))) error.command.args = [];
  return error;
}

function noteSubscription(client: IoredisClient, { name, args }: Command, result: Promise<unknown>): void {
  const [, kind, isRemoval] = SUBSCRIPTION.exec(name.toLowerCase()) ?? [];
  if (kind === undefined) return;
  const subscriptions = sessionOf(client).subscriptions[kind as SubscriptionKind];
  if (isRemoval) return subscriptions.removeAfter(result, args);
  const deliver = ([event, ...message]: unknown[]) => {
    delivering = event;
    client.emit(String(event), ...message);
  };
  subscriptions.add(args, undefined, new Subscription(result, deliver));
}

/** The driver does this as it sends, which a served command never comes to. */
function connectIfLazy(client: IoredisClient): void {
  if (client.status !== "wait") return;
  connectsForCommand = true;
  client.connect().catch(() => {});
}

function connect(client: IoredisClient, really: () => Promise<unknown>): Promise<unknown> {
  const session = sessionOf(client);
  const connected = session.connect(really, () => {
    for (const status of ["connect", "ready"]) {
      if (!session.isPretended) return;
      client.status = status;
      client.emit(status);
    }
  });
  if (session.isPretended) client.setStatus("connecting");
  // A cluster holds its transactions back until it knows of a slot.
  if (session.isPretended && client.isCluster) client.slots = [[]];
  return connected;
}

function announceEnd(client: IoredisClient): void {
  realSetImmediate(() => {
    client.setStatus("close");
    client.setStatus("end");
  });
}

function withCallback(promise: Promise<unknown>, callback: Callback | undefined): Promise<unknown> {
  if (typeof callback !== "function") return promise;
  promise.then(
    (value) => process.nextTick(callback, null, value),
    (error) => process.nextTick(callback, error),
  );
  return promise;
}

/** A getter that a client can still overwrite with a property of its own. */
function defineDefault(
  prototype: IoredisClient,
  name: string,
  get: (client: IoredisClient) => unknown,
): void {
  Object.defineProperty(prototype, name, {
    configurable: true,
    get() {
      return get(this);
    },
    set(value) {
      Object.defineProperty(this, name, { value, enumerable: true, writable: true, configurable: true });
    },
  });
}

const packages = ["ioredis"];
const addError = (_name: string, found: ErrorClass) => errors.push(found);

function inBundle(marker: string, classes: Record<string, ClassLandmark>): InBundle {
  return { marker, classes, waitsForInstance: true };
}

export const ioredis: Patch[] = [
  {
    packages,
    file: /^built\/Redis\.js$/,
    shape: [/sendCommand\(command, stream\)/],
    names: ["Redis"],
    inBundle: inBundle("t writeable", { Redis: { method: "sendCommand", has: /Stream isn\\?'t writeable/ } }),
    apply: (module) => wrapIoredisClient(prototypeOf(module, "Redis")),
  },
  {
    packages,
    file: /^built\/cluster\/index\.js$/,
    shape: [/sendCommand\(command, stream, node\)/],
    names: ["Cluster"],
    inBundle: inBundle("Cluster isn", { Cluster: { method: "sendCommand", has: /Cluster isn\\?'t ready/ } }),
    apply: (module) => wrapIoredisClient(prototypeOf(module, "Cluster")),
  },
  {
    packages,
    file: /^built\/Pipeline\.js$/,
    shape: [/this\._transactions > 0/],
    names: ["Pipeline"],
    inBundle: inBundle("fillResult", { Pipeline: { method: "fillResult", has: /\.transformReply\(/ } }),
    apply: (module) => wrapIoredisPipeline(prototypeOf(module, "Pipeline")),
  },
  collectClasses(
    {
      packages,
      file: /^built\/(errors\/\w+Error|resp\/errors)\.js$/,
      names: [
        "AbortError",
        "BlobError",
        "ClusterAllFailedError",
        "MaxRetriesPerRequestError",
        "SimpleError",
        "WatchError",
      ],
    },
    addError,
  ),
  collectClasses(
    { packages: ["redis-errors"], file: /^lib\/modern\.js$/, names: ["AbortError", "ReplyError"] },
    addError,
  ),
];
