import { installBoundaries } from "./runtime/install.ts";

export { type Decision, decide } from "./decisions/decide.ts";
export { DecisionLog } from "./decisions/log.ts";
export { emit } from "./events/bus.ts";
export type { Divergence } from "./events/divergence.ts";
export type { Envelope, TypedEvent } from "./events/envelope.ts";
export { RetakeError } from "./events/errors.ts";
export type { Message, Usage } from "./events/messages.ts";
export { type RunNode, runTree } from "./events/run-tree.ts";
export { subscribe } from "./hooks/subscribe.ts";
export { diffRuns, type InspectedRun, inspectRun, listRuns, type Turn } from "./inspect/runs.ts";
export type { RunDiff, RunSummary, Totals } from "./inspect/types.ts";
export {
  type ForkOptions,
  fork,
  type RecordOptions,
  type ReplayOptions,
  type RunResult,
  record,
  replay,
} from "./launch/in-process.ts";
export { step, tool } from "./runtime/tool.ts";

// An SDK client keeps the `fetch` that it finds when it is made, which may be long before `record()` is called.
installBoundaries();
