import type { Billing, TokenCounts, Usage } from "../tape/messages.ts";
import { freshInputTokens } from "./frames.ts";
import { isRegionalUrl } from "./hosts.ts";
import { fastRatesOf, type Listing, librarySum, listingOf, type Rates, ratesOf } from "./price-list.ts";
import { addCounts } from "./usage.ts";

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
  /** The cost that an imported log states. */
  statedUsd?: number | undefined;
}

export interface Cost {
  /** `null` where the usage or the model's price is unknown. */
  costUsd: number | null;
  /** The call was also billed for something that has no known price. */
  costIsLowerBound?: true;
}

/** The rates that apply to one call. `areExact` is false where a surcharge on them is unknown. */
interface CallRates {
  rates: Rates;
  areExact: boolean;
  /** True if a modality that has no rate of its own is known to cost as much as text. */
  coversMedia: boolean;
}

const THOUSAND = 1000;
const MILLION = 1_000_000;
/** The tiers that cost at least the ordinary price. Any other may cost less. */
const DEARER_TIERS = new Set(["priority", "fast"]);
/** What Anthropic, OpenAI and Claude on Vertex AI charge to stay in one region. The price list has no rate for it. */
const REGIONAL_FACTOR = 1.1;
/** The models from before regional addresses cost more: GPT before 5.4, Claude before 4.5, and Gemini before 3. */
const SAME_IN_EVERY_REGION =
  /gemini-[12]|claude-3|claude-\w+-4(?:-[01])?(?:$|[-@]\d{8})|gpt-[34]|gpt-5(?:\.[1-3])?(?:$|-)|^o\d|embedding/;
/** These bill a grounded prompt once, however many searches it ran. */
const ONE_SEARCH_PER_CALL = /gemini-[12]/;
/** Images and video in a prompt are turned into tokens that cost as much as text, unless they have a rate. */
const BILLED_AS_TEXT = /^(?:input|cache)_(?:image|video)_|^output_citation_/;

/** A cost that the provider or a log states stands. Any other comes from the user's prices, or else the bundled list. */
export function costOf(call: PricedCall, userPrices: UserPrices = {}): Cost {
  const { usage } = call;
  const {
    innerCalls = [],
    statedUsd,
    statedIsLowerBound,
    missing,
    serviceTier,
    speed,
    region,
  } = usage?.billing ?? {};
  const stated = call.statedUsd ?? statedUsd;
  if (stated !== undefined) return cost(stated, !statedIsLowerBound);
  if (!usage) return { costUsd: null };

  const counts = innerCalls.reduce<TokenCounts>((rest, inner) => addCounts(rest, inner.usage, -1), usage);
  const own = modelCost(call, { ...usage, ...counts }, userPrices);
  if (own.costUsd === null) return own;
  const others = innerCalls.map((inner) => {
    const model = inner.model ?? call.model;
    const billing = {
      ...inner.usage.billing,
      serviceTier,
      region,
      speed: model === call.model ? speed : undefined,
    };
    return modelCost({ ...call, model }, { ...inner.usage, billing }, userPrices);
  });
  const total = sumOfCosts([own, ...others]);
  return missing ? cost(total.costUsd, false) : total;
}

/** The sum of what is known, which is a lower bound unless every cost is exact. */
export function sumOfCosts(costs: readonly Cost[]): Cost {
  const known = costs.flatMap(({ costUsd }) => costUsd ?? []);
  const sum = known.length > 0 || costs.length === 0 ? known.reduce((a, b) => a + b, 0) : null;
  return cost(sum, costs.every(isExact));
}

export function isExact({ costUsd, costIsLowerBound }: Partial<Cost>): boolean {
  return typeof costUsd === "number" && !costIsLowerBound;
}

function cost(costUsd: number | null, isWhole: boolean): Cost {
  return isWhole || costUsd === null ? { costUsd } : { costUsd, costIsLowerBound: true };
}

/** The cost of what one model did, without inner calls. */
function modelCost(call: PricedCall, usage: Usage, userPrices: UserPrices): Cost {
  const { model, url = "", provider, at } = call;
  if (!model) return { costUsd: null };
  const billing = { ...usage.billing };
  if (isRegionalUrl(url) && !SAME_IN_EVERY_REGION.test(model)) billing.region ??= "regional";
  const own = userPriceOf(model, userPrices);
  const listing = own ? null : listingOf(model, url, provider ?? "");
  const found = own ? userRates(own, billing) : listing && listedRates(listing, billing, at);
  if (!found) return { costUsd: null };

  const { rates, areExact, coversMedia } = found;
  if (Object.values(rates).every((rate) => !rate)) return { costUsd: 0 };
  // A model that is billed by the hour or by the page has no price for tokens.
  if (rates.input_mtok === undefined && rates.output_mtok === undefined) return { costUsd: null };

  const units = { ...billing.units };
  if (units.web_searches && ONE_SEARCH_PER_CALL.test(model)) units.web_searches = 1;
  const names = Object.keys(units);
  const unrated = names.filter((name) => rates[rateName(name)] === undefined);
  const isCovered = (name: string) =>
    BILLED_AS_TEXT.test(name) || (coversMedia && /audio|image|video/.test(name));
  const sum =
    unrated.length < names.length
      ? librarySum(rates, libraryCounts(rates, usage, units))
      : plainSum(rates, usage);
  return cost(sum ?? plainSum(rates, usage), sum !== null && areExact && unrated.every(isCovered));
}

