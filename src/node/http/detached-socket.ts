import { AsyncResource } from "node:async_hooks";
import type { ClientRequest } from "node:http";
import net from "node:net";
import { realSetImmediate } from "../platform.ts";
import type { ProgramSocket } from "./client.ts";

/** What a program may ask of its connection. The real socket answers, where there is one. */
const PEER_FIELDS = [
  "remoteAddress",
  "remotePort",
  "remoteFamily",
  "localAddress",
  "localPort",
  "alpnProtocol",
];
const PEER_METHODS = ["address", "getPeerCertificate", "getPeerX509Certificate", "getCipher", "getProtocol"];

/** The socket that the program's client holds. It is connected to nothing, and is fed what a step delivers. */
export class DetachedSocket extends net.Socket implements ProgramSocket {
  onWrite: ((bytes: Buffer) => void) | undefined;
  /** If set, a write completes only once this has resolved. */
  drained: (() => Promise<void> | undefined) | undefined;
  /** If set, it is asked before "timeout" is emitted. False restarts the timer. */
  mayTimeOut: (() => boolean) | undefined;
  /** Set while the timeout is that of a real request. Its socket may be yet to come. */
  #timing: { socket?: net.Socket } | undefined;
  /** A real socket's events come from outside the run, and the program's listeners must run inside it. */
  readonly #programContext = new AsyncResource("DetachedSocket");
  #room: { promise: Promise<void>; resolve(): void } | undefined;

  constructor({ isEncrypted }: { isEncrypted: boolean }) {
    super();
    if (isEncrypted) Object.assign(this, { encrypted: true, authorized: true });
  }

  /** Answers questions about the peer as `real` does. */
  mirror(real: object): void {
    for (const name of [...PEER_FIELDS, ...PEER_METHODS]) {
      const value: unknown = Reflect.get(real, name);
      const mirrored = typeof value === "function" ? value.bind(real) : value;
      if (value !== undefined) Object.defineProperty(this, name, { value: mirrored, configurable: true });
    }
  }

  /**
   * Leaves the timeout to the socket of a real request, until that is over. Only that socket knows whether a slow
   * upload is still moving, and a request that waits in an agent's queue has no timeout.
   */
  timeWith(request: ClientRequest): void {
    const timing: { socket?: net.Socket } = {};
    const onTimeout = () => this.#programContext.runInAsyncScope(this.#timeOut, this);
    const release = () => {
      timing.socket?.off("timeout", onTimeout);
      this.#timing = undefined;
    };
    this.#timing = timing;
    request.once("close", release).once("socket", (socket) => {
      timing.socket = socket.on("timeout", onTimeout);
      if (this.timeout !== undefined) socket.setTimeout(this.timeout);
    });
  }

  /** A real socket closes a turn after it is destroyed, which programs rely on. "closing" comes at once. */
  override emit(event: string, ...args: unknown[]): boolean {
    if (event !== "close") return super.emit(event, ...args);
    realSetImmediate(() => super.emit(event, ...args));
    return super.emit("closing");
  }

  override setTimeout(ms: number, callback?: () => void): this {
    this.#timing?.socket?.setTimeout(ms);
    return super.setTimeout(ms, callback);
  }

  /** Node's timer calls this. */
  _onTimeout(): void {
    if (!this.#timing) this.#timeOut();
  }

  feed(bytes: Uint8Array | string | null): Promise<void> | undefined {
    if (this.destroyed) return undefined;
    this.#restartTimeout();
    if (this.push(bytes, "latin1")) return undefined;
    if (!this.#room) {
      let resolve = () => {};
      const promise = new Promise<void>((settle) => {
        resolve = settle;
      });
      this.#room = { promise, resolve };
    }
    return this.#room.promise;
  }

  override _read(): void {
    this.#room?.resolve();
    this.#room = undefined;
  }

  /** Node's own would wait for a connection. */
  override _final(done: () => void): void {
    done();
  }

  override _write(chunk: Buffer | string, encoding: BufferEncoding, done: () => void): void {
    this._writev([{ chunk, encoding }], done);
  }

  override _writev(chunks: { chunk: Buffer | string; encoding: BufferEncoding }[], done: () => void): void {
    for (const { chunk, encoding } of chunks) {
      this.onWrite?.(typeof chunk === "string" ? Buffer.from(chunk, encoding) : Buffer.from(chunk));
    }
    const { drained } = this;
    if (!drained) return done();
    // The request reports a chunk to its exchange just after it has written it here.
    queueMicrotask(async () => {
      await drained();
      this.#restartTimeout();
      done();
    });
  }

  #timeOut(): void {
    if (this.mayTimeOut?.() === false) this.#restartTimeout();
    else this.emit("timeout");
  }

  #restartTimeout(): void {
    if (this.timeout) super.setTimeout(this.timeout);
  }
}
