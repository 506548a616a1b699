import { finished, Stream } from "node:stream";
import type { Replayer } from "../../engine/replay/replayer.ts";
import type { Run } from "../../engine/run.ts";
import { nextTurn } from "../../node/platform.ts";
import { unobserved } from "../../node/scope.ts";
import { systemClock } from "../../node/system-clock.ts";
import type { RunEnd, Untimed } from "../../tape/events.ts";

/** A handler often returns a stream at once, and does its work while that is read. The work belongs to its run. */

/** How long after its last step a run stays open for one that is still going on, or for an unread stream. */
const LINGER_MS = 60_000;
/** How long a run with nothing left open waits for the next step, as between a reply and the tool that it asks for. */
const QUIET_MS = 50;

/** Closes the run now if nothing of it is left. Otherwise it notes the end, and closes later. */
export async function closeWhenQuiet(run: Run, end: Untimed<RunEnd>, returned: unknown): Promise<void> {
  const stream = streamIn(returned);
  // Work that was started but not awaited reaches its first step within this turn.
  if (!stream && run.openSteps.size === 0) await nextTurn();
  if (!stream && run.openSteps.size === 0) return run.close(end);

  // The caller may read or replay the run at once, or exit.
  run.recorder?.write({ ...end, lingering: true });
  let isStreaming = stream !== undefined;
  let cancel = () => {};
  function closeLater(): void {
    const isQuiet = !isStreaming && run.openSteps.size === 0;
    const { stepCount } = run;
    const close = () => (run.stepCount === stepCount ? run.close(end) : closeLater());
    cancel();
    cancel = systemClock.after(isQuiet ? QUIET_MS : LINGER_MS, close, { keepsAlive: isQuiet });
  }
  run.onIdle = closeLater;
  closeLater();
  if (!stream) return;
  finished(stream as NodeJS.ReadableStream, () => {
    isStreaming = false;
    run.onIdle?.();
  });
}

/**
 * Waits until a replayed function has made the calls that the recorded one made after it had returned. A copy of
 * a returned `Response` is read meanwhile, as its client once did.
 */
export async function catchUp(
  replayer: Replayer,
  returned: unknown,
  stopped: Promise<unknown>,
): Promise<void> {
  const { progress } = replayer;
  const isCaughtUp = () =>
    replayer.isLive || (progress.cut.step === undefined && progress.stillExpected().length === 0);
  const hasLingered = progress.tape.eventsOfType("run.end").some(({ lingering }) => lingering);
  if (!hasLingered || !progress.mode.isOrdered || isCaughtUp()) return;

  let cancel = () => {};
  const caughtUp = new Promise<void>((resolve) => {
    replayer.onCall = () => isCaughtUp() && resolve();
    cancel = systemClock.after(LINGER_MS, resolve, { keepsAlive: true });
  });
  const ends = [caughtUp, stopped];
  if (isResponse(returned) && returned.body && !returned.body.locked) {
    const read = unobserved(() => returned.clone().arrayBuffer());
    ends.push(
      read.then(nextTurn, () => {}).then(() => (progress.cut.step === undefined ? caughtUp : undefined)),
    );
  }
  await Promise.race(ends);
  replayer.onCall = undefined;
  cancel();
}

function streamIn(value: unknown): object | undefined {
  if (isResponse(value)) return value.bodyUsed ? undefined : (value.body ?? undefined);
  return value instanceof Stream || tagOf(value) === "[object ReadableStream]"
    ? (value as object)
    : undefined;
}

/** The global `Response` is not read, since that would load Node's `fetch`. */
function isResponse(value: unknown): value is Response {
  return tagOf(value) === "[object Response]";
}

function tagOf(value: unknown): string {
  return Object.prototype.toString.call(value);
}
