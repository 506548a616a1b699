import { isBilledAddress } from "../providers/billed-requests.ts";
import { usageOf } from "../providers/fields.ts";
import { costOf, sumOfCosts, type UserPrices } from "../providers/prices.ts";
import { addCounts } from "../providers/usage.ts";
import type { TokenCounts, Usage } from "../tape/messages.ts";
import { sentUrl } from "./model-call.ts";
import type { Spend } from "./types.ts";
import type { ViewRecord } from "./view-record.ts";

const UNKNOWN: Spend = { model: null, usage: null, costUsd: null };

/**
 * What a provider billed for a step that is not of kind `model`: a live session, or a request that no codec reads.
 * `undefined` for every other step.
 */
export function spendOf(
  { start, response, session }: ViewRecord,
  at: Date,
  prices?: UserPrices,
): Spend | undefined {
  const isAccepted = response !== undefined && response.status < 400;
  if (start.kind === "http") {
    return isAccepted && start.method === "POST" && isBilledAddress(sentUrl(start)) ? UNKNOWN : undefined;
  }
  if (start.kind !== "websocket") return undefined;
  if (!session)
    return isAccepted && start.name.includes("/live") && isBilledAddress(start.name) ? UNKNOWN : undefined;

  const turns = session.turns();
  if (turns.length === 0) return undefined;
  const counted = turns.flatMap<TokenCounts>(({ usage }) => usage ?? []);
  const sum = counted.reduce((a, b) => addCounts(a, b), usageOf({}));
  const usage: Usage = session.isCutOff ? { ...sum, billing: { missing: "outputTokens" } } : sum;
  return {
    model: session.model,
    usage: counted.length > 0 ? usage : null,
    ...sumOfCosts(turns.map((turn) => costOf({ ...turn, url: start.name, at }, prices))),
  };
}
