import type { Usage } from "../tape/messages.ts";
import type { Totals } from "./types.ts";

const TOKEN_COUNTS = [
  "inputTokens",
  "outputTokens",
  "cacheReadTokens",
  "cacheWriteTokens",
  "reasoningTokens",
] as const;

export function totalsOf(
  steps: Iterable<{ kind: string; usage?: Usage | null; costUsd?: number | null }>,
): Totals {
  const totals: Totals = {
    modelCalls: 0,
    toolCalls: 0,
    inputTokens: null,
    outputTokens: null,
    cacheReadTokens: null,
    cacheWriteTokens: null,
    reasoningTokens: null,
    costUsd: null,
    unpricedCalls: 0,
  };
  for (const { kind, usage, costUsd } of steps) {
    if (kind === "tool") totals.toolCalls++;
    if (kind !== "model") continue;
    totals.modelCalls++;
    if (usage) for (const name of TOKEN_COUNTS) totals[name] = (totals[name] ?? 0) + (usage[name] ?? 0);
    if (typeof costUsd === "number") totals.costUsd = (totals.costUsd ?? 0) + costUsd;
    else totals.unpricedCalls++;
  }
  return totals;
}
