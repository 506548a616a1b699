import { countOf, usageOf } from "../../providers/fields.ts";
import type { Fields } from "../../providers/types.ts";
import type { Usage } from "../../tape/messages.ts";
import { countsIn } from "../values.ts";
import { numberAt, structured } from "./attributes.ts";
import { NAMES } from "./names.ts";
import type { Attributes } from "./span.ts";

/** A span's token counts, with cache inside input and reasoning inside output, however its sender counts. */
export function readUsage(attributes: Attributes): Usage | null {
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
  return usage;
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
  return usageOf({
    inputTokens: areWholes && cached <= input ? input : sum(/input|prompt|cache/),
    outputTokens: areWholes ? output : sum(/output|completion|reasoning/),
    cacheReadTokens,
    cacheWriteTokens,
    reasoningTokens: sum(/reasoning/),
  });
}

/** The price that the sender states, in US dollars. */
export function readCost(attributes: Attributes): number | undefined {
  const { total } = countsIn(structured(attributes.get("langfuse.observation.cost_details")));
  const input = numberAt(attributes, ["gen_ai.usage.input_cost"]);
  const output = numberAt(attributes, ["gen_ai.usage.output_cost"]) ?? 0;
  const summed = input === undefined ? undefined : input + output;
  return numberAt(attributes, NAMES.cost) ?? (countOf(total) || summed);
}
