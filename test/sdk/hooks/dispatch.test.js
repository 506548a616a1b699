import fc from "fast-check";
import { afterEach, beforeEach, describe, expect, test, vi } from "vitest";
import { budget, DispatchTrace, dispatch } from "../../../src/hooks.ts";
import { guardCall } from "../../../src/sdk/hooks/guard.ts";
import { policyHooks } from "../../../src/sdk/hooks/policy.ts";

const toolError = new Error("card declined");
const hookError = new Error("hook broke");
const throwing = (error) => () => {
  throw error;
};
const tools = { echo: (args) => args, fail: throwing(toolError) };
const pass = {};
const skip = { before: () => ({ action: "skip", output: "stand-in", reason: "cached" }) };
const terminate = { before: async () => ({ action: "terminate", reason: "too large" }) };
const only = (args, hook) => ({ before: (call) => (call.args === args ? hook.before() : undefined) });
const echoes = (...values) => values.map((args) => ({ name: "echo", args }));

function short({ type, hookIndex, decision, outcome }) {
  if (type === "invocation_outcome") return `O(${outcome.status})`;
  if (type === "hook_before") return `B${hookIndex}(${decision.action.replace("continue", "c")})`;
  return { hook_before_error: "E", hook_cleanup: "C", hook_after: "A" }[type] + hookIndex;
}

async function traced(hooks, calls = echoes(1)) {
  const trace = new DispatchTrace();
  const ended = await dispatch({ tools, calls, hooks, trace }).then(
    (results) => ({ results }),
    (error) => ({ error }),
  );
  const invocations = [];
  for (const event of trace.events()) {
    invocations[event.invocationIndex] = [...(invocations[event.invocationIndex] ?? []), short(event)];
  }
  return { ...ended, trace, sequence: invocations.map((events) => events.join(" ")).join("; ") };
}

beforeEach(() => void vi.spyOn(process.stderr, "write").mockReturnValue(true));
afterEach(() => vi.restoreAllMocks());

describe("the scenarios", () => {
  const three = (middle) => [pass, middle, pass];
  const asked = "B0(c) B1(c) B2(c)";

  test.each([
    ["one hook continues", [pass], echoes(1), "B0(c) A0 O(completed)", [1]],
    ["no hooks", [], echoes(1), "O(completed)", [1]],
    ["all continue", three(pass), echoes(1), `${asked} A0 A1 A2 O(completed)`, [1]],
    ["a hook skips", three(skip), echoes(1), "B0(c) B1(skip) A0 A1 A2 O(skipped)", ["stand-in"]],
    [
      "the first of two calls is skipped",
      [only(1, skip)],
      echoes(1, 2),
      "B0(skip) A0 O(skipped); B0(c) A0 O(completed)",
      ["stand-in", 2],
    ],
    ["no calls", three(pass), [], "", []],
  ])("%s", async (_name, hooks, calls, sequence, outputs) => {
    const ended = await traced(hooks, calls);
    expect(ended.sequence).toBe(sequence);
    expect(ended.results.map((result) => result.output)).toEqual(outputs);
  });

  const terminated = "tool dispatch terminated: too large";
  const failsBefore = { before: throwing(hookError) };
  const failing = [{ name: "fail" }];

  test.each([
    [
      "a hook terminates",
      three(terminate),
      echoes(1),
      "B0(c) B1(terminate) C0 C1 C2 O(terminated)",
      terminated,
    ],
    ["hook 1 fails in before", three(failsBefore), echoes(1), "B0(c) E1 C0 O(failed)", "hook broke"],
    ["hook 0 fails in before", [failsBefore, pass, pass], echoes(1), "E0 O(failed)", "hook broke"],
    ["the tool fails", three(pass), failing, `${asked} C0 C1 C2 O(failed)`, "card declined"],
    [
      "the tool is unknown",
      three(pass),
      [{ name: "constructor" }],
      `${asked} C0 C1 C2 O(failed)`,
      "tool `constructor` not found in registry",
    ],
    [
      "a hook fails in after",
      three({ after: throwing(hookError) }),
      echoes(1),
      `${asked} A0 C1 C2 O(failed)`,
      "hook broke",
    ],
    [
      "the tool fails, then a cleanup",
      three({ cleanup: throwing(hookError) }),
      failing,
      `${asked} C0 C2 O(failed)`,
      "card declined",
    ],
    [
      "the second of three calls is terminated",
      [only(2, terminate)],
      echoes(1, 2, 3),
      "B0(c) A0 O(completed); B0(terminate) C0 O(terminated)",
      terminated,
    ],
  ])("%s", async (_name, hooks, calls, sequence, message) => {
    const ended = await traced(hooks, calls);
    expect(ended.sequence).toBe(sequence);
    expect(ended.error.message).toBe(message);
  });
});

