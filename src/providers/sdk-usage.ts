import type { Usage } from "../tape/messages.ts";
import { fieldsOf, recordsOf } from "./fields.ts";
import { readProviderUsage, withBilling } from "./usage.ts";

/** SDKs and instrumentations reduce usage to a few counts, and often keep the provider's own object beside them. */

/** Takes what a call is billed for from the provider's own usage object, where `reported` is one. */
export function withProviderUsage(usage: Usage | null, reported: unknown): Usage | null {
  const whole = readProviderUsage(reported);
  if (!usage || !whole?.billing || whole.billing.missing) return usage;
  // The tokens of inner calls are only in the provider's own counts.
  return { ...(whole.billing.innerCalls ? whole : usage), billing: { ...usage.billing, ...whole.billing } };
}

/** Reads the AI SDK's `providerMetadata`, which has one object for each provider that handled the call. */
export function withProviderMetadata(usage: Usage | null, metadata: unknown): Usage | null {
  const { gateway, openrouter } = fieldsOf(metadata);
  let billed = usage;
  for (const own of recordsOf(Object.values(fieldsOf(metadata)))) {
    billed = withBilling(withProviderUsage(billed, own.usage ?? own.usageMetadata), {
      serviceTier: own.serviceTier,
    });
  }
  // The gateway writes its cost as text, and writes 0 where the user's own key paid.
  const stated = Number(fieldsOf(gateway).cost ?? fieldsOf(fieldsOf(openrouter).usage).cost);
  return withBilling(billed, { statedUsd: stated || undefined });
}
