import type { ChildProcess } from "node:child_process";
import type { Socket } from "node:net";
import { systemCode } from "../../base/errors.ts";
import type { Delivery, StepHandle } from "../../engine/boundary.ts";
import type { CommandExit } from "../../engine/kinds/process.ts";
import type { Scope } from "../../engine/run.ts";
import { filesOf } from "../files/run-files.ts";
import { realClearTimeout, realSetTimeout } from "../platform.ts";
import { unobserved } from "../scope.ts";
import { runningChildren } from "../system-clock.ts";
import {
  type Command,
  envOf,
  errnoOf,
  pairsOf,
  type SpawnOptions,
  signalName,
  startError,
} from "./command.ts";
import type { Relay, ServedProgram } from "./family.ts";
import { RedirectCapture, type Redirects } from "./redirects.ts";

/** Node's native side of a `ChildProcess`. Its calls return 0 or a negative error number. */
export interface ProcessHandle {
  pid?: number | undefined;
  spawn(options: unknown): number;
  kill(signal: number): number;
  ref(): void;
  unref(): void;
  close(): void;
  onexit(code: number, signal: string): void;
}

export type Spawn = (this: unknown, options: SpawnOptions) => unknown;

/** What a command does besides writing: it exits while a pipe is still open, or stops reading one. */
export type ChildEvent = { exit: CommandExit } | { fd: number; error: string };

export interface Launch {
  command: Command;
  options: SpawnOptions & { stdio: unknown[] };
  redirects: Redirects;
  handle: ProcessHandle;
  /** Node's own `ChildProcess.prototype.spawn`. */
  spawn: Spawn;
  /** Whether the program has room for more of this descriptor's output. */
  hasRoom(fd: number): boolean;
  /** The tool step that output now answers. */
  askingTool(): number | undefined;
}

/** A pipe that is still open this long after the exit is held by a process that the command left behind. */
const LAST_OUTPUT_MS = 25;
const STDOUT = 1;

/** The real process behind a live step. The program never sees it, and all that it does becomes a delivery. */
export class RealChild {
  readonly #step: StepHandle;
  readonly #launch: Launch;
  readonly #capture: RedirectCapture;
  readonly #onExit: () => void;
  readonly #served: ServedProgram | undefined;
  /** What an agent that runs again has printed to the program's stdout, where that can be compared. */
  readonly #printed: Uint8Array[] | undefined;
  readonly #relay: Relay | undefined;
  readonly #sockets: (Socket | null)[] = [];
  readonly #openOutputs = new Set<number>();
  /** How many pieces of each output wait for their turn. */
  readonly #waiting: number[] = [];
  #delivered: Promise<void> | undefined;
  #onOutputsClosed: (() => void) | undefined;
  /** Set once the command has exited and left behind a process that holds a pipe. */
  #beforeLastClose: (() => void) | undefined;
  #hasExited = false;
  /** What the command left in its pipes is being read, so that it comes before the exit. */
  #isFlushing = false;