test("the error thrown is the tool's own, and carries the results so far", async () => {
  const { error, trace } = await traced([], [{ id: "a", name: "echo", args: 1 }, { name: "fail" }]);
  expect(error).toBe(toolError);
  expect(error.results).toEqual([{ call: { id: "a", name: "echo", args: 1 }, output: 1 }]);
  expect(trace.events()[1].outcome).toEqual({
    status: "failed",
    message: "tool invocation failed: card declined",
  });
});

test.each(["text", undefined, Object.freeze(new Error("frozen"))])(
  "a thrown %s carries them too",
  async (thrown) => {
    const { error } = await traced([only(2, { before: throwing(thrown) })], echoes(1, 2));
    expect(error.cause).toBe(thrown);
    expect(error.results).toHaveLength(1);
  },
);

test("the trace keeps a skip's reason but not its output, and is read as a copy", async () => {
  const { trace } = await traced([skip]);
  trace.events()[0].decision.action = "changed";
  trace.events().pop();
  expect(trace.events()).toStrictEqual([
    { type: "hook_before", invocationIndex: 0, hookIndex: 0, decision: { action: "skip", reason: "cached" } },
    { type: "hook_after", invocationIndex: 0, hookIndex: 0 },
    { type: "invocation_outcome", invocationIndex: 0, outcome: { status: "skipped", reason: "cached" } },
  ]);
  expect([trace.length, trace.isEmpty(), new DispatchTrace().isEmpty()]).toEqual([3, false, true]);
});

test("missing ids are generated", async () => {
  const { results } = await traced([], echoes(1, 1));
  expect(new Set(results.map((result) => result.call.id)).size).toBe(2);
});

test.each([false, "skip", { action: "block" }])("the answer %j fails the call", async (answer) => {
  const { error, sequence } = await traced([{ name: "typo", before: () => answer }]);
  expect(error.message).toContain('"typo" answered');
  expect(sequence).toBe("E0 C0 O(failed)");
});

test("with nobody to ask, ask skips the call and quotes the question", async () => {
  const { results, sequence } = await traced([{ before: () => ({ action: "ask", message: "Refund $90?" }) }]);
  expect(sequence).toBe("B0(skip) A0 O(skipped)");
  expect(results[0].output).toContain("Refund $90?");
});

