import { describe, expect, test } from "vitest";
import { Breaker } from "../../../src/sdk/agent/breaker.ts";
import { serve } from "../../support/server.js";
import { agentOn, calling, openAiAt, replies } from "./support.js";

const streamed = (requests) => requests.map(({ json }) => json.stream === true);

describe("retries", () => {
  test("a transient failure is retried three times with back-off, then once without streaming", async () => {
    const script = ({ raw }) => (raw.stream ? { status: 500 } : "Done");
    const { agent, requests, of } = await agentOn(script, { retries: { delayMs: 10, maxDelayMs: 30 } });
    expect((await agent.run("Go")).text).toBe("Done");
    expect(streamed(requests)).toEqual([true, true, true, true, false]);
    for (const [index, expected] of [10, 20, 30, 0].entries()) {
      expect(Math.abs(of("retry")[index].waitMs - expected)).toBeLessThanOrEqual(expected / 10);
    }
    expect(of("stream_failure")).toEqual([]);
  });

  test("the fourth rate limit escalates, after waits that follow Retry-After up to a cap", async () => {
    const limited = [
      { status: 429, headers: { "retry-after": "0.002" } },
      { status: 503, headers: { "retry-after": "3600" } },
      { status: 529 },
      { status: 429 },
    ];
    const { failure, of } = await agentOn(replies(...limited), { retries: { maxRateLimitDelayMs: 5 } });
    expect((await failure()).code).toBe("rate_limit_escalation");
    expect(of("retry").map((event) => event.waitMs)).toEqual([2, 5, 1]);
    expect(of("stream_failure")).toHaveLength(1);
  });

  test("at the rate-limit ceiling there is a try without streaming instead", async () => {
    const { failure, requests } = await agentOn(() => ({ status: 429 }), {
      retries: { rateLimit: 1, escalateAfter: 1 },
    });
    expect((await failure()).code).toBe("model_failed");
    expect(streamed(requests)).toEqual([true, true, false]);
  });

  const event = (content, finish_reason) =>
    `data: ${JSON.stringify({ choices: [{ index: 0, delta: { content }, finish_reason }] })}\n\n`;

  describe.each(["ai-sdk-openai-2", "ai-sdk-openai-3", "@ai-sdk/openai"])("with %s", (provider) => {
    test.each([
      ["ends early", (response) => response.end(event("Par"))],
      ["is reset", (response) => response.write(event("Par"), () => response.destroy())],
      ["is garbled", (response) => response.end(`${event("Par")}data: {oops\n\n`)],
    ])("a stream that %s is thrown away", async (_name, spoil) => {
      const { url, requests } = await serve((_request, response) => {
        if (requests.length === 1) spoil(response);
        else response.end(event("Whole", "stop"));
      });
      const { agent, of } = await agentOn(replies(), {
        connect: (_url, name) => openAiAt(url, provider).chat(name),
      });
      expect((await agent.run("Go")).text).toBe("Whole");
      expect(of("retry")).toHaveLength(1);
    });
  });

  test.each([
    ["firstEventMs", ""],
    ["idleMs", event("Par")],
    ["totalMs", event("Par")],
  ])("a stalled stream meets %s", async (timeout, start) => {
    const { url } = await serve((_request, response) => void response.write(start));
    const options = { timeouts: { [timeout]: 30 }, retries: { transient: 0, withoutStreaming: false } };
    const { failure } = await agentOn(replies(), {
      ...options,
      connect: (_url, name) => openAiAt(url).chat(name),
    });
    expect((await failure()).message).toBe("main failed: the model timed out");
  });

  test("a wait is cut to the deadline", async () => {
    const { failure } = await agentOn(() => ({ status: 429 }), {
      timeouts: { totalMs: 50 },
      retries: { rateLimitDelayMs: 1e6, maxRateLimitDelayMs: 1e6 },
    });
    expect((await failure()).code).toBe("model_failed");
  });
});

