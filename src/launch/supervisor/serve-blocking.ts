import { MessageChannel, type MessagePort, receiveMessageOnPort, Worker } from "node:worker_threads";
import { warnOnce } from "../../base/warn.ts";
import type { BlockingProgram, ProgramEnding, ProgramToServe } from "../../node/process/family.ts";
import { unobserved } from "../../node/scope.ts";
import type { Serving } from "./serve-program.ts";

/**
 * A thread that waits for a synchronous command cannot answer its requests, so a worker thread does. The worker loads
 * the engine at the first request, and then has a tape of its own. Until then, one worker serves command after command.
 */

export type Request =
  | {
      type: "open";
      program: Pick<ProgramToServe, "command" | "cwd" | "env">;
      serving: Omit<Serving, "workDir"> & { workDir: string | undefined };
      stalled: string | undefined;
    }
  | { type: "close" }
  | { type: "end"; ending?: ProgramEnding };

export interface Replies {
  open: NodeJS.ProcessEnv;
  /** Whether the program made a request, so that a run has begun. */
  close: boolean;
  end: undefined;
}

export type Reply = { value: unknown } | { error: string };

export interface ThreadData {
  port: MessagePort;
  /** The worker sets it to 1 once it has replied. */
  signal: Int32Array;
}

/** Far longer than any reply takes. A worker that has died gives none. */
const REPLY_TIMEOUT_MS = 60_000;

let idle: ServingThread | undefined;

/**
 * `undefined` where no worker can be had. The command then runs as it would without Retake.
 * `stalled` names a child that the waiting thread itself serves.
 */
export function serveBlocking(
  program: ProgramToServe,
  serving: Serving,
  stalled: string | undefined,
): BlockingProgram | undefined {
  const { command, cwd } = program;
  const thread = safely(() => idle ?? new ServingThread());
  idle = undefined;
  const plain = { ...serving, workDir: serving.workDir?.path };
  const env = safely(() =>
    thread?.ask({ type: "open", program: { command, cwd, env: program.env }, serving: plain, stalled }),
  );
  if (!thread || !env) return undefined;
  return {
    env,
    close() {
      const hasRun = safely(() => thread.ask({ type: "close" }));
      if (hasRun === false) idle = thread;
      return hasRun ? (ending) => safely(() => thread.ask({ type: "end", ending })) : undefined;
    },
  };
}

/** Call this as the process ends, so that the worker removes its temporary files. */
export function endServingThread(): void {
  safely(() => idle?.ask({ type: "end" }));
  idle = undefined;
}

class ServingThread {
  readonly #port: MessagePort;
  readonly #signal = new Int32Array(new SharedArrayBuffer(4));

  constructor() {
    const { port1, port2 } = new MessageChannel();
    const workerData: ThreadData = { port: port2, signal: this.#signal };
    // Without Node's options, the worker loads none of the program's own preloads.
    const options = {
      workerData,
      transferList: [port2],
      execArgv: [],
      env: { ...process.env, NODE_OPTIONS: "" },
    };
    new Worker(new URL("serving-thread.cjs", import.meta.url), options).on("error", warn).unref();
    this.#port = port1;
  }

  ask<Type extends Request["type"]>(request: Request & { type: Type }): Replies[Type] {
    Atomics.store(this.#signal, 0, 0);
    this.#port.postMessage(request);
    Atomics.wait(this.#signal, 0, 0, REPLY_TIMEOUT_MS);
    const reply: Reply = receiveMessageOnPort(this.#port)?.message ?? { error: "its thread did not answer" };
    if ("error" in reply) throw new Error(reply.error);
    return reply.value as Replies[Type];
  }
}

function safely<Result>(work: () => Result): Result | undefined {
  try {
    return unobserved(work);
  } catch (error) {
    warn(error);
    return undefined;
  }
}

function warn(error: unknown): void {
  warnOnce("the requests of a synchronous command could not be recorded", error);
}
