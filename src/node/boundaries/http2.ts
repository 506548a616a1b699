import { errorMonitor } from "node:events";
import type {
  ClientHttp2Session,
  ClientSessionRequestOptions,
  OutgoingHttpHeaders,
  SecureClientSessionOptions,
} from "node:http2";
import { type Duplex, duplexPair } from "node:stream";
import { promisify } from "node:util";
import { isRecord } from "../../base/json.ts";
import type { Engine } from "../../engine/boundary.ts";
import { Http2Stream } from "../http/http2-stream.ts";
import { unrecorded } from "../http/unrecorded.ts";
import { realSetImmediate, realSetTimeout, wrapMethod } from "../platform.ts";
import { currentEngine } from "../scope.ts";
import { engineForRequest } from "../stray-calls.ts";
import { withCapturedSockets } from "./sockets.ts";
import { orderedTimer } from "./timers.ts";

type Request = ClientHttp2Session["request"];
type Connect = (authority: unknown, options?: object, listener?: unknown) => ClientHttp2Session;
type FailureReader = (failure: Error | null) => Error | null;

/** How a session was opened. */
interface Opening {
  origin: string;
  /** It was opened while steps were served. Its peer is in memory, and answers only pings and settings. */
  isOffline: boolean;
  connectAgain(): ClientHttp2Session;
  /** For a failure to connect that comes before any request, and so before any step could record it. */
  readFailure?: FailureReader | undefined;
}

const wasLoaded = (Reflect.get(process, "moduleLoadList") as string[]).includes("NativeModule http2");
const http2 = process.getBuiltinModule("node:http2");
const realConnect = http2.connect as Connect;
let realRequest: Request;

const sessions = new WeakMap<ClientHttp2Session, Session>();
const sessionCounts = new WeakMap<Engine, number>();

/** Makes each request of an HTTP/2 session an exchange. */
export function install(): void {
  wrapMethod(http2, "connect", () => (authority: unknown, ...rest: unknown[]) => {
    const options = rest.find(isRecord) ?? {};
    const listener = rest.find((argument) => typeof argument === "function");
    const engine = currentEngine();
    const isOffline = engine?.blocked({ what: "optional" }) ?? false;
    const real = isOffline
      ? realConnect(authority, { ...options, createConnection: inMemoryPeer }, listener)
      : withCapturedSockets(() => realConnect(authority, options, listener));
    const connectAgain = () => realConnect(authority, options);
    const readFailure = engine && failureReader(engine);
    sessions.set(
      real,
      new Session(real, { origin: originOf(authority), isOffline, connectAgain, readFailure }),
    );
    wrapRequest(real);
    return real;
  });
  Object.defineProperty(http2.connect, promisify.custom, {
    value: (authority: string, options?: SecureClientSessionOptions) =>
      new Promise((resolve, reject) => {
        const session = http2.connect(authority, options, () => resolve(session.off("error", reject)));
        session.once("error", reject);
      }),
  });
  // The program may already hold a session, and Node exposes the class only through an instance.
  if (wasLoaded) http2.connect("http://localhost", { createConnection: inMemoryPeer }).destroy();
}

/** Records why the engine's next session failed to connect, or reads that from the tape. */
function failureReader(engine: Engine): FailureReader {
  const count = (sessionCounts.get(engine) ?? 0) + 1;
  sessionCounts.set(engine, count);
  return (failure) => engine.read(`http2.connect #${count}`, () => failure);
}

function wrapRequest(example: ClientHttp2Session): void {
  if (realRequest !== undefined) return;
  realRequest = example.request;
  wrapMethod(Object.getPrototypeOf(example) as ClientHttp2Session, "request", () => {
    return function (
      this: ClientHttp2Session,
      headers?: OutgoingHttpHeaders,
      options: ClientSessionRequestOptions = {},
    ) {
      const known = sessions.get(this);
      const engine =
        engineForRequest(headers?.[":method"], headers?.[":path"]) ??
        (known?.isOffline ? unrecorded({ isLive: true }) : undefined);
      if (!engine || options.signal?.aborted) return realRequest.call(this, headers, options);

      // Node checks a request that is already aborted, and fills in its defaults, without sending it.
      const aborted = { ...options, signal: AbortSignal.abort() };
      const { sentHeaders } = realRequest.call(this, headers, aborted).on("error", () => {});
      const session = known ?? adopt(this, sentHeaders);
      return session.request(engine, sentHeaders, options);
    };
  });
}

/** Takes on a session that was opened before Retake was loaded. */
function adopt(real: ClientHttp2Session, headers: OutgoingHttpHeaders): Session {
  const origin = originOf(`${headers[":scheme"] ?? "https"}://${headers[":authority"] ?? headers.host}`);
  const session = new Session(real, { origin, isOffline: false, connectAgain: () => realConnect(origin) });
  sessions.set(real, session);
  return session;
}

