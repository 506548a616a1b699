import { Worker } from "node:worker_threads";
import type { BirpcReturn } from "birpc";
import { RetakeError } from "../../base/errors.ts";
import { connect } from "./worker-rpc.ts";
import type { WorkerTasks } from "./worker-tasks.ts";

const ENTRY = new URL("server-worker.js", import.meta.url);

interface Running {
  worker: Worker;
  tasks: BirpcReturn<WorkerTasks, object>;
}

/** A thread for work that reads whole tapes without yielding, which would otherwise block every request. */
export class BackgroundWorker {
  #running: Running | undefined;

  /** The worker's functions. Starts the thread if it is not running. */
  get tasks(): Running["tasks"] {
    this.#running ??= this.#start();
    return this.#running.tasks;
  }

  /** Ends the thread. Calls in progress are rejected. */
  async stop(): Promise<void> {
    const running = this.#running;
    this.#running = undefined;
    await running?.worker.terminate();
  }

  #start(): Running {
    const worker = new Worker(ENTRY);
    const tasks = connect<WorkerTasks>(worker, {});
    let cause: unknown;
    worker.on("error", (error) => {
      cause = error;
    });
    worker.on("exit", () => {
      if (this.#running?.worker === worker) this.#running = undefined;
      const message = "The background worker exited before answering";
      tasks.$close(new RetakeError("unavailable", message, { hint: "Try again.", cause }));
    });
    return { worker, tasks };
  }
}
