import { isExact } from "../providers/prices.ts";
import { knownCounts } from "../providers/usage.ts";
import type { TapeHeader } from "../tape/events.ts";
import type { OutlineRow, Spend, Totals } from "./types.ts";

const TOKEN_COUNTS = [
  "inputTokens",
  "outputTokens",
  "cacheReadTokens",
  "cacheWriteTokens",
  "reasoningTokens",
] as const;

/** How SDKs and agents start the message of an HTTP error, where a log has no field for the status. */
const STATUS_IN_MESSAGE = /^(?:API Error: |Error code: )?([45]\d\d) /;
/** Timeouts and a gateway's failures, behind which the model may have run. */
const MAY_BE_BILLED = new Set([408, 499, 502, 504, 520, 524]);

type Step = { kind: string } & Partial<Spend & Pick<OutlineRow, "httpStatus" | "error">>;

/** True for a step of kind `model`, and for a step of another kind that a model provider billed. */
export function isModelCall({ kind, costUsd }: Step): boolean {
  return kind === "model" || costUsd !== undefined;
}

/** True for a call that the provider answered with an HTTP error, and so did not bill. */
export function isRefused({ usage, costUsd, httpStatus, error }: Step): boolean {
  if (usage || typeof costUsd === "number") return false;
  const status = httpStatus ?? Number(STATUS_IN_MESSAGE.exec(error?.message ?? "")?.[1]);
  return status >= 400 && !MAY_BE_BILLED.has(status);
}

/** True for a step that an imported log copied from another log, whose run counts it. */
export function isCountedElsewhere({ origin }: TapeHeader, { reused }: { reused?: true }): boolean {
  return origin !== undefined && reused === true;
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
    if (isRefused(step)) continue;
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
