import fc from "fast-check";
import { expect, test } from "vitest";
import { readOutline } from "../../src/analysis/outline.ts";
import { importRuns } from "../../src/interop/import.ts";
import { EXPORTERS, findFormat } from "../../src/interop/registry.ts";
import { frameReply, protocols } from "../../src/providers/index.ts";
import { openTape, temporaryStore, writeRun } from "../analysis/tapes.js";
import { PLAIN, STREAMED, WHOLE } from "../providers/support.js";

const EMBEDDINGS = [
  "Embeddings",
  "openai-embeddings",
  "http://127.0.0.1:1/v1/embeddings",
  { model: "m", input: "Hi" },
];
const REQUESTS = [...WHOLE, ...STREAMED, ...PLAIN, EMBEDDINGS];

const MODELS = [
  "claude-opus-5",
  "claude-haiku-5-5",
  "gpt-5-mini",
  "gpt-5.5",
  "gpt-audio",
  "gemini-2.5-flash",
  "command-r",
  "openai/gpt-oss-120b",
  "unlisted",
];
const HOSTS = [
  "127.0.0.1:1",
  "localhost:11434",
  "eu.api.openai.com",
  "api.anthropic.com",
  "openrouter.ai",
  "api.together.xyz",
  "shop.openai.azure.com",
  "us-east5-aiplatform.googleapis.com",
];

/** Fields that change a call's price, for every protocol at once. Each protocol reads its own. */
const surcharges = fc.record(
  {
    service_tier: fc.constantFrom("flex", "priority", "batch", "scale"),
    speed: fc.constant("fast"),
    inference_geo: fc.constantFrom("us", "eu"),
    cost: fc.integer({ min: 1, max: 1e6 }).map((count) => count / 1e5),
    cache_creation: fc.record({ ephemeral_1h_input_tokens: fc.nat(100) }),
    server_tool_use: fc.record({ web_search_requests: fc.nat(3) }),
    iterations: fc
      .constantFrom(...MODELS)
      .map((model) => [{ type: "advisor_message", model, input_tokens: 900, output_tokens: 70 }]),
    prompt_tokens_details: fc.record({ audio_tokens: fc.nat(100) }),
    promptTokensDetails: fc.nat(100).map((tokenCount) => [{ modality: "AUDIO", tokenCount }]),
    trafficType: fc.constantFrom("ON_DEMAND_FLEX", "ON_DEMAND_PRIORITY"),
    grounding_tool_count: fc.constantFrom("google_search", "google_maps").map((type) => [{ type, count: 2 }]),
    cacheDetails: fc.nat(100).map((inputTokens) => [{ ttl: "1h", inputTokens }]),
  },
  { requiredKeys: [] },
);

const usages = fc.tuple(...Array(5).fill(fc.nat(150_000))).map(([fresh, read, written, text, reasoning]) => ({
  inputTokens: fresh + read + written,
  outputTokens: text + reasoning,
  cacheReadTokens: read,
  cacheWriteTokens: written,
  reasoningTokens: reasoning,
}));

const calls = fc.record({
  model: fc.constantFrom(...MODELS),
  host: fc.constantFrom(...HOSTS),
  usage: usages,
  extra: fc.oneof(fc.constant({}), surcharges),
  hasOwnPrices: fc.boolean(),
});

/** Puts the surcharges at the end of each usage object, and the tier beside it too. A binary stream stays as it is. */
function withSurcharges(bytes, extra) {
  const fields = JSON.stringify(extra).slice(1, -1);
  if (fields === "" || bytes[0] === 0) return bytes;
  const tier = extra.service_tier ? `"service_tier":"${extra.service_tier}",` : "";
  const usageObject = /("usage(?:Metadata)?":\{(?:[^{}]|\{[^{}]*\})+)\}/g;
  return Buffer.from(bytes.toString().replace(usageObject, `${tier}$1,${fields}}`));
}

function record(store, [, protocol, template, templateBody], { model, host, usage, extra }) {
  const url = template
    .replace("127.0.0.1:1", host)
    .replace(/(models?)\/m\b(?!\w)/, `$1/${encodeURIComponent(model)}`);
  const body = templateBody.model === "m" ? { ...templateBody, model } : templateBody;
  const { headers, chunks } = frameReply(protocol, { url, body }, { text: "Done", usage });
  const response = withSurcharges(Buffer.concat(chunks), extra);
  const write = (run) => run.http("POST", url, body, response, headers);
  return openTape(store, writeRun(store, write, { createdAt: "2026-12-01T12:00:00.000Z" }));
}

async function exportedAndImported(tape, format, options) {
  const chunks = [];
  for await (const chunk of findFormat(EXPORTERS, format).write({ tape, options }, {}))
    chunks.push(Buffer.from(chunk));
  const store = temporaryStore();
  const { runs } = await importRuns(store, { name: "input", data: Buffer.concat(chunks) }, {});
  return openTape(store, runs[0].header.id);
}

function spendIn(tape, options) {
  const { summary, rows } = readOutline(tape, options);
  return { ...summary.totals, costIsLowerBound: rows[0].costIsLowerBound };
}

test("the requests cover every protocol", () => {
  expect(new Set(REQUESTS.map(([, protocol]) => protocol))).toEqual(new Set(protocols));
});

test.each(REQUESTS.map((request, index) => [request[0], request, index]))(
  "%s has the same tokens and cost after an export to OTLP and an import",
  async (_, request, seed) => {
    const store = temporaryStore();
    const property = fc.asyncProperty(calls, async (call) => {
      const tape = record(store, request, call);
      // Only the exporting side has the user's prices, so the figure has to travel in the export.
      const options = call.hasOwnPrices ? { prices: { "*": { input: 3, output: 7 } } } : {};
      const recorded = spendIn(tape, options);
      expect(recorded.modelCalls).toBe(1);
      expect(spendIn(await exportedAndImported(tape, "otlp", options))).toEqual(recorded);
    });
    await fc.assert(property, { seed, numRuns: 4 });
  },
);

test.each(["otlp", "atif", "messages", "tape"])(
  "a lower bound and a missing count stay marked through %s",
  async (format) => {
    const store = temporaryStore();
    const response = {
      model: "gpt-4o",
      choices: [{ message: { content: "a" } }],
      usage: { prompt_tokens: 1000 },
    };
    const [, , url, body] = WHOLE[0];
    const tape = openTape(
      store,
      writeRun(store, (run) => run.http("POST", url, body, response)),
    );
    expect(spendIn(await exportedAndImported(tape, format, {}))).toMatchObject({
      inputTokens: 1000,
      outputTokens: null,
      costUsd: 0.0025,
      costIsLowerBound: true,
      uncountedCalls: 1,
    });
  },
);

test("a live session has the same tokens and cost after an export to OTLP and an import", async () => {
  const store = temporaryStore();
  const done = { type: "response.done", response: { usage: { input_tokens: 1000, output_tokens: 100 } } };
  const id = writeRun(store, (run) => {
    const n = run.start({
      kind: "websocket",
      name: "wss://api.openai.com/v1/realtime?model=gpt-realtime",
      args: {},
    });
    run.event({ type: "step.receive", n, value: JSON.stringify(done) });
    run.end(n);
  });
  const imported = await exportedAndImported(openTape(store, id), "otlp", {});
  expect(spendIn(imported)).toMatchObject({ modelCalls: 1, inputTokens: 1000, costUsd: 0.0056 });
});
