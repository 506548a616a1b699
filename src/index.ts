import { installBoundaries } from "./node/install.ts";

export type { RunDiff, RunSummary, Totals } from "./analysis/types.ts";
export type { Divergence } from "./base/divergence.ts";
export { RetakeError } from "./base/errors.ts";
export {
  type ForkOptions,
  fork,
  type RecordOptions,
  type ReplayOptions,
  type RunResult,
  record,
  replay,
} from "./launch/function/library.ts";
export { flush, recorded } from "./launch/requests/recorded.ts";
export { type Decision, decide } from "./sdk/decisions/decide.ts";
export { DecisionLog } from "./sdk/decisions/log.ts";
export { emit } from "./sdk/events/bus.ts";
export { type RunNode, runTree } from "./sdk/events/run-tree.ts";
export { subscribe } from "./sdk/events/subscribe.ts";
export { currentRunId, label, score } from "./sdk/labels.ts";
export { step, tool } from "./sdk/tool.ts";
export { diffRuns, type InspectedRun, inspectRun, listRuns, type Turn } from "./services/inspect.ts";
export type { Envelope, TypedEvent } from "./tape/envelope.ts";
export type { Message, Usage } from "./tape/messages.ts";

// An SDK client keeps the `fetch` that it finds when it is made, which may be long before `record()` is called.
installBoundaries();
