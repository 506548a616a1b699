import { expect, test } from "vitest";
import { budget, dispatch } from "../../../src/hooks.ts";

const tools = { echo: (args) => args, fail: () => Promise.reject(new Error("no")) };
const run = (hooks, ...values) =>
  dispatch({ tools, hooks, calls: values.map((args) => ({ name: "echo", args })) });

test("caps total calls, until refilled", async () => {
  const limit = budget({ calls: 2 });
  const error = await run([limit], 1, 2, 3).catch((thrown) => thrown);
  expect(error.reason).toBe("budget denied `echo` at cost 1: 2 of 2 calls used");
  expect(error.results).toHaveLength(2);
  limit.refill();
  expect(limit.remaining).toEqual({ calls: 2, tokens: Infinity, usd: Infinity });
});

test("caps work in flight, and frees it afterwards", async () => {
  const hooks = [budget({ inFlight: { calls: 1 } })];
  let finish;
  const slow = run(hooks, new Promise((resolve) => (finish = resolve)));
  await expect(run(hooks, 2)).rejects.toThrow("1 of 1 calls in flight");
  finish(1);
  await slow;
  expect(await run(hooks, 2, 3)).toHaveLength(2);
});

test("reserves an estimate and settles with the actual cost", async () => {
  const limit = budget({
    tokens: 100,
    estimate: () => ({ tokens: 40 }),
    actual: ({ output }) => ({ tokens: output }),
  });
  await run([limit], 10);
  expect(limit.remaining.tokens).toBe(90);
  await run([limit], 500);
  expect([limit.spent.tokens, limit.remaining.tokens]).toEqual([510, 0]);
  await expect(run([limit], 1)).rejects.toThrow("at cost 40");
});

test("three dimes fit in thirty cents, and a fourth is skipped", async () => {
  const limit = budget({ usd: 0.3, estimate: () => ({ usd: 0.1 }), whenDenied: "skip" });
  const outputs = (await run([limit], 1, 2, 3, 4)).map((result) => result.output);
  expect(outputs).toEqual([1, 2, 3, "budget denied `echo` at cost 0.1: 0.3 of 0.3 usd used"]);
});

test("a call that never ran is free, and one that failed counts as a call only", async () => {
  const limit = budget({ calls: 5, estimate: () => ({ tokens: 9 }) });
  await run([limit, { before: () => ({ action: "skip" }) }], 1);
  await expect(run([limit, { before: () => ({ action: "terminate", reason: "no" }) }], 1)).rejects.toThrow();
  expect(limit.spent).toEqual({ calls: 0, tokens: 0, usd: 0 });
  await expect(dispatch({ tools, hooks: [limit], calls: [{ name: "fail" }] })).rejects.toThrow("no");
  expect(limit.spent).toEqual({ calls: 1, tokens: 0, usd: 0 });
});

test("applies only to the tools it names", async () => {
  expect(await run([budget({ calls: 0, tools: ["refund"] })], 1)).toHaveLength(1);
  await expect(run([budget({ calls: 0, tools: ["echo"] })], 1)).rejects.toThrow("budget denied");
});

test("a cost that is not a number fails the call and reserves nothing", async () => {
  const limit = budget({ usd: 1, actual: () => ({ usd: Number.NaN }) });
  await expect(run([limit], 1)).rejects.toThrow("budget failed: a cost needs `usd` to be a number");
  expect(limit.inFlight.calls).toBe(0);
});

test.each([
  { dollars: 1 },
  { calls: -1 },
  { tokens: "9" },
  { inFlight: 2 },
  { whenDenied: "warn" },
  undefined,
])("refuses the options %j", (options) => expect(() => budget(options)).toThrow(/^a budget/));
