import { isMainThread } from "node:worker_threads";
import { wrapMethod } from "../platform.ts";

/** `reallyExit` is what `process.exit` ends in, after the exit handlers. */
const exitable = process as NodeJS.Process & { reallyExit(code: number): never };
const reallyExit = exitable.reallyExit?.bind(process);

interface ProcessListeners {
  /** The program has a handler for this signal, which is about to run. */
  onSignal(signal: string): void;
  /** Called after the program's own exit handlers, which may print and change the code. It may come twice. */
  onExit(code: number): void;
}

/** Listens without adding a listener, since one for a signal would change what the signal does. */
export function watchProcess({ onSignal, onExit }: ProcessListeners): void {
  wrapMethod(process, "emit", (original) => (event: unknown, ...args: unknown[]) => {
    // The size of a window is the terminal's doing, and has no effect that could be replayed.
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

/** Ends the process without running any more of the program, from whichever thread. */
export function exitAtOnce(code: number): void {
  if (isMainThread) reallyExit(code);
  process.kill(process.pid, "SIGKILL");
}
