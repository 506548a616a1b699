import { createRequire } from "node:module";
import type * as GenAiPrices from "@pydantic/genai-prices";
import { LRUCache } from "lru-cache";
import type { Billing, Usage } from "../tape/messages.ts";
import { freshInputTokens } from "./frames.ts";

/** US dollars per million tokens. Cache reads and writes cost as much as other input unless stated. */
export interface Price {
  input: number;
  output: number;
  cacheRead?: number | undefined;
  cacheWrite?: number | undefined;
}

/** By model name, or by a pattern in which `*` stands for any text. */
export type UserPrices = Record<string, Price>;

export interface PricedCall {
  model: string | null;
  usage: Usage | null;
  url?: string | undefined;
  /** As a trace names it, such as `openai`, `aws.bedrock` or `anthropic.messages`. */
  provider?: string | null | undefined;
  /** Prices change, so a call is priced as of its own time. */
  at: Date;
}

const THOUSAND = 1000;
const MILLION = 1_000_000;
/** Prices change at midnight UTC, and off-peak hours start on the half hour. */
const PRICE_PERIOD_MS = 30 * 60_000;
const LOOKUPS_KEPT = 10_000;
const BEDROCK_MODEL =
  /^(?:arn:aws|(?:[a-z-]+\.)?(?:anthropic|amazon|meta|mistral|cohere|deepseek|openai|qwen)\.)/;
/** Matches Ollama's API or port. Its models are free, but have the same names as priced ones. */
const OLLAMA_URL = /\/api\/chat$|:11434\//;

/** The cost of a call in US dollars, or `null` where its usage or its model's price is unknown. Offline. */
export function costOf(call: PricedCall, userPrices: UserPrices = {}): number | null {
  const { model, usage } = call;
  const billing = usage?.billing ?? {};
  if (billing.statedUsd !== undefined) return billing.statedUsd;
  if (!model || !usage) return null;
  const own = userPriceOf(model, userPrices);
  if (own) return costAt(own, usage);

  const listed = listedPrice(model, call);
  return listed && listedCost(listed, usage, billing);
}

/**
 * Gives the same sum as the price library, which a test checks. Calling the library for every call is many times
 * slower.
 */
function listedCost(listed: GenAiPrices.ModelPrice, usage: Usage, billing: Billing): number | null {
  /** In a long-context tier, every token of the call has the tier's price. */
  function rate(name: string): number | undefined {
    const price = listed[name];
    if (typeof price !== "object") return price;
    return price.tiers.findLast(({ start }) => usage.inputTokens > start)?.price ?? price.base;
  }
  // A model that is billed by the hour or by the page has no price for tokens. A free one has no prices at all.
  if (Object.keys(listed).length > 0 && rate("input_mtok") === undefined && rate("output_mtok") === undefined)
    return null;

  const input = rate("input_mtok") ?? 0;
  const output = rate("output_mtok") ?? 0;
  const cacheWrite = rate("cache_write_mtok") ?? input;
  const longWrites = Math.min(billing.units?.cache_write_1h_tokens ?? 0, usage.cacheWriteTokens);
  const reasoning = Math.min(usage.reasoningTokens, usage.outputTokens);
  const surcharges =
    (longWrites * ((rate("cache_write_1h_mtok") ?? cacheWrite) - cacheWrite)) / MILLION +
    (reasoning * ((rate("output_reasoning_mtok") ?? output) - output)) / MILLION +
    ((billing.units?.web_searches ?? 0) * (rate("web_searches_kcount") ?? 0) +
      (rate("requests_kcount") ?? 0)) /
      THOUSAND;
  return costAt({ input, output, cacheRead: rate("cache_read_mtok"), cacheWrite }, usage) + surcharges;
}

function costAt(price: Price, usage: Usage): number {
  const perMillion =
    freshInputTokens(usage) * price.input +
    usage.cacheReadTokens * (price.cacheRead ?? price.input) +
    usage.cacheWriteTokens * (price.cacheWrite ?? price.input) +
    usage.outputTokens * price.output;
  return perMillion / MILLION;
}

