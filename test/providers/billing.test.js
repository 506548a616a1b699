import { calcPrice, extractUsage, findProvider, waitForUpdate } from "@pydantic/genai-prices";
import { describe, expect, test } from "vitest";
import { decodeReply } from "../../src/providers/index.ts";
import { costOf } from "../../src/providers/prices.ts";
import { readProviderUsage } from "../../src/providers/usage.ts";
import { decodeEvents, decodeJson } from "./support.js";

const at = new Date("2026-12-01T12:00:00Z");
const exactly = (usd) => ({ costUsd: expect.closeTo(usd, 10) });
const atLeast = (usd) => ({ ...exactly(usd), costIsLowerBound: true });
const UNKNOWN = { costUsd: null };

function priced(protocol, model, response, url, prices) {
  return costOf({ model, usage: decodeJson(protocol, response).usage, at, url }, prices);
}

describe("Anthropic", () => {
  const counts = { input_tokens: 100_000, output_tokens: 10_000 };
  const advice = { type: "advisor_message", input_tokens: 20_000, output_tokens: 2000 };
  const declined = { type: "message", model: "claude-fable-5", input_tokens: 1000 };
  const served = { type: "fallback_message", model: "claude-opus-5", ...counts };

  test.each([
    [
      "the ordinary tier, speed and region",
      { service_tier: "standard", speed: "standard", inference_geo: "global" },
      exactly(0.75),
    ],
    ["fast mode", { speed: "fast" }, exactly(1.5)],
    [
      "fast mode in the US, with a search",
      { speed: "fast", inference_geo: "us", server_tool_use: { web_search_requests: 1 } },
      exactly(1.66),
    ],
    ["a region with no known price", { inference_geo: "mars" }, atLeast(0.75)],
    ["a batch", { service_tier: "batch" }, exactly(0.375)],
    ["the priority tier", { service_tier: "priority" }, atLeast(0.75)],
    ["an advisor", { iterations: [{ ...advice, model: "claude-haiku-4-5" }] }, exactly(0.78)],
    ["an advisor with no known price", { iterations: [{ ...advice, model: "new" }] }, atLeast(0.75)],
    ["compaction", { iterations: [{ ...advice, type: "compaction" }] }, exactly(0.9)],
    [
      "a model that declined midway",
      { iterations: [{ ...declined, output_tokens: 100 }, served] },
      exactly(0.765),
    ],
    [
      "a model that declined at once",
      { iterations: [{ ...declined, output_tokens: 0 }, served] },
      exactly(0.75),
    ],
    ["a missing output count", { output_tokens: undefined }, atLeast(0.5)],
  ])("%s", (_, extra, expected) => {
    expect(priced("anthropic-messages", "claude-opus-5", { usage: { ...counts, ...extra } })).toEqual(
      expected,
    );
  });

  test("fast mode with no listed price is a lower bound", () => {
    const usage = { ...counts, speed: "fast" };
    expect(priced("anthropic-messages", "claude-haiku-4-5", { usage })).toEqual(atLeast(0.15));
  });

  test("an advisor's tokens are part of the counts", () => {
    const usage = readProviderUsage({ ...counts, iterations: [{ ...advice, model: "claude-haiku-4-5" }] });
    expect(usage).toMatchObject({ inputTokens: 120_000, outputTokens: 12_000 });
  });

  test("the user's own price does not cover a search", () => {
    const usage = { ...counts, server_tool_use: { web_search_requests: 1 } };
    const prices = { mine: { input: 1, output: 10 } };
    expect(priced("anthropic-messages", "mine", { usage }, "", prices)).toEqual(atLeast(0.2));
  });
});

