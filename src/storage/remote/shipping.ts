import { writeSync } from "node:fs";
import type { Worker } from "node:worker_threads";
import type { Score } from "../../analysis/types.ts";
import { shared } from "../../base/shared.ts";
import { beforeShutdown, catchStopSignalsIfServer } from "../../base/shutdown.ts";
import { journalSize } from "../journal.ts";
import { isTemporary } from "../recording-store.ts";
import type { Store } from "../store.ts";

/**
 * With RETAKE_URL set, recordings ship to the team server from their tapes. A worker thread does it, which has its
 * own event loop and globals: it cannot block the agent, and nothing that it does is recorded.
 */

/** What the recording thread asks of the shipper. Flushes are numbered from 1. */
export type ShipperMessage =
  | { type: "follow"; dir: string; id: string; journalFrom: number; isTemporary: boolean }
  | { type: "score"; id: string; score: Score }
  | { type: "flush"; number: number; isLast: boolean };

/** The cells of the memory that the two threads share. `flushed` is the number of the last flush that is done. */
export const CELL = { answers: 0, flushed: 1, silentMs: 2, hasWarned: 3, isTemporary: 4 } as const;
/** The value of `flushed` once the shipper has stopped. */
export const STOPPED = 2 ** 31 - 1;

/** How long a flush may take. What remains at shutdown is left to `retake push`. */
export const MAX_FLUSH_MS = 10_000;
/** At shutdown, how long to wait for one answer. */
const MAX_SILENCE_MS = 2000;

/** What becomes of the runs that were not sent. */
export function notShipped(cells: Int32Array): string {
  return Atomics.load(cells, CELL.isTemporary)
    ? "The rest is only in a temporary folder, which the host may wipe. Set RETAKE_DIR to a folder that lasts."
    : "The tape is safe here, and `retake push --all` sends the rest.";
}

// Taken at load, before the recorder wraps it.
const { uptime } = process;

interface Shipper {
  worker: Worker;
  cells: Int32Array;
  flushes: number;
  /** Shutdown has waited in vain once, and does not wait again. */
  hasGivenUp: boolean;
}

/** `null` once the shipper has failed to start. */
const state = shared("shipping", () => ({ shipper: undefined as Shipper | null | undefined }));

/** Ships a run and those it starts, which need not exist yet. Never throws. Call it outside any recorded scope. */
export function shipInBackground(store: Store, id: string): void {
  send(() => ({
    type: "follow",
    dir: store.dir,
    id,
    journalFrom: journalSize(store.journalPath),
    isTemporary: isTemporary(store),
  }));
}

/** Queues a score for the team server, and returns whether there is one. Call it outside any recorded scope. */
export function shipScore(id: string, score: Score): boolean {
  return send(() => ({ type: "score", id, score }));
}

/** Returns whether a shipper took the message. */
function send(message: () => ShipperMessage): boolean {
  if (!process.env.RETAKE_URL || state.shipper === null) return false;
  try {
    const sent = message();
    state.shipper ??= startShipper();
    if (sent.type === "follow" && sent.isTemporary) Atomics.store(state.shipper.cells, CELL.isTemporary, 1);
    state.shipper.worker.postMessage(sent);
    catchStopSignalsIfServer();
    return true;
  } catch {
    // For example, Node's permission model may forbid worker threads.
    state.shipper = null;
    warnNow("Nothing can be shipped from this process. `retake push --all` sends what its store holds.");
    return false;
  }
}

let waiting = 0;

/** Resolves once all that is on disk now has been sent, or after `MAX_FLUSH_MS`. It never rejects, and uses no timer. */
export async function whenShipped(): Promise<void> {
  const { shipper } = state;
  if (!shipper) return;
  const { worker, cells } = shipper;
  const number = askToFlush(shipper, false);
  const deadline = uptimeMs() + MAX_FLUSH_MS;
  // `waitAsync` alone does not keep the process alive.
  if (waiting++ === 0) worker.ref();
  for (let flushed = Atomics.load(cells, CELL.flushed); flushed < number && uptimeMs() < deadline; ) {
    await Atomics.waitAsync(cells, CELL.flushed, flushed, deadline - uptimeMs()).value;
    flushed = Atomics.load(cells, CELL.flushed);
  }
  if (--waiting === 0) worker.unref();
}

/** Blocks briefly until the last pieces are sent. */
export function finishShipping(): void {
  const { shipper } = state;
  if (!shipper || shipper.hasGivenUp) return;
  const { cells } = shipper;
  const number = askToFlush(shipper, true);
  const deadline = uptimeMs() + MAX_FLUSH_MS;
  for (let answers = Atomics.load(cells, CELL.answers); Atomics.load(cells, CELL.flushed) < number; ) {
    const patience = Math.min(MAX_SILENCE_MS - Atomics.load(cells, CELL.silentMs), deadline - uptimeMs());
    if (Atomics.wait(cells, CELL.answers, answers, patience) === "timed-out") {
      shipper.hasGivenUp = true;
      warnOfShipping(cells, `The team server is slow or not answering. ${notShipped(cells)}`);
      return;
    }
    answers = Atomics.load(cells, CELL.answers);
  }
}

/** Says nothing if either thread has already warned. */
export function warnOfShipping(cells: Int32Array, message: string): void {
  if (Atomics.exchange(cells, CELL.hasWarned, 1) === 0) warnNow(message);
}

/** Writes to the file descriptor, because a worker's `process.stderr` depends on the main thread's event loop. */
function warnNow(message: string): void {
  try {
    writeSync(2, `retake: warning: ${message.replace(/\p{Cc}/gu, " ")}\n`);
  } catch {
    // Standard error is closed.
  }
}

function askToFlush(shipper: Shipper, isLast: boolean): number {
  const number = ++shipper.flushes;
  shipper.worker.postMessage({ type: "flush", number, isLast } satisfies ShipperMessage);
  return number;
}

function uptimeMs(): number {
  return uptime() * 1000;
}

function startShipper(): Shipper {
  const { Worker } = process.getBuiltinModule("node:worker_threads");
  const cells = new Int32Array(
    new SharedArrayBuffer(Object.keys(CELL).length * Int32Array.BYTES_PER_ELEMENT),
  );
  const workerData = { url: process.env.RETAKE_URL, key: process.env.RETAKE_KEY, cells };
  // The worker gets no Node options and no environment, so that the recorder is not preloaded into it.
  const worker = new Worker(new URL("shipper.js", import.meta.url), { workerData, execArgv: [], env: {} });
  worker.on("error", (error) => {
    Atomics.store(cells, CELL.flushed, STOPPED);
    Atomics.notify(cells, CELL.flushed);
    warnNow(`Shipping has stopped: ${error.message}. ${notShipped(cells)}`);
  });
  worker.unref();
  beforeShutdown(finishShipping, { isLast: true });
  return { worker, cells, flushes: 0, hasGivenUp: false };
}
