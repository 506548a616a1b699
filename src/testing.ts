import { installBoundaries } from "./node/install.ts";

export type { SnapshotOptions, SnapshotResult } from "./services/snapshots/tool-snapshot.ts";
export type { ToolTrace } from "./services/snapshots/tool-trace.ts";
export type { ScoredRun } from "./services/suites/function-suite.ts";
export type { Score, SuiteResult } from "./services/suites/suite.ts";
export { runSuite, SuiteBlocked } from "./testing/run-suite.ts";
export { assertToolSnapshot, matchers, ToolSnapshotMismatch, traceTools } from "./testing/tool-snapshot.ts";
export { withTape } from "./testing/with-tape.ts";

// An SDK client keeps the `fetch` that it finds when it is made, which may be long before its test runs.
installBoundaries();
