import { isRecord } from "../base/json.ts";
import type { Billing, InnerCall, TokenCounts, Usage } from "../tape/messages.ts";
import { countOf, fieldsOf, recordsOf, stringOf, usageOf } from "./fields.ts";
import type { Fields } from "./types.ts";

/**
 * Reads the usage objects of every provider. The price library has extractors for some of them, and a test holds
 * these readers to those. They are not called here, because a recorded program would have to load the price list.
 */

type Units = Record<string, unknown>;

/** What `withBilling` accepts: a `Billing` whose fields are as a provider wrote them. */
interface BillingFields {
  units?: Units | undefined;
  serviceTier?: unknown;
  speed?: unknown;
  region?: unknown;
  innerCalls?: InnerCall[] | undefined;
  statedUsd?: unknown;
  statedIsLowerBound?: unknown;
}

/** The names that providers give to their ordinary tier, speed and region. */
const ORDINARY = /^(?:|default|standard|auto|on[_-]demand|global|not_available|\w*unspecified)$/;
const XAI_TICKS_PER_USD = 1e10;

/** Reads a provider's own usage object, whichever provider wrote it. `null` where it holds no token counts. */
export function readProviderUsage(reported: unknown): Usage | null {
  const counts = fieldsOf(reported);
  const has = (...names: string[]) => names.some((name) => name in counts);
  if (has("prompt_tokens", "completion_tokens")) return chatUsage(counts);
  if (has("promptTokenCount", "candidatesTokenCount")) return geminiUsage(counts);
  if (has("total_input_tokens", "total_output_tokens")) return interactionUsage(counts);
  if (has("billed_units")) return cohereUsage(counts);
  if (has("input_tokens_details", "input_token_details")) return responsesUsage(counts);
  return has("inputTokens") ? converseUsage(counts) : anthropicUsage(counts);
}

/** Adds to what a call is billed for. Counts of zero and ordinary tiers are left out, so most calls have no `billing`. */
export function withBilling(usage: Usage, added: BillingFields): Usage;
export function withBilling(usage: Usage | null, added: BillingFields): Usage | null;
export function withBilling(usage: Usage | null, added: BillingFields): Usage | null {
  if (!usage) return null;
  const billing: Billing = { ...usage.billing };
  for (const [name, count] of Object.entries(added.units ?? {})) {
    if (countOf(count) > 0) billing.units = { ...billing.units, [name]: countOf(count) };
  }
  for (const name of ["serviceTier", "speed", "region"] as const) {
    const value = stringOf(added[name]).toLowerCase();
    if (!ORDINARY.test(value)) billing[name] = value;
  }
  if (added.innerCalls?.length) billing.innerCalls = added.innerCalls;
  if (added.statedUsd === 0 || countOf(added.statedUsd) > 0) billing.statedUsd = countOf(added.statedUsd);
  if (added.statedIsLowerBound === true) billing.statedIsLowerBound = true;
  return Object.keys(billing).length > 0 ? { ...usage, billing } : usage;
}

/** Reads a `Billing` that Retake wrote to a file or a span, and leaves out whatever has the wrong shape. */
export function withSavedBilling(usage: Usage | null, saved: unknown): Usage | null {
  const flat = (fields: Fields) => ({ ...fields, units: fieldsOf(fields.units), innerCalls: undefined });
  const innerCalls = recordsOf(fieldsOf(saved).innerCalls).map((call) => {
    const inner = fieldsOf(call.usage);
    return {
      model: stringOf(call.model) || null,
      usage: withBilling(usageOf(inner), flat(fieldsOf(inner.billing))),
    };
  });
  const read = withBilling(usage, { ...flat(fieldsOf(saved)), innerCalls });
  const { missing } = fieldsOf(saved);
  const isMissing = missing === "inputTokens" || missing === "outputTokens";
  return read && isMissing ? { ...read, billing: { ...read.billing, missing } } : read;
}

/** Marks the count that a source left out, given the values that it has for input and output. */
export function withMissing(usage: Usage, input: unknown, output: unknown): Usage {
  if (typeof input === "number" && typeof output === "number") return usage;
  const missing = typeof input === "number" ? "outputTokens" : "inputTokens";
  return { ...usage, billing: { ...usage.billing, missing } };
}

