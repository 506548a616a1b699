import { createRequire } from "node:module";
import type * as GenAiPrices from "@pydantic/genai-prices";
import { LRUCache } from "lru-cache";
import { isOllamaUrl } from "./hosts.ts";

/** Finds a model's rates in the bundled price list. Offline. */

/** Prices by unit, such as `input_mtok` for a million input tokens and `web_searches_kcount` for a thousand searches. */
export type Rates = GenAiPrices.ModelPrice;

/** The name that a provider's price list has a model under. */
export interface Listing {
  name: string;
  providerId: string;
}

/** Prices change at midnight UTC, and off-peak hours start on the half hour. */
const PRICE_PERIOD_MS = 30 * 60_000;
const LOOKUPS_KEPT = 10_000;
const BEDROCK_MODEL =
  /^(?:arn:aws|(?:[a-z-]+\.)?(?:anthropic|amazon|meta|mistral|cohere|deepseek|openai|qwen)\.)/;

const listings = new LRUCache<string, Listing | false>({ max: LOOKUPS_KEPT });
const rates = new LRUCache<string, Rates | false>({ max: LOOKUPS_KEPT });
let loaded: typeof GenAiPrices | undefined;

/** Loaded on first use, because it is half a megabyte of data and only commands that show a cost need it. */
function library(): typeof GenAiPrices {
  loaded ??= createRequire(import.meta.url)("@pydantic/genai-prices") as typeof GenAiPrices;
  return loaded;
}

export function listingOf(model: string, url: string, provider: string): Listing | null {
  // The price list knows providers by their HTTP addresses.
  const endpoint = url.replace(/^ws/, "http").split("?")[0] ?? "";
  return remembered(listings, `${model}\n${endpoint}\n${provider}`, () =>
    findListing(model, endpoint, provider),
  );
}

/** `null` where a tier is given for which the list has no rates of its own. */
export function ratesOf({ name, providerId }: Listing, at: Date, tier?: string): Rates | null {
  const period = Math.floor(at.getTime() / PRICE_PERIOD_MS);
  return remembered(rates, `${name}\n${providerId}\n${period}\n${tier}`, () => {
    const options: GenAiPrices.PriceOptions = { providerId };
    if (!Number.isNaN(period)) options.timestamp = new Date(period * PRICE_PERIOD_MS);
    const ordinary = library().calcPrice({}, name, options)?.model_price ?? null;
    if (tier === undefined) return ordinary;

    // Google's flex tier has its batch prices.
    const isBatch = tier === "batch" || (tier === "flex" && providerId === "google");
    const priceContext: GenAiPrices.PriceContext = isBatch ? { processing: "batch" } : { service_tier: tier };
    const inTier = library().calcPrice({}, name, { ...options, priceContext })?.model_price ?? null;
    return JSON.stringify(inTier) === JSON.stringify(ordinary) ? null : inTier;
  });
}

/** The list has Claude's fast mode only as OpenRouter's models, which cost what Anthropic charges. */
export function fastRatesOf({ name }: Listing, at: Date): Rates | null {
  const [, family, major, minor] = /claude-([a-z]+)-(\d+)(?:[-.](\d)\b)?/.exec(name) ?? [];
  if (family === undefined) return null;
  const id = `anthropic/claude-${family}-${major}${minor ? `.${minor}` : ""}-fast`;
  const listing = remembered(listings, id, () => {
    const isListed = library().calcPrice({}, id, { providerId: "openrouter" })?.model.id === id;
    return isListed ? { name: id, providerId: "openrouter" } : null;
  });
  return listing && ratesOf(listing, at);
}

/** The library's sum for `counts` at these rates. `null` where it refuses them, as when a part exceeds its whole. */
export function librarySum(prices: Rates, counts: GenAiPrices.Usage): number | null {
  const id = "priced";
  const provider = { id, name: id, api_pattern: "", models: [{ id, match: { equals: id }, prices }] };
  try {
    return library().calcPrice(counts, id, { provider })?.total_price ?? null;
  } catch {
    return null;
  }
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
  // Ollama's models are free, but have the same names as priced ones.
  if (provider === "ollama" || isOllamaUrl(url)) return null;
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
