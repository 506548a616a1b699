import { describe, expect, test } from "vitest";
import { Scheduler } from "../../src/engine/replay/scheduler.ts";
import { FakeClock } from "./fake-clock.js";

function schedule(clock, actions, options) {
  const scheduler = new Scheduler({ next: () => actions.shift(), drained() {} }, clock, options);
  scheduler.notify();
  return scheduler;
}

/** Runs one wait that is never over, and returns when and how it timed out. */
async function timeoutOf({ t = 0, timeout = "long", keepsAlive = true, ...process }) {
  const clock = Object.assign(new FakeClock(), process);
  let seen;
  const onTimeout = ({ isExiting }) => (seen = { at: clock.now(), isExiting });
  schedule(clock, [{ t, wait: { isOver: () => false, timeout, keepsAlive, onTimeout } }]);
  await clock.run();
  return seen;
}

test.each([
  ["a short wait times out after 250 ms", { timeout: "short" }, 250],
  ["a short wait grows with the recorded gap", { timeout: "short", t: 500 }, 1250],
  ["a short wait is capped after a long gap", { timeout: "short", t: 60_000 }, 4250],
  ["a short wait is not extended for a busy process", { timeout: "short", activity: "busy" }, 250],
  ["a long wait times out after 5 s", {}, 5000],
  ["a long wait grows with the recorded gap", { t: 20_000 }, 45_000],
  ["a long wait is extended by 45 s for a busy process", { activity: "busy" }, 50_000],
  ["a long wait is extended by 45 s for a running child", { hasChildren: true }, 50_000],
  ["a long wait ends for a process that never idles", { activity: "spinning" }, 11_000],
])("%s", async (_claim, situation, at) => {
  expect(await timeoutOf(situation)).toEqual({ at, isExiting: false });
});

describe("when the event loop runs empty", () => {
  test("a wait times out at once", async () => {
    expect(await timeoutOf({ keepsAlive: false })).toEqual({ at: 0, isExiting: true });
  });

  test("a wait times out although the program has a listener that does nothing", async () => {
    expect(await timeoutOf({ keepsAlive: false, beforeExit() {} })).toEqual({ at: 0, isExiting: true });
  });

  test("the program's own listener may still end the wait", async () => {
    const clock = new FakeClock();
    const log = [];
    let isOver = false;
    const wait = {
      isOver: () => isOver,
      timeout: "long",
      keepsAlive: false,
      onTimeout: () => log.push("timeout"),
    };
    const scheduler = schedule(clock, [{ t: 0, wait, run: () => log.push("run") }]);
    clock.beforeExit = () => {
      if (!isOver) scheduler.notify();
      isOver = true;
    };
    await clock.run();
    expect(log).toEqual(["run"]);
  });
});

describe("an action", () => {
  async function logOf(actionsFor, drive) {
    const clock = new FakeClock();
    const log = [];
    const note = (name) => () => log.push(`${name}@${clock.now()}`);
    const scheduler = schedule(clock, actionsFor(note, clock));
    drive?.(scheduler, clock);
    await clock.run();
    return log;
  }
  const until = (isOver, onTimeout) => ({ isOver, onTimeout, timeout: "short", keepsAlive: true });

  test("that wakes the program has a turn of its own", async () => {
    const log = await logOf((note) => [
      { t: 0, run: () => Promise.resolve().then(note("reaction")), wakesProgram: true },
      { t: 0, run: note("next") },
    ]);
    expect(log).toEqual(["reaction@0", "next@0"]);
  });

  test("that waits holds back those after it", async () => {
    const log = await logOf(
      (note, clock) => [
        { t: 0, wait: until(() => clock.now() >= 40), run: note("first") },
        { t: 0, run: note("second") },
      ],
      (scheduler, clock) => clock.after(40, () => scheduler.notify()),
    );
    expect(log).toEqual(["first@40", "second@40"]);
  });

  test("whose wait timed out is dropped", async () => {
    const log = await logOf((note) => [
      { t: 0, wait: until(() => false), run: note("first") },
      { t: 0, run: note("second") },
    ]);
    expect(log).toEqual(["second@250"]);
  });

  test("that keeps waiting after its timeout still runs", async () => {
    const log = await logOf(
      (note, clock) => [
        {
          t: 0,
          wait: until(
            () => clock.now() >= 900,
            () => "keep waiting",
          ),
          run: note("first"),
        },
      ],
      (scheduler, clock) => clock.after(900, () => scheduler.notify()),
    );
    expect(log).toEqual(["first@900"]);
  });

  test("does not run once the scheduler has stopped", async () => {
    expect(
      await logOf(
        (note) => [{ t: 0, run: note("first") }],
        (scheduler) => scheduler.stop(),
      ),
    ).toEqual([]);
  });
});