/** The counts that are known, for sums and exports. */
export function knownCounts(usage: Usage | null | undefined): Partial<TokenCounts> {
  if (!usage) return {};
  const { billing, ...counts } = usage;
  return billing?.missing ? { ...counts, [billing.missing]: undefined } : counts;
}

/** The `billing` to write into an export beside the call's cost. `withSavedBilling` reads it. */
export function billingToSave({
  usage,
  costIsLowerBound,
}: {
  usage?: Usage | null;
  costIsLowerBound?: true;
}): Billing | undefined {
  return costIsLowerBound ? { ...usage?.billing, statedIsLowerBound: true } : usage?.billing;
}

/** `usage` plus `sign` times `other`, for the five token counts. */
export function addCounts(usage: TokenCounts, other: TokenCounts, sign: 1 | -1 = 1): TokenCounts {
  const add = (name: keyof TokenCounts) => usage[name] + sign * other[name];
  return usageOf({
    inputTokens: add("inputTokens"),
    outputTokens: add("outputTokens"),
    cacheReadTokens: add("cacheReadTokens"),
    cacheWriteTokens: add("cacheWriteTokens"),
    reasoningTokens: add("reasoningTokens"),
  });
}

export function anthropicUsage(counts: Fields): Usage | null {
  if (typeof (counts.input_tokens ?? counts.output_tokens) !== "number") return null;
  const innerCalls = iterationsBeside(recordsOf(counts.iterations)).map((iteration) => ({
    model: stringOf(iteration.model) || null,
    usage: anthropicCounts(iteration),
  }));
  const own = anthropicCounts(counts);
  const total = innerCalls.reduce<TokenCounts>((sum, { usage }) => addCounts(sum, usage), own);
  return withBilling(withMissing({ ...own, ...total }, counts.input_tokens, counts.output_tokens), {
    units: { web_searches: fieldsOf(counts.server_tool_use).web_search_requests },
    serviceTier: counts.service_tier,
    speed: counts.speed,
    region: counts.inference_geo,
    innerCalls,
    statedUsd: statedCost(counts),
  });
}

/**
 * The iterations that are billed with a call but left out of its top-level counts: compaction, an advisor, and a
 * model that declined after it had begun to answer, where a fallback model then served the call.
 */
function iterationsBeside(iterations: Fields[]): Fields[] {
  const fallback = iterations.find(({ type }) => type === "fallback_message");
  return iterations.filter(({ type, model, output_tokens }) => {
    if (type !== "message") return type !== "fallback_message";
    return fallback !== undefined && model !== fallback.model && countOf(output_tokens) > 0;
  });
}

function anthropicCounts(counts: Fields): Usage {
  const cacheReadTokens = countOf(counts.cache_read_input_tokens);
  const cacheWriteTokens = countOf(counts.cache_creation_input_tokens);
  const usage = usageOf({
    inputTokens: countOf(counts.input_tokens) + cacheReadTokens + cacheWriteTokens,
    outputTokens: counts.output_tokens,
    cacheReadTokens,
    cacheWriteTokens,
    reasoningTokens: fieldsOf(counts.output_tokens_details).thinking_tokens,
  });
  const units = { cache_write_1h_tokens: fieldsOf(counts.cache_creation).ephemeral_1h_input_tokens };
  return withBilling(usage, { units });
}

