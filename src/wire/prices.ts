import { createRequire } from "node:module";
import type * as GenAiPrices from "@pydantic/genai-prices";
import type { Usage } from "../events/messages.ts";
import { freshInputTokens } from "./frames.ts";
import type { Billing } from "./types.ts";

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
  billing?: Billing | undefined;
}

const MILLION = 1_000_000;
const LOOKUPS_KEPT = 10_000;
const BEDROCK_MODEL =
  /^(?:arn:aws|(?:[a-z-]+\.)?(?:anthropic|amazon|meta|mistral|cohere|deepseek|openai|qwen)\.)/;

/** The cost of a call in US dollars, or `null` where its usage or its model's price is unknown. Offline. */
export function costOf(call: PricedCall, userPrices: UserPrices = {}): number | null {
  const { model, usage, billing = {} } = call;
  if (!model || !usage) return null;
  const own = userPriceOf(model, userPrices);
  if (own) return costAt(own, usage);

  const listing = listingOf(model, call);
  if (!listing) return null;
  const counts = {
    // Some gateways report parts that are larger than their whole, which the calculator refuses.
    input_tokens: Math.max(usage.inputTokens, usage.cacheReadTokens + usage.cacheWriteTokens),
    output_tokens: usage.outputTokens,
    cache_read_tokens: usage.cacheReadTokens,
    cache_write_tokens: usage.cacheWriteTokens,
    cache_write_1h_tokens: Math.min(billing.longCacheWriteTokens ?? 0, usage.cacheWriteTokens),
    output_reasoning_tokens: Math.min(usage.reasoningTokens, usage.outputTokens),
    web_searches: billing.webSearches ?? 0,
  };
  const options: GenAiPrices.PriceOptions = { provider: listing.provider };
  if (!Number.isNaN(call.at.getTime())) options.timestamp = call.at;
  if (billing.serviceTier) options.priceContext = { service_tier: billing.serviceTier };
  try {
    return library().calcPrice(counts, listing.name, options)?.total_price ?? null;
  } catch {
    return null;
  }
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

/** Half a megabyte of data, which only commands that show a cost should wait for. */
function library(): typeof GenAiPrices {
  loaded ??= createRequire(import.meta.url)("@pydantic/genai-prices") as typeof GenAiPrices;
  return loaded;
}

/** A provider cut down to the one model, so that pricing a call searches nothing. */
interface Listing {
  name: string;
  provider: GenAiPrices.Provider;
}

const listings = new Map<string, Listing | null>();

function listingOf(model: string, { url = "", provider }: PricedCall): Listing | null {
  const endpoint = url.split("?")[0] ?? "";
  const key = `${model}\n${endpoint}\n${provider ?? ""}`;
  let listing = listings.get(key);
  if (listing === undefined) {
    if (listings.size >= LOOKUPS_KEPT) listings.clear();
    listing = findListing(model, endpoint, provider ?? "");
    listings.set(key, listing);
  }
  return listing;
}

function findListing(model: string, url: string, provider: string): Listing | null {
  const { calcPrice, findProvider } = library();
  const bare = model.slice(model.lastIndexOf("/") + 1);
  const providerIds = [provider, provider.split(".")[0]].filter((id) => id !== undefined && id !== "");
  const known = [
    findProvider({ providerApiUrl: url }),
    ...providerIds.map((providerId) => findProvider({ providerId })),
  ].find((found) => found !== undefined);

  // Behind a proxy or on loopback, the name alone has to say whose price applies.
  const attempts: [name: string, options: GenAiPrices.PriceOptions][] = [];
  if (known) attempts.push([model, { providerId: known.id }], [bare, { providerId: known.id }]);
  if (BEDROCK_MODEL.test(model)) attempts.push([bare, { providerId: "aws" }]);
  attempts.push([model, {}]);
  if (bare !== model) attempts.push([model, { providerId: "openrouter" }], [bare, {}]);

  for (const [name, options] of attempts) {
    const found = calcPrice({}, name, options);
    if (!found) continue;
    const only = { ...found.model, match: { starts_with: "" } };
    return { name, provider: { ...found.provider, models: [only] } };
  }
  return null;
}
