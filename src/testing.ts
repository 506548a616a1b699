import { installBoundaries } from "./node/install.ts";

export type { Score, SuiteResult } from "./services/suite.ts";
export type { ToolTrace } from "./services/tool-trace.ts";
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
