import { setImmediate as settle } from "node:timers/promises";
import { afterEach, beforeEach, expect, onTestFinished, test, vi } from "vitest";
import { hashArgs, hashArgsText } from "../../../src/sdk/events/args-hash.ts";
import { emit } from "../../../src/sdk/events/bus.ts";
import { runTree } from "../../../src/sdk/events/run-tree.ts";
import { subscribe } from "../../../src/sdk/events/subscribe.ts";
import { host } from "../../../src/sdk/host.ts";
import { goldenRows } from "../../support/golden.js";
import { hasShared } from "../../support/shared.js";

const step = (step_id, more) => ({
  kind: "workflow_step",
  workflow_id: "w",
  step_id: String(step_id),
  step_kind: "invoke",
  elapsed_ms: 0,
  ok: true,
  ...more,
});

function listen(react = () => {}, options = {}) {
  const events = [];
  const stop = subscribe(({ event }) => {
    events.push(event);
    return react(event);
  }, options);
  onTestFinished(stop);
  const ids = () => events.flatMap((event) => event.step_id ?? []);
  return { events, stop, ids, notices: () => events.filter((event) => event.kind === "backpressure") };
}

beforeEach(() => void vi.spyOn(process.stderr, "write").mockReturnValue(true));
afterEach(() => vi.restoreAllMocks());

test("an envelope has the time, ids and tags, and a checked copy of the event", () => {
  const event = {
    kind: "tool_invoked",
    tool_id: "t",
    args_hash: 2n ** 64n - 1n,
    elapsed_ms: 1.6,
    ok: true,
    x: 1,
  };
  expect(emit(event, { tags: ["a"], correlationId: "c", runId: "r", parentRunId: "p" })).toStrictEqual({
    timestamp_ms: expect.any(Number),
    correlation_id: "c",
    run_id: "r",
    parent_run_id: "p",
    tags: ["a"],
    event: { kind: "tool_invoked", tool_id: "t", args_hash: "18446744073709551615", elapsed_ms: 2, ok: true },
  });
  expect(Object.keys(emit(step(1)))).toEqual(["timestamp_ms", "correlation_id", "event"]);
});

test.each([
  [{ kind: "model_call" }, "`kind` must be one of"],
  [step(1, { ok: undefined }), "`ok` is missing"],
  [step(1, { elapsed_ms: -1 }), "`elapsed_ms` must be a whole number"],
])("refuses %j", (event, problem) => {
  expect(() => emit(event)).toThrow(problem);
});

test("a subscriber that throws, rejects or tampers harms nobody", async () => {
  listen((event) => Object.assign(event, { step_id: "changed" }));
  const rejecting = listen(() => Promise.reject(new Error("no")));
  const plain = listen();
  emit(step(1));
  emit(step(2));
  expect(plain.ids()).toEqual(["1", "2"]);
  await settle();
  expect(rejecting.ids()).toEqual(["1", "2"]);
});

test("steps are watched only while someone listens", () => {
  const [first, second] = [listen(), listen()];
  first.stop();
  emit(step(1));
  expect([first.ids(), second.ids(), host.stepWatchers.size]).toEqual([[], ["1"], 1]);
  second.stop();
  expect(host.stepWatchers.size).toBe(0);
});

test("a slow subscriber's queue is bounded, and everyone hears what it lost", async () => {
  let release;
  const blocked = new Promise((resolve) => (release = resolve));
  const slow = listen(() => blocked, { name: "slow", capacity: 3 });
  const fast = listen();
  for (let n = 0; n < 10; n++) emit(step(n));
  await settle();
  expect(fast.notices()).toEqual([{ kind: "backpressure", actor_path: "slow", queued: 3, dropped: 6 }]);

  for (let n = 10; n < 200; n++) {
    emit(step(n));
    await null;
  }
  release();
  await settle();
  expect(slow.ids()).toEqual(["0", "1", "2", "3"]);
  expect(fast.ids()).toHaveLength(200);
  expect(fast.notices().length).toBeLessThan(10);
  expect(fast.notices().reduce((total, notice) => total + notice.dropped, 0)).toBe(196);
  expect(slow.notices()).toEqual(fast.notices());
});

test("what a subscriber emits reaches everyone in one order, and cannot go on for ever", () => {
  listen((event) => void emit(step(Number(event.step_id) + 1)));
  const later = listen();
  emit(step(0));
  expect(later.ids().join("")).toBe("012345678");
});

test.skipIf(!hasShared)("argument hashes are those of the Rust runtime", () => {
  const rows = goldenRows("args-hash.jsonl");
  expect(rows.map((row) => hashArgsText(row.input))).toEqual(rows.map((row) => row.hash));
  const parsed = rows.filter((row) => !row.input.includes("1.0"));
  expect(parsed.map((row) => hashArgs(JSON.parse(row.input)))).toEqual(parsed.map((row) => row.hash));
});

test("arguments that are not JSON hash as null", () => {
  expect(hashArgsText("{oops")).toBe(hashArgs(null));
  expect(hashArgs({ q: "hi" })).not.toBe(hashArgs(null));
});

const sent = (run_id, parent_run_id, more = {}) => ({
  timestamp_ms: 100,
  run_id,
  parent_run_id,
  event: step(run_id),
  ...more,
});
const shape = (nodes) =>
  nodes.map(({ runId, children }) => (children[0] ? `${runId}(${shape(children)})` : runId)).join(" ");

test("the tree is right when children come before their parents", () => {
  const envelopes = [
    sent("c", "b", { tags: ["x"], event: step("c", { ok: false, elapsed_ms: 30 }) }),
    sent("c", "elsewhere", { tags: ["y", "x"], timestamp_ms: 120 }),
    sent(undefined, "a"),
    sent("b", "a"),
    sent("d", "a"),
  ];
  const roots = runTree(envelopes);
  expect(shape(roots)).toBe("a(b(c) d)");
  const [b] = roots[0].children;
  expect([roots[0].name, b.name, b.kind]).toEqual(["(parent)", "step:b", "workflow"]);
  expect(b.children[0]).toMatchObject({
    startedAtMs: 70,
    endedAtMs: 120,
    tags: ["x", "y"],
    error: "step:c failed",
  });
});

test("a cycle loses one link and no run", () => {
  expect(shape(runTree([sent("a", "b"), sent("b", "c"), sent("c", "a"), sent("self", "self")]))).toBe(
    "c(b(a)) self",
  );
});

test("a very long chain does not overflow the stack", () => {
  const chain = Array.from({ length: 50_000 }, (_, n) => sent(`${n + 1}`, `${n}`));
  expect(runTree(chain).map((root) => root.runId)).toEqual(["0"]);
});
