import { attempt } from "./attempt.ts";
import { shared } from "./shared.ts";
import { callSafely } from "./warn.ts";

/**
 * Work that must be done before this thread ends: by `process.exit`, an empty event loop, an uncaught error, or in a
 * server by a stop signal that the program does not handle. No signal listener is added, since programs count those to
 * decide who ends the process. `signal-exit` is one.
 */

const STOP_SIGNALS = ["SIGINT", "SIGTERM"] as const;
export type StopSignal = (typeof STOP_SIGNALS)[number];

/** It must be synchronous. It may be called more than once. */
export type ShutdownListener = (signal: StopSignal | undefined) => void;

const state = shared("shutdown", () => ({
  listeners: new Set<ShutdownListener>(),
  last: new Set<ShutdownListener>(),
  isWatching: false,
  isCatchingSignals: false,
  isDying: false,
}));

/** Calls `listener` after the program's own exit handlers. Those added with `isLast` follow all others. */
export function beforeShutdown(listener: ShutdownListener, { isLast = false } = {}): void {
  (isLast ? state.last : state.listeners).add(listener);
  if (state.isWatching) return;
  state.isWatching = true;
  watchExit();
}

/**
 * Makes the stop signals call the listeners too. A signal that is caught waits for the event loop, so this is for
 * servers only: Ctrl-C must still end a script that reads a line or runs a command synchronously.
 */
export function catchStopSignals(): void {
  if (state.isCatchingSignals) return;
  state.isCatchingSignals = true;
  if (process.getBuiltinModule("node:worker_threads").isMainThread) watchSignals();
}

/** Calls `catchStopSignals` if this process listens on a port. */
export function catchStopSignalsIfServer(): void {
  if (!state.isCatchingSignals && process.getActiveResourcesInfo().includes("TCPServerWrap"))
    catchStopSignals();
}

function runListeners(signal?: StopSignal): void {
  for (const listener of [...state.listeners, ...state.last])
    callSafely("runs could not be finished at shutdown", () => listener(signal));
}

/** `emit` is wrapped because an ordinary listener might run before the one that ends a tape. */
function watchExit(): void {
  const exitable = process as NodeJS.Process & { reallyExit(code: number): never };
  const { emit, reallyExit } = exitable;
  process.emit = function (this: NodeJS.Process, event: string, ...args: unknown[]) {
    try {
      return Reflect.apply(emit, this, [event, ...args]);
    } finally {
      if (event === "exit") runListeners();
    }
  } as typeof process.emit;
  // An exit handler that calls `process.exit` never returns.
  exitable.reallyExit = (code) => {
    runListeners();
    return reallyExit.call(process, code);
  };
}

function watchSignals(): void {
  for (const signal of STOP_SIGNALS) catchSignal(signal);
  process.on("removeListener", (event) => {
    const signal = unhandledStopSignal(event);
    if (signal && !state.isDying) catchSignal(signal);
  });

  // A program that removes its handler and signals itself expects to end within that call.
  const { kill } = process;
  const { signals } = process.getBuiltinModule("node:os").constants;
  process.kill = (pid, sent = "SIGTERM") => {
    const signal = unhandledStopSignal(STOP_SIGNALS.find((name) => signals[name] === sent) ?? sent);
    if (!signal || Number(pid) !== process.pid || state.isDying) return kill.call(process, pid, sent);
    dieOf(signal);
    return true;
  };
}

function unhandledStopSignal(name: unknown): StopSignal | undefined {
  return STOP_SIGNALS.find((signal) => signal === name && process.listenerCount(signal) === 0);
}

/** Node starts to catch a signal at `newListener`, and passes it to whatever `process.emit` is at that moment. */
function catchSignal(signal: StopSignal): void {
  const { emit } = process;
  process.emit = ((...args: unknown[]) =>
    unhandledStopSignal(signal) ? dieOf(signal) : Reflect.apply(process.emit, process, args)) as typeof emit;
  try {
    announce("newListener", signal);
  } finally {
    process.emit = emit;
  }
}

function dieOf(signal: StopSignal): void {
  state.isDying = true;
  try {
    // The signal stays caught meanwhile, since a launcher such as npm passes on one that its whole group has had.
    runListeners(signal);
    announce("removeListener", signal);
    // Node restores the terminal only for a signal that it has never caught.
    if (process.getBuiltinModule("node:tty").isatty(0)) attempt(() => process.stdin.setRawMode(false));
    process.kill(process.pid, signal);
  } finally {
    state.isDying = false;
  }
}

/** Tells Node of a listener that is never really added. */
function announce(change: "newListener" | "removeListener", signal: StopSignal): void {
  process.getBuiltinModule("node:events").prototype.emit.call(process, change, signal, dieOf);
}
