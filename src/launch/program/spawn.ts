import type { ChildProcess } from "node:child_process";
import { existsSync } from "node:fs";
import { constants } from "node:os";
import { isatty } from "node:tty";
import { fileURLToPath } from "node:url";
import spawn from "cross-spawn";
import { RetakeError, systemCode } from "../../base/errors.ts";
import { callSafely } from "../../base/warn.ts";
import type { Program, Sandbox } from "../sandbox/sandbox.ts";
import type { WorkDir } from "../work-dir.ts";
import { isRunning, isStopped, processTree, signalAll } from "./process-tree.ts";

export interface SpawnOptions extends Omit<Program, "command"> {
  /** Where the program runs. `prepare` applies only with one. */
  sandbox?: Sandbox | undefined;
  workDir: WorkDir | undefined;
  /** Collects stdout and stderr, and gives no input, in place of sharing this process's streams and signals. */
  capture?: boolean | undefined;
  signal?: AbortSignal | undefined;
  /** Kills every process of the program at once. */
  kill?: AbortSignal | undefined;
}

export interface Exit {
  /** As a shell reports it: 128 and the signal's number for a program that was killed. */
  code: number;
  signal: NodeJS.Signals | undefined;
  /** The signal that told this process to stop while the program ran, whatever the program made of it. */
  stoppedBy: NodeJS.Signals | undefined;
  /** It was ended through `SpawnOptions.kill`. */
  wasKilled: boolean;
  stdout: string | undefined;
  stderr: string | undefined;
}

export const PRELOAD = fileURLToPath(new URL("preload.cjs", import.meta.url));
export const FORWARDED_SIGNALS = (["SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGUSR2"] as const).filter(
  (signal) => signal in constants.signals,
);
/** Time for the program to show that it got a signal by itself, as it does when its whole group is sent one. */
const SIGNAL_GRACE_MS = 100;
/** A program that is busy, or waits for the processor, has had no chance to show it. It gets this many more such times. */
const MAX_BUSY_GRACES = 20;
/** Time for a program that is told to stop to do so by itself. */
const STOP_GRACE_MS = 2000;

export async function spawnProgram(command: readonly string[], options: SpawnOptions): Promise<Exit> {
  const { cwd, env, capture, workDir, sandbox, prepare } = options;
  const [file = "", ...args] = command;
  if (sandbox) await sandbox.start({ command, cwd, env, prepare });
  const child: ChildProcess =
    sandbox?.process ??
    spawn(file, args, { cwd, env, stdio: capture ? ["ignore", "pipe", "pipe"] : "inherit" });
  const stdout: Buffer[] = [];
  const stderr: Buffer[] = [];
  child.stdout?.on("data", (chunk: Buffer) => stdout.push(chunk));
  child.stderr?.on("data", (chunk: Buffer) => stderr.push(chunk));

  let lastResort: NodeJS.Timeout | undefined;
  /** A shell passes no signal on, and a program may ignore one. Either would keep the pipes open for good. */
  function stop(signal: NodeJS.Signals): void {
    const isAlive = child.exitCode === null && child.signalCode === null;
    const tree = isAlive ? (sandbox?.processes() ?? processTree(child.pid)) : [];
    signalAll(tree, signal);
    lastResort = setTimeout(() => {
      signalAll(tree, "SIGKILL");
      sandbox?.close();
      child.stdout?.destroy();
      child.stderr?.destroy();
    }, STOP_GRACE_MS);
  }
  const terminate = () => stop("SIGTERM");
  options.signal?.addEventListener("abort", terminate);
  if (options.signal?.aborted) terminate();
  options.kill?.addEventListener("abort", () => stop("SIGKILL"));
  const send = (signal: NodeJS.Signals) => (sandbox ? sandbox.signal(signal) : child.kill(signal));
  let stoppedBy: NodeJS.Signals | undefined;
  function noteStop(signal: NodeJS.Signals): void {
    if (signal !== "SIGUSR2") stoppedBy ??= signal;
  }
  const stopForwarding = capture ? undefined : forwardSignals(child.pid, send, noteStop, workDir);

  return new Promise<Exit>((resolve, reject) => {
    child.on("error", (error) => reject(cannotStart(file, cwd, error)));
    child.on("close", (code, ownSignal) => {
      const signal = ownSignal ?? (sandbox && signalBehind(code ?? 0, workDir));
      const text = (chunks: Buffer[]) => (capture ? Buffer.concat(chunks).toString() : undefined);
      const status = signal ? statusAfter(signal) : (code ?? 0);
      resolve({
        code: status,
        signal: signal ?? undefined,
        stoppedBy,
        wasKilled: options.kill?.aborted === true,
        stdout: text(stdout),
        stderr: text(stderr),
      });
    });
  }).finally(() => {
    options.signal?.removeEventListener("abort", terminate);
    clearTimeout(lastResort);
    stopForwarding?.();
  });
}

/** What a shell reports for a program that `signal` ended. */
export function statusAfter(signal: NodeJS.Signals): number {
  return 128 + constants.signals[signal];
}

/** The signal that a shell's status stands for, unless the program itself exited with that code. */
function signalBehind(status: number, workDir: WorkDir | undefined): NodeJS.Signals | undefined {
  if (workDir?.hasExitedWith(status)) return undefined;
  const names = Object.keys(constants.signals) as NodeJS.Signals[];
  return names.find((name) => statusAfter(name) === status);
}

/** The program gets each signal once, whether it was sent to this process alone or to both. */
function forwardSignals(
  pid: number | undefined,
  send: (signal: NodeJS.Signals) => void,
  onReceived: (signal: NodeJS.Signals) => void,
  workDir: WorkDir | undefined,
): () => void {
  const received = new Map<string, number>();
  const timers: NodeJS.Timeout[] = [];

  function forward(signal: NodeJS.Signals): void {
    onReceived(signal);
    const isFromKeyboard = (signal === "SIGINT" || signal === "SIGQUIT") && isatty(0);
    if (isFromKeyboard) return;
    const count = (received.get(signal) ?? 0) + 1;
    received.set(signal, count);
    let graces = 0;
    const timer = setInterval(() => {
      const isBehind =
        pid !== undefined && (isStopped(pid) || (isRunning(pid) && graces++ < MAX_BUSY_GRACES));
      if (isBehind) return;
      clearInterval(timer);
      if ((workDir?.signalCount(signal) ?? 0) >= count) return;
      callSafely("a signal could not be noted", () => workDir?.noteForwarded(signal));
      send(signal);
    }, SIGNAL_GRACE_MS).unref();
    timers.push(timer);
  }

  for (const signal of FORWARDED_SIGNALS) process.on(signal, forward);
  return () => {
    for (const signal of FORWARDED_SIGNALS) process.off(signal, forward);
    for (const timer of timers) clearInterval(timer);
  };
}

export function cannotStart(file: string, cwd: string | undefined, cause: Error): RetakeError {
  if (cwd !== undefined && !existsSync(cwd)) {
    return new RetakeError("bad_usage", `The folder ${cwd}, where the run was recorded, is gone`, {
      hint: "Give the command to run here, after `--`.",
    });
  }
  const problem = systemCode(cause) === "ENOENT" ? "there is no such command" : cause.message;
  return new RetakeError("bad_usage", `Cannot start "${file}": ${problem}`, { hint: startHint(file), cause });
}

function startHint(file: string): string {
  if (/^[\w.-]+ /.test(file) && !existsSync(file)) return `Leave out the quotes: \`-- ${file}\`.`;
  return /\.[cm]?[jt]s$/.test(file) ? `Try \`-- node ${file}\`.` : "Check its spelling, and your PATH.";
}
