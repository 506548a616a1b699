import { afterEach, describe, expect, onTestFinished, test, vi } from "vitest";
import { createAgent } from "../../../src/agent.ts";
import { budget } from "../../../src/hooks.ts";
import { hashArgs } from "../../../src/sdk/events/args-hash.ts";
import { runTree } from "../../../src/sdk/events/run-tree.ts";
import { subscribe } from "../../../src/sdk/events/subscribe.ts";
import { serve } from "../../support/server.js";
import { agentOn, asError, calling, openAiAt, replies, sdk } from "./support.js";

const MODEL_PHASE = "turn_start stream_success response turn_end(model)";
const usage = { inputTokens: 100, outputTokens: 10 };
const broken = () => {
  throw new Error("broken");
};

afterEach(() => vi.restoreAllMocks());

describe("the order of events", () => {
  test("a tool turn and a final turn, with hooks in their places", async () => {
    const note = (type) => () => void on.events.push({ type });
    const hook = {
      runStart: note("[start]"),
      before: note("[before]"),
      after: note("[after]"),
      runEnd: note("[end]"),
    };
    const on = await agentOn(replies(calling(["echo"], ["echo"])), {
      hooks: [hook],
      tools: { echo: { execute: note("[tool]") } },
    });
    await on.agent.run("Go");
    const attempt = "tool_pre [before] [tool] tool_post [after]";
    expect(on.order()).toBe(
      `run_start [start] ${MODEL_PHASE} tool_call_received tool_call_received ${attempt} ${attempt} turn_end(tools) ${MODEL_PHASE} [end] run_end`,
    );
  });

  test("a tool turn ends twice with the same tokens, which totals count once", async () => {
    const runEnd = vi.fn();
    const onTurnStart = vi.fn();
    const script = replies(
      { ...calling(["echo", { a: 1 }], ["echo", { b: 2 }]), usage },
      { text: "All done", usage },
    );
    const { agent, of } = await agentOn(script, { hooks: [{ runEnd }], observers: [{ onTurnStart }] });
    expect(await agent.run("Go")).toMatchObject({
      text: "All done",
      reason: "complete",
      totalTurns: 2,
      usage: { inputTokens: 200, outputTokens: 20 },
    });
    expect(of("turn_end")).toMatchObject([0, 0, 1].map((turn) => ({ turn, success: true, ...usage })));
    expect(of("turn_end").reduce((sum, end) => sum + end.durationMs, 0)).toBeLessThanOrEqual(
      of("run_end")[0].durationMs,
    );
    expect(runEnd.mock.calls[0][0]).toMatchObject({
      sessionId: agent.sessionId,
      totalTokens: 220,
      totalTurns: 2,
    });
    expect(onTurnStart.mock.calls.map(([event]) => event.query)).toEqual(["Go", '{"a":1}\n{"b":2}']);
    expect(
      of("text_delta")
        .map((event) => event.delta)
        .join(""),
    ).toBe("All done");
  });

  test("unreported usage is 0 to observers, and absent from the response", async () => {
    const chunk = { choices: [{ index: 0, delta: { content: "Hi" }, finish_reason: "stop" }] };
    const { url } = await serve((_request, response) => response.end(`data: ${JSON.stringify(chunk)}\n\n`));
    const { agent, of } = await agentOn(replies(), { connect: (_url, name) => openAiAt(url).chat(name) });
    await agent.run("Go");
    expect(of("response")).toStrictEqual([{ type: "response", turn: 0, text: "Hi" }]);
    expect(of("stream_success")[0]).toMatchObject({ model: "main", inputTokens: 0, outputTokens: 0 });
  });

  test("an unknown tool fires only tool_call_received", async () => {
    const { agent, order, results } = await agentOn(replies(calling(["toString"])));
    await agent.run("Go");
    expect(order()).toContain("tool_call_received turn_end(tools)");
    expect(results()).toEqual([asError("tool 'toString' is not available")]);
  });

  test("a failed model call ends its turn, is not counted, and leaves no history", async () => {
    const { agent, failure, of, order } = await agentOn(replies({ status: 401, message: "Bad key" }));
    expect(await failure()).toMatchObject({ code: "model_failed", message: "main failed: Bad key" });
    expect(of("run_end")[0]).toMatchObject({ success: false, reason: "error", totalTurns: 0 });
    expect(order()).toBe("run_start turn_start stream_failure turn_end(model) run_end");
    expect(agent.history).toEqual([]);
  });

  test("an observer that throws, rejects or tampers harms nothing", async () => {
    const stderr = vi.spyOn(process.stderr, "write").mockReturnValue(true);
    const onToolCallReceived = (event) => Object.assign(event.input, { a: "changed" });
    const observers = [
      { name: "bad", onEvent: broken, onResponse: async () => broken(), onToolCallReceived },
    ];
    const { agent, results, of } = await agentOn(replies(calling(["echo", { a: 1 }])), { observers });
    await agent.run("Go");
    expect(results()).toEqual(['{"a":1}']);
    expect(of("run_end")[0].success).toBe(true);
    expect(stderr).toHaveBeenCalledWith('retake: onEvent of the observer "bad" failed: broken\n');
  });
});

