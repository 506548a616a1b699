import { setImmediate as settle } from "node:timers/promises";
import { describe, expect, test, vi } from "vitest";
import { budget } from "../../../src/hooks.ts";
import { ConvergenceDetector, LoopDetector } from "../../../src/sdk/agent/detection.ts";
import { defaultStrategy } from "../../../src/sdk/agent/recovery.ts";
import { planWaves } from "../../../src/sdk/agent/waves.ts";
import { serve } from "../../support/server.js";
import { agentOn, asError, calling, openAiAt, replies, sdk } from "./support.js";

const failing = { execute: () => Promise.reject(new Error("out of stock")) };

test("a tool's error goes to the model, and is not retried by default", async () => {
  const { agent, results, of } = await agentOn(replies(calling(["buy"])), { tools: { buy: failing } });
  await agent.run("Go");
  expect(results()).toEqual([asError("out of stock")]);
  expect(of("tool_post")).toMatchObject([{ tool: "buy", toolCallId: "c0", isError: true }]);
  expect(of("turn_end")[1]).toMatchObject({ phase: "tools", success: true });
});

test("arguments that are not JSON reach no tool, and a tool cannot rewrite the history", async () => {
  const calls = ['{"a":', '{"a":1}'].map((text, index) => ({
    index,
    id: `c${index}`,
    type: "function",
    function: { name: "edit", arguments: text },
  }));
  const { url, requests } = await serve(() => {
    const message = requests.length === 1 ? { tool_calls: calls } : { content: "Done" };
    return { choices: [{ index: 0, message: { role: "assistant", ...message }, finish_reason: "stop" }] };
  });
  const tools = { edit: { execute: (args) => Object.assign(args, { a: 2 }) } };
  const { agent } = await agentOn(replies(), {
    tools,
    stream: false,
    connect: () => openAiAt(url).chat("main"),
  });
  await agent.run("Go");
  const [, asked, ...results] = requests[1].json.messages;
  expect(asked.tool_calls.map((call) => call.function.arguments)).toEqual(["{}", '{"a":1}']);
  expect(results.map(({ content }) => content)).toEqual([
    asError("the arguments are not valid JSON"),
    '{"a":2}',
  ]);
});

test("a Zod schema is offered as JSON Schema and enforced, and hooks see what the tool will", async () => {
  const { z } = sdk("zod");
  const before = vi.fn();
  const tools = {
    pay: { inputSchema: z.object({ cents: z.coerce.number() }), execute: ({ cents }) => cents + 1 },
  };
  const script = replies(calling(["pay", { cents: "5" }], ["pay", { cents: "lots" }]));
  const { agent, results, requests } = await agentOn(script, { tools, hooks: [{ before }] });
  await agent.run("Go");
  expect(requests[0].tools[0].parameters.properties).toEqual({ cents: { type: "number" } });
  expect(results()).toEqual(["6", expect.stringContaining("invalid arguments: cents:")]);
  expect(before.mock.calls[0][0]).toEqual({
    id: "c0",
    name: "pay",
    args: { cents: 5 },
    turn: 0,
    sessionId: agent.sessionId,
  });
});

