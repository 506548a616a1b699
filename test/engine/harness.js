import { LoadedTape } from "../../src/engine/replay/loaded-tape.ts";
import { Replayer } from "../../src/engine/replay/replayer.ts";
import { Run } from "../../src/engine/run.ts";
import { TapeSink } from "../../src/engine/tape-sink.ts";
import { bufferSource } from "../../src/tape/bytes.ts";
import { Tape } from "../../src/tape/tape.ts";
import { createHeader } from "../../src/tape/writer.ts";
import { Boundaries } from "./boundaries.js";
import { FakeClock } from "./fake-clock.js";

/**
 * Runs programs on the engine alone. A program is an async function that is given `Boundaries`. Each function
 * here resolves to an outcome:
 *
 * - `live`: what reached the outside world, in order
 * - `value` or `error`: how the program ended, if it did
 * - `mismatch`: why the run diverged or was refused
 * - `elapsed`: the fake milliseconds that it took
 * - `events`, `cutAt`: its tape, and the step at which that left its parent
 */

export const REPLAY = { type: "replay" };
export const AT_DIVERGENCE = { type: "fork at divergence" };
export const RESUME = { type: "resume" };
export const LIVE_MODEL = { type: "live model" };
export const at = (step) => ({ type: "fork", at: step });

/** Live results of a recording end in `:old`. With `killAt`, the tape breaks off at that time. */
export function record(program, options = {}) {
  return execute(program, { age: "old", ...options });
}

/** Live results of a run that follows a tape end in `:new`. Other options go into the `ReplaySpec`. */
export function follow(recorded, mode, program, options = {}) {
  return execute(program, { age: "new", ...options, mode, source: load(recorded) });
}

export function replay(recorded, program, options) {
  return follow(recorded, REPLAY, program, options);
}

export function load({ events, header = {} }) {
  const lines = [
    { ...createHeader({ id: "run", createdAt: new Date(0).toISOString() }), ...header },
    ...events,
  ];
  const text = lines.map((line) => JSON.stringify(line)).join("\n");
  return new LoadedTape(new Tape(bufferSource(Buffer.from(text)), "the tape"));
}

export function startsOf({ events }) {
  return events.filter(({ type }) => type === "step.start");
}

async function execute(program, { age, source, env = {}, killAt, beforeWrite, captures, ...spec }) {
  const clock = new FakeClock();
  const outcome = { live: [], events: [], mismatch: undefined };
  const target = memoryTarget(outcome, beforeWrite);
  const sink =
    spec.mode === REPLAY ? undefined : new TapeSink(target, clock, { isFork: source !== undefined });
  const run = new Run({ clock, env, sink });
  const world = { clock, age, live: outcome.live, reads: 0, signalHandlers: new Map() };
  const replayer = source && new Replayer(run, source, spec, hostFor(world, captures));
  if (replayer) run.strategy = replayer;

  let isKilled = false;
  if (killAt !== undefined) clock.after(killAt, () => (isKilled = true));
  program(new Boundaries(run.root, world)).then(
    (value) => Object.assign(outcome, { value }),
    (error) => Object.assign(outcome, { error }),
  );
  await clock.run(() => isKilled);

  outcome.mismatch = replayer?.finish();
  if (!outcome.mismatch) sink?.open();
  if (!isKilled) run.close({ type: "run.end", status: "error" in outcome ? "failed" : "completed" });
  return { ...outcome, elapsed: clock.now() };
}

/** A process that goes on after a stop, as a function does, so that a test sees what it could still reach. */
function hostFor({ signalHandlers }, captures) {
  const signals = {
    hasHandler: (name) => signalHandlers.has(name),
    emit: (name) => signalHandlers.get(name)(),
  };
  return {
    captures,
    onStop() {},
    process: { signals, exit() {}, hasMoved: false, isTentative: () => false },
  };
}

function memoryTarget(outcome, beforeWrite) {
  return {
    open(cutAt) {
      beforeWrite?.({ type: "header" });
      outcome.cutAt = cutAt;
      const append = (event) => {
        beforeWrite?.(event);
        outcome.events.push(JSON.parse(JSON.stringify(event)));
      };
      return { append, close() {} };
    },
    closed() {},
  };
}
