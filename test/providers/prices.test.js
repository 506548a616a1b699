import { calcPrice, waitForUpdate } from "@pydantic/genai-prices";
import { describe, expect, test } from "vitest";
import { costOf as fullCostOf } from "../../src/providers/prices.ts";
import { decodeJson } from "./support.js";

const costOf = (call, prices) => fullCostOf(call, prices).costUsd;
const at = new Date("2026-01-15T12:00:00Z");
const NONE = { inputTokens: 0, outputTokens: 0, cacheReadTokens: 0, cacheWriteTokens: 0, reasoningTokens: 0 };
const counts = {
  input_tokens: 5,
  cache_read_input_tokens: 128_955,
  cache_creation_input_tokens: 1253,
  output_tokens: 10,
};

/** Dollars for a million input tokens, measured below any long-context tier. */
function inputPrice({ billing, ...call }, prices) {
  const cost = costOf({ at, usage: { ...NONE, inputTokens: 1000, billing }, ...call }, prices);
  return cost === null ? null : Number((cost * 1000).toFixed(6));
}

test("fresh, cache-read and cache-write tokens each have their own price", () => {
  const { usage } = decodeJson("anthropic-messages", { usage: counts });
  expect(usage).toMatchObject({ inputTokens: 130_213, cacheReadTokens: 128_955, cacheWriteTokens: 1253 });
  const expected = (5 * 3 + 128_955 * 0.3 + 1253 * 3.75 + 10 * 15) / 1e6;
  expect(costOf({ model: "claude-sonnet-4-5", usage, at })).toBeCloseTo(expected, 10);
});

test("an hour's cache and web searches cost more", () => {
  const extras = {
    cache_creation: { ephemeral_1h_input_tokens: 1253 },
    server_tool_use: { web_search_requests: 2 },
  };
  const { usage } = decodeJson("anthropic-messages", { usage: { ...counts, ...extras } });
  const expected = (5 * 3 + 128_955 * 0.3 + 1253 * 6 + 10 * 15) / 1e6 + 2 * 0.01;
  expect(costOf({ model: "claude-sonnet-4-5", usage, at })).toBeCloseTo(expected, 10);
});

test.each([
  [{ model: "gpt-4o-mini-2024-07-18", url: "http://127.0.0.1:8080/v1/chat/completions" }, 0.15],
  [{ model: "gpt-4o-mini", provider: "openai.responses" }, 0.15],
  [{ model: "gpt-4o-mini", provider: "gcp.vertex.agent" }, 0.15],
  [{ model: "openai/gpt-4o-mini" }, 0.15],
  [{ model: "models/gemini-2.5-pro" }, 1.25],
  [{ model: "us.anthropic.claude-sonnet-4-5-20250929-v1:0" }, 3.3],
  [{ model: "llama-3.3-70b-versatile", url: "https://api.groq.com/openai/v1/chat/completions" }, 0.59],
  [{ model: "gpt-4o-mini", billing: { serviceTier: "priority" }, at: new Date("2026-11-01") }, 0.25],
  [{ model: "o3", at: new Date("2025-05-01") }, 10],
  [{ model: "o3" }, 2],
  [{ model: "nobody-knows-this" }, null],
  [{ model: "constructor" }, null],
  [{ model: null }, null],
  [{ model: "gpt-4o-mini", usage: null }, null],
])("%j costs %s a million", (call, price) => {
  expect(inputPrice(call)).toBe(price);
});

test("every listed model costs what the price library says", async () => {
  const billing = { serviceTier: "priority" };
  const parts = {
    cache_read_tokens: 200,
    cache_write_tokens: 100,
    output_reasoning_tokens: 40,
  };
  const timestamp = new Date("2026-12-01T16:47:00Z");
  let compared = 0;
  for (const { id: providerId, models } of await waitForUpdate()) {
    for (const { id: model } of models) {
      for (const inputTokens of [1000, 200_000, 272_000, 900_000]) {
        const counts = { ...parts, input_tokens: inputTokens, output_tokens: 70 };
        const theirs = calcPrice(counts, model, {
          providerId,
          timestamp,
          priceContext: { service_tier: "priority" },
        });
        const usage = {
          inputTokens,
          outputTokens: 70,
          cacheReadTokens: 200,
          cacheWriteTokens: 100,
          reasoningTokens: 40,
          billing,
        };
        const ours = costOf({ model, usage, provider: providerId, at: timestamp });
        if (!theirs?.total_price || ours === null) continue;
        expect(ours, `${providerId} ${model} ${inputTokens}`).toBeCloseTo(theirs.total_price, 9);
        compared++;
      }
    }
  }
  expect(compared).toBeGreaterThan(4000);
});

describe("the user's own prices", () => {
  const price = (input) => ({ input, output: 0 });
  const prices = { "*": price(1), "gpt-4.1*": price(2), "gpt-4.1": price(3) };

  test.each([
    ["gpt-4.1", 3],
    ["gpt-4.1-2025-04-14", 3],
    ["gpt-4.1-mini", 2],
    ["gpt-401", 1],
  ])("%s takes the closest entry", (model, expected) => {
    expect(inputPrice({ model }, prices)).toBe(expected);
  });

  test("a cache price that is left out is the input price", () => {
    const usage = {
      ...NONE,
      inputTokens: 6e6,
      cacheReadTokens: 2e6,
      cacheWriteTokens: 3e6,
      outputTokens: 1e6,
    };
    expect(costOf({ model: "mine", usage, at }, { mine: { input: 1, output: 10, cacheRead: 0.5 } })).toBe(15);
  });
});

test("a model that Ollama serves does not get its maker's price", () => {
  const model = "mistral-nemo";
  expect(inputPrice({ model })).toBeGreaterThan(0);
  for (const url of ["http://gpu/api/chat", "http://localhost:11434/v1/chat/completions"]) {
    expect(inputPrice({ model, url })).toBeNull();
  }
});

test("a call over a WebSocket has its host's price", () => {
  const usage = {
    inputTokens: 1000,
    outputTokens: 0,
    cacheReadTokens: 0,
    cacheWriteTokens: 0,
    reasoningTokens: 0,
  };
  const costAt = (url) => costOf({ model: "llama-3.1-8b-instant", usage, url, at: new Date("2026-01-01") });
  expect(costAt("wss://api.groq.com/openai/v1/responses")).toBeCloseTo(0.00005, 10);
});
