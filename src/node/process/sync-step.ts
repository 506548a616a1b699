import { systemCode } from "../../base/errors.ts";
import type { Ending, StepHandle } from "../../engine/boundary.ts";
import type { CommandExit } from "../../engine/kinds/process.ts";
import type { Scope } from "../../engine/run.ts";
import { asMessage, type Command, codeOf, errnoOf, type SpawnOptions, startError } from "./command.ts";
import { OUTPUT_CHUNK_BYTES, RedirectCapture, type Redirects, RedirectWriter } from "./redirects.ts";

/** What `spawnSync`, `execSync` and `execFileSync` all give to Node's binding, and get from it. */
export interface SyncOptions extends SpawnOptions {
  stdio: { type: string; fd?: number; writable?: boolean; input?: ArrayBufferView }[];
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
      const capture = new RedirectCapture(command.scope.run.recorder ? redirects : new Map());
      live = runLive(command, step, capture, options, spawn);
      deliverResult(step, capture, options.file, live);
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
): SyncResult {
  const stdio = options.stdio.map((entry, fd) => {
    const replacement = capture.replacements.get(fd);
    return replacement === undefined ? entry : { type: "fd", fd: replacement };
  });
  const { overrides, onExit } = command.begin(step.inner as Scope);
  try {
    return spawn({ ...options, ...overrides, stdio });
  } finally {
    capture.release();
    capture.settleSync();
    onExit();
  }
}

function deliverResult(step: StepHandle, capture: RedirectCapture, file: string, result: SyncResult): void {
  const { error, status, signal, output } = result;
  for (const piece of capture.output()) step.deliver(piece);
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
