export { type Amounts, type Budget, budget } from "./hooks/budget.ts";
export { dispatch } from "./hooks/dispatch.ts";
export { DispatchTrace, type TraceEvent } from "./hooks/trace.ts";
export type { Call, CallResult, Hook, Verdict } from "./hooks/types.ts";
