import { writeSync } from "node:fs";
import { shared } from "../../base/shared.ts";
import { journalSize } from "../journal.ts";
import type { Store } from "../store.ts";

/**
 * With RETAKE_URL set, recordings ship to the team server from their tapes. A worker thread does it, which has its
 * own event loop and globals: it cannot block the agent, and nothing that it does is recorded.
 */

/** What the recording thread asks of the shipper. */
export type ShipperMessage =
  { type: "follow"; dir: string; id: string; journalFrom: number } | { type: "finish" };

/** The cells of the memory that the two threads share. */
export const CELL = { answers: 0, isFinished: 1, silentMs: 2 } as const;

/** At exit, how long to wait for one answer, and how long in all. What remains is left to `retake push`. */
const MAX_SILENCE_MS = 2000;
const MAX_EXIT_WAIT_MS = 10_000;

export const NOT_SHIPPED = "The tape is safe here, and `retake push --all` sends the rest.";

const state = shared("shipper", () => ({
  finish: () => {},
  send: undefined as ((message: ShipperMessage) => void) | undefined,
}));

/** Ships a run and those it starts, which need not exist yet. Never throws. Call it outside any recorded scope. */
export function shipInBackground(store: Store, id: string): void {
  if (!process.env.RETAKE_URL) return;
  try {
    state.send ??= startShipper();
    state.send({ type: "follow", dir: store.dir, id, journalFrom: journalSize(store.journalPath) });
  } catch {
    // For example, Node's permission model may forbid worker threads.
    state.send = () => {};
    warnNow(`Runs cannot be shipped from this process. ${NOT_SHIPPED}`);
  }
}

/** Blocks briefly until the last pieces are sent. It runs at exit, but not if a signal ends the process. */
export function finishShipping(): void {
  state.finish();
}

/** Writes to the file descriptor, because a worker's `process.stderr` depends on the main thread's event loop. */
export function warnNow(message: string): void {
  try {
    writeSync(2, `retake: warning: ${message.replace(/\p{Cc}/gu, " ")}\n`);
  } catch {
    // Standard error is closed.
  }
}

function startShipper(): (message: ShipperMessage) => void {
  const { Worker } = process.getBuiltinModule("node:worker_threads");
  const cells = new Int32Array(
    new SharedArrayBuffer(Object.keys(CELL).length * Int32Array.BYTES_PER_ELEMENT),
  );
  const workerData = { url: process.env.RETAKE_URL, key: process.env.RETAKE_KEY, cells };
  // The worker gets no Node options and no environment, so that the recorder is not preloaded into it.
  const worker = new Worker(new URL("shipper.js", import.meta.url), { workerData, execArgv: [], env: {} });
  worker.on("error", (error) => {
    Atomics.store(cells, CELL.isFinished, 1);
    warnNow(`Shipping has stopped: ${error.message}. ${NOT_SHIPPED}`);
  });
  worker.unref();

  state.finish = () => {
    state.finish = () => {};
    worker.postMessage({ type: "finish" } satisfies ShipperMessage);
    awaitLastPieces(cells);
  };
  // `emit` is wrapped because an ordinary listener might run before the one that ends the tape.
  const emit = process.emit;
  process.emit = function (this: NodeJS.Process, event: string, ...args: unknown[]) {
    const result: unknown = Reflect.apply(emit, this, [event, ...args]);
    if (event === "exit") finishShipping();
    return result;
  } as typeof process.emit;
  return (message) => worker.postMessage(message);
}

function awaitLastPieces(cells: Int32Array): void {
  const deadline = process.uptime() + MAX_EXIT_WAIT_MS / 1000;
  for (let answers = Atomics.load(cells, CELL.answers); Atomics.load(cells, CELL.isFinished) === 0; ) {
    const patience = MAX_SILENCE_MS - Atomics.load(cells, CELL.silentMs);
    if (Atomics.wait(cells, CELL.answers, answers, patience) === "timed-out" || process.uptime() > deadline) {
      warnNow(`The team server is slow or not answering. ${NOT_SHIPPED}`);
      return;
    }
    answers = Atomics.load(cells, CELL.answers);
  }
}
