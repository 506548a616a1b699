import { expect, onTestFinished, test, vi } from "vitest";
import { Run } from "../../src/engine/run.ts";
import { adoptStreams, closeWhenQuiet } from "../../src/launch/function/after-return.ts";
import { systemClock } from "../../src/node/system-clock.ts";

const END = { type: "run.end", status: "completed" };

function openStep(run) {
  const step = run.root.step({ kind: "tool", name: "feed", args: [] }, { run() {}, receive() {} });
  return { value: null, act: () => step.deliver({ type: "value", value: 1 }) };
}

function openStream() {
  const value = (async function* () {
    for (;;) yield "tick";
  })();
  return { value, act: () => value.next() };
}

test.each([
  ["a step receives data", openStep],
  ["its stream is read", openStream],
])("a run stays open for as long as %s", async (_name, open) => {
  let onTime;
  const after = vi.spyOn(systemClock, "after").mockImplementation((_ms, callback) => {
    onTime = callback;
    return () => {};
  });
  onTestFinished(() => after.mockRestore());
  const run = new Run({ clock: systemClock, env: {} });
  const { value, act } = open(run);
  await closeWhenQuiet(run, END, adoptStreams(run, END, { value }), {});
  await act();
  onTime();
  expect(run.isActive).toBe(true);
  onTime();
  expect(run.isActive).toBe(false);
});
