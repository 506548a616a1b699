import type { Replayer } from "../../engine/replay/replayer.ts";
import type { Run } from "../../engine/run.ts";
import { nextTurn } from "../../node/platform.ts";
import { unobserved } from "../../node/scope.ts";
import { systemClock } from "../../node/system-clock.ts";
import type { RunEnd, Untimed } from "../../tape/events.ts";
import { type FoundStream, findStreams } from "./find-streams.ts";
import { ReturnedGetter } from "./returned-getter.ts";
import { ReturnedStream } from "./returned-stream.ts";

/** A handler often returns a stream at once, and does its work while that is read. The work belongs to its run. */

/** How long a run stays open for a step or a stream in which nothing happens. */
const LINGER_MS = 60_000;
/** How long a run with nothing left open waits for another step, such as one that saves a finished reply. */
const QUIET_MS = 2000;

/** What a function has left to its caller to read. The lists grow as getters are called. */
export interface ResultStreams {
  streams: ReturnedStream[];
  getters: ReturnedGetter[];
  /** The streams that have neither ended nor been cancelled. */
  open: Set<ReturnedStream>;
}

/** Makes the work behind a result's streams part of the run. The tape notes where their reader stopped. */
export function adoptStreams(run: Run, end: Untimed<RunEnd>, result: { value: unknown }): ResultStreams {
  const adopted: ResultStreams = { streams: [], getters: [], open: new Set() };
  const { streams, getters, open } = adopted;
  let wasCancelled = false;

  function adopt(inner: { value: unknown }, prefix: string): void {
    const found = findStreams(inner);
    for (const [index, one] of found.streams.entries()) {
      const stream = new ReturnedStream(one, prefix + index);
      streams.push(stream);
      open.add(stream);
      stream.adopt(run, (how) => {
        if (!open.delete(stream)) return;
        wasCancelled ||= how === "cancelled";
        if (open.size > 0) return;
        run.recorder?.write({ ...end, lingering: true, stream: wasCancelled ? "cancelled" : "ended" });
        run.onIdle?.();
      });
    }
    for (const [index, one] of found.getters.entries()) {
      const place = `${prefix}${index}.${one.key}`;
      getters.push(
        new ReturnedGetter(run, `returned getter ${place}`, one, (given) => adopt(given, `${place}.`)),
      );
    }
    if (found.streams.length > 0) run.onIdle?.();
  }
  adopt(result, "");
  return adopted;
}

/**
 * Closes the run now if nothing of it is left. Otherwise it notes the end, and closes later. `onQuiet` is called
 * once, when no stream or step is open any more, or else when the run closes.
 */
export async function closeWhenQuiet(
  run: Run,
  end: Untimed<RunEnd>,
  { streams, getters, open }: ResultStreams,
  { onQuiet, onClosed }: { onQuiet?: () => void; onClosed?: () => void },
): Promise<void> {
  let cancelTimer = () => {};
  let stopListening = () => {};
  function reportQuiet(): void {
    onQuiet?.();
    onQuiet = undefined;
  }
  function close(): void {
    cancelTimer();
    stopListening();
    run.close(end);
    reportQuiet();
    onClosed?.();
  }
  // The caller of a recording may yet take a stream from a getter.
  const hasMore = streams.length > 0 || (getters.length > 0 && run.recorder !== undefined);
  // Work that was started but not awaited reaches its first step within this turn.
  if (!hasMore && run.openSteps.size === 0) await nextTurn();
  if (!hasMore && run.openSteps.size === 0) return close();

  const isQuiet = () => open.size === 0 && run.openSteps.size === 0;
  function closeLater(): void {
    if (isQuiet()) reportQuiet();
    cancelTimer();
    cancelTimer = afterSilence(isQuiet() ? QUIET_MS : LINGER_MS, () => activityOf(run, streams), close, {
      keepsAlive: false,
    });
  }
  // The caller may read or replay the run at once, or exit.
  run.recorder?.write({ ...end, lingering: true });
  run.onIdle = closeLater;
  closeLater();
  // A recording can do nothing more once the event loop is empty. A replay may still serve its open steps.
  stopListening = systemClock.onLoopEmpty(() => (isQuiet() || !run.strategy.followsTape) && close());
}

/**
 * Waits until a replayed function has made the calls that the recorded one made after it had returned. Meanwhile
 * its streams are read as their client read them: to the end, or only as far as those calls.
 */