  constructor(step: StepHandle, launch: Launch) {
    const { command, options, redirects, handle, spawn } = launch;
    this.#step = step;
    this.#launch = launch;
    const isWatched = command.scope.run.recorder || command.recordedAgent;
    this.#capture = new RedirectCapture(isWatched ? redirects : new Map());
    const { overrides, onExit, served } = command.begin(step.inner as Scope, (family, program) =>
      family.serve(program),
    );
    this.#onExit = onExit;
    this.#served = served;
    const inherited = [isOwnStdin(options.stdio[0]), redirects.get(1) === 1, redirects.get(2) === 2];
    this.#relay = served && command.relayInput(step.inner as Scope, inherited);
    if (served && redirects.get(STDOUT) === STDOUT) {
      const isCaptured = this.#relay?.hasStdout || this.#capture.hasAlone(STDOUT);
      const wasCaptured = command.scope.read(`stdout of ${command.key}`, () => isCaptured);
      if (command.recordedAgent && isCaptured && wasCaptured) this.#printed = [];
      else command.recordedAgent?.compareOutput(undefined);
    }

    const stdio = options.stdio.map((entry, fd) => this.#capture.replacements.get(fd) ?? entry);
    // Node's `spawn` needs only these of a `ChildProcess`, and a second one would be announced to tracers.
    const holder = { _handle: handle, emit() {}, stdio: [] as ChildProcess["stdio"][number][] };
    handle.onexit = (code, signal) => {
      handle.close();
      const exit = { code: signal ? null : code, signal: signal || null };
      if (code >= 0) void this.#exited(this.#relay?.close(exit) ?? exit);
    };
    let errno: number;
    try {
      errno = unobserved(() =>
        spawn.call(holder, relayed({ ...options, ...overrides, stdio }, this.#relay)),
      ) as number;
    } catch (error) {
      errno = errnoOf(systemCode(error));
    }
    this.#capture.release();
    unobserved(() => this.#relay?.started(handle.pid));
    if (errno) this.#failed(errno, holder.stdio as (Socket | null)[]);
    else this.#watch(holder.stdio as (Socket | null)[]);
  }

  get pid(): number | undefined {
    return this.#launch.handle.pid;
  }

  write(fd: number, bytes: string | Uint8Array): void {
    if (this.#sockets[fd]?.writable) unobserved(() => this.#sockets[fd]?.write(bytes));
  }

  /** `undefined` where the pipe can take more at once. */
  drained(fd: number): Promise<void> | undefined {
    const socket = this.#sockets[fd];
    if (!socket?.writableLength || socket.destroyed) return undefined;
    return new Promise((resolve) => unobserved(() => socket.write("", () => resolve())));
  }

  endInput(fd: number): void {
    this.#sockets[fd]?.end();
  }

  close(fd: number): void {
    this.#sockets[fd]?.destroy();
  }

  resume(fd: number): void {
    if (!this.#waiting[fd]) this.#sockets[fd]?.resume();
  }

  /** `fd` is a pipe, and `undefined` the process itself. */
  setRef(fd: number | undefined, isRef: boolean): void {
    const target = fd === undefined ? this.#launch.handle : this.#sockets[fd];
    target?.[isRef ? "ref" : "unref"]();
  }

  kill(signal: number, isGroup: boolean): void {
    const name = signalName(signal) as NodeJS.Signals;
    if (this.#relay?.kill) return void (this.#hasExited || this.#relay.kill(name));
    if (!isGroup) return void (this.#hasExited || this.#launch.handle.kill(signal));
    try {
      unobserved(() => process.kill(-Number(this.pid), signal));
    } catch {
      // The group has already ended.
    }
  }

  #failed(errno: number, sockets: (Socket | null)[]): void {
    for (const socket of sockets) socket?.destroy();
    this.#relay?.close({ code: null, signal: null });
    this.#onExit();
    this.#served?.close();
    for (const piece of this.#capture.output()) this.#step.deliver(piece);
    const value = startError(this.#launch.options.file, errno);
    this.#step.deliver({ type: "end", outcome: "error", value, sync: true });
  }

  #watch(sockets: (Socket | null)[]): void {
    runningChildren.add(this);
    for (const [fd, socket] of sockets.entries()) {
      this.#sockets.push(socket);
      socket?.on("error", (error) =>
        this.#deliver({ type: "value", value: { fd, error: systemCode(error) } }),
      );
      if (!socket || fd === 0) continue;
      const closed = () => {
        if (!this.#openOutputs.delete(fd)) return;
        if (this.#openOutputs.size === 0) this.#beforeLastClose?.();
        this.#deliver({ type: "output", fd, bytes: Buffer.alloc(0), isLast: true });
        if (this.#openOutputs.size === 0) this.#onOutputsClosed?.();
      };
      this.#openOutputs.add(fd);
      socket.on("data", (bytes) => void this.#output(fd, socket, bytes));
      socket.on("end", closed).on("close", closed);
    }
  }

  /** The pipe waits while its last piece does, and while the program is not reading. */
  async #output(fd: number, socket: Socket, bytes: Buffer): Promise<void> {
    if (!this.#isFlushing) socket.pause();
    this.#waiting[fd] = (this.#waiting[fd] ?? 0) + 1;
    await this.#deliver({ type: "output", fd, bytes, tool: this.#launch.askingTool() });
    this.#waiting[fd]--;
    if (this.#launch.hasRoom(fd)) this.resume(fd);
    else if (!this.#isFlushing) socket.pause();
  }

  async #exited(exit: CommandExit): Promise<void> {
    this.#hasExited = true;
    runningChildren.delete(this);
    this.#sockets[0]?.destroy();
    await this.#capture.settled();
    this.#onExit();
    for (const piece of this.#relay?.hasStdout ? this.#relay.output() : this.#capture.output()) {
      if (piece.fd === STDOUT) this.#printed?.push(piece.bytes);
      await this.#deliver(piece);
    }
    // The recorded output also holds what captured tools printed, and replay skips those.
    const printed = this.#printed && !this.#served?.ownOutput?.() ? Buffer.concat(this.#printed) : undefined;
    if (this.#printed) this.#launch.command.recordedAgent?.compareOutput(printed);

    if (this.#openOutputs.size > 0) {
      const exitFirst = () => {
        this.#isFlushing = false;
        this.#recordFiles();
        const scope = this.#step.inner as Scope;
        const onLeftoverEnded = filesOf(scope)?.beforeCommand(scope);
        this.#beforeLastClose = () => {
          onLeftoverEnded?.();
          this.#recordFiles();
        };
        void this.#deliver({ type: "value", value: { exit } });
      };
      const timer = realSetTimeout(exitFirst, LAST_OUTPUT_MS);
      this.#isFlushing = true;
      await new Promise<void>((resolve) => {
        this.#onOutputsClosed = resolve;
        for (const fd of this.#openOutputs) this.#sockets[fd]?.resume();
      });
      realClearTimeout(timer);
    }
    await this.#delivered;
    this.#served?.close();
    void this.#step.deliverLater({ type: "end", outcome: "ok", value: exit });
  }

  /** The program may read the command's files at `exit` or `close`, which here come before the step's end. */
  #recordFiles(): void {
    const { run, tool } = this.#step.inner as Scope;
    if (tool) run.files?.beforeEnd(tool);
  }

  #deliver(delivery: Delivery): Promise<void> {
    this.#delivered = this.#step.deliverLater(delivery);
    return this.#delivered;
  }
}

function isOwnStdin(entry: unknown): boolean {
  return entry === "inherit" || ((entry as { fd?: unknown }).fd ?? entry) === 0;
}

function relayed(options: Launch["options"], relay: Relay | undefined): SpawnOptions {
  if (!relay) return options;
  const command = [options.file, ...(options.args?.slice(1) ?? [])];
  const start = relay.prepare({ command, env: envOf(options), stdio: options.stdio });
  const { command: args, env, stdio, detached } = start;
  const program = args !== command && { file: String(args[0]), args: [...args], detached };
  return { ...options, ...program, envPairs: pairsOf(env), stdio };
}
