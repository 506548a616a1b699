import { existsSync } from "node:fs";
import { RetakeError } from "../base/errors.ts";
import { canonicalJson, isRecord } from "../base/json.ts";
import { record } from "../launch/in-process.ts";
import { activeRun } from "../sdk/host.ts";
import { compareTraces, type TraceChange, type TraceStatus } from "../services/snapshots/compare-traces.ts";
import { whenClosed, withScratchStore } from "../services/snapshots/scratch-store.ts";
import { readToolTrace, type ToolTrace, type TraceOptions } from "../services/snapshots/tool-trace.ts";
import { readJsonObject, Store, type StoreOption } from "../storage/store.ts";
import { callerOf, fileFor, HOW_TO_UPDATE, mustWrite, writeWhole } from "./files.ts";

export interface SnapshotOptions {
  /** The statuses that fail, in place of `REGRESSION`, `TOOLS_CHANGED` and `TOOLS_REORDERED`. */
  failOn?: readonly TraceStatus[] | undefined;
  /** Rewrites the snapshot, as `RETAKE_UPDATE=1` does for every test. Neither has any effect in CI. */
  update?: boolean | undefined;
}

export interface SnapshotResult {
  status: TraceStatus | "CREATED" | "UPDATED";
  changes: TraceChange[];
  path: string;
}

export class ToolSnapshotMismatch extends Error {
  override readonly name = "ToolSnapshotMismatch";
  readonly status: SnapshotResult["status"];
  readonly changes: TraceChange[];

  constructor({ status, changes, path }: SnapshotResult) {
    const lines = changes.map(
      ({ path, from, to }) => `${path}\n- ${canonicalJson(from)}\n+ ${canonicalJson(to)}`,
    );
    super([`${status}: the tool calls differ from ${path}`, ...lines, HOW_TO_UPDATE].join("\n"));
    this.status = status;
    this.changes = changes;
  }
}

const EXTENSION = ".json";
const FAILING: readonly TraceStatus[] = ["REGRESSION", "TOOLS_CHANGED", "TOOLS_REORDERED"];
const STATUSES: readonly TraceStatus[] = [...FAILING, "OUTPUT_DRIFT", "PASSED"];

/** The tool calls of a function, which is run for real, or of a stored run or tape. What it throws is in the trace. */
export async function traceTools(
  source: string | (() => unknown),
  options: TraceOptions & StoreOption = {},
): Promise<ToolTrace> {
  if (typeof source === "string") return readToolTrace(new Store(options), source, options);
  if (activeRun()) {
    throw new RetakeError(
      "bad_usage",
      "traceTools(fn) cannot run inside a recording or replay. Give it that run's tape.",
    );
  }
  return withScratchStore(async (store) => {
    const failure = await record({ dir: store.dir }, source).catch((error: unknown) => error);
    const [id] = store.ids();
    // Nothing was recorded, so the fault is not the function's.
    if (id === undefined) throw failure;
    await whenClosed(store, id);
    return readToolTrace(store, id, options);
  });
}

/** Compares a trace with the snapshot `name`, which is written if there is none. Throws `ToolSnapshotMismatch`. */
export function assertToolSnapshot(
  trace: ToolTrace,
  name: string,
  options: SnapshotOptions = {},
): SnapshotResult {
  return matchSnapshot(trace, fileFor(name, EXTENSION, callerOf(assertToolSnapshot)), options);
}

/** What Vitest and Jest both tell a matcher. */
interface MatcherContext {
  isNot?: boolean | undefined;
  testPath?: string | undefined;
  currentTestName?: string | undefined;
}

const matchedPaths = new Set<string>();

/** For `expect.extend` in Vitest and Jest. A snapshot is named after its test, unless it is given a `name`. */
export const matchers = {
  toMatchToolSnapshot(
    this: MatcherContext,
    trace: ToolTrace,
    options: SnapshotOptions & { name?: string } = {},
  ) {
    if (this.isNot) throw new RetakeError("bad_usage", "toMatchToolSnapshot cannot be used with `not`");
    const path = fileFor(options.name ?? this.currentTestName ?? "", EXTENSION, this.testPath);
    const advice = matchedPaths.has(path) ? "\nA second snapshot in one test needs its own { name }." : "";
    matchedPaths.add(path);
    try {
      const { status } = matchSnapshot(trace, path, options);
      return { pass: true, message: () => status };
    } catch (error) {
      if (!(error instanceof ToolSnapshotMismatch)) throw error;
      return { pass: false, message: () => error.message + advice };
    }
  },
};

function matchSnapshot(
  trace: ToolTrace,
  path: string,
  { failOn = FAILING, update }: SnapshotOptions,
): SnapshotResult {
  if (!isTrace(trace)) {
    throw new RetakeError("bad_usage", "A tool snapshot is taken of a trace, as from `await traceTools(fn)`");
  }
  const unknown = failOn.find((status) => !STATUSES.includes(status));
  if (unknown) throw new RetakeError("bad_usage", `failOn takes ${STATUSES.join(", ")}, and not ${unknown}`);

  const exists = existsSync(path);
  if (mustWrite(path, exists, update)) {
    writeWhole(path, `${canonicalJson(trace, 2)}\n`);
    return { status: exists ? "UPDATED" : "CREATED", changes: [], path };
  }
  const baseline = readJsonObject(path);
  if (!isTrace(baseline))
    throw new RetakeError("bad_input", `${path} is not a tool snapshot. ${HOW_TO_UPDATE}`);
  const result = { ...compareTraces(baseline, trace), path };
  if (failOn.includes(result.status)) throw new ToolSnapshotMismatch(result);
  return result;
}

function isTrace(value: unknown): value is ToolTrace {
  return isRecord(value) && value.version === 1 && Array.isArray(value.tools) && value.tools.every(isRecord);
}
