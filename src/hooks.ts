export { type Amounts, type Budget, budget } from "./sdk/hooks/budget.ts";
export { dispatch } from "./sdk/hooks/dispatch.ts";
export { DispatchTrace, type TraceEvent } from "./sdk/hooks/trace.ts";
export type { Call, CallResult, Hook, Verdict } from "./sdk/hooks/types.ts";