describe("how a run ends", () => {
  test("at the turn limit, after the last turn's tools have run", async () => {
    const { failure, of } = await agentOn((_request, n) => calling(["echo", { n }]), { maxTurns: 2 });
    expect((await failure()).code).toBe("max_turns");
    expect(of("tool_post")).toHaveLength(2);
    expect(of("run_end")[0]).toMatchObject({ reason: "max_turns", totalTurns: 2 });
  });

  test("cancelled beforehand, which does not stop the next run", async () => {
    const { agent, failure, order } = await agentOn(replies(), { maxTurns: 1 });
    expect((await failure("Go", { signal: AbortSignal.abort() })).code).toBe("cancelled");
    expect(order()).toBe("run_start run_end");
    expect((await agent.run("Go")).text).toBe("Done");
  });

  test.each([
    ["onTextDelta", "Some words", "turn_start turn_end(model)"],
    ["onRetry", { status: 429, headers: { "retry-after": "60" } }, "turn_start retry turn_end(model)"],
  ])("cancelled in %s", async (callback, reply, expected) => {
    const controller = new AbortController();
    const observers = [{ [callback]: () => controller.abort() }];
    const { failure, order, of } = await agentOn(replies(reply), { observers, fallbacks: ["spare"] });
    await failure("Go", controller);
    expect(of("turn_end")[0]).toMatchObject({ success: false, error: "cancelled", inputTokens: 0 });
    expect(of("run_end")[0].reason).toBe("cancelled");
    expect(order()).toBe(`run_start ${expected} run_end`);
  });

  test("cancelled in a tool that ignores it: every start still has its end", async () => {
    const controller = new AbortController();
    const limit = budget({ calls: 5 });
    const tools = { hang: { execute: () => new Promise(() => controller.abort()) } };
    const { failure, order } = await agentOn(replies(calling(["hang"], ["hang"])), { tools, hooks: [limit] });
    expect((await failure("Go", controller)).code).toBe("cancelled");
    expect(order()).toMatch(/tool_call_received tool_pre tool_post turn_end\(tools\) run_end$/);
    expect(limit.inFlight.calls).toBe(0);
  });

  test("a late cancel is the reason, though the run succeeded", async () => {
    const controller = new AbortController();
    const { agent, of } = await agentOn(replies(), { observers: [{ onResponse: () => controller.abort() }] });
    expect(await agent.run("Go", controller)).toMatchObject({ text: "Done", reason: "cancelled" });
    expect(of("run_end")[0]).toMatchObject({ success: true, reason: "cancelled" });
  });

  test("a cancel outranks another error", async () => {
    const controller = new AbortController();
    const observers = [{ onStreamFailure: () => controller.abort() }];
    const { failure, of } = await agentOn(replies({ status: 400 }), { observers });
    await failure("Go", controller);
    expect(of("run_end")[0].reason).toBe("cancelled");
  });
});

describe("providers", () => {
  const anthropic = (url, name) =>
    sdk("@ai-sdk/anthropic").createAnthropic({ baseURL: `${url}/v1`, apiKey: "key" })(name);

  describe.each([
    ["OpenAI chat, version 2", (url, name) => openAiAt(url, "ai-sdk-openai-2").chat(name)],
    ["OpenAI chat, version 3", (url, name) => openAiAt(url, "ai-sdk-openai-3").chat(name)],
    ["OpenAI responses", (url, name) => openAiAt(url).responses(name)],
    ["Anthropic", anthropic],
  ])("%s", (_name, connect) => {
    test.each([true, false])("runs a tool and counts usage, with stream: %s", async (stream) => {
      const cached = { ...usage, cacheReadTokens: 60 };
      const script = replies({ ...calling(["echo", { a: 1 }]), usage: cached }, { text: "Done", usage });
      const { agent, requests } = await agentOn(script, {
        connect,
        stream,
        system: "Be brief",
        settings: { maxOutputTokens: 99 },
      });
      expect(await agent.run("Go")).toMatchObject({
        text: "Done",
        usage: { inputTokens: 200, outputTokens: 20, cacheReadTokens: 60 },
      });
      expect(requests[1].messages.map(({ role }) => role)).toEqual(["system", "user", "assistant", "tool"]);
      expect(requests[1].tools.map(({ name }) => name)).toEqual(["echo"]);
    });
  });

  test("signed reasoning is streamed, and sent back with its signature", async () => {
    const script = replies({ reasoning: "Let me look", ...calling(["echo"]) });
    const { agent, requests, of } = await agentOn(script, {
      connect: anthropic,
      settings: { maxOutputTokens: 99 },
    });
    await agent.run("Go");
    expect(
      of("thinking_delta")
        .map((event) => event.delta)
        .join(""),
    ).toBe("Let me look");
    expect(requests[1].json.messages[1].content[0]).toEqual({
      type: "thinking",
      thinking: "Let me look",
      signature: expect.stringMatching(/./),
    });
  });
});

