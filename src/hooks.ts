export { type Amounts, type Budget, type BudgetOptions, budget } from "./hooks/budget.ts";
export { type DispatchOptions, dispatch } from "./hooks/dispatch.ts";
export { DispatchTrace, type TraceEvent } from "./hooks/trace.ts";
export type { Call, CallResult, Hook, ModelSpend, Outcome, Settled, Verdict } from "./hooks/types.ts";
