import { isExact } from "../providers/prices.ts";
import { knownCounts } from "../providers/usage.ts";
import type { Spend, Totals } from "./types.ts";

const TOKEN_COUNTS = [
  "inputTokens",
  "outputTokens",
  "cacheReadTokens",
  "cacheWriteTokens",
  "reasoningTokens",
] as const;

type Step = { kind: string } & Partial<Spend>;

/** True for a step of kind `model`, and for a step of another kind that a model provider billed. */
export function isModelCall({ kind, costUsd }: Step): boolean {
  return kind === "model" || costUsd !== undefined;
}

export function totalsOf(steps: Iterable<Step>): Totals {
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
    uncountedCalls: 0,
  };
  for (const step of steps) {
    if (step.kind === "tool") totals.toolCalls++;
    if (!isModelCall(step)) continue;
    totals.modelCalls++;
    const counts = knownCounts(step.usage);
    for (const name of TOKEN_COUNTS) {
      if (counts[name] !== undefined) totals[name] = (totals[name] ?? 0) + counts[name];
    }
    if (typeof step.costUsd === "number") totals.costUsd = (totals.costUsd ?? 0) + step.costUsd;
    if (!isExact(step)) totals.unpricedCalls++;
    if (counts.inputTokens === undefined || counts.outputTokens === undefined) totals.uncountedCalls++;
  }
  return totals;
}