/** OpenAI Chat Completions, and the services that copy it. */
export function chatUsage(counts: Fields): Usage | null {
  if (typeof (counts.prompt_tokens ?? counts.completion_tokens) !== "number") return null;
  const prompt = fieldsOf(counts.prompt_tokens_details);
  const completion = fieldsOf(counts.completion_tokens_details);
  const usage = usageOf({
    inputTokens: counts.prompt_tokens,
    outputTokens: counts.completion_tokens,
    cacheReadTokens:
      prompt.cached_tokens ||
      counts.prompt_cache_hit_tokens ||
      counts.num_cached_tokens ||
      counts.cached_tokens ||
      counts.cache_read_input_tokens,
    cacheWriteTokens: prompt.cache_write_tokens || counts.cache_creation_input_tokens,
    reasoningTokens: completion.reasoning_tokens,
  });
  // LiteLLM reports cache writes under Anthropic's name, and not every version counts them as input.
  const isWriteOutside = usage.cacheReadTokens + usage.cacheWriteTokens > usage.inputTokens;
  if (isWriteOutside && !prompt.cache_write_tokens) usage.inputTokens += usage.cacheWriteTokens;

  // Perplexity bills reasoning and citations as output, outside both the completion count and the total.
  if ("citation_tokens" in counts || "num_search_queries" in counts) {
    usage.reasoningTokens += countOf(counts.reasoning_tokens);
    usage.outputTokens += countOf(counts.reasoning_tokens) + countOf(counts.citation_tokens);
  }
  // Mistral bills audio that only the total counts. For xAI and Gemini, what only the total counts is reasoning.
  const beside = countOf(countOf(counts.total_tokens) - usage.inputTokens - usage.outputTokens);
  if (countOf(counts.prompt_audio_seconds) > 0 || typeof counts.prompt_tokens !== "number") {
    usage.inputTokens += beside;
  } else {
    usage.outputTokens += beside;
    usage.reasoningTokens ||= beside;
  }
  const written = fieldsOf(prompt.cache_creation_token_details ?? counts.cache_creation);
  const units = {
    ...modalityUnits("input_*_tokens", prompt),
    ...modalityUnits("output_*_tokens", completion),
    cache_write_1h_tokens: written.ephemeral_1h_input_tokens,
    output_citation_tokens: counts.citation_tokens,
    web_searches: counts.num_search_queries ?? fieldsOf(counts.server_tool_use).web_search_requests,
  };
  const input = counts.prompt_tokens ?? counts.total_tokens;
  const output = counts.completion_tokens ?? counts.total_tokens;
  return withBilling(withMissing(usage, input, output), {
    units,
    statedUsd: statedCost(counts),
  });
}

/** OpenAI Responses, and Realtime, which has the same fields with `token` in the singular. */
export function responsesUsage(counts: Fields): Usage | null {
  if (typeof (counts.input_tokens ?? counts.output_tokens) !== "number") return null;
  const input = fieldsOf(counts.input_tokens_details ?? counts.input_token_details);
  const output = fieldsOf(counts.output_tokens_details ?? counts.output_token_details);
  const usage = usageOf({
    inputTokens: counts.input_tokens,
    outputTokens: counts.output_tokens,
    cacheReadTokens: input.cached_tokens,
    cacheWriteTokens: input.cache_write_tokens,
    reasoningTokens: output.reasoning_tokens,
  });
  const units = {
    ...modalityUnits("input_*_tokens", input),
    ...modalityUnits("cache_*_read_tokens", fieldsOf(input.cached_tokens_details)),
    ...modalityUnits("output_*_tokens", output),
    cache_write_12h_tokens: fieldsOf(input.cache_write_tokens_details).ttl_12h_tokens,
  };
  return withBilling(withMissing(usage, counts.input_tokens, counts.output_tokens), {
    units,
    statedUsd: statedCost(counts),
  });
}

/** Gemini's `usageMetadata`, also as the Live API spells it. */
export function geminiUsage(counts: Fields): Usage | null {
  const answered = counts.candidatesTokenCount ?? counts.responseTokenCount;
  if (typeof (counts.promptTokenCount ?? answered) !== "number") return null;
  const usage = usageOf({
    inputTokens: countOf(counts.promptTokenCount) + countOf(counts.toolUsePromptTokenCount),
    outputTokens: countOf(answered) + countOf(counts.thoughtsTokenCount),
    cacheReadTokens: counts.cachedContentTokenCount,
    reasoningTokens: counts.thoughtsTokenCount,
  });
  const units = {
    ...modalityUnits(
      "input_*_tokens",
      byModality(counts.promptTokensDetails, counts.toolUsePromptTokensDetails),
    ),
    ...modalityUnits("cache_*_read_tokens", byModality(counts.cacheTokensDetails)),
    ...modalityUnits(
      "output_*_tokens",
      byModality(counts.candidatesTokensDetails, counts.responseTokensDetails),
    ),
  };
  const serviceTier = counts.serviceTier ?? stringOf(counts.trafficType).replace("ON_DEMAND_", "");
  return withBilling(usage, { units, serviceTier });
}

