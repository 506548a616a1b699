import { installBoundaries } from "./runtime/install.ts";

export type { CaseResult, Gate, Score, SuiteResult } from "./experiments/suite.ts";
export type { ToolTrace, TracedCall } from "./experiments/tool-trace.ts";
export {
  compareTraces,
  type TraceChange,
  type TraceComparison,
  type TraceStatus,
} from "./testing/compare-traces.ts";
export {
  runSuite,
  type ScoredRun,
  SuiteBlocked,
  type SuiteCase,
  type SuiteOptions,
} from "./testing/run-suite.ts";
export {
  assertToolSnapshot,
  matchers,
  type SnapshotOptions,
  type SnapshotResult,
  ToolSnapshotMismatch,
  traceTools,
} from "./testing/tool-snapshot.ts";
export { type TapeOptions, withTape } from "./testing/with-tape.ts";

// An SDK client keeps the `fetch` that it finds when it is made, which may be long before its test runs.
installBoundaries();
