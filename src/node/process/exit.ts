import { isMainThread } from "node:worker_threads";
import { shared } from "../../base/shared.ts";
import { callSafely } from "../../base/warn.ts";
import type { Signals } from "../../engine/replay/ambient.ts";
import { wrapMethod } from "../platform.ts";
import { unobserved } from "../scope.ts";

/** `process.exit` calls `reallyExit` once the exit handlers have run. */
const exitable = process as NodeJS.Process & { reallyExit(code: number): never };
const reallyExit = exitable.reallyExit?.bind(process);

interface ProcessListeners {
  /** The program has a handler for this signal, which is about to run. */
  onSignal(signal: string): void;
  /** Called after the program's own exit handlers, which may print and change the code. It may be called twice. */
  onExit(code: number): void;
}

/** Wraps `process.emit` and adds no listener, since a listener would turn off a signal's default action. */
export function watchProcess({ onSignal, onExit }: ProcessListeners): void {
  wrapMethod(process, "emit", (original) => (event: unknown, ...args: unknown[]) => {
    // A window's size comes from the terminal, and is not replayed.
    if (typeof event === "string" && /^SIG(?!WINCH)[A-Z\d]+$/.test(event)) onSignal(event);
    if (event !== "exit") return original.call(process, event, ...args);
    try {
      return original.call(process, event, ...args);
    } finally {
      onExit(Number(process.exitCode ?? args[0] ?? 0));
    }
  });
  if (!isMainThread) return;
  wrapMethod(exitable, "reallyExit", (original) => (code: number) => {
    onExit(code);
    return original.call(process, code);
  });
}

export const processSignals: Signals = {
  hasHandler: (signal) => process.listenerCount(signal) > 0,
  emit: (signal) => void process.emit(signal as NodeJS.Signals, signal as NodeJS.Signals),
};

/** Called just before `exitAtOnce`, which runs no exit handler. */
export const beforeExitAtOnce = shared("before-exit-at-once", () => new Set<() => void>());

/** Ends this process and its ancestors in the run, from any thread, without running any more of the program. */
export function exitAtOnce(code: number, ancestors: readonly number[]): void {
  for (const listener of beforeExitAtOnce) listener();
  for (const pid of ancestors.filter((ancestor) => ancestor !== process.pid)) {
    callSafely("a parent process could not be stopped", () => unobserved(() => process.kill(pid, "SIGKILL")));
  }
  if (isMainThread) reallyExit(code);
  process.kill(process.pid, "SIGKILL");
}
