import { systemCode } from "../../base/errors.ts";
import type { Ending, Output, StepHandle } from "../../engine/boundary.ts";
import type { CommandExit } from "../../engine/kinds/process.ts";
import type { Scope } from "../../engine/run.ts";
import {
  asMessage,
  type Command,
  codeOf,
  errnoOf,
  type SpawnOptions,
  signalNumber,
  startError,
} from "./command.ts";
import type { BlockingProgram, ProgramEnding } from "./family.ts";
import { OUTPUT_CHUNK_BYTES, RedirectCapture, type Redirects, RedirectWriter } from "./redirects.ts";

/** What `spawnSync`, `execSync` and `execFileSync` all give to Node's binding, and get from it. */
export interface SyncOptions extends SpawnOptions {
  stdio: { type: string; fd?: number; writable?: boolean; input?: ArrayBufferView }[];
  timeout?: number;
  uid?: number;
  gid?: number;
}

export interface SyncResult {
  /** A negative error number. */
  error?: number;
  status: number | null;
  signal: string | null;
  /** `null` if the command could not be started. */
  output: (Buffer | null)[] | null;
  pid: number;
}

const STDOUT = 1;

type SpawnSync = (options: SyncOptions) => SyncResult;

/** A synchronous command as a step. A live one gives the program Node's own result. */
export function runSyncStep(command: Command, options: SyncOptions, spawn: SpawnSync): SyncResult {
  const redirects: Redirects = new Map(
    options.stdio.flatMap(({ fd: target }, fd) => (fd > 0 && target !== undefined ? [[fd, target]] : [])),
  );
  const pipes = options.stdio.map(({ writable }): Uint8Array[] | undefined => (writable ? [] : undefined));
  const input = options.stdio[0]?.input;
  const inputBytes = input && new Uint8Array(input.buffer, input.byteOffset, input.byteLength);
  let live: SyncResult | undefined;
  let writer: RedirectWriter | undefined;
  let ending: Ending | undefined;

  command.scope.step(command.call({ sync: true, ...(inputBytes && { input: asMessage(inputBytes) }) }), {
    run(step) {
      const isWatched = command.scope.run.recorder || command.hasTape;
      const capture = new RedirectCapture(isWatched ? redirects : new Map());
      const { result, redirected } = runLive(command, step, capture, options, spawn);
      live = result;
      deliverResult(step, redirected, options.file, result);
    },
    receive(delivery) {
      if (delivery.type === "end") ending = delivery;
      if (delivery.type !== "output" || live) return;
      writer ??= new RedirectWriter(command.scope, redirects);
      writer.write(delivery);
      pipes[delivery.fd]?.push(delivery.bytes);
    },
  });
  writer?.close();

  const pid = command.pid(live?.pid);
  if (live) return live;
  if (ending?.outcome !== "ok") {
    const error = errnoOf(ending ? systemCode(ending.value) : "ECANCELED");
    return { error, status: null, signal: null, output: null, pid: 0 };
  }
  const { code, signal, error } = ending.value as CommandExit;
  const output = pipes.map((chunks) => (chunks ? Buffer.concat(chunks) : null));
  return { ...(error && { error: errnoOf(error) }), status: code, signal, output, pid };
}

function runLive(
  command: Command,
  step: StepHandle,
  capture: RedirectCapture,
  options: SyncOptions,
  spawn: SpawnSync,
): { result: SyncResult; redirected: Iterable<Output> } {
  const stdio = options.stdio.map((entry, fd) => {
    const replacement = capture.replacements.get(fd);
    return replacement === undefined ? entry : { type: "fd", fd: replacement };
  });
  const { overrides, onExit, served } = command.begin(step.inner as Scope, (family, program) =>
    family.serveBlocking(program, { takesOver: takesOver(options) }),
  );
  const replaced = served?.command && { file: String(served.command[0]), args: served.command };
  let result: SyncResult;
  let endAgent: ReturnType<BlockingProgram["close"]>;
  try {
    result = spawn({ ...options, ...overrides, ...replaced, stdio });
  } finally {
    capture.release();
    capture.settleSync();
    onExit();
    endAgent = served?.close();
  }
  // Only an agent's output is needed twice. Any other is read a piece at a time.
  const redirected = endAgent ? [...capture.output()] : capture.output();
  endAgent?.(endingOf(result, capture.hasAlone(STDOUT) ? redirected : undefined));
  return { result, redirected };
}

/** Whether the command gets all three standard streams, and nothing that a process in between would change. */
function takesOver({ file, args, stdio, timeout, uid, gid }: SyncOptions): boolean {
  const isPlain = !timeout && uid == null && gid == null && args?.[0] === file;
  return isPlain && stdio.length === 3 && stdio.every((entry, fd) => entry.fd === fd);
}

function endingOf(
  { status, signal, output }: SyncResult,
  redirected: Iterable<Output> | undefined,
): ProgramEnding {
  const pieces = redirected && [...redirected].flatMap(({ fd, bytes }) => (fd === STDOUT ? bytes : []));
  return {
    exitCode: status ?? 128 + (signal ? signalNumber(signal) : 0),
    stdout: output?.[STDOUT] ?? (pieces && Buffer.concat(pieces)),
  };
}

function deliverResult(
  step: StepHandle,
  redirected: Iterable<Output>,
  file: string,
  result: SyncResult,
): void {
  const { error, status, signal, output } = result;
  for (const piece of redirected) step.deliver(piece);
  for (const [fd, written] of output?.entries() ?? []) {
    for (let at = 0; written && at < written.length; at += OUTPUT_CHUNK_BYTES) {
      const end = at + OUTPUT_CHUNK_BYTES;
      step.deliver({ type: "output", fd, bytes: written.subarray(at, end), isLast: end >= written.length });
    }
  }
  if (error && !output) {
    return step.deliver({ type: "end", outcome: "error", value: startError(file, error), sync: true });
  }
  const value: CommandExit = { code: status, signal, ...(error && { error: codeOf(error) }) };
  step.deliver({ type: "end", outcome: "ok", value, sync: true });
}