test("whatever hooks do, each call has one outcome and nothing stays reserved", async () => {
  const behaviour = fc.record({
    before: fc.constantFrom("continue", "continue", "continue", "skip", "terminate", "ask", "throw", "junk"),
    after: fc.constantFrom("return", "return", "throw"),
    cleanup: fc.constantFrom("return", "throw"),
    async: fc.boolean(),
  });
  const names = fc.array(fc.constantFrom("echo", "echo", "fail", "missing"), { maxLength: 4 });
  // Each hook behaves differently for each call.
  const scripts = fc.array(fc.array(behaviour, { minLength: 4, maxLength: 4 }), { maxLength: 4 });

  const property = fc.asyncProperty(scripts, names, fc.nat(4), async (hookScripts, callNames, place) => {
    const held = new Set();
    const settled = [];
    const hooks = hookScripts.map((script, index) => {
      function act(callback, call) {
        const action = script[call.args][callback];
        const key = `${index} ${call.id}`;
        if (callback === "before" && action !== "throw") held.add(key);
        if (callback === "cleanup" || (callback === "after" && action !== "throw")) {
          held.delete(key);
          settled.push(key);
        }
        const answer = action === "throw" ? throwing(hookError) : () => ({ action, reason: "because" });
        return script[call.args].async ? Promise.resolve().then(answer) : answer();
      }
      return {
        before: (call) => act("before", call),
        after: ({ call }) => act("after", call),
        cleanup: (call) => act("cleanup", call),
      };
    });
    const limit = budget({ calls: 3, estimate: () => ({ tokens: 7, usd: 0.1 }) });
    const calls = callNames.map((name, args) => ({ name, args }));
    const { sequence, results, error } = await traced(hooks.toSpliced(place, 0, limit), calls);

    const invocations = sequence.split("; ").filter(Boolean);
    expect(invocations).toHaveLength(error ? error.results.length + 1 : results.length);
    for (const events of invocations) expect(events).toMatch(/^[^O]*O\(\w+\)$/);
    expect([...held]).toEqual([]);
    expect(new Set(settled).size).toBe(settled.length);
    expect(limit.inFlight).toEqual({ calls: 0, tokens: 0, usd: 0 });
  });
  await fc.assert(property, { seed: 4, numRuns: 1000 });
});

describe("guardCall", () => {
  const call = () => ({ id: "1", name: "tool", args: {} });

  function guarded(execute, hooks = [pass]) {
    const events = [];
    return { events, value: guardCall(hooks, call(), execute, (event) => events.push(short(event))) };
  }

  test("is synchronous when the hooks and the tool are", async () => {
    expect(guarded(() => 7).value).toBe(7);
    expect(guarded(() => 7, [skip]).value).toBe("stand-in");
    expect(() => guarded(tools.fail)).toThrow(toolError);
    await expect(guarded(() => 7, [{ after: async () => {} }]).value).resolves.toBe(7);
  });

  test("settles the hooks when an iterator ends", async () => {
    const after = vi.fn();
    const { value, events } = guarded(
      async function* () {
        yield 1;
        yield 2;
      },
      [{ after }],
    );
    expect([await value.next(), await value.next()].map((step) => step.value)).toEqual([1, 2]);
    expect(events).toEqual(["B0(c)"]);
    await value.next();
    await value.return();
    expect(events).toEqual(["B0(c)", "A0", "O(completed)"]);
    expect(after.mock.calls[0][0].output).toEqual([1, 2]);
  });

  test("leaves a cursor its methods, and counts the call as ended", () => {
    const cursor = new (class {
      next = () => ({ done: true });
      [Symbol.iterator] = () => this;
      count = () => 3;
    })();
    const { value, events } = guarded(() => cursor);
    expect(value).toBe(cursor);
    expect(events.at(-1)).toBe("O(completed)");
  });

  test("settles them when an iterator is left unread, or fails", () => {
    function* failing() {
      yield 1;
      throw toolError;
    }
    const unread = guarded(failing);
    unread.value.return();
    expect(unread.events.at(-1)).toBe("O(completed)");

    const read = guarded(failing);
    expect(() => [...read.value]).toThrow(toolError);
    expect(read.events).toEqual(["B0(c)", "C0", "O(failed)"]);
  });
});

test.each([
  [undefined, "has no default export"],
  [skip, "is not an array"],
  [[skip, null], "hook 1 is not an object"],
  [[{ name: "typo", befor() {} }], '"typo" has none of'],
  [[{ before: true }], '`before` of "hook 0" is not a function'],
])("the policy %j is refused", (exported, problem) => {
  expect(() => policyHooks(exported, "policy.js")).toThrow(new RegExp(`^policy.js: .*${problem}`));
});
