import { callSafely } from "../../base/warn.ts";
import { costOf, type PricedCall, type UserPrices } from "../../providers/prices.ts";
import { loadConfigForRecording } from "../../storage/config.ts";
import type { Usage } from "../../tape/messages.ts";
import { type Hook, hookName, type ModelSpend } from "./types.ts";

let userPrices: UserPrices | undefined;

/** Calls each hook's `spend` for one model call. */
export function reportSpend(hooks: readonly Hook[], call: Omit<PricedCall, "at"> & { usage: Usage }): void {
  const spend = {
    model: call.model,
    usage: call.usage,
    // The price list is large, so it is loaded only if a hook reads the cost.
    get costUsd() {
      userPrices ??= loadConfigForRecording()?.prices ?? {};
      return costOf({ ...call, at: new Date(performance.timeOrigin) }, userPrices).costUsd;
    },
  };
  tellSpend(hooks, spend);
}

export function tellSpend(hooks: readonly Hook[], spend: ModelSpend): void {
  for (const [index, hook] of hooks.entries()) {
    callSafely(`spend of "${hookName(hook, index)}" failed`, () => hook.spend?.(spend));
  }
}
