import net from "node:net";
import type { Scope } from "../../engine/run.ts";
import { currentScope } from "../scope.ts";

/** The step's side of one pipe. `from` is the scope of the code that wrote. */
export interface PipePeer {
  /** The result resolves once the command can take more. */
  write(bytes: Buffer, from: Scope | undefined): Promise<void> | undefined;
  endInput(from: Scope | undefined): void;
  /** The program has room for more output. */
  resume(): void;
  /** The program has closed its end. */
  close(): void;
  setRef(isRef: boolean): void;
}

/** One pipe between the program and a command. Another command may be given the program's end of it too. */
export class Pipe {
  readonly fd: number;
  readonly peer: PipePeer;
  /** The program's own end comes first. Output goes to the last one. */
  readonly ends: [PipeEnd, ...PipeEnd[]];

  constructor(fd: number, peer: PipePeer) {
    this.fd = fd;
    this.peer = peer;
    this.ends = [new PipeEnd(this)];
  }

  get reader(): PipeEnd | undefined {
    return this.ends.findLast(({ destroyed, readable }) => !destroyed && readable);
  }

  /** An end for another command, which stays open if the program closes its own. */
  lend(): PipeEnd {
    const end = new PipeEnd(this);
    this.ends.push(end);
    return end;
  }

  endOutput(): void {
    for (const end of this.ends) if (!end.destroyed && this.fd > 0) end.push(null);
    for (const end of this.ends) end.read(0);
  }
}

/** The socket that the program holds as `child.stdout` and the like. It is connected to a step. */
export class PipeEnd extends net.Socket {
  readonly #pipe: Pipe;
  /** A write that had to wait is made in the async context of whatever ended the wait. */
  #writer: Scope | undefined;

  constructor(pipe: Pipe) {
    super({ readable: pipe.fd > 0 });
    this.#pipe = pipe;
    Object.defineProperty(this, "pending", { get: () => this.destroyed });
  }

  lend(): PipeEnd {
    return this.#pipe.lend();
  }

  override write(...args: unknown[]): boolean {
    this.#writer = currentScope();
    return Reflect.apply(super.write, this, args);
  }

  override end(...args: unknown[]): this {
    this.#writer = currentScope();
    return Reflect.apply(super.end, this, args);
  }

  override ref(): this {
    this.#pipe.peer.setRef(true);
    return this;
  }

  override unref(): this {
    this.#pipe.peer.setRef(false);
    return this;
  }

  override _read(): void {
    this.#pipe.peer.resume();
  }

  override _write(chunk: Buffer | string, encoding: BufferEncoding, done: () => void): void {
    this._writev([{ chunk, encoding }], done);
  }

  override _writev(chunks: { chunk: Buffer | string; encoding: BufferEncoding }[], done: () => void): void {
    let drained: Promise<void> | undefined;
    for (const { chunk, encoding } of chunks) {
      const bytes = typeof chunk === "string" ? Buffer.from(chunk, encoding) : chunk;
      if (bytes.length > 0) drained = this.#pipe.peer.write(bytes, this.#writer);
    }
    if (drained) void drained.then(() => done());
    else done();
  }

  override _final(done: () => void): void {
    // A socket also ends its writing by itself, once the other side has.
    if (!this.readableEnded) this.#pipe.peer.endInput(this.#writer);
    done();
  }

  override _destroy(error: Error | null, done: (error?: Error | null) => void): void {
    if (this.#pipe.ends.every(({ destroyed }) => destroyed)) this.#pipe.peer.close();
    super._destroy(error, done);
  }
}