/** The exact name, else the name without a snapshot's date, else the longest pattern that matches. */
function userPriceOf(model: string, prices: UserPrices): Price | undefined {
  for (const name of [model, model.replace(/[-@]\d{4}-?\d{2}-?\d{2}$/, "")]) {
    if (Object.hasOwn(prices, name)) return prices[name];
  }
  const matching = Object.keys(prices).filter((pattern) => pattern.includes("*") && matches(pattern, model));
  const longest = matching.sort((a, b) => b.length - a.length)[0];
  return longest === undefined ? undefined : prices[longest];
}

function matches(pattern: string, name: string): boolean {
  const literals = pattern.split("*").map((literal) => literal.replace(/[^\w]/g, "\\$&"));
  return new RegExp(`^${literals.join(".*")}$`).test(name);
}

let loaded: typeof GenAiPrices | undefined;

/** Loaded on first use, because it is half a megabyte of data and only commands that show a cost need it. */
function library(): typeof GenAiPrices {
  loaded ??= createRequire(import.meta.url)("@pydantic/genai-prices") as typeof GenAiPrices;
  return loaded;
}

/** The name that a provider's price list has a model under. */
interface Listing {
  name: string;
  providerId: string;
}

const listings = new LRUCache<string, Listing | false>({ max: LOOKUPS_KEPT });
const listedPrices = new LRUCache<string, GenAiPrices.ModelPrice | false>({ max: LOOKUPS_KEPT });

function listedPrice(
  model: string,
  { url = "", provider, at, usage }: PricedCall,
): GenAiPrices.ModelPrice | null {
  // The price list knows providers by their HTTP addresses.
  const endpoint = url.replace(/^ws/, "http").split("?")[0] ?? "";
  const listing = remembered(listings, `${model}\n${endpoint}\n${provider}`, () =>
    findListing(model, endpoint, provider ?? ""),
  );
  if (!listing) return null;

  const { name, providerId } = listing;
  const billing = usage?.billing;
  const period = Math.floor(at.getTime() / PRICE_PERIOD_MS);
  return remembered(listedPrices, `${name}\n${providerId}\n${period}\n${billing?.serviceTier}`, () => {
    const options: GenAiPrices.PriceOptions = { providerId };
    if (!Number.isNaN(period)) options.timestamp = new Date(period * PRICE_PERIOD_MS);
    if (billing?.serviceTier) options.priceContext = { service_tier: billing.serviceTier };
    return library().calcPrice({}, name, options)?.model_price ?? null;
  });
}

/** `false` is cached for "not found", because the cache cannot hold `null`. */
function remembered<Value extends object>(
  cache: LRUCache<string, Value | false>,
  key: string,
  find: () => Value | null,
): Value | null {
  if (!cache.has(key)) cache.set(key, find() ?? false);
  return cache.get(key) || null;
}

function findListing(model: string, url: string, provider: string): Listing | null {
  if (provider === "ollama" || OLLAMA_URL.test(url)) return null;
  const { calcPrice, findProvider } = library();
  const bare = model.slice(model.lastIndexOf("/") + 1);
  const providerIds = [provider, provider.split(".")[0]].filter((id) => id !== undefined && id !== "");
  const known = [
    findProvider({ providerApiUrl: url }),
    ...providerIds.map((providerId) => findProvider({ providerId })),
  ].find((found) => found !== undefined);

  // Behind a proxy or on loopback, the provider has to be inferred from the model's name.
  const attempts: [name: string, options: GenAiPrices.PriceOptions][] = [];
  if (known) attempts.push([model, { providerId: known.id }], [bare, { providerId: known.id }]);
  if (BEDROCK_MODEL.test(model)) attempts.push([bare, { providerId: "aws" }]);
  attempts.push([model, {}]);
  if (bare !== model) attempts.push([model, { providerId: "openrouter" }], [bare, {}]);

  for (const [name, options] of attempts) {
    const found = calcPrice({}, name, options);
    if (found) return { name, providerId: found.provider.id };
  }
  return null;
}