describe("OpenAI Responses", () => {
  const usage = { input_tokens: 10_000, output_tokens: 1000 };
  const web = (type) => ({ type: "web_search_call", action: { type } });

  test.each([
    [
      "searches, without the pages opened",
      { output: [web("search"), web("open_page"), web("search")] },
      exactly(0.0245),
    ],
    [
      "the searches that it says it billed",
      { output: [web("search")], tool_usage: { web_search: { num_requests: 3 } } },
      exactly(0.0345),
    ],
    ["a file search", { output: [{ type: "file_search_call" }] }, exactly(0.007)],
    ["a container", { output: [{ type: "code_interpreter_call" }] }, atLeast(0.0045)],
    ["an image", { output: [{ type: "image_generation_call" }] }, atLeast(0.0045)],
    ["the flex tier", { service_tier: "flex" }, exactly(0.00225)],
    ["a tier that may cost less", { service_tier: "scale" }, UNKNOWN],
  ])("%s", (_, extra, expected) => {
    expect(priced("openai-responses", "gpt-5-mini", { usage, ...extra })).toEqual(expected);
  });

  test("a regional address costs a tenth more from GPT-5.4 on", () => {
    const url = "https://eu.api.openai.com/v1/responses";
    expect(priced("openai-responses", "gpt-5.5", { usage }, url)).toEqual(exactly(0.088));
    expect(priced("openai-responses", "gpt-5-mini", { usage }, url)).toEqual(
      priced("openai-responses", "gpt-5-mini", { usage }),
    );
    expect(priced("openai-responses", "gpt-4o-mini", { usage }, url)).toEqual(exactly(0.0021));
  });
});

describe("OpenAI chat and compatibles", () => {
  const counts = { prompt_tokens: 1000, completion_tokens: 100 };
  const audio = {
    prompt_tokens_details: { audio_tokens: 400 },
    completion_tokens_details: { audio_tokens: 50 },
  };

  test.each([
    ["audio", "gpt-audio", audio, exactly((600 * 2.5 + 400 * 32 + 50 * 10 + 50 * 64) / 1e6)],
    ["audio with no listed price", "gpt-4o-audio-preview", audio, atLeast(0.0035)],
    [
      "more audio than input",
      "gpt-audio",
      { prompt_tokens_details: { audio_tokens: 4000 } },
      atLeast(0.0035),
    ],
    ["a search model", "gpt-4o-search-preview", {}, atLeast(0.0035)],
    ["thinking that only the total counts", "gemini-2.5-pro", { total_tokens: 3100 }, exactly(0.02225)],
    ["OpenRouter's cost", "unlisted", { cost: 0.04, is_byok: false }, exactly(0.04)],
    ["OpenRouter's free model", "gpt-4o", { cost: 0, is_byok: false }, exactly(0)],
    [
      "OpenRouter with the user's key",
      "gpt-4o",
      { cost: 0.01, is_byok: true, cost_details: { upstream_inference_cost: 0.2 } },
      exactly(0.21),
    ],
    ["a proxy's cost of 0", "gpt-4o", { cost: 0 }, exactly(0.0035)],
    ["Perplexity's cost", "sonar", { cost: { total_cost: 0.006 } }, exactly(0.006)],
    ["xAI's cost", "grok-4", { cost_in_usd_ticks: 5e8 }, exactly(0.05)],
  ])("%s", (_, model, extra, expected) => {
    expect(priced("openai-chat", model, { model, usage: { ...counts, ...extra } })).toEqual(expected);
  });
});

describe("Gemini", () => {
  const counts = { promptTokenCount: 1000, candidatesTokenCount: 100 };

  test.each([
    ["gemini-2.5-flash", 0.00055 + 0.035],
    ["gemini-3-flash-preview", 0.0008 + 2 * 0.014],
  ])("two searches of %s, repeated in a stream", (model, expected) => {
    const groundingMetadata = { webSearchQueries: ["a", "b"] };
    const chunk = { candidates: [{ groundingMetadata, finishReason: "STOP" }], usageMetadata: counts };
    expect(costOf({ model, usage: decodeEvents("gemini", [chunk, chunk]).usage, at })).toEqual(
      exactly(expected),
    );
  });

  test.each([
    [
      "audio at its own price",
      "gemini-2.5-flash",
      { promptTokensDetails: [{ modality: "AUDIO", tokenCount: 1000 }] },
      exactly(0.00125),
    ],
    [
      "audio at the price of text",
      "gemini-2.5-pro",
      { promptTokensDetails: [{ modality: "AUDIO", tokenCount: 1000 }] },
      exactly(0.00225),
    ],
    ["the flex tier", "gemini-2.5-pro", { trafficType: "ON_DEMAND_FLEX" }, exactly(0.001125)],
    ["provisioned throughput", "gemini-2.5-pro", { trafficType: "PROVISIONED_THROUGHPUT" }, UNKNOWN],
  ])("%s", (_, model, extra, expected) => {
    expect(priced("gemini", model, { usageMetadata: { ...counts, ...extra } })).toEqual(expected);
  });
});

