import { countOf, fieldsOf, usageOf } from "../../providers/fields.ts";
import { withProviderMetadata, withProviderUsage } from "../../providers/sdk-usage.ts";
import type { Fields } from "../../providers/types.ts";
import { addCounts, withBilling, withMissing, withSavedBilling } from "../../providers/usage.ts";
import type { Usage } from "../../tape/messages.ts";
import { countsIn } from "../values.ts";
import { numberAt, structured, valueAt } from "./attributes.ts";
import { NAMES } from "./names.ts";
import type { Attributes } from "./span.ts";

/** The attributes of the counts that may have a price of their own, by their name in `Billing`. */
const UNITS = {
  input_audio_tokens: ["gen_ai.usage.audio.input_tokens", "llm.token_count.prompt_details.audio"],
  output_audio_tokens: ["gen_ai.usage.audio.output_tokens", "llm.token_count.completion_details.audio"],
  cache_audio_read_tokens: ["gen_ai.usage.audio.cache_read.input_tokens"],
  input_image_tokens: ["gen_ai.usage.image.input_tokens"],
  output_image_tokens: ["gen_ai.usage.image.output_tokens"],
  cache_image_read_tokens: ["gen_ai.usage.image.cache_read.input_tokens"],
  cache_write_1h_tokens: ["anthropic.usage.cache_creation.ephemeral_1h_input_tokens"],
};

/** A span's token counts, with cache inside input and reasoning inside output, however its sender counts. */
export function readUsage(attributes: Attributes, isEmbedding = false): Usage | null {
  const inputTokens = numberAt(attributes, NAMES.inputTokens);
  const outputTokens = numberAt(attributes, NAMES.outputTokens);
  const details = countsIn(structured(attributes.get("langfuse.observation.usage_details")));
  const bucketed = langfuseUsage(details);
  if (bucketed || (inputTokens === undefined && outputTokens === undefined)) return bucketed;

  const usage = usageOf({
    inputTokens,
    outputTokens,
    cacheReadTokens: numberAt(attributes, NAMES.cacheReadTokens),
    cacheWriteTokens: numberAt(attributes, NAMES.cacheWriteTokens),
    reasoningTokens: numberAt(attributes, NAMES.reasoningTokens),
  });
  // Some senders leave cached tokens out of the input count, or reasoning out of the output count. That is detected
  // when the part exceeds its whole, or when the total exceeds input plus output by exactly that part.
  const beside = (numberAt(attributes, NAMES.totalTokens) ?? 0) - usage.inputTokens - usage.outputTokens;
  const cached = usage.cacheReadTokens + usage.cacheWriteTokens;
  if (cached > usage.inputTokens || beside === cached) usage.inputTokens += cached;
  if (usage.reasoningTokens > usage.outputTokens || (beside === usage.reasoningTokens && beside !== cached)) {
    usage.outputTokens += usage.reasoningTokens;
  }
  // An embedding has no output to count.
  return withMissing(usage, inputTokens, isEmbedding ? 0 : outputTokens);
}

/** Adds whatever else the span says that its call is billed for: in attributes, or in the response that it holds. */
export function withSpanBilling(usage: Usage | null, attributes: Attributes): Usage | null {
  if (!usage) return null;
  const objectAt = (names: readonly string[]) => fieldsOf(structured(valueAt(attributes, names)));
  const response = objectAt(NAMES.rawOutput);
  const reported = withProviderUsage(usage, response.usage ?? response.usageMetadata);
  const named = withBilling(
    withProviderMetadata(withCompaction(reported, attributes), objectAt(NAMES.providerMetadata)),
    {
      units: Object.fromEntries(
        Object.entries(UNITS).map(([unit, names]) => [unit, numberAt(attributes, names)]),
      ),
      serviceTier: valueAt(attributes, NAMES.serviceTier) ?? response.service_tier,
    },
  );
  return withSavedBilling(named, objectAt(NAMES.billing));
}

/** The Anthropic SDK counts a call's compaction apart from the call. */
function withCompaction(usage: Usage | null, attributes: Attributes): Usage | null {
  const inputTokens = numberAt(attributes, ["anthropic.usage.compaction.input_tokens"]);
  const outputTokens = numberAt(attributes, ["anthropic.usage.compaction.output_tokens"]);
  if (!usage || usage.billing?.innerCalls || !(inputTokens || outputTokens)) return usage;
  const compaction = usageOf({ inputTokens, outputTokens });
  return withBilling(
    { ...usage, ...addCounts(usage, compaction) },
    { innerCalls: [{ model: null, usage: compaction }] },
  );
}

/** Langfuse counts each token in one bucket, named after its side, as in `input` and `input_cache_read`. */
function langfuseUsage(details: Fields): Usage | null {
  const buckets = Object.entries(details).filter(([, count]) => typeof count === "number");
  const sum = (pattern: RegExp) =>
    buckets.reduce((total, [name, count]) => total + (pattern.test(name) ? countOf(count) : 0), 0);
  if (!buckets.some(([name]) => /input|output|prompt|completion/.test(name))) return null;

  const input = sum(/^(?:input|prompt)(?:_tokens)?$/);
  const output = sum(/^(?:output|completion)(?:_tokens)?$/);
  // Older clients include the parts in `input` and `output`, which then add up to the total by themselves.
  const areWholes = input + output === sum(/^total(?:_tokens)?$/);
  const cacheReadTokens = sum(/cache_read|cached/);
  const cacheWriteTokens = sum(/cache_(?:creation|write)/);
  const cached = cacheReadTokens + cacheWriteTokens;
  // Langfuse takes a part out of `output` only if the part is named after it. A bare `reasoning_tokens` is still inside.
  const bare = sum(/^reasoning/);
  const inside = bare <= output ? bare : 0;
  const usage = usageOf({
    inputTokens: areWholes && cached <= input ? input : sum(/input|prompt|cache/),
    outputTokens: areWholes ? output : sum(/output|completion|reasoning/) - inside,
    cacheReadTokens,
    cacheWriteTokens,
    reasoningTokens: sum(/reasoning/),
  });
  const units = {
    cache_write_1h_tokens: sum(/cache.*1h/),
    input_audio_tokens: sum(/^(?:input|prompt)_audio/),
    output_audio_tokens: sum(/^(?:output|completion)_audio/),
  };
  return withBilling(usage, { units });
}

/** The price that the sender states, in US dollars. */
export function readCost(attributes: Attributes): number | undefined {
  const { total } = countsIn(structured(attributes.get("langfuse.observation.cost_details")));
  const input = numberAt(attributes, ["gen_ai.usage.input_cost"]);
  const output = numberAt(attributes, ["gen_ai.usage.output_cost"]) ?? 0;
  const summed = input === undefined ? undefined : input + output;
  return numberAt(attributes, NAMES.cost) ?? (countOf(total) || summed);
}
