import { expect, test, vi } from "vitest";
import { agentOn, replies } from "./support.js";

/** Messages of 100 tokens each. */
const history = (count) =>
  Array.from({ length: count }, (_, n) => ({
    role: n % 2 === 0 ? "user" : "assistant",
    content: [{ type: "text", text: String(n).padEnd(400) }],
  }));

const nearlyFull = (options, script = replies()) =>
  agentOn(script, { history: history(10), contextWindow: 1200, tools: {}, ...options });
const texts = (messages) => messages.map(({ content }) => content[0].text?.trim() ?? content[0].type);

test("keeps the first message and the last four, between its hooks and before the turn", async () => {
  const beforeCompact = vi.fn(() => void on.events.push({ type: "[before]" }));
  const afterCompact = vi.fn(() => void on.events.push({ type: "[after]" }));
  const on = await nearlyFull({ hooks: [{ beforeCompact, afterCompact }] });
  await on.agent.run("Go");
  expect(texts(on.agent.history)).toEqual(["0", "7", "8", "9", "Go", "Done"]);
  expect(on.of("compaction")).toMatchObject([{ tokensBefore: 1001, tokensAfter: 401, tokensSaved: 600 }]);
  expect(beforeCompact.mock.calls[0][0]).toMatchObject({
    trigger: "auto",
    messageCount: 11,
    contextWindow: 1200,
  });
  expect(afterCompact.mock.calls[0][0]).toMatchObject({ messagesCompacted: 6, tokensSaved: 600 });
  expect(on.order()).toMatch(/^run_start \[before\] compaction \[after\] turn_start/);
});

test.each([
  [{ contextWindow: 1300 }, 0],
  [{ autoCompact: false }, 0],
  [{ compactThreshold: 0 }, 0],
  [{ contextWindow: 0 }, 0],
  [{ autoCompact: false, contextWindow: 1050 }, 1],
])("with %j it compacts %i times", async (options, times) => {
  const { agent, of } = await nearlyFull(options);
  await agent.run("Go");
  expect(of("compaction")).toHaveLength(times);
});

test("never parts a call from its result", async () => {
  const ids = { toolCallId: "c", toolName: "echo" };
  const pair = [
    { role: "assistant", content: [{ type: "tool-call", ...ids, input: {} }] },
    { role: "tool", content: [{ type: "tool-result", ...ids, output: { type: "text", value: "ok" } }] },
  ];
  const { agent } = await nearlyFull({ history: [...history(9), ...pair, ...history(2)] });
  await agent.run("Go");
  expect(texts(agent.history).slice(0, 3)).toEqual(["0", "tool-call", "tool-result"]);
});

test.each([
  ["aborted: not now", { hooks: [{ beforeCompact: () => ({ abort: true, reason: "not now" }) }] }],
  ["saved nothing", { compactor: ({ messages }) => messages }],
])("a pass that %s fails the run only over the window", async (why, options) => {
  const fits = await nearlyFull({ ...options, contextWindow: 1001 });
  await fits.agent.run("Go");
  expect(fits.of("compaction")).toEqual([]);

  const over = await nearlyFull({ ...options, contextWindow: 1000 });
  expect(await over.failure()).toMatchObject({
    code: "context_exceeded",
    message: expect.stringContaining(why),
  });
  expect(over.events).toMatchObject([{ type: "run_start" }, { type: "run_end", reason: "context_overflow" }]);
});

test("the compacted history stands even if the run then fails", async () => {
  const { agent, failure } = await nearlyFull({}, replies({ status: 400 }));
  await failure();
  expect(agent.history).toHaveLength(5);
});

test("the compactor gets the last instructions and all the context", async () => {
  const compactor = vi.fn(({ messages }) => messages.slice(0, 2));
  const advice = [
    { instructions: "first", context: ["a"] },
    { instructions: "last", context: ["b"] },
    undefined,
  ];
  const hooks = advice.map((answer) => ({ beforeCompact: vi.fn(() => answer) }));
  const { agent } = await nearlyFull({ hooks, compactor });
  expect(await agent.compact({ instructions: "mine" })).toBe(true);
  expect(hooks[0].beforeCompact.mock.calls[0][0]).toMatchObject({ trigger: "manual", instructions: "mine" });
  expect(compactor.mock.calls[0][0]).toMatchObject({ instructions: "last", context: ["a", "b"] });
  expect(agent.history).toHaveLength(2);
});
