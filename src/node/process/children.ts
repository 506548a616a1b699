import childProcess, { type ChildProcess } from "node:child_process";
import type { EventEmitter } from "node:events";
import type { Socket } from "node:net";
import { basename } from "node:path";
import workerThreads from "node:worker_threads";
import type { Engine } from "../../engine/boundary.ts";
import type { Scope } from "../../engine/run.ts";
import { callSite } from "../call-site.ts";
import { filesOf } from "../files/run-files.ts";
import { wrapMethod } from "../platform.ts";
import { currentScope, unobserved } from "../scope.ts";
import { scopeForEffect } from "../stray-calls.ts";
import { runningChildren } from "../system-clock.ts";
import { WORKER_DATA_KEY } from "../tooling.ts";
import { PipeEnd } from "./child-pipe.ts";
import { ChildStep } from "./child-step.ts";
import { Command, childKey, type SpawnOptions } from "./command.ts";
import { watchExecve } from "./execve.ts";
import { familyOf, processesOf } from "./family.ts";
import type { Spawn } from "./real-child.ts";
import { runSyncStep, type SyncOptions, type SyncResult } from "./sync-step.ts";

/** The events by which a child wakes its parent. Replay emits them in recorded order. */
const WAKING_EVENTS = new Set<unknown>(["message", "exit", "close"]);
const STDIO_NAMES = ["stdin", "stdout", "stderr"];
const STDIO_WORDS = new Set<unknown>(["pipe", "overlapped", "ignore", "inherit", "ipc"]);

/** Makes commands steps, and links worker threads and child Node processes to this run. */
export function watchChildren(): void {
  wrapMethod(childProcess.ChildProcess.prototype as unknown as { spawn: unknown }, "spawn", (original) => {
    return function spawn(this: ChildProcess, options: SpawnOptions): unknown {
      const given = stdioOf(options);
      if (!given) return original.call(this, options);
      const stdio = given.map((entry) => (entry instanceof PipeEnd ? "pipe" : entry));
      const result = start(this, { ...options, stdio }, original as Spawn);
      for (const [fd, entry] of given.entries()) if (entry instanceof PipeEnd) relay(this, fd, entry.lend());
      return result;
    };
  });
  watchSyncCommands();
  watchWorkers();
  watchExecve();
}

function start(child: ChildProcess, options: SpawnOptions & { stdio: unknown[] }, spawn: Spawn): unknown {
  const command = Command.admit(scopeForCommand(), options, options.stdio.includes("ipc"));
  if (!command) return spawn.call(child, options);
  if (command.isStep) return new ChildStep(child, command, options, spawn).attach();

  const { scope, key } = command;
  const { overrides, onExit } = command.begin();
  if (!scope.tool) orderEvents(child, scope, key);
  try {
    return spawn.call(child, { ...options, ...overrides });
  } finally {
    if (child.pid === undefined) onExit();
    else processesOf(scope.run).set(child.pid, scope.tool ? "real in tool" : "real");
    if (child.pid !== undefined) child.prependOnceListener("exit", onExit);
  }
}

function scopeForCommand(): Scope | undefined {
  return scopeForEffect("start a command") ?? currentScope();
}

/** One entry for each descriptor. `undefined` where Node will reject the options. */
function stdioOf(options: SpawnOptions | undefined): unknown[] | undefined {
  const given = options?.stdio || "pipe";
  const entries: unknown = typeof given === "string" && given !== "ipc" ? [given, given, given] : given;
  if (typeof options?.file !== "string" || !Array.isArray(entries)) return undefined;
  const stdio = Array.from({ length: Math.max(3, entries.length) }, (_, fd) => {
    const entry = entries[fd] ?? (fd < 3 ? "pipe" : "ignore");
    return typeof entry === "number" && entry < 0 ? "pipe" : entry;
  });
  const hasDescriptor = (entry: { fd?: unknown; _handle?: unknown; handle?: unknown }) =>
    typeof (entry.fd ?? entry) === "number" || Boolean(entry._handle ?? entry.handle);
  const isValid = stdio.every(
    (entry) => STDIO_WORDS.has(entry) || entry instanceof PipeEnd || hasDescriptor(entry),
  );
  return isValid ? stdio : undefined;
}