export async function catchUp(
  run: Run,
  replayer: Replayer,
  { streams, getters }: ResultStreams,
  stopped: Promise<unknown>,
): Promise<void> {
  const { progress } = replayer;
  const ends = progress.tape.eventsOfType("run.end");
  if (!progress.mode.isOrdered || !ends.some(({ lingering }) => lingering)) return;
  for (const getter of getters) if (getter.wasCalledOnTape) getter.callAhead();
  const client = ends.findLast(({ stream }) => stream);
  // A fork's cut may lie anywhere in the stream, and its live part is for the caller to read.
  const toEnd = client?.stream === "ended" && !progress.mode.mayGoLive;
  const isCaughtUp = () =>
    progress.isLive || (progress.cut.step === undefined && progress.stillExpected().length === 0);
  if (isCaughtUp() && !toEnd) return;

  const cancelledAt = client?.stream === "cancelled" ? progress.tape.events.indexOf(client) : Infinity;
  /** Whether the recorded client had cancelled by now, and only what that caused is still to come. */
  const hasClientLeft = () =>
    cancelledAt < Infinity && progress.stillExpected().every(({ position }) => position > cancelledAt);
  let hasStoppedWaiting = false;
  const reads = streams.map((stream) =>
    unobserved(async () => {
      const ahead = stream.readAhead({ toEnd });
      await ahead?.readWhile(() => !hasStoppedWaiting && (toEnd || !(isCaughtUp() || hasClientLeft())));
      if (!hasStoppedWaiting && !isCaughtUp() && hasClientLeft()) await ahead?.cancel().catch(() => {});
    }),
  );
  const caughtUp = new Promise<void>((resolve) => {
    replayer.onCall = () => isCaughtUp() && resolve();
    replayer.onCall();
  });
  const read = Promise.all(reads).then(nextTurn);
  // A fork may be given its last answer, and never go live.
  const endsWithStreams = () => streams.length > 0 && progress.cut.step !== undefined;
  const done = toEnd
    ? [read.then(() => caughtUp)]
    : [caughtUp, read.then(() => (endsWithStreams() ? undefined : caughtUp))];
  await untilSilent(Promise.race([stopped, ...done]), () => activityOf(run, []));
  hasStoppedWaiting = true;
  replayer.onCall = undefined;
}

/** Reads the streams of a recorded function's result to their end, where no client will before the tape is needed. */
export async function readToEnd(result: { value: unknown }): Promise<void> {
  let hasStoppedWaiting = false;
  const readers = streamsIn(result).flatMap(
    (found) => new ReturnedStream(found, "").readAhead({ toEnd: true }) ?? [],
  );
  const reads = readers.map((reader) => reader.readWhile(() => !hasStoppedWaiting));
  await untilSilent(Promise.all(reads), () => totalReads(readers));
  hasStoppedWaiting = true;
}

/** Of one object's getters, only the first that gives a stream is used, since the others may read the same source. */
function streamsIn(result: { value: unknown }): FoundStream[] {
  const { streams, getters } = findStreams(result);
  const holders = new Set<object>();
  for (const getter of getters) {
    const given = holders.has(getter.holder) ? undefined : ReturnedGetter.of(getter)?.callAhead();
    const found = given ? findStreams(given).streams : [];
    if (found.length > 0) holders.add(getter.holder);
    streams.push(...found);
  }
  return streams;
}

/** A count that grows with each step, each piece of a result and each read of `streams`. */
function activityOf(run: Run, streams: ReturnedStream[]): number {
  return run.stepCount + run.deliveryCount + totalReads(streams);
}

function totalReads(readers: { readCount: number }[]): number {
  return readers.reduce((sum, { readCount }) => sum + readCount, 0);
}

/** Waits for `done`, but only as long as `activity` keeps growing. */
async function untilSilent(done: Promise<unknown>, activity: () => number): Promise<void> {
  let cancel = () => {};
  const silent = new Promise<void>((resolve) => {
    cancel = afterSilence(LINGER_MS, activity, resolve, { keepsAlive: true });
  });
  await Promise.race([done, silent]);
  cancel();
}

/** Calls back after the first period of `ms` in which `activity` did not grow. Returns a function that cancels. */
function afterSilence(
  ms: number,
  activity: () => number,
  callback: () => void,
  options: { keepsAlive: boolean },
): () => void {
  let cancel: () => void;
  function wait(): void {
    const before = activity();
    cancel = systemClock.after(ms, () => (activity() === before ? callback() : wait()), options);
  }
  wait();
  return () => cancel();
}