describe("the breaker's table", () => {
  /** s: success; t, r: transient and rate-limit failure; w: the cooldown passes. */
  function after(steps) {
    const limits = { tripAfter: 3, recoverAfter: 2, strikes: 2, cooldownMs: Infinity };
    const breaker = new Breaker("main", ["first", "second"], limits);
    let trips = 0;
    for (const step of steps) {
      limits.cooldownMs = step === "w" ? 0 : Infinity;
      const route = breaker.route();
      if (step === "s") breaker.succeeded(route);
      else if (step !== "w" && breaker.failed(route, step === "r")) trips++;
    }
    return [breaker.state, breaker.route()?.model, trips];
  }

  test.each([
    ["tr", "primary", "main", 0],
    ["ttstt", "primary", "main", 0],
    ["trt", "fallback", "first", 1],
    ["tttsss", "fallback", "first", 1],
    ["tttt", "fallback", "first", 1],
    ["ttttsr", "fallback", "second", 1],
    ["ttttttt", "fallback", undefined, 1],
    ["tttw", "recovering", "main", 1],
    ["tttwsttt", "recovering", "main", 1],
    ["tttwsts", "primary", "main", 1],
    ["tttwsr", "fallback", "first", 1],
    ["tttwsrws", "recovering", "main", 1],
    ["tttttwssttt", "fallback", "first", 2],
  ])("%s leaves it in %s, serving %s", (steps, ...expected) => {
    expect(after(steps)).toEqual(expected);
  });
});

describe("fallback", () => {
  const failed = "turn_start stream_failure turn_end(model)";
  const served = "turn_start stream_success response turn_end(model)";
  const down =
    (...names) =>
    ({ model }, index) =>
      names.includes(model) ? { status: 400 } : `Reply ${index}`;

  test("a failed turn is tried again on the fallback, and only the trip fires fallback", async () => {
    const { agent, order, of } = await agentOn(down("main"), { fallbacks: ["spare"] });
    await agent.run("One");
    expect([of("stream_failure")[0].model, of("stream_success")[0].model]).toEqual(["main", "spare"]);
    expect(of("turn_start").map((event) => event.turn)).toEqual([0, 0]);
    expect(order()).toBe(`run_start ${failed} model_switched ${served} run_end`);
    await agent.run("Two");
    expect(order()).toBe(`run_start model_switched ${failed} model_switched ${served} run_end`);
    await agent.run("Three");
    expect(of("fallback")).toMatchObject([{ from: "main", to: "spare" }]);
    expect(order()).toContain("turn_start fallback stream_failure turn_end(model) model_switched");
    await agent.run("Four");
    expect(order()).toBe(`run_start ${served} run_end`);
    expect(agent.breakerState).toBe("fallback");
  });

  test("moves down the chain, and fails before turn_start once it is used up", async () => {
    const options = { fallbacks: ["first", "absent", "last"], breaker: { tripAfter: 1 } };
    const { agent, chain, failure, requests, order } = await agentOn(() => ({ status: 400 }), options);
    agent.setAvailable(chain[1], false);
    expect((await failure()).code).toBe("fallback_exhausted");
    expect(requests.map(({ model }) => model)).toEqual(["main", "first", "first", "last", "last"]);
    expect(order().match(/fallback/g)).toHaveLength(1);
    expect((await failure()).code).toBe("fallback_exhausted");
    expect(order()).toBe("run_start run_end");
  });

  test("returns to the primary after the cooldown", async () => {
    const options = { fallbacks: ["spare"], breaker: { tripAfter: 1, cooldownMs: 0 } };
    const { agent, requests } = await agentOn(
      replies({ status: 400 }, calling(["echo"]), calling(["echo"])),
      options,
    );
    await agent.run("Go");
    expect(requests.map(({ model }) => model)).toEqual(["main", "spare", "main", "main"]);
    expect(agent.breakerState).toBe("primary");
  });

  test("without fallbacks the primary is always tried", async () => {
    const { agent, failure } = await agentOn(replies({ status: 400 }), { breaker: { tripAfter: 1 } });
    await failure();
    expect((await agent.run("Again")).text).toBe("Done");
  });

  test("the host can switch models", async () => {
    const { agent, model, requests, of } = await agentOn(replies());
    agent.switchModel(model("other"));
    await agent.run("Go");
    expect(of("model_switched")).toMatchObject([{ from: "main", to: "other" }]);
    expect(requests[0].model).toBe("other");
  });
});
