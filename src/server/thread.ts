import { once } from "node:events";
import { MessageChannel, type MessagePort, parentPort, Worker } from "node:worker_threads";
import { type ErrorCode, RetakeError } from "../base/errors.ts";
import type { TASKS } from "./thread-tasks.ts";

type Tasks = typeof TASKS;

const WORKER = new URL("server-worker.js", import.meta.url);

interface Call {
  task: keyof Tasks;
  args: unknown[];
  replyTo: MessagePort;
}

type Reply =
  | { value: unknown }
  | { refusal: { code: ErrorCode; message: string; hint: string | undefined } }
  | { fault: unknown };

/** For work that reads whole tapes without a pause, while the server must still show runs and take in traces. */
export class Thread {
  #worker: Worker | undefined;

  /** Starts the thread, if it is not running. */
  async call<Name extends keyof Tasks>(
    task: Name,
    ...args: Parameters<Tasks[Name]>
  ): Promise<Awaited<ReturnType<Tasks[Name]>>> {
    this.#worker ??= this.#start();
    const { port1, port2: replyTo } = new MessageChannel();
    this.#worker.postMessage({ task, args, replyTo } satisfies Call, [replyTo]);
    const [reply]: (Reply | undefined)[] = await Promise.race([
      once(port1, "message"),
      once(port1, "close").then(() => []),
    ]);
    port1.close();
    if (!reply) throw new RetakeError("unavailable", "The reading of runs stopped", { hint: "Try again." });
    if ("refusal" in reply) throw new RetakeError(reply.refusal.code, reply.refusal.message, reply.refusal);
    if ("fault" in reply) throw reply.fault;
    return reply.value as Awaited<ReturnType<Tasks[Name]>>;
  }

  /** Ends whatever it is doing, and frees what it holds. */
  async stop(): Promise<void> {
    const worker = this.#worker;
    this.#worker = undefined;
    await worker?.terminate();
  }

  #start(): Worker {
    const worker = new Worker(WORKER);
    // Waiting calls learn of it as their ports close, and the next call starts another.
    worker.on("error", () => {});
    worker.on("exit", () => {
      if (this.#worker === worker) this.#worker = undefined;
    });
    return worker;
  }
}

/** The thread's side. */
export function answerCalls(tasks: Tasks): void {
  parentPort?.on("message", async ({ task, args, replyTo }: Call) => {
    try {
      replyTo.postMessage({ value: await Reflect.apply(tasks[task], undefined, args) } satisfies Reply);
    } catch (error) {
      replyTo.postMessage(failure(error));
    }
  });
}

function failure(error: unknown): Reply {
  return error instanceof RetakeError
    ? { refusal: { code: error.code, message: error.message, hint: error.hint } }
    : { fault: error };
}
