import { AsyncResource } from "node:async_hooks";
import type { ChildProcess } from "node:child_process";
import { systemCode } from "../../base/errors.ts";
import { isRecord } from "../../base/json.ts";
import type { Delivery, Outgoing, Output, StepHandle } from "../../engine/boundary.ts";
import type { CommandExit } from "../../engine/kinds/process.ts";
import type { Scope } from "../../engine/run.ts";
import { maskCutSecrets } from "../../redaction/stream-scrubber.ts";
import { realSetImmediate } from "../platform.ts";
import { currentScope, inScope } from "../scope.ts";
import { Pipe, type PipePeer } from "./child-pipe.ts";
import { asMessage, type Command, errnoOf, signalName, signalNumber } from "./command.ts";
import { processesOf } from "./family.ts";
import { type ChildEvent, type Launch, type ProcessHandle, RealChild, type Spawn } from "./real-child.ts";
import { type Redirects, RedirectWriter } from "./redirects.ts";

/** The parts of a `ChildProcess` that Node's own code keeps to itself. */
type Internals = ChildProcess & { _handle: ProcessHandle | null; _closesNeeded: number; _closesGot: number };

/** What the program sends. Standard input goes without a wrapper. */
type Sent = string | Buffer | { fd: number; data: string | Buffer } | Kill;
type Kill = { signal: string; group?: true };

/**
 * An asynchronous command as a step. The program holds Node's own `ChildProcess`, whose native handle and pipes
 * are replaced with ones that talk to the step. So `exec`, timeouts and abort signals work as they always do.
 */
export class ChildStep {
  readonly #child: Internals;
  readonly #launch: Launch;
  readonly #scope: Scope;
  readonly #context = new AsyncResource("retake.process");
  /** Node's handler of the exit, which emits the events. */
  readonly #emitExit: ProcessHandle["onexit"];
  readonly #pipes = new Map<number, Pipe>();
  /** What each message stands for, since its own value is for the tape. */
  readonly #inputs = new WeakMap<Outgoing, { fd: number; bytes: Buffer }>();
  readonly #endedInputs = new Set<number>();
  /** Pipes, and as `undefined` the process, that keep no program alive. */
  readonly #unreferenced = new Set<number | undefined>();
  readonly #step: StepHandle;
  #real: RealChild | undefined;
  #writer: RedirectWriter | undefined;
  #lastWriter: Scope | undefined;
  #startErrno = 0;
  #hasExited = false;
  /** Neither a tape nor a process will end it: it is past a fork's cut and not yet started, or its replay is over. */
  #isUnattended = false;