test("the AI Gateway's cost stands", () => {
  const usage = { inputTokens: { total: 10 }, outputTokens: { total: 1 } };
  const providerMetadata = { gateway: { cost: "0.25" } };
  expect(priced("ai-gateway", "openai/gpt-4o", { usage, providerMetadata })).toEqual(exactly(0.25));
});

test("Bedrock's headers give the counts that a body lacks", () => {
  const headers = [
    ["x-amzn-bedrock-input-token-count", "30"],
    ["x-amzn-bedrock-output-token-count", "7"],
    ["x-amzn-bedrock-service-tier", "flex"],
  ];
  const body = Buffer.from(JSON.stringify({ outputs: [{ text: "a" }] }));
  const { usage } = decodeReply("text-completions", { status: 200, headers, body });
  expect(usage).toMatchObject({ inputTokens: 30, outputTokens: 7, billing: { serviceTier: "flex" } });
});

/** Writes `count` where an extractor looks for it. */
function setAt(holder, [step, ...rest], count) {
  if (rest.length === 0) return Object.assign(holder, { [step]: count });
  if (typeof step === "string") {
    holder[step] ??= typeof rest[0] === "string" ? {} : [];
    return setAt(holder[step], rest, count);
  }
  const element = holder.find((each) => each[step.field] === step.match.equals) ?? {
    [step.field]: step.match.equals,
  };
  if (!holder.includes(element)) holder.push(element);
  return setAt(element, rest, count);
}

test.each([
  ["anthropic", "default"],
  ["aws", "default"],
  ["google", "default"],
  ["openai", "chat"],
  ["openai", "responses"],
  ["openai", "realtime"],
  ["openrouter", "chat"],
  ["perplexity", "default"],
])(
  "all that the library extracts for %s %s costs the same here, for every model",
  async (providerId, flavor) => {
    const provider = findProvider({ providerId });
    const { root, model_path, mappings } = provider.extractors.find(
      ({ api_flavor }) => api_flavor === flavor,
    );
    const reported = {};
    for (const { path } of mappings) {
      // A narrower count gets a smaller number, so that no part exceeds its whole.
      const depth = [path].flat().length + (/cache/i.test(JSON.stringify(path)) ? 2 : 0);
      setAt(reported, [path].flat(), Math.ceil(90_000 / 8 ** (depth - 1)));
    }
    const response = {};
    setAt(response, [root].flat(), reported);
    setAt(response, [model_path].flat(), "m");
    const extracted = extractUsage(provider, response, flavor).usage;
    const usage = readProviderUsage(reported);

    let compared = 0;
    for (const { id: model } of (await waitForUpdate())
      .find(({ id }) => id === providerId)
      .models.slice(0, 120)) {
      let theirs;
      try {
        theirs = calcPrice(extracted, model, { providerId, timestamp: at })?.total_price;
      } catch {
        // This model prices an overlap, such as cached audio, that this API does not report.
        continue;
      }
      if (!theirs) continue;
      expect(costOf({ model, usage, provider: providerId, at }).costUsd, model).toBeCloseTo(theirs, 9);
      compared++;
    }
    expect(compared).toBeGreaterThan(3);
  },
);

test.each([
  ["claude-sonnet-4@20250514", exactly(0.003)],
  ["claude-opus-4-5@20251101", exactly(0.0055)],
  ["gemini-3-flash-preview", atLeast(0.0005)],
])("%s at a regional address of Vertex AI", (model, expected) => {
  const usage = readProviderUsage({ input_tokens: 1000, output_tokens: 0 });
  expect(costOf({ model, usage, at, url: "https://us-east5-aiplatform.googleapis.com/v1" })).toEqual(
    expected,
  );
});

test.each([
  [{ inputTokens: 9 }, { billing: { missing: "outputTokens" } }],
  [{ billed_units: { output_tokens: 9 } }, { billing: { missing: "inputTokens" } }],
  [
    { completion_tokens: 10, total_tokens: 110 },
    { inputTokens: 100, outputTokens: 10 },
  ],
])("the count that %j leaves out is not read as 0", (reported, expected) => {
  expect(readProviderUsage(reported)).toMatchObject(expected);
});
