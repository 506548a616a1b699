import { existsSync } from "node:fs";
import { writeFileAtomically } from "../../base/atomic-write.ts";
import { RetakeError } from "../../base/errors.ts";
import { canonicalJson, isRecord } from "../../base/json.ts";
import { record } from "../../launch/function/library.ts";
import { activeRun } from "../../sdk/host.ts";
import { readJsonObject } from "../../storage/store.ts";
import { compareTraces, type TraceChange, type TraceStatus } from "./compare-traces.ts";
import { HOW_TO_UPDATE, mustWrite } from "./files.ts";
import { whenClosed, withScratchStore } from "./scratch-store.ts";
import { readToolTrace, type ToolTrace, type TraceOptions } from "./tool-trace.ts";

/**
 * How a trace is compared with its snapshot.
 *
 * @example
 * const strict: SnapshotOptions = { failOn: ["REGRESSION", "TOOLS_CHANGED", "TOOLS_REORDERED", "OUTPUT_DRIFT"] };
 * assertToolSnapshot(trace, "late order", strict);
 */
export interface SnapshotOptions {
  /** The statuses that fail, in place of `REGRESSION`, `TOOLS_CHANGED` and `TOOLS_REORDERED`. */
  failOn?: readonly TraceStatus[] | undefined;
  /** Rewrites the snapshot, as `RETAKE_UPDATE=1` does for every test. Neither has any effect in CI. */
  update?: boolean | undefined;
}

/**
 * How a trace differed from the snapshot at `path`.
 *
 * @example
 * const { status, changes }: SnapshotResult = assertToolSnapshot(trace, "late order");
 * if (status === "OUTPUT_DRIFT") console.warn(changes);
 */
export interface SnapshotResult {
  status: TraceStatus | "CREATED" | "UPDATED";
  changes: TraceChange[];
  path: string;
}

const FAILING: readonly TraceStatus[] = ["REGRESSION", "TOOLS_CHANGED", "TOOLS_REORDERED"];
const STATUSES: readonly TraceStatus[] = [...FAILING, "OUTPUT_DRIFT", "PASSED"];

/** Runs `work` for real, and returns its tool calls. An error that `work` throws goes in the trace. */
export function traceFunction(work: () => unknown, options: TraceOptions): Promise<ToolTrace> {
  if (activeRun()) {
    throw new RetakeError(
      "bad_usage",
      "traceTools(fn) cannot run inside a recording or replay. Give it that run's tape.",
    );
  }
  return withScratchStore(async (store) => {
    const failure = await record({ dir: store.dir }, work).catch((error: unknown) => error);
    const [id] = store.ids();
    // Without a tape, the recording failed to start, and the error did not come from `work`.
    if (id === undefined) throw failure;
    await whenClosed(store, id);
    return readToolTrace(store, id, options);
  });
}

/** Compares `trace` with the snapshot at `path`, or writes it there if the file is missing or is to be updated. */
export function checkSnapshot(
  trace: ToolTrace,
  path: string,
  { failOn = FAILING, update }: SnapshotOptions,
): { result: SnapshotResult; passed: boolean } {
  if (!isTrace(trace)) {
    throw new RetakeError("bad_usage", "A tool snapshot is taken of a trace, as from `await traceTools(fn)`");
  }
  const unknown = failOn.find((status) => !STATUSES.includes(status));
  if (unknown) throw new RetakeError("bad_usage", `failOn takes ${STATUSES.join(", ")}, and not ${unknown}`);

  const exists = existsSync(path);
  if (mustWrite(path, exists, update)) {
    writeFileAtomically(path, `${canonicalJson(trace, 2)}\n`);
    return { result: { status: exists ? "UPDATED" : "CREATED", changes: [], path }, passed: true };
  }
  const snapshot = readJsonObject(path);
  if (!isTrace(snapshot)) {
    throw new RetakeError("bad_input", `${path} is not a tool snapshot. ${HOW_TO_UPDATE}`);
  }
  const { status, changes } = compareTraces(snapshot, trace);
  return { result: { status, changes, path }, passed: !failOn.includes(status) };
}

function isTrace(value: unknown): value is ToolTrace {
  return isRecord(value) && value.version === 1 && Array.isArray(value.tools) && value.tools.every(isRecord);
}
