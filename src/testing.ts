import { installBoundaries } from "./runtime/install.ts";

export type { Score, SuiteResult } from "./experiments/suite.ts";
export type { ToolTrace } from "./experiments/tool-trace.ts";
export { runSuite, type ScoredRun, SuiteBlocked } from "./testing/run-suite.ts";
export {
  assertToolSnapshot,
  matchers,
  type SnapshotOptions,
  type SnapshotResult,
  ToolSnapshotMismatch,
  traceTools,
} from "./testing/tool-snapshot.ts";
export { withTape } from "./testing/with-tape.ts";

// An SDK client keeps the `fetch` that it finds when it is made, which may be long before its test runs.
installBoundaries();