test("a session keeps its history, runs one input at a time, and can be reset", async () => {
  const reset = vi.fn();
  const { agent, requests } = await agentOn(replies(), { observers: [{ reset }] });
  const first = agent.run("One");
  await expect(agent.run("Too soon")).rejects.toThrow("in the middle of a run");
  await first;
  await agent.run("Two");
  expect(requests[1].messages.map(({ parts }) => parts[0].text)).toEqual(["One", "Done", "Two"]);
  agent.reset();
  expect([agent.history, reset.mock.calls.length]).toEqual([[], 1]);
});

test("publishes envelopes, and a sub-agent's run is its caller's child", async () => {
  const envelopes = [];
  onTestFinished(subscribe((envelope) => envelopes.push(envelope)));
  const inner = await agentOn(replies(), { name: "inner" });
  const tools = { delegate: { execute: () => inner.agent.run("Help") } };
  const script = replies({ ...calling(["delegate", { q: "hi" }]), usage }, { text: "Done", usage });
  const { agent } = await agentOn(script, { name: "outer", tools, hooks: [budget({ tokens: 1000 })] });
  await agent.run("Go");

  const [root, ...others] = runTree(envelopes);
  expect([others.length, root.children.length]).toEqual([0, 1]);
  expect(root.events.map(({ event }) => event)).toMatchObject([
    { kind: "strategy_resolved", strategy: "primary:main", agent_id: "outer" },
    {
      kind: "tool_call_streamed",
      tool_name: "delegate",
      arguments_hash: hashArgs({ q: "hi" }),
      iteration: 0,
    },
    { kind: "tool_invoked", tool_id: "delegate", args_hash: hashArgs({ q: "hi" }), ok: true },
    { kind: "agent_turn", input_tokens: 100, finish_reason: "tool_calls" },
    { kind: "harness_iteration", iteration: 1, outcome: "tools", budget_remaining_tokens: 890 },
    { kind: "agent_turn", finish_reason: "stop" },
    { kind: "harness_iteration", iteration: 2, outcome: "done:answer", budget_remaining_tokens: 780 },
  ]);
});

test("an envelope is published before the observer event that it explains", async () => {
  const seen = [];
  onTestFinished(subscribe(({ event }) => seen.push(event.kind)));
  const observers = [{ onEvent: ({ type }) => seen.push(type) }];
  const tools = { look: { execute: () => "found" } };
  const { agent } = await agentOn(replies(calling(["look", {}], ["look", {}]), "Done"), { tools, observers });
  await agent.run("Go");
  const order = ["strategy_resolved", "turn_start", "tool_call_streamed", "tool_call_received"];
  const [chosen, started, streamed, received] = order;
  expect(seen.filter((name) => order.includes(name))).toEqual([
    ...[chosen, started, streamed, streamed, received, received],
    started,
  ]);
});

test.each([
  [{ model: "gpt-4o" }, "must be an AI SDK language model"],
  [{ maxTurn: 3 }, "there is no option `maxTurn`"],
  [{ maxConcurrency: 0 }, "`maxConcurrency` must be 1 or more"],
  [{ retries: { transient: "3" } }, "`retries.transient` must be a number"],
  [{ convergence: { action: "halt" } }, "must be one of"],
  [{ tools: { refund: broken } }, "`refund` has no `execute`"],
  [
    { tools: { refund: { execute() {}, inputSchema: { [Symbol.for("vercel.ai.schema")]: true } } } },
    "is wrapped",
  ],
])("refuses the options %j", (options, problem) => {
  expect(() => createAgent({ model: openAiAt("http://127.0.0.1").chat("main"), ...options })).toThrow(
    problem,
  );
});