describe("hooks", () => {
  test("a skipped call is an error of no duration, with no recovery", async () => {
    const reflect = vi.fn();
    const hooks = [{ before: ({ args }) => ({ action: "skip", ...args }) }];
    const script = replies(calling(["echo", { reason: "not today" }], ["echo", { output: { ok: false } }]));
    const { agent, results, of } = await agentOn(script, { hooks, recovery: { reflect } });
    await agent.run("Go");
    expect(results()).toEqual([asError("not today"), '{"ok":false}']);
    expect(of("tool_post")[0]).toStrictEqual({
      type: "tool_post",
      turn: 0,
      tool: "echo",
      toolCallId: "c0",
      isError: true,
      durationMs: 0,
    });
    expect(reflect).not.toHaveBeenCalled();
  });

  test.each([
    ["terminated", { before: () => ({ action: "terminate", reason: "no" }) }],
    ["callback_failed", { before: () => Promise.reject(undefined) }],
    ["callback_failed", { after: () => Promise.reject(new Error("no")) }],
  ])("can end the run as %s", async (code, hook) => {
    const { failure, order } = await agentOn(replies(calling(["echo"], ["echo"])), { hooks: [hook] });
    expect((await failure()).code).toBe(code);
    expect(order()).toMatch(/tool_call_received tool_pre tool_post turn_end\(tools\) run_end$/);
  });

  test.each([
    [async () => true, "{}"],
    [() => "no", asError("not approved: Really?")],
    [undefined, asError("needs approval, and there is nobody to ask: Really?")],
  ])("ask is put to the callback (%#)", async (ask, result) => {
    const hooks = [{ before: () => ({ action: "ask", message: "Really?" }) }];
    const { agent, results } = await agentOn(replies(calling(["echo"])), { hooks, ask });
    await agent.run("Go");
    expect(results()).toEqual([result]);
  });

  test("a hook whose question is cancelled is still cleaned up", async () => {
    const controller = new AbortController();
    const hook = { before: () => ({ action: "ask", message: "Really?" }), cleanup: vi.fn() };
    const ask = () => new Promise(() => controller.abort());
    const { failure } = await agentOn(replies(calling(["echo"])), { hooks: [hook], ask });
    expect((await failure("Go", controller)).code).toBe("cancelled");
    expect(hook.cleanup).toHaveBeenCalledOnce();
  });

  test("a dollar budget counts the model's calls", async () => {
    const usage = { inputTokens: 100_000, outputTokens: 0 };
    const limit = budget({ usd: 0.4 });
    const connect = (url) => openAiAt(url).chat("gpt-4o");
    const { failure } = await agentOn(() => ({ ...calling(["echo"]), usage }), { hooks: [limit], connect });
    expect((await failure()).message).toContain("0.5 of 0.4 usd used");
    expect(limit.spent).toMatchObject({ calls: 1, tokens: 200_000 });
  });
});

describe("recovery", () => {
  test("retries the whole attempt with the correction", async () => {
    const before = vi.fn();
    const corrections = [
      { name: "missing", args: { a: 9 } },
      { name: "echo", args: { a: 2 } },
    ];
    const reflect = ({ retries }) => ({
      recoverable: true,
      rootCause: "wrong tool",
      correction: corrections[retries],
    });
    const recovery = { reflect, strategy: () => ({ action: "retry" }) };
    const tools = { buy: failing, echo: { execute: (args) => args } };
    const { agent, results, order } = await agentOn(replies(calling(["buy", { a: 1 }])), {
      tools,
      recovery,
      hooks: [{ before }],
    });
    await agent.run("Go");
    expect(before.mock.calls.map(([call]) => `${call.name} ${call.args.a}`)).toEqual([
      "buy 1",
      "buy 1",
      "echo 2",
    ]);
    expect(order()).toContain("tool_pre tool_post tool_recovery tool_pre");
    expect(results()).toEqual(['{"a":2}']);
  });

  test("asking for a sixth retry ends the run", async () => {
    const recovery = {
      reflect: () => ({ recoverable: true, rootCause: "flaky" }),
      strategy: () => ({ action: "retry" }),
    };
    const { failure, of } = await agentOn(replies(calling(["buy"])), { tools: { buy: failing }, recovery });
    expect((await failure()).code).toBe("tool_recovery_exhausted");
    expect(of("tool_pre")).toHaveLength(6);
  });

  test.each([
    [{ recoverable: false }, 0, { action: "fail" }],
    [{ recoverable: true }, 3, { action: "fail" }],
    [{ recoverable: true, severity: "high", correction: {} }, 0, { action: "ask_user" }],
    [{ recoverable: true, severity: "high" }, 2, { action: "retry", delayMs: 400 }],
  ])("by default %j after %i retries gives %j", (reflection, retries, plan) => {
    expect(defaultStrategy(reflection, retries)).toEqual(plan);
  });
});