/** Gemini's Interactions API. */
export function interactionUsage(counts: Fields): Usage | null {
  if (typeof (counts.total_input_tokens ?? counts.total_output_tokens) !== "number") return null;
  const usage = usageOf({
    inputTokens: countOf(counts.total_input_tokens) + countOf(counts.total_tool_use_tokens),
    outputTokens: countOf(counts.total_output_tokens) + countOf(counts.total_thought_tokens),
    cacheReadTokens: counts.total_cached_tokens,
    reasoningTokens: counts.total_thought_tokens,
  });
  const units: Units = {
    ...modalityUnits(
      "input_*_tokens",
      byModality(counts.input_tokens_by_modality, counts.tool_use_tokens_by_modality),
    ),
    ...modalityUnits("cache_*_read_tokens", byModality(counts.cached_tokens_by_modality)),
    ...modalityUnits("output_*_tokens", byModality(counts.output_tokens_by_modality)),
  };
  for (const { type, count } of recordsOf(counts.grounding_tool_count)) {
    const name = type === "google_search" ? "web_searches" : `${stringOf(type)}_calls`;
    units[name] = countOf(units[name]) + countOf(count);
  }
  return withBilling(usage, { units });
}

/** Bedrock's Converse. */
export function converseUsage(counts: Fields): Usage | null {
  if (typeof (counts.inputTokens ?? counts.outputTokens) !== "number") return null;
  const cacheReadTokens = countOf(counts.cacheReadInputTokens ?? counts.cacheReadInputTokenCount);
  const cacheWriteTokens = countOf(counts.cacheWriteInputTokens ?? counts.cacheWriteInputTokenCount);
  const inputTokens = countOf(counts.inputTokens) + cacheReadTokens + cacheWriteTokens;
  const usage = usageOf({
    inputTokens,
    outputTokens: counts.outputTokens,
    cacheReadTokens,
    cacheWriteTokens,
  });
  const forAnHour = recordsOf(counts.cacheDetails).find(({ ttl }) => ttl === "1h");
  const units = { cache_write_1h_tokens: forAnHour?.inputTokens };
  return withBilling(withMissing(usage, counts.inputTokens, counts.outputTokens), { units });
}

/** Cohere counts the tokens of its own prompt template apart, and does not bill them. */
export function cohereUsage(counts: Fields): Usage | null {
  const billed = fieldsOf(counts.billed_units);
  if (typeof (billed.input_tokens ?? billed.output_tokens) !== "number") return null;
  const usage = usageOf({ inputTokens: billed.input_tokens, outputTokens: billed.output_tokens });
  const units = { search_units: billed.search_units };
  return withBilling(withMissing(usage, billed.input_tokens, billed.output_tokens), { units });
}

/** What OpenRouter, Perplexity, xAI and DeepInfra say that they charged. */
function statedCost({ cost, cost_details, is_byok, cost_in_usd_ticks, estimated_cost }: Fields): unknown {
  if (isRecord(cost)) return cost.total_cost;
  if (typeof cost_in_usd_ticks === "number") return cost_in_usd_ticks / XAI_TICKS_PER_USD;
  if (is_byok === false) return cost;
  // Proxies and agents write 0 where they do not know the price.
  if (is_byok !== true) return (cost ?? estimated_cost) || undefined;
  // With the user's own key, `cost` is only OpenRouter's fee, and the provider bills the rest.
  const upstream = fieldsOf(cost_details).upstream_inference_cost;
  return typeof upstream === "number" ? countOf(cost) + upstream : undefined;
}

/** Names the counts of what is not text, by a pattern in which `*` stands for the modality. */
function modalityUnits(pattern: string, counts: Fields): Units {
  const modalities = ["audio", "image", "video"];
  return Object.fromEntries(modalities.map((each) => [pattern.replace("*", each), counts[`${each}_tokens`]]));
}

/** Adds up Gemini's lists of counts into fields such as `audio_tokens`. Pages of a document are billed as images. */
function byModality(...lists: unknown[]): Fields {
  const counts: Fields = {};
  for (const { modality, tokenCount, tokens } of lists.flatMap(recordsOf)) {
    const name = `${stringOf(modality).toLowerCase().replace("document", "image")}_tokens`;
    counts[name] = countOf(counts[name]) + countOf(tokenCount ?? tokens);
  }
  return counts;
}
