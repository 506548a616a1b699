import type { Replayer } from "../../engine/replay/replayer.ts";
import type { Run } from "../../engine/run.ts";
import { nextTurn } from "../../node/platform.ts";
import { unobserved } from "../../node/scope.ts";
import { systemClock } from "../../node/system-clock.ts";
import type { RunEnd, Untimed } from "../../tape/events.ts";
import { ReturnedStream } from "./returned-stream.ts";

/** A handler often returns a stream at once, and does its work while that is read. The work belongs to its run. */

/** How long after its last step a run stays open for one that is still going on, or for an unread stream. */
const LINGER_MS = 60_000;
/** How long a run with nothing left open waits for another step, such as one that saves a finished reply. */
const QUIET_MS = 2000;

/** What a function has left to its caller to read. */
export interface Unread {
  streams: ReturnedStream[];
  /** Absent where there are no streams. */
  over?: Promise<void>;
}

/** Makes the work behind a result's streams part of the run. The tape notes where their reader stopped. */
export function adoptStreams(run: Run, end: Untimed<RunEnd>, result: { value: unknown }): Unread {
  const streams = ReturnedStream.allIn(result);
  if (streams.length === 0) return { streams };
  const open = new Set(streams);
  let wasCancelled = false;
  const over = new Promise<void>((resolve) => {
    for (const stream of streams) {
      stream.adopt(run.root, (how) => {
        if (!open.delete(stream)) return;
        wasCancelled ||= how === "cancelled";
        if (open.size > 0) return;
        run.recorder?.write({ ...end, lingering: true, stream: wasCancelled ? "cancelled" : "ended" });
        resolve();
      });
    }
  });
  return { streams, over };
}

/** Closes the run now if nothing of it is left. Otherwise it notes the end, and closes later. */
export async function closeWhenQuiet(
  run: Run,
  end: Untimed<RunEnd>,
  { over }: Unread,
  onClosed: () => void,
): Promise<void> {
  let cancelTimer = () => {};
  let stopListening = () => {};
  function close(): void {
    cancelTimer();
    stopListening();
    run.close(end);
    onClosed();
  }
  // Work that was started but not awaited reaches its first step within this turn.
  if (!over && run.openSteps.size === 0) await nextTurn();
  if (!over && run.openSteps.size === 0) return close();

  let isStreaming = over !== undefined;
  const isQuiet = () => !isStreaming && run.openSteps.size === 0;
  function closeLater(): void {
    const { stepCount } = run;
    const onTime = () => (run.stepCount === stepCount ? close() : closeLater());
    cancelTimer();
    cancelTimer = systemClock.after(isQuiet() ? QUIET_MS : LINGER_MS, onTime, { keepsAlive: false });
  }
  // The caller may read or replay the run at once, or exit.
  run.recorder?.write({ ...end, lingering: true });
  run.onIdle = closeLater;
  closeLater();
  // An empty event loop also makes a replay stop waiting, and go on serving.
  stopListening = systemClock.onLoopEmpty(() => (isQuiet() || !run.strategy.followsTape) && close());
  void over?.then(() => {
    isStreaming = false;
    run.onIdle?.();
  });
}

/**
 * Waits until a replayed function has made the calls that the recorded one made after it had returned. Meanwhile
 * its streams are read as their client read them: to the end, or only as far as those calls.
 */
export async function catchUp(
  replayer: Replayer,
  { streams }: Unread,
  stopped: Promise<unknown>,
): Promise<void> {
  const { progress } = replayer;
  const ends = progress.tape.eventsOfType("run.end");
  if (!progress.mode.isOrdered || !ends.some(({ lingering }) => lingering)) return;
  const client = ends.find(({ stream }) => stream);
  // A fork's cut may lie anywhere in the stream, and its live part is for the caller to read.
  const toEnd = client?.stream === "ended" && !progress.mode.mayGoLive;
  const isCaughtUp = () =>
    replayer.isLive || (progress.cut.step === undefined && progress.stillExpected().length === 0);
  if (isCaughtUp() && !toEnd) return;

  const cancelledAt = client?.stream === "cancelled" ? progress.tape.events.indexOf(client) : Infinity;
  /** Whether the recorded client had cancelled by now, and only what that caused is still to come. */
  const hasClientLeft = () =>
    cancelledAt < Infinity && progress.stillExpected().every(({ position }) => position > cancelledAt);
  let isOver = false;
  const reads = streams.map((stream) =>
    unobserved(async () => {
      const ahead = stream.readAhead({ toEnd });
      await ahead?.readWhile(() => !isOver && (toEnd || !(isCaughtUp() || hasClientLeft())));
      if (!isOver && !isCaughtUp() && hasClientLeft()) await ahead?.return().catch(() => {});
    }),
  );
  const caughtUp = new Promise<void>((resolve) => {
    replayer.onCall = () => isCaughtUp() && resolve();
    replayer.onCall();
  });
  const read = Promise.all(reads).then(nextTurn);
  // A fork may be given its last answer, and never go live.
  const isForkOver = () => streams.length > 0 && progress.cut.step !== undefined;
  const done = toEnd
    ? [read.then(() => caughtUp)]
    : [caughtUp, read.then(() => (isForkOver() ? undefined : caughtUp))];
  await withinLinger(Promise.race([stopped, ...done]));
  isOver = true;
  replayer.onCall = undefined;
}

/** Reads the streams of a recorded function's result to their end, where no client will before the tape is needed. */
export async function readToEnd(result: { value: unknown }): Promise<void> {
  let isOver = false;
  const reads = ReturnedStream.allIn(result).map((stream) =>
    stream.readAhead({ toEnd: true })?.readWhile(() => !isOver),
  );
  await withinLinger(Promise.all(reads));
  isOver = true;
}

async function withinLinger(done: Promise<unknown>): Promise<void> {
  let cancel = () => {};
  const late = new Promise<void>((resolve) => {
    cancel = systemClock.after(LINGER_MS, resolve, { keepsAlive: true });
  });
  await Promise.race([done, late]);
  cancel();
}