  constructor(child: ChildProcess, command: Command, options: Launch["options"], spawn: Spawn) {
    this.#child = child as Internals;
    this.#scope = command.scope;
    const handle = this.#child._handle as ProcessHandle;
    const redirects = redirectsIn(options.stdio);
    this.#emitExit = handle.onexit;
    this.#launch = {
      command,
      options,
      redirects,
      handle,
      spawn,
      hasRoom: (fd) => this.#hasRoom(fd),
      askingTool: () => this.#askingTool()?.tool?.n,
    };
    this.#step = command.scope.step(command.call(), {
      run: (step) => {
        if (step.wasServed) this.#isUnattended = true;
        else this.#startReal(step);
      },
      receive: (delivery) => this.#context.runInAsyncScope(this.#receive, this, delivery),
      transmit: (outgoing) => this.#transmit(outgoing),
      isIdle: () => this.#isIdle,
      abandoned: () => {
        this.#isUnattended = true;
      },
    });
    if (!this.#real) this.#writer = new RedirectWriter(command.scope, redirects);
  }

  /** Completes the program's `ChildProcess`. Returns and throws what Node's `spawn` would. */
  attach(): unknown {
    const { command, options, spawn } = this.#launch;
    const child = this.#child;
    const pid = this.#startErrno ? undefined : command.pid(this.#real?.pid);
    child._handle = {
      pid,
      spawn: () => this.#startErrno,
      kill: (signal) => this.#kill(signal, false),
      ref: () => this.#setRef(undefined, true),
      unref: () => this.#setRef(undefined, false),
      close() {},
      onexit: this.#emitExit,
    };
    if (pid === undefined) this.#writer?.close();
    else processesOf(this.#scope.run).set(pid, (signal, isGroup) => this.#kill(signal, isGroup));
    const result = spawn.call(child, { ...options, stdio: options.stdio.map(() => "ignore") });

    const stdio = options.stdio.map((entry, fd) => (isPipe(entry) ? this.#openPipe(fd).ends[0] : null));
    Object.assign(child, { stdio, stdin: stdio[0], stdout: stdio[1], stderr: stdio[2] });
    if (this.#startErrno) realSetImmediate(() => this.#endOutputs());
    return result;
  }

  /** A child that waits for more input, or that keeps no program alive, is not unfinished work. */
  get #isIdle(): boolean {
    const awaitsInput = this.#lastWriter !== undefined && !this.#endedInputs.has(0);
    return awaitsInput || this.#hasExited || this.#isUnattended || this.#unreferenced.has(undefined);
  }

  #startReal(step: StepHandle): void {
    this.#isUnattended = false;
    this.#real = new RealChild(step, this.#launch);
    for (const fd of this.#unreferenced) this.#real.setRef(fd, false);
  }

  #openPipe(fd: number): Pipe {
    const pipe = new Pipe(fd, this.#peerFor(fd));
    const child = this.#child;
    this.#pipes.set(fd, pipe);
    if (fd === 0) return pipe;
    child._closesNeeded++;
    pipe.ends[0].on("close", () => {
      if (++child._closesGot === child._closesNeeded) child.emit("close", child.exitCode, child.signalCode);
    });
    return pipe;
  }

  #peerFor(fd: number): PipePeer {
    const endInput = (from: Scope | undefined) => {
      if (this.#endedInputs.has(fd)) return;
      this.#endedInputs.add(fd);
      this.#send({ type: "end", value: fd === 0 ? undefined : { fd } }, from);
    };
    return {
      write: (bytes, from) => {
        const data = asMessage(maskCutSecrets(bytes, this.#scope.run.scrubber));
        const outgoing: Outgoing = { type: "value", value: (fd === 0 ? data : { fd, data }) satisfies Sent };
        this.#inputs.set(outgoing, { fd, bytes: Buffer.from(bytes) });
        this.#lastWriter = from ?? this.#scope;
        this.#send(outgoing, from);
        return this.#real?.drained(fd);
      },
      endInput,
      resume: () => this.#real?.resume(fd),
      close: () => (fd === 0 ? endInput(currentScope()) : this.#real?.close(fd)),
      setRef: (isRef) => this.#setRef(fd, isRef),
    };
  }

  #setRef(fd: number | undefined, isRef: boolean): void {
    this.#unreferenced[isRef ? "delete" : "add"](fd);
    this.#real?.setRef(fd, isRef);
  }

  #kill(signal: number, isGroup: boolean): number {
    if (this.#hasExited && !(isGroup && this.#step.isOpen)) return errnoOf("ESRCH");
    const name = signalName(signal);
    if (name === undefined) return signal === 0 ? 0 : errnoOf("EINVAL");
    const value: Sent = { signal: name, ...(isGroup && { group: true }) };
    this.#send({ type: "value", value }, currentScope());
    return 0;
  }

  #send(outgoing: Outgoing, from: Scope | undefined): void {
    if (!this.#step.isOpen) return;
    // A replay cannot wait for what an exit handler does, and a run that is over records nothing.
    const isTooLate = Reflect.get(process, "_exiting") === true || !this.#scope.run.isActive;
    if (isTooLate && this.#real) this.#transmit(outgoing);
    if (isTooLate) return;
    if (this.#isUnattended && !this.#scope.run.strategy.isLive) return this.#endUnattended(outgoing);
    // A replay must not write to a child that another run started.
    const target = this.#launch.command.key;
    if (from && from.run !== this.#scope.run && from.blocked({ what: "process", target })) return;
    this.#step.send(outgoing, from);
  }

  #transmit(outgoing: Outgoing): void {
    const input = this.#inputs.get(outgoing);
    if (this.#isUnattended && !input) return this.#endUnattended(outgoing);
    if (this.#isUnattended) this.#startReal(this.#step);

    if (input) {
      this.#real?.write(input.fd, input.bytes);
    } else if (outgoing.type === "end") {
      this.#real?.endInput((outgoing.value as { fd: number } | undefined)?.fd ?? 0);
    } else if (outgoing.type === "value") {
      const { signal, group = false } = outgoing.value as Kill;
      this.#real?.kill(signalNumber(signal), group);
    }
  }

  /** There is no process to start only in order to stop it, so the child ends as one would. */
  #endUnattended(outgoing: Outgoing): void {
    const sent = outgoing.type === "data" ? undefined : outgoing.value;
    const signal = isRecord(sent) && typeof sent.signal === "string" ? sent.signal : null;
    const value: CommandExit = { code: signal ? null : 0, signal };
    if (signal || outgoing.type === "end")
      void this.#step.deliverLater({ type: "end", outcome: "ok", value });
  }

  #receive(delivery: Delivery): void {
    if (delivery.type === "output") return this.#output(delivery);
    if (delivery.type === "value") {
      const event = delivery.value as ChildEvent;
      if ("exit" in event) return this.#exit(event.exit);
      const error = Object.assign(new Error(`write ${event.error}`), { errno: errnoOf(event.error) });
      this.#pipes
        .get(event.fd)
        ?.ends.at(-1)
        ?.destroy(Object.assign(error, { code: event.error, syscall: "write" }));
    } else if (delivery.type === "end") {
      this.#writer?.close();
      this.#endOutputs();
      const errno = delivery.outcome === "error" ? errnoOf(systemCode(delivery.value)) : 0;
      // An error that comes while the step is being made is Node's to report, as `attach` has it do.
      if (this.#child._handle === this.#launch.handle) this.#startErrno = errno;
      else this.#exit(errno ? { code: errno, signal: null } : (delivery.value as CommandExit));
      this.#forget();
    }
  }

  #output(output: Output): void {
    const { fd, bytes, isLast, tool } = output;
    const pipe = this.#pipes.get(fd);
    if (!pipe) return void (this.#real || this.#writer?.write(output));
    // An answer to a tool is part of that tool, as is what the program does on getting it.
    const isSkipped = tool !== undefined && !this.#real;
    const scope = (tool !== undefined && this.#lastWriter) || this.#scope;
    if (bytes.length > 0 && !isSkipped) inScope(scope, () => pipe.reader?.push(bytes));
    if (isLast) pipe.endOutput();
  }

  #exit({ code, signal }: CommandExit): void {
    if (this.#hasExited) return;
    this.#hasExited = true;
    this.#endedInputs.add(0);
    this.#emitExit(code ?? 0, signal ?? "");
  }

  #endOutputs(): void {
    for (const pipe of this.#pipes.values()) pipe.endOutput();
  }

  /** A served child's id may by now be another process's, so it must never reach the system. */
  #forget(): void {
    const { pid } = this.#child;
    if (pid !== undefined) processesOf(this.#scope.run).set(pid, pid === this.#real?.pid ? "real" : hasEnded);
  }

  #hasRoom(fd: number): boolean {
    const reader = this.#pipes.get(fd)?.reader;
    return !reader || reader.readableLength < reader.readableHighWaterMark;
  }

  #askingTool(): Scope | undefined {
    const writer = this.#lastWriter;
    return writer?.run === this.#scope.run && writer.tool?.isOpen ? writer : undefined;
  }
}

function hasEnded(): number {
  return errnoOf("ESRCH");
}

function isPipe(entry: unknown): boolean {
  return entry === "pipe" || entry === "overlapped";
}

function redirectsIn(stdio: unknown[]): Redirects {
  const redirects: Redirects = new Map();
  for (const [fd, entry] of stdio.entries()) {
    const target = entry === "inherit" ? fd : ((entry as { fd?: unknown }).fd ?? entry);
    if (fd > 0 && typeof target === "number") redirects.set(fd, target);
  }
  return redirects;
}