function userRates({ input, output, cacheRead, cacheWrite }: Price, billing: Billing): CallRates {
  const rates = {
    input_mtok: input,
    output_mtok: output,
    cache_read_mtok: cacheRead,
    cache_write_mtok: cacheWrite,
  };
  const isDearer = DEARER_TIERS.has(billing.serviceTier ?? "") || billing.speed !== undefined;
  return { rates, areExact: !isDearer, coversMedia: false };
}

function listedRates(listing: Listing, { serviceTier, speed, region }: Billing, at: Date): CallRates | null {
  const ordinary = ratesOf(listing, at);
  const inTier = ratesOf(listing, at, serviceTier);
  if (!ordinary || (!inTier && !DEARER_TIERS.has(serviceTier ?? ""))) return null;

  const fast =
    speed === "fast" ? baseInputRate(fastRatesOf(listing, at)) / baseInputRate(ordinary) : Number.NaN;
  const factors = [inTier ? 1 : Number.NaN, speed === undefined ? 1 : fast, regionFactor(listing, region)];
  const known = factors.filter(Number.isFinite);
  return {
    rates: withTokenRatesTimes(
      inTier ?? ordinary,
      known.reduce((a, b) => a * b, 1),
    ),
    areExact: known.length === factors.length,
    coversMedia: listing.providerId === "google",
  };
}

/** `NaN` where the surcharge is unknown. */
function regionFactor({ name, providerId }: Listing, region: string | undefined): number {
  if (region === undefined) return 1;
  const isKnown =
    region === "regional"
      ? /claude|gpt-(?:5\.|[6-9])/.test(name)
      : region === "us" && providerId === "anthropic";
  return isKnown ? REGIONAL_FACTOR : Number.NaN;
}

function baseInputRate(rates: Rates | null): number {
  const rate = rates?.input_mtok ?? Number.NaN;
  return typeof rate === "object" ? rate.base : rate;
}

function withTokenRatesTimes(rates: Rates, factor: number): Rates {
  if (factor === 1) return rates;
  const scaled = Object.entries(rates).map(([name, rate]) => {
    if (rate === undefined || !name.endsWith("_mtok")) return [name, rate];
    if (typeof rate === "number") return [name, rate * factor];
    const tiers = rate.tiers.map(({ start, price }) => ({ start, price: price * factor }));
    return [name, { base: rate.base * factor, tiers }];
  });
  return Object.fromEntries(scaled);
}

function rateName(unit: string): string {
  return unit.endsWith("_tokens") ? unit.replace(/tokens$/, "mtok") : `${unit}_kcount`;
}

/** A count for each rate. The library refuses to guess one that is absent, and warns of any that it does not know. */
function libraryCounts(
  rates: Rates,
  usage: TokenCounts,
  units: Record<string, number>,
): Record<string, number> {
  const counts: Record<string, number> = {
    ...units,
    input_tokens: usage.inputTokens,
    output_tokens: usage.outputTokens,
    cache_read_tokens: usage.cacheReadTokens,
    cache_write_tokens: usage.cacheWriteTokens,
    output_reasoning_tokens: usage.reasoningTokens,
  };
  const rated = Object.keys(rates)
    .filter((name) => /_(?:mtok|kcount)$/.test(name) && name !== "requests_kcount")
    .map((name) => name.replace(/mtok$/, "tokens").replace(/_kcount$/, ""));
  return Object.fromEntries(rated.map((name) => [name, counts[name] ?? 0]));
}

/**
 * Fast path for a call with nothing but the five token counts. It gives the same sum as the price library, which a
 * test checks, and is many times faster.
 */
function plainSum(rates: Rates, usage: TokenCounts): number {
  /** In a long-context tier, every token of the call has the tier's price. */
  function rate(name: string): number | undefined {
    const price = rates[name];
    if (typeof price !== "object") return price;
    return price.tiers.findLast(({ start }) => usage.inputTokens > start)?.price ?? price.base;
  }
  const input = rate("input_mtok") ?? 0;
  const output = rate("output_mtok") ?? 0;
  const reasoning = Math.min(usage.reasoningTokens, usage.outputTokens);
  const perMillion =
    freshInputTokens(usage) * input +
    usage.cacheReadTokens * (rate("cache_read_mtok") ?? input) +
    usage.cacheWriteTokens * (rate("cache_write_mtok") ?? input) +
    usage.outputTokens * output +
    reasoning * ((rate("output_reasoning_mtok") ?? output) - output);
  return perMillion / MILLION + (rate("requests_kcount") ?? 0) / THOUSAND;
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