/** Ties the intercepted streams to the program's session, which Node does not know them to belong to. */
class Session {
  readonly #real: ClientHttp2Session;
  readonly #opening: Opening;
  readonly #streams = new Set<Http2Stream>();
  /** Connections for the live requests that the program's session cannot carry. */
  readonly #ownConnections = new Set<ClientHttp2Session>();
  readonly #emitNow: (event: string, ...args: unknown[]) => boolean;
  #nextId = 1;
  #hasFailed = false;

  constructor(real: ClientHttp2Session, opening: Opening) {
    this.#real = real;
    this.#opening = opening;
    const { isOffline, readFailure } = opening;
    const recordedFailure = isOffline && readFailure?.(null);
    if (!isOffline)
      real.once(errorMonitor, (error) => real.connecting && this.#nextId === 1 && readFailure?.(error));

    // A session reports its end after those of its streams, whose results reach the program some turns late.
    let ending: Promise<unknown> | undefined;
    this.#emitNow = real.emit.bind(real);
    wrapMethod(real, "emit", () => (event: string, ...args: unknown[]) => {
      if (event === "connect" && recordedFailure) return real.destroy(recordedFailure);
      const isEnd = event === "error" || event === "close";
      if (isEnd && this.#streams.size > 0) ending ??= this.#endStreams(args[0] as Error | undefined);
      if (!isEnd || !ending) return this.#emitNow(event, ...args);
      const emit = () => (event === "error" ? this.#fail(args[0]) : this.#emitNow(event, ...args));
      void ending.then(() => realSetImmediate(emit));
      return true;
    });
  }

  get isOffline(): boolean {
    return this.#opening.isOffline;
  }

  request(engine: Engine, headers: OutgoingHttpHeaders, options: ClientSessionRequestOptions): Duplex {
    const { origin, isOffline } = this.#opening;
    if (headers[":method"] === "CONNECT") {
      if (!engine.blocked({ what: "http2", target: new URL(origin).host }))
        return this.#send(headers, options);
      throw new Error(`Retake's replay blocked a tunnel through ${origin}`);
    }
    const stream = new Http2Stream(engine, {
      session: this.#real,
      id: this.#nextId,
      origin,
      headers,
      options,
      sendRequest: (...request) => this.#send(...request),
      startTimer: (onTime, ms) => orderedTimer(engine, "http2 stream timeout", realSetTimeout, onTime, ms),
      onConnectError: (error) => {
        if (isOffline) this.#real.destroy();
        // This is the one failure that a session reports before its streams do.
        if (this.#real.destroyed) process.nextTick(() => this.#fail(error));
      },
      onConnectionLost: (error) => isOffline && this.#real.destroy(error),
    });
    this.#nextId += 2;
    this.#streams.add(stream);
    return stream.once("close", () => this.#streams.delete(stream));
  }

  #send(...request: Parameters<Request>): ReturnType<Request> {
    const { closed, destroyed } = this.#real;
    // A session that is closed still finishes the requests that it has taken. One that is destroyed throws.
    if (!closed && (destroyed || !this.isOffline)) return realRequest.apply(this.#real, request);
    // The stream reports a failure to connect.
    const own = this.#opening.connectAgain().on("error", () => {});
    this.#ownConnections.add(own.once("close", () => this.#ownConnections.delete(own)));
    return realRequest.apply(own, request).once("close", () => own.close());
  }

  #fail(error: unknown): void {
    if (this.#hasFailed) return;
    this.#hasFailed = true;
    this.#emitNow("error", error);
  }

  /** Resolves once every stream has closed. */
  #endStreams(error: Error | undefined): Promise<unknown> {
    const streams = [...this.#streams];
    if (error || !this.#real.closed) {
      for (const own of this.#ownConnections) own.destroy(error);
      for (const stream of streams)
        void stream.lastResult.then(() => realSetImmediate(() => stream.destroy()));
    }
    return Promise.all(streams.map((stream) => new Promise((resolve) => stream.once("close", resolve))));
  }
}

function inMemoryPeer(): Duplex {
  const [client, server] = duplexPair();
  http2.performServerHandshake(server).on("error", () => {});
  return client;
}

function originOf(authority: unknown): string {
  const url: Partial<URL> = typeof authority === "string" ? new URL(authority) : (authority as Partial<URL>);
  const port = url.port ? `:${url.port}` : "";
  return `${url.protocol ?? "https:"}//${url.hostname ?? url.host ?? "localhost"}${port}`;
}