describe("parallel calls", () => {
  test("no call overtakes an earlier unsafe one", () => {
    const calls = [
      { safe: true, key: "1" },
      { safe: true, key: "1" },
      { safe: true, key: "2" },
      { safe: false },
      { safe: true },
    ];
    expect(planWaves([0, 1, 2, 3, 4], (index) => calls[index])).toEqual([[0, 2], [1], [3], [4]]);
  });

  test("run up to the limit at once, and report in the order requested", async () => {
    const log = [];
    async function execute({ id, ticks = 0 }) {
      log.push(`+${id}`);
      for (let tick = 0; tick <= ticks; tick++) await settle();
      log.push(`-${id}`);
      return id;
    }
    const tools = { read: { execute, concurrencySafe: true }, write: { execute } };
    const calls = calling(
      ["read", { id: "a", ticks: 5 }],
      ["read", { id: "b" }],
      ["read", { id: "c" }],
      ["write", { id: "w" }],
      ["read", { id: "d" }],
    );
    const { agent, results } = await agentOn(replies(calls), { tools, parallel: true, maxConcurrency: 2 });
    await agent.run("Go");
    expect(log.join(" ")).toBe("+a +b -b +c -c -a +w -w +d -d");
    expect(results()).toEqual([..."abcwd"]);
  });

  test("a wave settles fully, then its first error in call order is thrown", async () => {
    async function before({ args }) {
      if (args.late) await settle();
      return args.reason && { action: "terminate", reason: args.reason };
    }
    const calls = calling(
      ["read", { reason: "first", late: true }],
      ["read", { reason: "second" }],
      ["read"],
    );
    const tools = { read: { execute: settle, concurrencySafe: true } };
    const { failure, of } = await agentOn(replies(calls), { tools, parallel: true, hooks: [{ before }] });
    expect((await failure()).message).toContain("first");
    expect(of("tool_post")).toHaveLength(3);
  });
});

describe("detection", () => {
  test("the 4th identical call signals and the 11th is refused", async () => {
    const execute = vi.fn(() => "same");
    const { failure, of, order } = await agentOn(() => calling(["poll", { id: 1 }]), {
      tools: { poll: { execute } },
    });
    expect((await failure()).code).toBe("loop_detected");
    expect(execute).toHaveBeenCalledTimes(10);
    expect(of("loop_detected").map((event) => event.repetitions)).toEqual([3, 4, 5, 6, 7, 8, 9, 10]);
    expect(of("loop_detected")[0].pattern).toBe('poll({"id":1})');
    expect(order()).toMatch(/tool_pre loop_detected tool_post turn_end\(tools\) run_end$/);
  });

  test("a stop that is due when the run ends is dropped", async () => {
    const script = replies(calling(["echo"], ["echo"]), "Done", calling(["echo"]));
    const { agent } = await agentOn(script, { loops: { stopAt: 2 } });
    await agent.run("One");
    expect((await agent.run("Two")).reason).toBe("complete");
  });

  test("repeats need not be adjacent, ties go by name, and a new result clears a signalled loop", () => {
    const loops = new LoopDetector({ window: 100, warnAt: 3, stopAt: 0 });
    for (const tool of "bababa") loops.record({ tool, key: "k", resultHash: "same" });
    expect(loops.check()).toEqual({ pattern: "a(k)", repetitions: 3 });
    loops.record({ tool: "a", key: "k", resultHash: "new" });
    expect([loops.check().pattern, loops.mustStop()]).toEqual(["b(k)", false]);
  });

  test("replies converge on their sets of words", () => {
    const detector = new ConvergenceDetector({ replies: 3, similarity: 0.95 });
    const texts = ["All done.", "all DONE", "Not done", "All done", "", "Done, all!", "all done"];
    expect(texts.map((text) => detector.record(text))).toEqual([
      false,
      false,
      false,
      false,
      false,
      false,
      true,
    ]);
  });

  test.each([
    ["warn", "complete"],
    ["compact", "complete"],
    ["stop", "converged"],
    ["ask_user", "converged"],
  ])("convergence with the action %s gives %s", async (action, ending) => {
    const { agent, order } = await agentOn(replies(), { convergence: { action } });
    await agent.run("One");
    await agent.run("Two");
    expect(order()).not.toContain("convergence_detected");
    expect(
      await agent.run("Three").then(
        (result) => result.reason,
        (error) => error.code,
      ),
    ).toBe(ending);
    expect(order()).toContain("response convergence_detected turn_end(model)");
  });
});