/** One child was given a pipe of another. That has no descriptor, so the program passes its bytes on. */
function relay(child: ChildProcess, fd: number, lent: PipeEnd): void {
  const own = child.stdio?.[fd] as Socket | undefined;
  if (!own) return void lent.destroy();
  Reflect.set(child.stdio, fd, null);
  if (fd < STDIO_NAMES.length) Reflect.set(child, String(STDIO_NAMES[fd]), null);
  for (const end of [own, lent]) end.on("error", () => {});
  if (lent.readable) lent.pipe(own);
  else own.pipe(lent, { end: false });
  own.on("close", () => (lent.writableLength > 0 ? lent.write("", () => lent.destroy()) : lent.destroy()));
}

/** The three synchronous functions meet only in the binding. It also catches those that were imported earlier. */
function watchSyncCommands(): void {
  const binding = syncBinding();
  if (!binding) return;
  wrapMethod(binding, "spawn", (original) => (options: SyncOptions) => {
    const command = Command.admit(scopeForCommand(), options, false);
    function spawn(given: SyncOptions): SyncResult {
      if (command) familyOf(command.scope.run)?.beforeBlocking();
      return original.call(binding, given) as SyncResult;
    }
    if (!command) return spawn(options);
    if (command.isStep) return runSyncStep(command, options, spawn);
    const { overrides, onExit } = command.begin();
    try {
      return spawn({ ...options, ...overrides });
    } finally {
      onExit();
    }
  });
}

/** Node's permission model hides its bindings, so synchronous commands are then refused like sockets. */
function syncBinding(): { spawn: unknown } | undefined {
  if (process.permission) {
    for (const name of ["spawnSync", "execFileSync", "execSync"] as const) {
      wrapMethod(childProcess, name, (original) => (target: string, ...rest: unknown[]) => {
        if (!currentScope()?.blocked({ what: "process", target })) return original(target, ...rest);
        throw new Error(`Retake's replay blocked the child ${target}`);
      });
    }
    return undefined;
  }
  const { emitWarning } = process;
  process.emitWarning = () => {};
  try {
    return Reflect.get(process, "binding")("spawn_sync");
  } finally {
    process.emitWarning = emitWarning;
  }
}

function watchWorkers(): void {
  workerThreads.Worker = new Proxy(workerThreads.Worker, {
    construct(Worker, args: [string | URL, workerThreads.WorkerOptions?], newTarget) {
      const scope = currentScope();
      const script = args[1]?.eval ? "eval" : basename(String(args[0]));
      const key = scope ? childKey(scope, `worker ${script}`) : "";
      const link = scope && familyOf(scope.run)?.link(scope, key, { hasIpc: false });
      if (!link && scope?.blocked({ what: "process", target: key })) {
        throw new Error(`Retake's replay blocked the child ${key}`);
      }
      workerThreads.setEnvironmentData(WORKER_DATA_KEY, link?.workerData ?? "off");
      // A worker's writes are found like a command's, since a pool's worker writes for whichever tool is waiting.
      const onExit = scope && filesOf(scope)?.beforeCommand(scope);
      try {
        const worker: workerThreads.Worker = Reflect.construct(Worker, args, newTarget);
        if (onExit) worker.once("exit", onExit);
        if (!scope || !link) return worker;
        if (!scope.tool) orderEvents(worker, scope, key);
        // The worker's own tape holds what it prints.
        wrapMethod(
          worker.stdout,
          "emit",
          (emit) =>
            (...event: unknown[]) =>
              unobserved(() => emit.apply(worker.stdout, event), filesOf(scope)?.view),
        );
        return worker;
      } finally {
        workerThreads.setEnvironmentData(WORKER_DATA_KEY, undefined as never);
      }
    },
  });
}

function orderEvents(child: EventEmitter, engine: Engine, key: string): void {
  runningChildren.add(child);
  let heldEvents = 0;
  // Node removes an exited worker's listeners, though its last events may still be waiting for their turn.
  wrapMethod(child, "removeAllListeners", (original) => {
    return function wrapper(...args: unknown[]): unknown {
      const isTooEarly = heldEvents > 0 && callSite(wrapper, "timer") === undefined;
      return isTooEarly ? child : original.apply(child, args);
    };
  });
  wrapMethod(child, "emit", (original) => (event: string, ...args: unknown[]) => {
    const emit = () => original.call(child, event, ...args);
    if (!WAKING_EVENTS.has(event)) return emit();
    // A child that could not be started closes without an exit.
    if (event !== "message") runningChildren.delete(child);
    function release(): void {
      heldEvents--;
      emit();
    }
    if (engine.wake({ type: "child", key: `${key} ${event}`, release }).isDue()) return emit();
    heldEvents++;
    return true;
  });
}
